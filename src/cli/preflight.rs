//! `preflight`: what the chart's hooks run before an install or an upgrade changes anything.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::output;
use crate::images::Registry;
use crate::records::Records;
use crate::settings::Settings;

/// A proxy on the way may accept any connection, so only this shows that one has arrived.
const GREETING: u8 = b'+';
const DONE: u8 = b'-';
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(500);
/// For the other pod to be scheduled and to pull its image. Helm itself waits five minutes.
const START_TIMEOUT: Duration = Duration::from_secs(240);
/// One lost connection is no evidence of a policy.
const BLOCKED_ROUNDS: u32 = 2;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the server's settings and the database's certificate, and change nothing
    Settings(Box<Settings>),
    /// Find out whether NetworkPolicies are enforced, as one of two pods
    Network(Network),
}

#[derive(clap::Args)]
pub struct Network {
    /// 0 listens, and 1 calls
    #[arg(long, env = "JOB_COMPLETION_INDEX")]
    index: u8,
    /// Where pod 0 listens
    #[arg(long, default_value = "0.0.0.0")]
    listen: IpAddr,
    /// The host at which pod 1 reaches pod 0
    #[arg(long)]
    listener: String,
    /// The port that is open, the one that a policy closes on the way in, and the one closed on the way out
    #[arg(long, value_delimiter = ',', required = true)]
    ports: Vec<u16>,
    /// How long the network plugin may take to apply a policy to a new pod
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    settle: Duration,
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Settings(settings) => {
            settings.pod_settings(settings.profiles())?;
            settings.auth.admin_token()?;
            settings.http.check()?;
            Registry::new(&settings.images.access()?)?;
            Records::check(&settings.records).await?;
            output::print("The settings are valid.");
            Ok(())
        }
        Command::Network(network) if network.index == 0 => network.listen().await,
        Command::Network(network) => network.call().await,
    }
}

impl Network {
    /// Sends each connection the greeting, until the caller is done. The caller reports the result.
    async fn listen(&self) -> anyhow::Result<()> {
        let bound = try_join_all(self.ports.iter().map(|port| TcpListener::bind((self.listen, *port)))).await;
        let done = CancellationToken::new();
        for listener in bound.context("cannot listen")? {
            let done = done.clone();
            tokio::spawn(async move {
                while let Ok((mut stream, _)) = listener.accept().await {
                    stream.write_u8(GREETING).await.ok();
                    if let Ok(Ok(DONE)) = timeout(CONNECT_TIMEOUT, stream.read_u8()).await {
                        done.cancel();
                    }
                }
            });
        }
        timeout(2 * START_TIMEOUT, done.cancelled()).await.ok();
        Ok(())
    }

    async fn call(&self) -> anyhow::Result<()> {
        let &[open, no_ingress, no_egress] = &self.ports[..] else { bail!("--ports takes three ports") };
        let unenforced = self.unenforced(open, [no_ingress, no_egress]).await?;
        if let Ok(mut stream) = self.wait_for(open).await {
            stream.write_u8(DONE).await.ok();
        }
        let direction = match unenforced {
            [false, false] => None,
            [true, false] => Some("ingress"),
            [false, true] => Some("egress"),
            [true, true] => Some("ingress or egress"),
        };
        if let Some(direction) = direction {
            bail!(
                "this cluster enforces no NetworkPolicy on {direction}, so tenants could call each other's pods: use a \
                 network plugin that does, or waive that with networkPolicy.allowUnenforced. A policy that opens all \
                 pods of this namespace looks the same"
            );
        }
        output::print("NetworkPolicies are enforced.");
        Ok(())
    }

    /// Which of the closed ports still answer. That they do not counts only while the open one answers.
    async fn unenforced(&self, open: u16, closed: [u16; 2]) -> anyhow::Result<[bool; 2]> {
        self.wait_for(open).await?;
        let (started, mut blocked_rounds) = (Instant::now(), 0);
        while blocked_rounds < BLOCKED_ROUNDS {
            let (first, second) = tokio::join!(self.connect(closed[0]), self.connect(closed[1]));
            let reached = [first, second].map(|stream| stream.is_ok());
            if reached.contains(&true) && started.elapsed() >= self.settle {
                return Ok(reached);
            }
            let is_blocked = !reached.contains(&true) && self.connect(open).await.is_ok();
            blocked_rounds = if is_blocked { blocked_rounds + 1 } else { 0 };
            ensure!(started.elapsed() < self.settle + START_TIMEOUT, "the other pod has stopped answering");
            sleep(PAUSE).await;
        }
        Ok([false; 2])
    }

    async fn wait_for(&self, port: u16) -> anyhow::Result<TcpStream> {
        let started = Instant::now();
        loop {
            match self.connect(port).await {
                Err(_) if started.elapsed() < START_TIMEOUT => sleep(PAUSE).await,
                last => return last.context("cannot tell whether NetworkPolicies are enforced: no answer from pod 0"),
            }
        }
    }

    async fn connect(&self, port: u16) -> anyhow::Result<TcpStream> {
        let greeted = async {
            let mut stream = TcpStream::connect((self.listener.as_str(), port)).await?;
            ensure!(stream.read_u8().await? == GREETING, "something else answers");
            Ok(stream)
        };
        timeout(CONNECT_TIMEOUT, greeted).await?
    }
}
