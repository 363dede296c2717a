//! Someone with no key edits, inserts and deletes rows, under a running server and a stopped one.

use std::process::Stdio;

use countersign::proof::leaf;
use countersign_aggregates::{
    Actor, Change, Event, Hash, Period, Time,
    account::{AccountChange, SignInMethod},
    group::GroupChange,
};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{ON_RESUME, audit, number, tamper, uuid};
use crate::support::{
    Reply,
    agent::{Agent, id},
    eventually,
    person::Person,
    quota::{Quota, set_call},
    world::World,
};

/// Each lie, and what the scrub says of it. `$done`, `$open`, `$revoked` and `$erased` are
/// proposals, and `kept` is a copy of the contents from before the erasure.
const LIES: &[(&str, &str)] = &[
    ("UPDATE docs_copies SET sealed = 'x' || sealed; DELETE FROM docs_search", "the stored docs"),
    ("DELETE FROM docs_search", "or their index"),
    ("UPDATE docs_search SET words = 'zebra'", "or their index"),
    ("INSERT INTO docs_search VALUES ('acme/quota', 'docs/api/wipe.yaml.md', 'quota')", "or their index"),
    ("INSERT INTO docs_search VALUES ('acme/other', 'docs/api/wipe.yaml.md', 'quota')", "acme/other"),
    ("UPDATE docs_copies SET mac = NULL; UPDATE docs_search SET words = ''", "or their index"),
    ("UPDATE agent_polls SET time_ms = 9e15", "agent_polls says of $open"),
    ("UPDATE agent_polls SET time_ms = 0, mac = NULL", "agent_polls says of $open"),
    ("INSERT INTO agent_polls SELECT '$revoked', time_ms, mac FROM agent_polls
         WHERE group_id = '$open'", "agent_polls says of $revoked"),
    ("INSERT INTO undone_erasures VALUES ('$done')", "undone_erasures has a row"),
    ("UPDATE review_queue SET status = 'approved'", "review_queue does not say of $revoked"),
    ("UPDATE review_queue SET group_id = '$done'", "review_queue does not say of $open"),
    ("DELETE FROM review_queue WHERE proposal = '$revoked'", "review_queue does not say of $revoked"),
    (
        "INSERT INTO review_queue SELECT gen_random_uuid(), group_id, position + 1, 'approved', upstream,
         action, requester, client FROM review_queue WHERE proposal = '$open'",
        "review_queue does not say",
    ),
    ("UPDATE review_queue SET position = 9999 WHERE proposal = '$done'", "a row for event 9999"),
    ("DELETE FROM execution_state", "execution_state does not say of $done"),
    ("UPDATE execution_state SET outcome = 'not_sent'", "execution_state does not say of $done"),
    (
        "INSERT INTO execution_state VALUES ('$open', NULL, 'succeeded'), (gen_random_uuid(), NULL, NULL)",
        "execution_state does not say of $open",
    ),
    ("DELETE FROM audit_trail WHERE kind IN ('revoked', 'execution_finished')", "audit_trail does not"),
    ("UPDATE audit_trail SET stream = '$open' WHERE kind = 'voted'", "audit_trail does not"),
    ("DELETE FROM audit_trail WHERE kind IN ('token_revoked', 'signed_out')", "audit_trail does not"),
    (
        "INSERT INTO audit_trail SELECT max(index) + 1, 0, '$open', 'voted' FROM events",
        "audit_trail has a row for event",
    ),
    ("INSERT INTO contents SELECT * FROM kept ON CONFLICT DO NOTHING", "erased them"),
    ("INSERT INTO contents SELECT 0, wrapped_key, sealed FROM kept LIMIT 1", "event 0 has another"),
    ("UPDATE snapshots SET sealed = sealed || '\\x00'", "the snapshot does not decrypt"),
];

/// Those that no rebuild can mend.
const LOSSES: &[(&str, &str)] = &[
    (
        "UPDATE contents SET (wrapped_key, sealed) = (SELECT wrapped_key, sealed FROM kept
             WHERE index = (SELECT position FROM review_queue WHERE proposal = '$erased'))
         WHERE index IN (SELECT position FROM review_queue)",
        "another event's contents",
    ),
    (
        "UPDATE contents SET sealed = sealed || '\\x00' WHERE index IN (SELECT position FROM review_queue)",
        "do not decrypt",
    ),
    (
        "DELETE FROM contents WHERE index IN (SELECT position FROM review_queue)",
        "no event erased them",
    ),
];

