//! The custody tests.
