//! Erasure by hand and by retention, and the holds that block both.

use axum::Json;
use countersign::audit::custody::{erasure, subject::Subject};
use countersign_aggregates::{Change, Period};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{ON_RESUME, audit, number, read_quota, resume_writes, stored, tamper, uuid};
use crate::support::{
    agent::{Agent, id},
    eventually,
    person::Person,
    quota::{Quota, set_call},
    world::{Output, PASSWORD, World, run},
};

const ADDRESS: &str = "margit.halloran@example.org";

async fn erase(world: &World, flag: &str, what: &str) -> Output {
    world.cli(&["erase", flag, what, "--reason", "case 41"]).await
}

async fn hold(world: &World, arguments: &[&str]) -> Output {
    world.cli(&[&["hold"], arguments, &["--reason", "case 42"]].concat()).await
}

/// All that people and the agent can be shown of a proposal.
async fn shown(person: &Person, agent: &Agent, proposal: &Value) -> String {
    let mut all = agent.result("list_approvals", json!({})).await.to_string();
    for tool in ["approval_status", "resume_approval"] {
        all += &agent.result(tool, json!({"approval_id": id(proposal)})).await.to_string();
    }
    for (method, path) in countersign::web::routes().listed {
        // The streams that keep a page live never end, and say only that something changed.
        if method == "GET" && !path.ends_with("/live") {
            let reply = person.get(&path.replace("{id}", id(proposal))).await;
            assert!(reply.status < 500, "{path}: {}", reply.text);
            all += &reply.text;
        }
    }
    all
}

#[tokio::test]
async fn an_address_is_never_in_a_dump_and_after_erasure_in_no_route_or_export() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let alice = world.person("alice", &["countersign:approve", "countersign:audit"]).await;
    let agent = world.agent("alice", "assistant").await;
    quota.misbehave(
        |_| true,
        |request| async move {
            let draft = if request.is_draft() { "1" } else { "0" };
            ([("x-draft", draft), ("x-draft-checksum", "same")], Json(json!({"owner": ADDRESS})))
        },
    );
    let params = json!({"project": "work", "limit": 20, "note": ADDRESS});
    let proposal = agent.call("prepare_call", set_call(params)).await;
    let vote = json!({"decision": "approved", "reason": ADDRESS, "digest": proposal["digest"]});
    alice.post(&format!("/api/v1/approvals/{}", id(&proposal)), vote).await.ok();
    eventually("it is sent", async || agent.status(&proposal).await == "succeeded").await;
    let detail = alice.detail(&proposal).await;
    for part in ["request", "draft", "result", "timeline"] {
        assert!(detail[part].to_string().contains(ADDRESS), "{part}");
    }
    assert!(world.export("before", &["--with-contents"]).await.holds(ADDRESS));
    let dump = run(tokio::process::Command::new("pg_dump").arg(&world.database.url), "").await.ok();
    assert!(dump.contains(id(&proposal)));
    assert!(!dump.contains(ADDRESS) && !dump.contains(&hex::encode(ADDRESS)));

    // A reason that gives it away goes with the next erasure.
    world.cli(&["erase", "--proposal", id(&proposal), "--reason", ADDRESS]).await.ok();
    erase(&world, "--proposal", id(&proposal)).await.ok();

    assert_eq!(stored(&world, uuid(&proposal)).await, ["erased"]);
    let detail = alice.detail(&proposal).await;
    assert_eq!((&detail["erased"], &detail["status"]), (&json!(true), &json!("succeeded")));
    assert!(!shown(&alice, &agent, &proposal).await.contains(ADDRESS));
    let export = world.export("after", &["--with-contents"]).await;
    assert!(!export.holds(ADDRESS) && export.holds("case 41"));
    audit(&world, &quota).await;
}