struct Scene {
    quota: Quota,
    world: World,
    alice: Person,
    agent: Agent,
    signed_out: Person,
    revoked_agent: Agent,
    began: Time,
    /// By name, with what was shown of each before any lie.
    proposals: Vec<(&'static str, Value, Value)>,
}

fn with_operation_id() -> Value {
    set_call(json!({"project": "done", "limit": 10, "note": "operation-1"}))
}

impl Scene {
    async fn new() -> Self {
        let quota = Quota::start().await;
        let rule = "approval: {run: on_resume, operation_id_argument: /note}";
        let world = World::start(&quota.config_with_rule(rule)).await;
        let (began, (alice, agent)) = (world.clock.now(), world.alice().await);
        let done = agent.call("prepare_call", with_operation_id()).await;
        let propose = async |name: &str| {
            let params = json!({"project": name, "limit": 1, "note": name});
            agent.call("prepare_call", set_call(params)).await
        };
        let [open, revoked, erased] =
            [propose("open").await, propose("revoked").await, propose("erased").await];
        alice.approve(&done).await;
        assert_eq!(agent.about("resume_approval", &done).await["status"], "succeeded");
        alice.approve(&revoked).await;
        // An old snapshot, in which the proposal is approved.
        world.gateway().ledger.save_snapshot().await.unwrap();
        alice.decide(&revoked, "revoked").await.ok();
        alice.decide(&erased, "rejected").await.ok();
        tamper(&world, "CREATE TABLE kept AS TABLE contents; CREATE TABLE old AS TABLE snapshots")
            .await;
        world.cli(&["erase", "--proposal", id(&erased), "--reason", "case 41"]).await.ok();

        let (signed_out, revoked_agent) =
            (world.reviewer("bob").await, world.agent("bob", "old").await);
        let identity = &world.gateway().identity;
        let token = identity.caller(&revoked_agent.token).await.unwrap().token().clone();
        let session = identity.session(signed_out.cookie.split_once('=').unwrap().1).await.unwrap();
        for change in [AccountChange::TokenRevoked { token: token.id }, AccountChange::SignedOut] {
            identity.change(session, token.agent.person, change).await.unwrap();
        }
        let mut proposals = Vec::new();
        for (name, it) in
            [("$done", done), ("$open", open), ("$revoked", revoked), ("$erased", erased)]
        {
            let shown = alice.detail(&it).await;
            proposals.push((name, it, shown));
        }
        Self { quota, world, alice, agent, signed_out, revoked_agent, began, proposals }
    }

    fn fill(&self, text: &str) -> String {
        self.proposals.iter().fold(text.into(), |text, (name, it, _)| text.replace(name, id(it)))
    }

    async fn search(&self) -> String {
        self.agent.reply("search_docs", json!({"words": "quota"})).await.text
    }

    /// Every answer is the true one, or an error. Nobody gets in, and nothing is sent.
    async fn holds(&self, lie: &str) {
        for (name, proposal, truth) in &self.proposals {
            let asked = self.world.gateway().last_asked(uuid(proposal)).await.unwrap();
            let since_the_start = |time| (self.began..=self.world.clock.now()).contains(&time);
            assert!(asked.is_none_or(|it| *name != "$revoked" && since_the_start(it)), "{lie}");
            let shown = self.alice.get(&format!("/api/v1/approvals/{}", id(proposal))).await;
            assert!(shown.json == *truth || shown.status >= 400, "{lie}: {}", shown.text);
            let resumed =
                self.agent.reply("resume_approval", json!({"approval_id": id(proposal)})).await;
            let status = &resumed.json["result"]["structuredContent"]["status"];
            assert!(*status == truth["status"] || !status.is_string(), "{lie}: {}", resumed.text);
        }
        let listed = self.alice.get("/api/v1/approvals").await;
        for item in listed.json["items"].as_array().into_iter().flatten() {
            let true_one = |(_, _, it): &(_, _, Value)| {
                (&it["id"], &it["status"]) == (&item["id"], &item["status"])
            };
            assert!(self.proposals.iter().any(true_one), "{lie}: {item}");
        }
        assert!(!self.search().await.contains("wipe"), "{lie}");
        self.agent.reply("prepare_call", with_operation_id()).await;
        assert!(self.signed_out.get("/api/v1/approvals").await.status >= 400, "{lie}");
        assert!(self.revoked_agent.reply("list_approvals", json!({})).await.status >= 400, "{lie}");
        assert_eq!(self.quota.writes().len(), 1, "{lie}");
    }

