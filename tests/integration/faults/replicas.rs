//! Replicas that share only the database, the keys and the anchor.

use std::{collections::BTreeMap, fs, net::SocketAddr};

use serde_json::json;
use url::Url;

use super::{
    fleet::Replica,
    postgres::OwnPostgres,
    relay::Relay,
    storm::{self, Load},
};
use crate::{
    oauth::provider::Company,
    support::{
        Reply, http,
        postgres::TestDatabase,
        quota::Quota,
        world::{World, free_address},
    },
};

impl World {
    /// A new ledger on this config, whose anchor is in the database that is returned.
    pub async fn anchor_in_postgres(&mut self, yaml: &str) -> TestDatabase {
        let anchor = TestDatabase::create().await;
        self.database = TestDatabase::create().await;
        self.start_over(&format!("anchor: \"{}\"\n{yaml}", anchor.url)).await;
        anchor
    }

    /// A replica on the config as it is now, with a new and empty data folder.
    async fn replica_elsewhere(&self, address: SocketAddr) -> Replica {
        let host = tempfile::tempdir_in(&self.dir).unwrap().keep();
        let config = fs::read_to_string(&self.config).unwrap() + "keys_dir: ../data/keys\n";
        fs::write(host.join("countersign.yaml"), config).unwrap();
        let mut command = self.command(&["serve"]);
        command.current_dir(host);
        let mut replica = Replica::new(command, address);
        replica.start().await;
        replica
    }
}

#[tokio::test]
async fn any_step_of_any_flow_works_on_any_replica() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let config = world.public_url() + &quota.config_with_rule("approval: {run: on_resume}");
    let _anchor = world.anchor_in_postgres(&config).await;
    let addresses = [free_address(), free_address()];
    let [first, second] = addresses.map(|address| world.replica_elsewhere(address));
    let replicas = tokio::join!(first, second);
    let proxy = world.balance(addresses.into()).await;

    let (alice, app) = (world.reviewer("alice").await, world.app("Editor").await);
    let tokens = app.connect(&alice, &[]).await;
    let agent = app.agent(&app.refresh(&tokens).await.ok());
    let group = agent.set_quotas(&["first", "second"], 5).await;
    let page = alice.get(&format!("/groups/{}", group[0]["group_id"].as_str().unwrap())).await;
    assert!(page.text.contains("Raise the quotas"), "{}", page.text);
    alice.decide_group(&group, "approved").await.ok();
    assert_eq!(agent.about("resume_approval", &group[1]).await["status"], "succeeded");
    // Each step follows the last at once, on the other replica, whichever goes first.
    for limit in 0..6 {
        let proposal = agent.set_quota("work", limit).await;
        assert_eq!(alice.approve(&proposal).await, "approved");
        if limit % 3 == 0 {
            alice.decide(&proposal, "revoked").await.ok();
        }
        let expected = if limit % 3 == 0 { "revoked" } else { "succeeded" };
        assert_eq!(agent.about("resume_approval", &proposal).await["status"], expected);
    }
    drop((proxy, replicas));
    assert_eq!(world.reckon(&quota).await.count("writes"), 6);
}

#[tokio::test]
async fn a_passkey_is_enrolled_and_used_across_replicas() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let config = world.public_url() + &quota.config_with_rule("approval: {require_passkey: true}");
    let _anchor = world.anchor_in_postgres(&config).await;
    let addresses = [free_address(), free_address()];
    let replicas = futures::future::join_all(addresses.map(|it| world.replica_elsewhere(it))).await;
    let proxy = world.balance(addresses.into()).await;

    let (alice, agent) = world.alice().await;
    let (passkey, proposal) = (alice.enrol_passkey().await, agent.set_quota("work", 1).await);
    let proof = passkey.proof(alice.step_up(&proposal, json!({})).await);
    alice.step_up(&proposal, proof.clone()).await.ok();
    assert_eq!(alice.step_up(&proposal, proof).await.refusal(), (409, "already_used"));
    assert_eq!(alice.approve(&proposal).await, "succeeded");
    drop((proxy, replicas));
    assert_eq!(world.reckon(&quota).await.count("writes"), 1);
}

