//! Who may approve what.

mod conditions;
mod generations;
mod limits;
mod modes;
mod previews;
mod quorum;
mod rules;
mod sending;