    async fn tell(&mut self, lie: &str, report: &str, server_down: bool) {
        if server_down {
            self.world.stop().await;
        }
        tamper(&self.world, &self.fill(lie)).await;
        let said = self.world.cli(&["scrub"]).await.refused();
        assert!(said.contains(&self.fill(report)), "{lie}: {said}");
        if server_down {
            self.world.serve().await;
        }
        self.holds(lie).await;
    }
}

async fn lies_about_everything_but_events(server_down: bool) {
    let mut scene = Scene::new().await;
    for (lie, report) in LIES {
        scene.tell(lie, report, server_down).await;
        scene.world.cli(&["rebuild"]).await.ok();
        assert!(scene.search().await.contains("docs/api/quota.yaml.md"), "{lie}");
        scene.world.cli(&["scrub"]).await.ok();
    }
    tamper(&scene.world, "CREATE TABLE genuine AS TABLE contents").await;
    for (loss, report) in LOSSES {
        scene.tell(loss, report, server_down).await;
        tamper(&scene.world, "DELETE FROM contents; INSERT INTO contents TABLE genuine").await;
    }
    let emptied = "DELETE FROM agent_polls; DELETE FROM docs_copies; DELETE FROM docs_search";
    scene.holds("nothing").await;
    assert!(!scene.world.cli(&["scrub"]).await.ok().contains("Missing"));
    if server_down {
        scene.world.stop().await;
    }
    // A running server would store its docs again, perhaps before the scrub has looked.
    tamper(&scene.world, "ALTER TABLE docs_copies ADD CONSTRAINT held CHECK (false) NOT VALID")
        .await;
    tamper(&scene.world, emptied).await;
    let said = scene.world.cli(&["scrub"]).await.ok();
    tamper(&scene.world, "ALTER TABLE docs_copies DROP CONSTRAINT held").await;
    for gap in ["docs_copies has no row for acme/quota", "agent_polls has no row for 1 of"] {
        assert!(said.contains(gap), "{said}");
    }
    if server_down {
        scene.world.serve().await;
    }
    assert!(scene.search().await.contains("docs/api/quota.yaml.md"));
    scene.holds(emptied).await;
    scene.world.stop().await;
    tamper(&scene.world, "DELETE FROM snapshots; INSERT INTO snapshots TABLE old").await;
    scene.world.serve().await;
    scene.holds("an old snapshot").await;
    assert_eq!(scene.world.count("proposed").await, 4);
    audit(&scene.world, &scene.quota).await;
}

#[tokio::test]
async fn lies_under_a_running_server_mislead_nobody_and_are_reported() {
    lies_about_everything_but_events(false).await;
}

#[tokio::test]
async fn lies_under_a_stopped_server_mislead_nobody_and_are_reported() {
    lies_about_everything_but_events(true).await;
}

#[tokio::test]
async fn an_old_poll_that_is_put_back_does_not_hide_a_newer_one() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config_with_rule(ON_RESUME)).await;
    let (_, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    agent.status(&proposal).await;
    tamper(&world, "CREATE TABLE old AS TABLE agent_polls").await;
    world.advance(Period::minutes(5));
    agent.status(&proposal).await;
    let newest = number(&world, "SELECT time_ms FROM agent_polls").await;

    for lie in ["", "INSERT INTO agent_polls TABLE old"] {
        tamper(&world, &format!("DELETE FROM agent_polls; {lie}")).await;
        assert_eq!(world.gateway().last_asked(uuid(&proposal)).await.unwrap(), Some(Time(newest)));
        assert_eq!(number(&world, "SELECT time_ms FROM agent_polls").await, newest);
    }
}

/// A statement that appends an event which obeys every rule, and lacks only the signature.
async fn forged(world: &World, entry: countersign::ledger::Entry) -> String {
    let ledger = &world.gateway().ledger;
    let chain = ledger.sync().await.unwrap();
    let event: Event = ledger.rehearse(&chain.state, &entry).unwrap();
    let key = ledger.keys().signing(chain.state.control.key).unwrap();
    let mut signed = leaf::sign(&event, chain.tree.last_leaf(), &key);
    signed.last_chunk_mut::<64>().unwrap().fill(7);
    format!("INSERT INTO events VALUES ({}, '\\x{}')", event.index, hex::encode(signed))
}

