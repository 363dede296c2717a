//! Cosigning by C2SP witnesses.
