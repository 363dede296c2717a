//! A notice in words, for chat and mail.

use super::notice::{About, Kind, Notice};

const NAMES_SHOWN: usize = 3;
const NAME_CHARS_MAX: usize = 100;

pub fn headline(notice: &Notice) -> String {
    let what = match &notice.about {
        About::Calls { calls, .. } => {
            let actions = notice.actions().into_iter();
            let names = listed(
                actions.map(|(upstream, action)| format!("{} on {upstream}", plain(action))),
            );
            if calls.len() == 1 { names } else { format!("{} calls of {names}", calls.len()) }
        }
        About::Writes { upstream: None, .. } => "all writes".into(),
        About::Writes { upstream: Some(upstream), actions } => match &actions[..] {
            [] => format!("writes to {upstream}"),
            actions => format!("{} on {upstream}", listed(actions.iter().map(|it| plain(it)))),
        },
    };
    match notice.kind {
        Kind::Reminder => format!("Still waiting for review: {what}"),
        Kind::Unknown => format!("Outcome unknown: {what}"),
        Kind::Suspended => format!("Suspended: {what}"),
        _ => format!("Review needed: {what}"),
    }
}

pub fn advice(notice: &Notice) -> String {
    match (notice.kind, notice.deadline()) {
        (Kind::Unknown, _) => {
            "It may or may not have been applied, and will not be sent again. Please investigate."
                .into()
        }
        (_, Some(deadline)) => {
            let time = deadline.timestamp().strftime("%Y-%m-%d %H:%M UTC");
            format!("Nothing is sent unless it is approved by {time}.")
        }
        (_, None) => "An administrator needs to look at the cause.".into(),
    }
}

fn listed(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(NAMES_SHOWN);
    let shown = names.take(NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// An upstream chooses its tools' names, and must not put markup, a URL or a sentence in our message.
fn plain(name: &str) -> String {
    let kept = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
    let shown = name.chars().take(NAME_CHARS_MAX).map(|it| if kept(it) { it } else { '?' });
    shown.chain((name.chars().count() > NAME_CHARS_MAX).then_some('…')).collect()
}