#[tokio::test]
async fn only_what_has_ended_and_is_not_held_can_be_erased() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let calls = agent.set_quotas(&["a", "b"], 1).await;
    let (first, second) = (id(&calls[0]), id(&calls[1]));

    assert!(erase(&world, "--proposal", second).await.refused().contains("is pending"));
    alice.decide_group(&calls, "rejected").await.ok();
    let unknown = countersign::ledger::new_id().to_string();
    assert!(erase(&world, "--proposal", &unknown).await.refused().contains("no such proposal"));
    assert!(erase(&world, "--read", first).await.refused().contains("no such read"));
    let blank = world.cli(&["erase", "--proposal", first, "--reason", " "]).await;
    assert!(blank.refused().contains("The reason is required"));
    assert_eq!(world.cli(&["erase", "--reason", "none named"]).await.code, 2);
    assert_eq!(hold(&world, &["place"]).await.code, 2);

    for (held, listed) in [(&["--proposal", second][..], first), (&["--all"], "everything")] {
        hold(&world, &[&["place"], held].concat()).await.ok();
        assert!(world.cli(&["hold", "list"]).await.ok().starts_with(listed));
        assert!(erase(&world, "--proposal", first).await.refused().contains("legal hold"));
        hold(&world, &[&["lift"], held].concat()).await.ok();
        assert!(hold(&world, &[&["lift"], held].concat()).await.refused().contains("no such hold"));
    }
    assert_eq!(world.count("erased").await, 0);

    erase(&world, "--proposal", second).await.ok();
    assert_eq!(alice.detail(&calls[0]).await["erased"], false);
    assert_eq!(alice.detail(&calls[1]).await["erased"], true);
    erase(&world, "--group", first).await.ok();
    assert_eq!(stored(&world, uuid(&calls[0])).await, ["erased"]);
    audit(&world, &quota).await;
}

#[tokio::test]
async fn erasing_a_person_ends_their_access_and_leaves_only_an_id() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let margit = world.reviewer(ADDRESS).await;
    let laptop = world.agent(ADDRESS, "Margit's laptop").await;
    let person = world.gateway().identity.person_named(ADDRESS).await.unwrap().id;
    let proposal = agent.set_quota("work", 20).await;
    assert_eq!(margit.approve(&proposal).await, "succeeded");
    assert_eq!(alice.detail(&proposal).await["votes"][0]["by"], ADDRESS);

    hold(&world, &["place", "--person", ADDRESS]).await.ok();
    assert!(erase(&world, "--person", ADDRESS).await.refused().contains("legal hold"));
    assert_eq!(world.count("account_removed").await, 0);
    hold(&world, &["lift", "--person", ADDRESS]).await.ok();
    erase(&world, "--person", ADDRESS).await.ok();

    assert_eq!(stored(&world, person).await, ["erased"]);
    assert_eq!(alice.detail(&proposal).await["votes"][0]["by"], person.to_string());
    assert_eq!(margit.get("/api/v1/approvals").await.status, 401);
    assert_eq!(laptop.reply("list_approvals", json!({})).await.status, 401);
    assert_eq!(Person::try_sign_in(&world.url, ADDRESS, PASSWORD).await.status, 401);
    let export = world.export("after", &["--with-contents"]).await;
    assert!(!export.holds(ADDRESS) && !export.holds("Margit"));
    assert!(erase(&world, "--person", ADDRESS).await.refused().contains("no such account"));
    audit(&world, &quota).await;
}

#[tokio::test]
async fn a_name_that_two_accounts_have_had_needs_an_id() {
    use countersign_aggregates::account::AccountChange::AccountRemoved;
    let world = World::start("").await;
    world.add_account("kim", &[]).await;
    let former = world.gateway().identity.person_named("kim").await.unwrap().id;
    super::as_operator(&world, former, AccountRemoved).await;
    world.add_account("kim", &[]).await;

    let refusal = erase(&world, "--person", "kim").await.refused();
    assert!(refusal.contains(&format!("{former} (removed)")), "{refusal}");
    erase(&world, "--person", &former.to_string()).await.ok();
    assert_eq!(stored(&world, former).await, ["erased"]);
    Person::sign_in(&world.url, "kim", PASSWORD).await;
}

#[tokio::test]
async fn a_note_that_races_with_an_erasure_is_kept_only_if_it_came_after() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (_, agent) = world.alice().await;
    let ledger = &world.gateway().ledger;
    for round in 0..5 {
        let proposal = agent.set_quota("work", round).await;
        agent.about("cancel_approval", &proposal).await;
        let note = || agent.call("explain", json!({"approval_id": id(&proposal), "text": ADDRESS}));
        let notes = join_all((0..4).map(|_| async { [note().await, note().await] }));
        let erasing = async {
            note().await;
            let reason = ledger.seal(&json!({"text": "case 41"})).unwrap();
            erasure::erase(ledger, &Subject::Proposal(uuid(&proposal)), reason).await.unwrap()
        };
        tokio::join!(notes, erasing);
        assert_eq!(stored(&world, uuid(&proposal)).await[0], "erased");
    }
    audit(&world, &quota).await;
}

