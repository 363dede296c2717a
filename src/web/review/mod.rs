//! The review routes.

pub mod visible;

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
