//! OAuth 2.1 for agents.
