//! The audit_feed routes.

use super::Routes;

pub fn routes() -> Routes {
    Routes::default()
}
