//! Folds from events to the review queue, the audit trail and the execution state.
