//! The policy tests.
