//! The names under which actions appear as MCP tools.

use std::collections::HashMap;

use countersign_aggregates::Hash;

const NAME_BYTES_MAX: usize = 48;

/// Names that no upstream's tool may take.
pub const fn own_tools() -> &'static [&'static str] {
    &[
        "approval_status",
        "list_approvals",
        "resume_approval",
        "cancel_approval",
        "confirm_action",
        "explain",
        "prepare_call",
        "submit_group",
        "query",
        "list_schemas",
        "read_doc",
        "list_columns",
        "find_api",
        "search_docs",
    ]
}

/// A legal, distinct name for each wanted one. `origin` says whose it is, so that a name which
/// must be shortened comes out the same on every replica and after every restart.
pub fn assign(wanted: &[(String, String)]) -> Vec<String> {
    let legal = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
    let mut uses: HashMap<_, usize> =
        own_tools().iter().map(|name| (name.to_string(), 1)).collect();
    for (name, _) in wanted {
        *uses.entry(legal(name)).or_default() += 1;
    }
    let name_for = |(name, origin): &(String, String)| {
        let mut name = legal(name);
        if name.len() > NAME_BYTES_MAX || uses.get(&name) != Some(&1) {
            let suffix = hex::encode(&Hash::of(&[origin.as_bytes()]).0[..4]);
            name.truncate(NAME_BYTES_MAX - suffix.len() - 1);
            name = format!("{name}_{suffix}");
        }
        name
    };
    wanted.iter().map(name_for).collect()
}
