//! The projects tests.
