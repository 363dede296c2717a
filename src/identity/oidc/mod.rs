//! An outside identity provider.
