//! What is measured: our server as it ships, and the others.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::apps;
use crate::support::{
    Builder, Client, Language, Process, Python, Server, Value, eventually, files_under, free_port, json, says_in,
    scratch, tool, zip,
};
use crate::timing::{Connection, Endpoint};

/// How many idle connections to PHP each of nginx's processes keeps.
const PHP_KEPT: usize = 16;
pub const GREETING: &str = "hello world";

pub fn program(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("benches/peers/programs").join(name)
}

/// What `scripts/setup bench` installed.
fn installed(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(".tools/bench").join(path)
}

/// With the token check, the sandbox and history, as always.
pub fn builder() -> Builder {
    Server::builder().flag("--sandbox", "required")
}

pub async fn ours() -> Server {
    builder().start().await
}

pub fn route(server: &Server, user: &Client, function: &str) -> Endpoint {
    Endpoint { url: server.url() + &user.fn_path(function), token: user.token().into() }
}

pub async fn greeter(server: &Server, language: Language) -> Endpoint {
    function(server, language, &says_in(language, GREETING), json!({})).await
}

/// A function of a tenant of its own.
pub async fn function(server: &Server, language: Language, code: &str, settings: Value) -> Endpoint {
    let user = server.user();
    user.create_with("hello", language, code, settings).await;
    route(server, &user, "hello")
}

/// The same, from a folder of `programs/`.
pub async fn application(
    server: &Server,
    folder: &str,
    language: Language,
    entrypoint: &str,
    settings: Value,
) -> Endpoint {
    let (user, paths) = (server.user(), files_under(&program(folder)));
    let files: Vec<_> =
        paths.iter().map(|path| (path.file_name().unwrap().to_str().unwrap(), fs::read(path).unwrap())).collect();
    user.upload("hello", language, &zip(&files), &[("handler_style", "app"), ("entrypoint", entrypoint)])
        .await
        .expect(201);
    if settings != json!({}) {
        user.patch("functions/hello").json(settings).await.expect(200);
    }
    route(server, &user, "hello")
}

pub async fn dropped_history(server: &Server) -> u64 {
    let metrics = server.anonymous().get("/metrics").await.expect(200).text();
    let dropped = metrics.lines().find_map(|line| line.strip_prefix("fission_console_history_dropped_total "));
    dropped.unwrap().parse().unwrap()
}

pub async fn print_dropped_history(server: &Server) {
    println!("\nHistory entries dropped: {}", dropped_history(server).await);
}

