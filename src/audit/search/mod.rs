//! Finds events by person, agent, action, resource, outcome and period.