#[tokio::test]
async fn an_erasure_refuses_when_the_trail_hides_events_and_drops_cached_contents() {
    let quota = Quota::start().await;
    let world = World::start(&quota.config("")).await;
    let (alice, agent) = world.alice().await;
    let proposal = agent.set_quota("work", 20).await;
    alice.decide(&proposal, "rejected").await.ok();
    let events = world.events().await;
    let request = events.iter().find(|it| it.stream == uuid(&proposal)).unwrap().content_ref();
    let cached = async || world.gateway().ledger.live_content::<Value>(request.unwrap()).await;
    cached().await.unwrap();

    // The newest rows would simply be written again.
    agent.set_quota("home", 20).await;
    tamper(&world, "DELETE FROM audit_trail WHERE kind = 'rejected'").await;
    assert!(erase(&world, "--proposal", id(&proposal)).await.refused().contains("are hidden"));
    world.cli(&["rebuild"]).await.ok();
    erase(&world, "--proposal", id(&proposal)).await.ok();
    eventually("the server forgets it", async || cached().await.is_err()).await;
}

#[tokio::test]
async fn retention_erases_old_groups_and_reads_once_and_spares_the_rest() {
    let quota = Quota::start().await;
    let config = quota.config_with_rule(ON_RESUME) + "admin: {approvals: {retention: 24h}}";
    let world = World::start(&(config + "\nlimits: {requests_per_second: 10000}")).await;
    let replica = world.replica(crate::support::world::free_address()).await;
    let (alice, agent) = world.alice().await;
    let [old, held, noted, unknown] = [
        agent.set_quota("a", 1).await,
        agent.set_quota("b", 1).await,
        agent.set_quota("c", 1).await,
        agent.set_quota("d", 1).await,
    ];
    for proposal in [&old, &held, &noted] {
        alice.decide(proposal, "rejected").await.ok();
    }
    alice.approve(&unknown).await;
    quota.misbehave(|it| it.is_write(), |_| async { axum::http::StatusCode::BAD_GATEWAY });
    assert_eq!(agent.about("resume_approval", &unknown).await["status"], "unknown");
    for _ in 0..30 {
        join_all((0..10).map(|_| read_quota(&agent, "a"))).await;
    }
    hold(&world, &["place", "--proposal", id(&held)]).await.ok();

    world.advance(Period::hours(12));
    agent.call("explain", json!({"approval_id": id(&noted), "text": "a late word"})).await;
    read_quota(&agent, "recent").await;
    world.advance(Period::hours(13));
    eventually("the old ones go", async || world.count("erased").await >= 301).await;

    assert!(stored(&world, uuid(&old)).await.is_empty());
    for kept in [&held, &noted, &unknown] {
        assert_eq!(stored(&world, uuid(kept)).await[0], "proposed");
    }
    let reads = "SELECT count(*) FROM contents JOIN audit_trail USING (index) WHERE kind = 'read'";
    assert_eq!((number(&world, reads).await, world.count("erased").await), (1, 301));
    let recent = world.events().await.into_iter().rfind(|it| matches!(it.change, Change::Read(_)));
    erase(&world, "--read", &recent.unwrap().stream.to_string()).await.ok();
    assert_eq!(number(&world, reads).await, 0);

    hold(&world, &["lift", "--proposal", id(&held)]).await.ok();
    world.advance(Period::hours(2));
    let reasons_only = async || stored(&world, uuid(&held)).await == ["hold_placed", "hold_lifted"];
    eventually("it goes once the hold is lifted", reasons_only).await;
    replica.stop().await;
    audit(&world, &quota).await;
}

#[tokio::test]
async fn retention_waits_after_a_recovery_until_writes_are_resumed() {
    let quota = Quota::start().await;
    let config = quota.config_with_rule("") + "admin: {approvals: {retention: 24h}}";
    let mut world = World::start(&config).await;
    read_quota(&world.alice().await.1, "a").await;
    world.stop().await;
    world.cli(&["recover", "--reason", "a drill"]).await.ok();
    world.advance(Period::hours(25));
    world.serve().await;

    let ledger = &world.gateway().ledger;
    countersign::audit::custody::retention::enforce(ledger, Period::hours(24)).await.unwrap();
    assert_eq!(world.count("erased").await, 0);
    resume_writes(&world).await;
    world.advance(Period::hours(1));
    eventually("the read goes", async || world.count("erased").await == 1).await;
}
