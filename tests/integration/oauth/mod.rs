//! The oauth tests.
