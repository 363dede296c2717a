//! Who may approve what.

mod conditions;
mod generations;
mod modes;
mod quorum;
mod rules;
