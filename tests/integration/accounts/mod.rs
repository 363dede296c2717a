//! The accounts tests.
