//! Histories that break a rule, each signed with the real key.

use countersign_aggregates::{
    Actor, Change, Hash, Id, Period,
    account::AccountChange,
    control::{self, ControlChange, Head, StopCause, Target},
    group::{Finding, GroupChange, ReturnCause},
    scopes::Scopes,
};
use serde_json::{Value, json};

use super::{
    forger::Forger,
    scene::{Scene, pad},
};

/// Its name, the rule that it breaks, and the edit, which returns the event at fault.
type Forgery = (&'static str, &'static str, fn(&mut Forger) -> usize);

fn repeat(forger: &mut Forger, original: usize, at: usize) -> usize {
    forger.events.insert(at, forger.events[original].clone());
    at
}

fn repeat_at_end(forger: &mut Forger, kind: &str) -> usize {
    let (original, end) = (forger.last(kind), forger.events.len());
    repeat(forger, original, end)
}

fn group(forger: &Forger) -> Id {
    forger.events[forger.last("proposed")].stream
}

/// Changes the first voter's account just before the first event of this type.
fn change_voter(forger: &mut Forger, kind: &str, change: AccountChange) -> usize {
    let (voter, at) = (forger.events[forger.all("voted")[0]].actor, forger.all(kind)[0]);
    forger.insert(at, Actor::Operator, voter.person().unwrap(), Change::Account(change));
    at + 1
}

fn delay(forger: &mut Forger, kind: &str, minutes: u64) -> usize {
    let at = forger.last(kind);
    forger.events[at].time = forger.events[at].time + Period::minutes(minutes);
    at
}

fn edit_last(forger: &mut Forger, kind: &str, edit: fn(&mut Value)) -> usize {
    let at = forger.last(kind);
    forger.edit(at, edit);
    at
}

fn edit_last_contents(forger: &mut Forger, kind: &str, edit: fn(&mut Value)) -> usize {
    let at = forger.last(kind);
    forger.edit_contents(at, edit);
    at
}

const OF_VOTES: &[Forgery] = &[
    ("no approval", "wrong_status", |it| {
        it.events.retain(|event| event.change.name() != "voted");
        it.last("execution_started")
    }),
    ("too few votes", "quorum_not_met", |it| {
        it.events.remove(it.all("voted")[0]);
        it.last("voted")
    }),
    ("self-approval", "self_approval", |it| {
        let (signed_in, at) = (&it.events[it.all("signed_in")[0]], it.last("voted"));
        let Change::Account(AccountChange::SignedIn { session, .. }) = signed_in.change else {
            panic!()
        };
        it.events[at].actor = Actor::Person { person: signed_in.stream, session };
        at
    }),
    ("an agent's vote", "session_required", |it| {
        let at = it.last("voted");
        it.events[at].actor = it.events[it.last("proposed")].actor;
        at
    }),
    ("one person twice", "already_voted", |it| {
        let first = it.all("voted")[0];
        repeat(it, first, first + 1)
    }),
    ("a late vote", "expired", |it| delay(it, "voted", 11)),
    ("a stale step-up", "step_up_required", |it| delay(it, "voted", 3)),
    ("no step-up", "step_up_required", |it| edit_last(it, "voted", |it| it["proof"] = Value::Null)),
    ("a reused step-up", "step_up_required", |it| {
        let (first, at, calls) =
            (it.all("voted")[0], it.last("execution_started"), vec![group(it)]);
        let returned = GroupChange::Returned { calls, cause: ReturnCause::Interrupted };
        it.insert(at, Actor::System, group(it), Change::Group(returned));
        repeat(it, first, at + 1)
    }),
    ("another person's step-up, through their session's id", "step_up_required", |it| {
        let (at, carols) = (it.all("voted")[0], it.last("signed_in"));
        let (session, person) = (it.events[at].actor.session().unwrap(), it.events[carols].stream);
        repeat(it, carols, at);
        it.edit(at, |it| it["session"] = json!(session));
        it.events[at + 1].actor = Actor::Person { person, session };
        end_with(it, at + 1)
    }),
    ("a replayed assertion", "already_used", |it| repeat_at_end(it, "stepped_up")),
    ("an assertion for another decision", "passkey_refused", |it| {
        edit_last(it, "stepped_up", |it| it["binding"] = json!(Hash::default()))
    }),
    ("a removed reviewer's vote", "unauthenticated", |it| {
        change_voter(it, "voted", AccountChange::AccountRemoved)
    }),
    ("a reviewer removed before the send", "quorum_not_met", |it| {
        let scopes = Scopes::default();
        change_voter(it, "execution_started", AccountChange::ScopesChanged { scopes })
    }),
    ("changed arguments", "digest_mismatch", |it| {
        edit_last_contents(it, "proposed", |it| it["arguments"]["limit"] = 21.into());
        it.all("voted")[0]
    }),
    ("changed arguments, and votes to match", "step_up_required", |it| {
        edit_last_contents(it, "proposed", |it| it["arguments"]["limit"] = 21.into());
        it.mend_digests();
        it.all("voted")[0]
    }),
];

