//! What is measured: our server as it ships, and the others, each with a hello handler.

use std::{fs, path::PathBuf, process::Command};

use crate::support::{Client, Language, Process, Python, Server, free_port, says_in, scratch, tool};
use crate::timing::{Connection, Endpoint};

pub const GREETING: &str = "hello world";

pub fn program(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("benches/peers/programs").join(name)
}

/// What `scripts/setup bench` installed.
fn installed(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(".tools/bench").join(path)
}

/// With the token check, the sandbox and history, as always.
pub async fn ours() -> Server {
    Server::builder().flag("--sandbox", "required").start().await
}

pub fn route(server: &Server, user: &Client, function: &str) -> Endpoint {
    Endpoint { url: server.url() + &user.fn_path(function), token: user.token().into() }
}

pub async fn greeter(server: &Server, language: Language) -> Endpoint {
    let user = server.user();
    user.create("hello", language, &says_in(language, GREETING)).await;
    route(server, &user, "hello")
}

pub async fn print_dropped_history(server: &Server) {
    let metrics = server.anonymous().get("/metrics").await.expect(200).text();
    let dropped = metrics.lines().find_map(|line| line.strip_prefix("fission_console_history_dropped_total "));
    println!("\nHistory entries dropped: {}", dropped.unwrap());
}

pub struct Peer {
    pub endpoint: Endpoint,
    process: Process,
}

impl Peer {
    pub async fn functions_framework(language: Language) -> Self {
        Self::start(|port| {
            let mut command;
            if language == Python {
                command = Command::new(installed("python/bin/functions-framework"));
                command.args(["--target=hello", "--host=127.0.0.1", &format!("--port={port}"), "--source"]);
                command.arg(program("hello.py"));
            } else {
                command = Command::new("node");
                command.arg(program("hello.cjs")).arg(port.to_string()).env("NODE_PATH", installed("node_modules"));
                command.env_remove("NODE_EXTRA_CA_CERTS");
            }
            command
        })
        .await
    }

    pub async fn workerd() -> Self {
        Self::start(|port| {
            let mut command = Command::new(installed("node_modules/.bin/workerd"));
            command.arg("serve").arg(program("workerd.capnp")).arg(format!("--socket-addr=http=127.0.0.1:{port}"));
            command
        })
        .await
    }

    pub async fn nginx(upstream: &str) -> Self {
        Self::start(|port| {
            let (folder, template) = (scratch("nginx"), fs::read_to_string(program("nginx.conf")).unwrap());
            let config = template.replace("UPSTREAM", upstream).replace("PORT", &port.to_string());
            fs::write(folder.join("nginx.conf"), config).unwrap();
            let mut command = Command::new(tool("nginx").expect("scripts/setup bench installs nginx"));
            command.arg("-p").arg(&folder).args(["-c", "nginx.conf", "-e", "stderr"]);
            command
        })
        .await
    }

    /// Returns once it has given its first answer.
    async fn start(command: impl FnOnce(u16) -> Command) -> Self {
        let port = free_port();
        let process = Process::spawn(&mut command(port));
        let endpoint = Endpoint { url: format!("http://127.0.0.1:{port}/"), token: "user-000000000000".into() };
        Connection::new().await_listener(&endpoint.url).await;
        Self { endpoint, process }
    }

    /// With SIGTERM, so that it stops its own workers too.
    pub async fn stop(mut self) {
        self.process.signal(rustix::process::Signal::TERM);
        self.process.wait().await;
    }
}
