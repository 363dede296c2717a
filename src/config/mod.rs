//! The operator's file.

pub mod draft_flag;
pub mod yaml;