const OF_SENDS: &[Forgery] = &[
    ("a second send", "wrong_status", |it| {
        let (start, end) = (it.last("execution_started"), it.last("execution_finished"));
        repeat(it, start, end + 1)
    }),
    ("a second send, much later", "not_found", |it| repeat_at_end(it, "execution_started")),
    ("a late send", "expired", |it| delay(it, "execution_started", 6)),
    ("a send while stopped", "writes_stopped", |it| {
        let stop = ControlChange::WritesStopped { target: Target::All, cause: StopCause::Switch };
        it.insert(
            it.last("execution_started"),
            Actor::Operator,
            control::STREAM,
            Change::Control(stop),
        );
        it.last("execution_started")
    }),
    ("a generation not in force", "generation_moved", |it| {
        edit_last(it, "execution_started", |it| it["generation"] = 0.into())
    }),
    ("a proposal's id again", "reused_id", |it| repeat_at_end(it, "proposed")),
    ("an investigation of a known outcome", "wrong_status", |it| {
        let note = GroupChange::Investigated { call: group(it), finding: Finding::NotApplied };
        let reviewer = it.events[it.last("voted")].actor;
        it.insert(it.events.len(), reviewer, group(it), Change::Group(note));
        it.events.len() - 1
    }),
    ("a note on nothing", "not_found", |it| {
        let (agent, call) = (it.events[it.last("proposed")].actor, Id::max());
        it.insert(it.events.len(), agent, call, Change::Group(GroupChange::Explained { call }));
        it.events.len() - 1
    }),
    ("an epoch on another root", "bad_entry", |it| {
        let Change::Control(ControlChange::LedgerOpened { origin, .. }) =
            it.events[0].change.clone()
        else {
            panic!()
        };
        let found = Head { origin, size: it.events.len() as u64, root: Hash::default() };
        let recovered =
            ControlChange::LedgerRecovered { origin: "new".into(), found, anchored: None };
        it.insert(it.events.len(), Actor::Operator, control::STREAM, Change::Control(recovered));
        it.events.len() - 1
    }),
];

/// Puts a second generation, from this source, at this position.
fn add_generation(forger: &mut Forger, at: usize, source: Value, edit: fn(&mut Value)) -> usize {
    let first = forger.last("generation_started");
    repeat(forger, first, at);
    forger.edit(at, |it| (it["number"], it["source"]) = (2.into(), source));
    forger.edit_contents(at, edit);
    at
}

fn end_with(forger: &mut Forger, at: usize) -> usize {
    forger.events.truncate(at + 1);
    at
}

/// Only contents give these away.
const OF_POLICY: &[Forgery] = &[
    ("a weaker requirement", "policy_mismatch", |it| {
        let at = edit_last(it, "proposed", |it| it["requirement"]["quorum"] = 1.into());
        end_with(it, at)
    }),
    ("arguments that needed more", "policy_mismatch", |it| {
        let at = edit_last_contents(it, "proposed", |it| it["arguments"]["limit"] = 500.into());
        end_with(it, at)
    }),
    ("another client's name", "policy_mismatch", |it| {
        let at = edit_last_contents(it, "proposed", |it| it["client"] = "other".into());
        end_with(it, at)
    }),
    ("settings that are not the policy's", "policy_mismatch", |it| {
        edit_last(it, "generation_started", |it| it["settings"]["active_per_requester"] = 99.into())
    }),
    ("a policy that means another person", "subject_mismatch", |it| {
        edit_last_contents(it, "generation_started", |it| it["subjects"]["bob"] = json!(Id::max()));
        it.all("account_added")[1]
    }),
    ("a disabling that loosens", "policy_mismatch", |it| {
        add_generation(it, it.events.len(), json!("disabling"), |it| {
            it["page"] = json!([{"selector": {"class": {"class": "general"}}, "mode": "open"}]);
        })
    }),
    ("a page that edits the file's part", "policy_mismatch", |it| {
        add_generation(it, it.events.len(), json!("admin"), |it| it["groups"] = json!({"new": []}))
    }),
    ("a send under a stricter policy", "policy_mismatch", |it| {
        let file = json!({"file": Hash::default()});
        add_generation(it, it.last("execution_started"), file, |it| {
            it["reviewer_scopes"] = json!(["more"])
        });
        edit_last(it, "execution_started", |it| it["generation"] = 2.into())
    }),
];

#[tokio::test]
async fn each_forged_history_is_rejected_with_its_event_and_its_rule() {
    let Scene { world, .. } = Scene::play().await;
    pad(&world, 1).await;
    let mut honest = world.forger().await;
    for with_contents in [false, true] {
        honest.with_contents = with_contents;
        honest.export().run("verify", &[]).await.ok();
    }
    let tables = [(OF_VOTES, false), (OF_SENDS, false), (OF_POLICY, true)];
    for (table, needs_contents) in tables {
        for (name, rule, forge) in table {
            let mut forger = honest.clone();
            let at = forge(&mut forger) as u64;
            forger.with_contents = false;
            if needs_contents {
                assert_eq!(forger.export().run("verify", &[]).await.code, 0, "{name}");
                forger.with_contents = true;
            }
            assert_eq!(forger.export().finding(&[]).await, (Some(at), rule.to_string()), "{name}");
        }
    }
}
