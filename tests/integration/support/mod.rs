pub mod data;
pub mod postgres;
