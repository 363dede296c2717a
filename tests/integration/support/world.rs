//! One ledger, with its config, its database and its server.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    process::Stdio,
};

use countersign::{
    cli::{
        home::Home,
        serve::{Server, listen},
    },
    config::Config,
    gateway::Gateway,
    identity::Identity,
    ledger::{Clock, Ledger, store},
    proof::leaf,
};
use countersign_aggregates::{Actor, Event, Period, scopes::Scopes};
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use super::{Reply, agent::Agent, eventually, http, person::Person, postgres::TestDatabase};

pub const PASSWORD: &str = "a password for a test";

pub struct World {
    /// In this process, where the clock can be moved.
    server: Option<Server>,
    /// Or as the real binary, which can be killed.
    process: Option<Child>,
    pub url: String,
    pub address: SocketAddr,
    pub config: PathBuf,
    pub clock: Clock,
    pub database: TestDatabase,
    pub dir: TempDir,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, of a command that must succeed.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout.trim_end().to_owned()
    }

    /// All that it printed, of a command that must exit with 1.
    #[track_caller]
    pub fn refused(self) -> String {
        assert_eq!(self.code, 1, "{}{}", self.stdout, self.stderr);
        self.stdout + &self.stderr
    }
}

pub fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_countersign"));
    command.kill_on_drop(true).env("TOKIO_WORKER_THREADS", "2");
    command
}

pub async fn run(command: &mut Command, input: &str) -> Output {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    drop(child.stdin.take().unwrap().write_all(input.as_bytes()).await);
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Below the range that the system hands out, so that it stays free while a server restarts.
pub fn free_address() -> SocketAddr {
    let candidates = std::iter::repeat_with(|| {
        SocketAddr::from(([127, 0, 0, 1], rand::random_range(10_000..32_000)))
    });
    candidates.take(100).find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

impl World {
    /// A new ledger with no server yet. `yaml` is its config, less where it listens and stores.
    pub async fn new(yaml: &str) -> Self {
        let (dir, address) = (TempDir::new().unwrap(), free_address());
        let world = Self {
            server: None,
            process: None,
            url: format!("http://localhost:{}", address.port()),
            address,
            config: dir.path().join("countersign.yaml"),
            clock: Clock::default(),
            database: TestDatabase::create().await,
            dir,
        };
        world.write_config(yaml);
        let home = Home::find_or_make(&Config::load(&world.config).unwrap()).await.unwrap();
        assert!(Ledger::create(&home.location, &world.clock).await.unwrap());
        world
    }

    pub async fn start(yaml: &str) -> Self {
        let mut world = Self::new(yaml).await;
        world.serve().await;
        world
    }

    pub fn write_config(&self, yaml: &str) {
        let (address, database) = (self.address, &self.database.url);
        fs::write(
            &self.config,
            format!("listen: {address}\ndata_dir: data\ndatabase_url: \"{database}\"\n{yaml}"),
        )
        .unwrap();
    }

    /// The ledger, as one more process would open it.
    pub async fn open_ledger(&self) -> anyhow::Result<Ledger> {
        Home::find(&Config::load(&self.config)?).await?.open(self.clock.clone()).await
    }

    /// One more server in this process, on the config as it is now. Links and origins stay ours.
    pub async fn replica(&self, address: SocketAddr) -> Server {
        let (config, ledger) =
            (Config::load(&self.config).unwrap(), self.open_ledger().await.unwrap());
        Server::start(config, ledger, listen(address).unwrap()).await.unwrap()
    }

    pub async fn serve(&mut self) {
        self.server = Some(self.replica(self.address).await);
    }

    pub async fn serve_as_process(&mut self) {
        self.process =
            Some(self.command(&["serve"]).env("COUNTERSIGN_LOG", "error").spawn().unwrap());
        let ready = || Reply::try_to(http().get(format!("{}/readyz", self.url)));
        eventually("the server is ready", async || ready().await.is_ok_and(|it| it.status == 200))
            .await;
    }

    /// Stops a server in this process gracefully, and a real one with `kill -9`.
    pub async fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.stop().await;
        }
        if let Some(mut process) = self.process.take() {
            process.kill().await.unwrap();
        }
    }

    pub async fn restart_with(&mut self, yaml: &str) {
        self.stop().await;
        self.write_config(yaml);
        self.serve().await;
    }

    pub fn gateway(&self) -> &Gateway {
        &self.server.as_ref().unwrap().gateway
    }

    /// Moves the clock of the servers in this process.
    pub fn advance(&self, by: Period) {
        self.clock.advance(by);
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = binary();
        command.current_dir(self.dir.path()).args(arguments);
        command
    }

    /// Runs the real binary in this world's folder.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        run(&mut self.command(arguments), "").await
    }

    async fn identity(&self) -> Identity {
        match &self.server {
            Some(server) => server.gateway.identity.clone(),
            None => Identity::new(self.open_ledger().await.unwrap()),
        }
    }

    pub async fn add_account(&self, name: &str, scopes: &[&str]) {
        let scopes: Scopes = scopes.iter().copied().collect();
        self.identity().await.add_account(Actor::Operator, name, scopes, PASSWORD).await.unwrap();
    }

    /// A new account, signed in.
    pub async fn person(&self, name: &str, scopes: &[&str]) -> Person {
        self.add_account(name, scopes).await;
        Person::sign_in(&self.url, name, PASSWORD).await
    }

    pub async fn reviewer(&self, name: &str) -> Person {
        self.person(name, &["countersign:approve"]).await
    }

    /// An agent with all the agent scopes of an account that exists.
    pub async fn agent(&self, user: &str, client: &str) -> Agent {
        let identity = self.identity().await;
        let person = identity.person_named(user).await.unwrap();
        let scopes = Config::load(&self.config).unwrap().admin.agent_scopes(&person.scopes);
        let token =
            identity.create_token(Actor::Operator, person.id, client, scopes, None).await.unwrap();
        Agent { url: self.url.clone(), token }
    }

    /// The reviewer `alice`, and an agent of hers.
    pub async fn alice(&self) -> (Person, Agent) {
        (self.reviewer("alice").await, self.agent("alice", "assistant").await)
    }

    /// Brings the projections up to the log, for a test that reads or changes their tables.
    pub async fn project(&self) {
        // A test may have damaged the ledger on purpose.
        match &self.server {
            Some(server) => drop(server.gateway.ledger.projected().await),
            None if self.process.is_none() => {}
            None => self.open_ledger().await.unwrap().tidy_up().await,
        }
    }

    pub async fn events(&self) -> Vec<Event> {
        let entries = store::entries(&self.database.pool, 0..i64::MAX as u64).await.unwrap();
        entries.iter().map(|entry| leaf::parse(entry).unwrap().event).collect()
    }

    /// How many events of this type the log holds.
    pub async fn count(&self, kind: &str) -> usize {
        self.events().await.iter().filter(|event| event.change.name() == kind).count()
    }
}
