//! Real servers on one ledger, behind a plain round-robin proxy.

use std::{net::SocketAddr, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tokio::{
    net::{TcpListener, TcpStream},
    process::{Child, Command},
};
use tokio_util::task::AbortOnDropHandle;

use crate::support::{
    Reply, eventually, http,
    world::{World, free_address},
};

pub struct Replica {
    pub address: SocketAddr,
    pub command: Command,
    process: Option<Child>,
}

impl Replica {
    pub fn new(mut command: Command, address: SocketAddr) -> Self {
        command.args(["--listen", &address.to_string()]).stderr(Stdio::null());
        Self { address, command, process: None }
    }

    /// Starts it again if it exits, as it does while Postgres is down.
    pub async fn start(&mut self) {
        let ready = async {
            loop {
                if self.process.as_mut().is_none_or(|it| it.try_wait().unwrap().is_some()) {
                    self.process = Some(self.command.spawn().unwrap());
                }
                if self.is_ready().await {
                    return;
                }
                tokio::time::sleep(Duration::from_millis(30)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(120), ready).await.expect("a replica starts");
    }

    pub async fn is_ready(&self) -> bool {
        let asked = Reply::try_to(http().get(format!("http://{}/readyz", self.address)));
        asked.await.is_ok_and(|reply| reply.status == 200)
    }

    pub async fn becomes_ready(&self) {
        eventually("the replica is ready", async || self.is_ready().await).await;
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.as_ref().unwrap().id().unwrap() as i32).unwrap()
    }

    /// Returns once every thread has stopped, which can be well after the signal.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        waitid(WaitId::Pid(self.pid()), WaitIdOptions::STOPPED).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub async fn kill(&mut self) {
        let mut process = self.process.take().unwrap();
        assert_eq!(process.try_wait().unwrap(), None, "the server ended by itself");
        process.kill().await.unwrap();
    }

    pub async fn terminate(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.process.take().unwrap().wait().await.unwrap().success());
    }
}

impl World {
    /// The line of config by which every replica gives out this world's address.
    pub fn public_url(&self) -> String {
        format!("public_url: {}\n", self.url)
    }

    pub async fn real_replica(&self) -> Replica {
        let mut replica = Replica::new(self.command(&["serve"]), free_address());
        replica.start().await;
        replica
    }

    /// Gives each connection at this world's address to the next replica that takes it.
    pub async fn balance(&self, replicas: Vec<SocketAddr>) -> AbortOnDropHandle<()> {
        let listener = TcpListener::bind(self.address).await.unwrap();
        AbortOnDropHandle::new(tokio::spawn(async move {
            let mut turns = replicas.iter().cycle();
            while let Ok((mut client, _)) = listener.accept().await {
                for address in turns.by_ref().take(replicas.len()) {
                    if let Ok(mut server) = TcpStream::connect(address).await {
                        tokio::spawn(async move {
                            tokio::io::copy_bidirectional(&mut client, &mut server).await
                        });
                        break;
                    }
                }
            }
        }))
    }
}