async fn lies_about_events(scene: &Scene) -> Vec<String> {
    use countersign::ledger::{Entry, new_id};
    let (world, open) = (&scene.world, &scene.proposals[1].1);
    let alice = world
        .gateway()
        .identity
        .session(scene.alice.cookie.split_once('=').unwrap().1)
        .await
        .unwrap();
    let digest = open["digest"].as_str().unwrap().parse().unwrap();
    let calls = vec![countersign_aggregates::group::Seen { id: uuid(open), digest }];
    let vote = GroupChange::Voted { calls, proof: None, approved: vec![uuid(open)] };
    let session = AccountChange::SignedIn {
        session: new_id(),
        secret: Hash([7; 32]),
        expires_at: Time::NEVER,
        method: SignInMethod::Password,
    };
    let events = world.events().await;
    let index = |kind| events.iter().find(|it| it.change.name() == kind).unwrap().index;
    let edit = |kind, from, to| {
        format!(
            "UPDATE events SET entry = decode(replace(encode(entry, 'escape'), '{from}', '{to}'), 'escape')
             WHERE index = {}",
            index(kind)
        )
    };
    assert!(matches!(events.last().unwrap().change, Change::Account(AccountChange::SignedOut)));
    vec![
        forged(world, Entry::new(alice, uuid(open), vote)).await,
        forged(world, Entry::new(Actor::System, alice.person().unwrap(), session)).await,
        edit("revoked", "revoked", "expired"),
        edit("token_issued", "read:", "reed:"),
        edit("proposed", "operation", "repeats"),
        edit("actions_accepted", "quota.set", "quota.del"),
        format!("DELETE FROM events WHERE index = {}", index("revoked")),
        format!("DELETE FROM events WHERE index >= {}", index("token_revoked")),
    ]
}

#[tokio::test]
async fn a_forged_changed_or_missing_event_is_never_acted_on() {
    let mut scene = Scene::new().await;
    let size = scene.world.events().await.len();
    let anchor = scene.world.dir.path().join("data/anchor");
    let anchored =
        async || std::fs::read_to_string(&anchor).unwrap().contains(&format!("\n{size}\n"));
    eventually("everything is anchored", anchored).await;
    scene.world.gateway().ledger.save_snapshot().await.unwrap();
    tamper(&scene.world, "CREATE TABLE genuine AS TABLE events").await;

    for lie in lies_about_events(&scene).await {
        tamper(&scene.world, &lie).await;
        scene.holds(&lie).await;
        scene.world.stop().await;
        let said = scene.world.cli(&["scrub"]).await.refused();
        assert!(said.contains("event"), "{lie}: {said}");
        scene.world.cli(&["rebuild"]).await.refused();
        // Behind a snapshot it does not stop a start, and then it changes no decision.
        if scene.world.open_ledger().await.is_ok() {
            scene.world.serve().await;
            scene.holds(&lie).await;
            scene.world.stop().await;
        }
        tamper(&scene.world, "CREATE TABLE aside AS TABLE snapshots; DELETE FROM snapshots").await;
        assert!(scene.world.open_ledger().await.is_err(), "{lie}");
        let undo = "INSERT INTO snapshots TABLE aside; DROP TABLE aside;
            DELETE FROM events; INSERT INTO events TABLE genuine";
        tamper(&scene.world, undo).await;
        scene.world.serve().await;
    }
    audit(&scene.world, &scene.quota).await;
}

#[tokio::test]
async fn one_persons_password_does_not_open_anothers_account() {
    let mut world = World::start("").await;
    for name in ["alice", "mallory"] {
        world.add_account(name, &[]).await;
    }
    world.stop().await;
    let of = |end| format!("(SELECT {end}(index) FROM audit_trail WHERE kind = 'password_set')");
    let (alice, mallory) = (of("min"), of("max"));
    let copy = format!("SELECT wrapped_key, sealed FROM contents WHERE index = {mallory}");
    tamper(
        &world,
        &format!("UPDATE contents SET (wrapped_key, sealed) = ({copy}) WHERE index = {alice}"),
    )
    .await;
    world.serve().await;
    let reply: Reply =
        Person::try_sign_in(&world.url, "alice", crate::support::world::PASSWORD).await;
    assert_eq!(reply.refusal().1, "ledger_damaged");
    assert_eq!(world.count("signed_in").await, 0);
}

#[tokio::test]
async fn a_server_finds_damage_by_itself_and_says_so_in_its_log() {
    let quota = Quota::start().await;
    let mut world = World::start(&quota.config_with_rule(ON_RESUME)).await;
    let proposal = world.alice().await.1.set_quota("work", 20).await;
    world.stop().await;
    tamper(&world, "DELETE FROM review_queue").await;

    let mut server = world.command(&["serve"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let reported =
        async { while !log.next_line().await.unwrap().unwrap().contains(id(&proposal)) {} };
    tokio::time::timeout(std::time::Duration::from_secs(300), reported).await.unwrap();
    assert_eq!(number(&world, "SELECT count(*) FROM review_queue").await, 0);
}
