//! The step_up tests.
