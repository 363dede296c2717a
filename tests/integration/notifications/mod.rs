//! The notifications tests.
