//! The pages tests.
