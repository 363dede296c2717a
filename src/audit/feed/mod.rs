//! The log over HTTP, and the mirror that follows it.