#[tokio::test]
async fn a_sign_in_at_the_identity_provider_leaves_from_one_replica_and_returns_to_the_other() {
    let mut company = Company::start("effect: write").await;
    company.log_in_as(json!({"sub": "u-1", "groups": ["reviewers"], "acr": "password"})).await;
    let world = &mut company.world;
    world.stop().await;
    let config = fs::read_to_string(&world.config).unwrap();
    fs::write(&world.config, world.public_url() + &config).unwrap();
    let mut replicas = [world.real_replica().await, world.real_replica().await];
    let _proxy = world.balance(replicas.iter().map(|it| it.address).collect()).await;

    // A browser would keep its connection, and so its replica.
    let mut url = Url::parse(&format!("{}/oidc/sign-in?next=/clients", world.url)).unwrap();
    let mut cookies = BTreeMap::new();
    let page = loop {
        let jar = Vec::from_iter(cookies.values().cloned()).join("; ");
        let reply = Reply::to(http().get(url.clone()).header("cookie", jar)).await;
        for set in reply.headers.get_all("set-cookie") {
            let pair: String = set.to_str().unwrap().split(';').next().unwrap().into();
            cookies.insert(pair.split('=').next().unwrap().to_owned(), pair);
        }
        let Some(next) = reply.headers.get("location") else { break reply };
        url = url.join(next.to_str().unwrap()).unwrap();
    };
    assert!(page.text.contains("u-1@example.com (Acme)"), "{}", page.text);
    futures::future::join_all(replicas.iter_mut().map(Replica::terminate)).await;
    assert_eq!(world.count("signed_in").await, 1);
}

#[tokio::test]
async fn a_rollout_to_empty_folders_and_a_new_config_makes_no_unknown() {
    let (quota, mut world) = (Quota::start().await, World::new("").await);
    let _anchor = world.anchor_in_postgres(&storm::config(&quota, &world)).await;
    let addresses = [free_address(), free_address()];
    let mut replicas =
        futures::future::join_all(addresses.map(|it| world.replica_elsewhere(it))).await;
    let load = Load::start(&world, addresses, 2).await;

    let config = fs::read_to_string(&world.config).unwrap();
    fs::write(&world.config, config.replace("requester: 100000", "requester: 50000")).unwrap();
    for replica in &mut replicas {
        load.goes_on(&quota).await;
        replica.terminate().await;
        *replica = world.replica_elsewhere(replica.address).await;
    }
    load.goes_on(&quota).await;
    futures::future::join_all(replicas.iter_mut().map(Replica::terminate)).await;
    load.stop().await;

    assert_eq!(load.reckon(&world, &quota).await.count("ended unknown"), 0);
    assert_eq!(world.count("generation_started").await, 2);
}

#[tokio::test]
async fn failover_to_a_synchronous_standby_loses_nothing() {
    let (quota, primary) = (Quota::start().await, OwnPostgres::start().await);
    let standby = primary.synchronous_standby().await;
    let (mut world, relay) = (World::new("").await, Relay::to(&primary.url()).await);
    world.use_database(relay.url.clone());
    world.start_over(&storm::config(&quota, &world)).await;
    let (first, second) = tokio::join!(world.real_replica(), world.real_replica());
    let load = Load::start(&world, [first.address, second.address], 3).await;
    load.goes_on(&quota).await;

    primary.crash().await;
    standby.run("SELECT pg_promote()").await;
    relay.point_at(&standby.url());

    tokio::join!(first.becomes_ready(), second.becomes_ready());
    load.goes_on(&quota).await;
    load.stop().await;
    drop((first, second));
    assert!(load.reckon(&world, &quota).await.count("ended succeeded") > 0);
}
