//! Second factors and step-up.