/// Runs a module of the peers' Python in a folder of `programs/`.
fn python(module: &str, folder: &str) -> Command {
    let mut command = Command::new(installed("python/bin/python"));
    command.args(["-m", module]).current_dir(program(folder)).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// With the options that our worker gives it.
fn uvicorn(folder: &str, application: &str) -> Command {
    let mut command = python("uvicorn", folder);
    command.args([application, "--loop=uvloop", "--http=httptools", "--backlog=4096", "--timeout-keep-alive=3600"]);
    command.args(["--no-access-log", "--no-proxy-headers", "--no-server-header", "--no-date-header"]);
    command
}

fn node(script: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(program(script)).env("NODE_PATH", installed("node_modules")).env_remove("NODE_EXTRA_CA_CERTS");
    command
}

/// The program itself: npm's command may be a Node script, which would add its memory and not pass on a signal.
fn workerd(config: &str, port: u16) -> Command {
    let package =
        installed("node_modules/@cloudflare").read_dir().expect("scripts/setup bench installs workerd").next();
    let mut command = Command::new(package.unwrap().unwrap().path().join("bin/workerd"));
    command.arg("serve").arg(program("workerd.capnp")).arg(config).arg(format!("--socket-addr=http=127.0.0.1:{port}"));
    command
}

fn waiting(mut command: Command, wait_ms: u32) -> Command {
    command.env("WAIT_MS", wait_ms.to_string());
    command
}

fn on_port(mut command: Command, port: u16) -> Command {
    command.args(["--host=127.0.0.1", &format!("--port={port}")]);
    command
}

pub struct Peer {
    pub endpoint: Endpoint,
    /// The one that listens at the endpoint, and then any behind it.
    processes: Vec<Process>,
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
                command = node("hello.cjs");
                command.arg(port.to_string());
            }
            command
        })
        .await
    }

    pub async fn workerd() -> Self {
        Self::start(|port| workerd("hello", port)).await
    }

    pub async fn waiting_workerd(wait_ms: u32) -> Self {
        Self::start(|port| waiting(workerd("wait", port), wait_ms)).await
    }

    pub async fn uvicorn(folder: &str) -> Self {
        Self::start(|port| on_port(uvicorn(folder, "main:app"), port)).await
    }

    pub async fn waiting_uvicorn(wait_ms: u32) -> Self {
        Self::start(|port| on_port(waiting(uvicorn(".", "wait:app"), wait_ms), port)).await
    }

    pub async fn waiting_granian(wait_ms: u32) -> Self {
        let mut command = waiting(python("granian", "."), wait_ms);
        command.args(["wait:app", "--interface=asginl", "--loop=uvloop", "--http=1", "--no-ws", "--backlog=4096"]);
        Self::start(|port| on_port(command, port)).await
    }

    pub async fn proxied_uvicorn(folder: &str, interface: &str) -> Self {
        Self::proxied(uvicorn(folder, "main:app").args(["--interface", interface, "--uds"]), "").await
    }

    pub async fn proxied_gunicorn(folder: &str) -> Self {
        let options = ["main:app", "--threads=8", "--keep-alive=3600", "--no-control-socket", "--bind"];
        Self::proxied(python("gunicorn", folder).args(options), "unix:").await
    }

    pub async fn proxied_node(folder: &str) -> Self {
        Self::proxied(node("serve.cjs").arg(program(folder).join("main.cjs")).env("NODE_ENV", "production"), "").await
    }

    /// With a process for every connection that nginx can have.
    pub async fn proxied_php() -> Self {
        let processes = apps::CONNECTIONS as usize + PHP_KEPT * std::thread::available_parallelism().unwrap().get();
        // It leaves our process group, so it has to be told when we are interrupted.
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "TERM", "php-cgi"]);
        command.env("PHP_FCGI_CHILDREN", processes.to_string()).env("PHP_FCGI_MAX_REQUESTS", "0");
        let mut peer = Self::proxied(command.args(["-d", "opcache.enable=1", "-b"]), "").await;
        peer.endpoint.url += "index.php";
        peer
    }

    /// Starts nginx in front of a server whose last argument is `scheme` and the path of a Unix socket.
    async fn proxied(command: &mut Command, scheme: &str) -> Self {
        let socket = scratch("peer").join("socket");
        let mut server = Process::spawn(command.arg(format!("{scheme}{}", socket.display())));
        await_socket(&socket, &mut server).await;
        let mut peer = Self::nginx(&format!("unix:{}", socket.display())).await;
        peer.processes.push(server);
        peer
    }

    pub async fn nginx(upstream: &str) -> Self {
        Self::start(|port| {
            let (folder, template) = (scratch("nginx"), fs::read_to_string(program("nginx.conf")).unwrap());
            let config = template.replace("UPSTREAM", upstream).replace("PORT", &port.to_string());
            let config = config.replace("PHP_KEPT", &PHP_KEPT.to_string());
            let config = config.replace("PHP_PAGE", program("php/index.php").to_str().unwrap());
            fs::write(folder.join("nginx.conf"), config).unwrap();
            let mut command = Command::new(tool("nginx").expect("scripts/setup bench installs nginx"));
            command.arg("-p").arg(&folder).args(["-c", "nginx.conf", "-e", "stderr"]);
            // Otherwise it changes to a user who cannot reach our sockets, and to a group that Debian lacks.
            if rustix::process::geteuid().is_root() {
                command.args(["-g", "user root;"]);
            }
            command
        })
        .await
    }

    /// Returns once it has given its first answer.
    async fn start(command: impl FnOnce(u16) -> Command) -> Self {
        let port = free_port();
        let mut process = Process::spawn(&mut command(port));
        let endpoint = Endpoint { url: format!("http://127.0.0.1:{port}/"), token: "user-000000000000".into() };
        Connection::new().await_listener(&endpoint.url, &mut process).await;
        Self { endpoint, processes: vec![process] }
    }

    pub fn pid(&self) -> u32 {
        self.processes[0].id()
    }

    /// With SIGTERM, so that it stops its own workers too.
    pub async fn stop(mut self) {
        for process in &mut self.processes {
            process.signal(Signal::TERM);
            process.wait().await;
        }
    }
}

/// After a panic, a peer gets a moment to stop its workers before it is killed.
impl Drop for Peer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.processes.iter_mut().for_each(|process| process.signal(Signal::TERM));
            std::thread::sleep(Duration::from_millis(300));
        }
    }
}

async fn await_socket(socket: &Path, server: &mut Process) {
    let connect = async || {
        assert!(server.exited().is_none(), "a peer did not start:\n{}", server.stderr());
        UnixStream::connect(socket).ok()
    };
    eventually("a peer listens", connect).await;
}
