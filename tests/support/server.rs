//! The server under test: one shared by the contract tests, or one of a test's own.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    sync::Arc,
};

use parking_lot::RwLock;
use rustix::process::Signal;
use tokio::sync::OnceCell;

use super::{
    Client, Process,
    client::Address,
    eventually, fission,
    needs::{on_fission, outside_admin_token, outside_url},
    proc, scratch, unique,
};

/// The origin that the shared server allows, for the API and for `/fn`.
pub const ALLOWED_ORIGIN: &str = "https://app.example.com";

/// The operator's token on the shared server, and on one that is built with [`Builder::with_admin`].
pub const ADMIN_TOKEN: &str = "operator-of-the-test-server";

/// The server of this run, with default settings but for CORS, an operator and no rate limit. Tests are isolated by tenant.
pub async fn shared() -> &'static Server {
    static SHARED: OnceCell<Server> = OnceCell::const_new();
    let start = async || match outside_url() {
        Some(url) => Server::at(url),
        None => {
            let builder = if on_fission() { fission::contract_cluster().await.server() } else { Server::builder() };
            let builder = builder.with_admin().env("CONSOLE_CORS_ORIGINS", ALLOWED_ORIGIN);
            builder.env("CONSOLE_FN_CORS_ORIGINS", ALLOWED_ORIGIN).start().await
        }
    };
    SHARED.get_or_init(start).await
}

thread_local! {
    /// Of the test that runs on this thread.
    static OUTSIDE_USERS: RefCell<Vec<Client>> = const { RefCell::new(Vec::new()) };
}

/// On an outside server, whose node has room for only so many pods.
pub async fn delete_functions() {
    for user in OUTSIDE_USERS.take() {
        for name in user.names("functions").await {
            user.delete(&format!("functions/{name}")).await;
        }
    }
}

/// Our binary, with none of the settings that the developer's shell may hold.
pub fn binary() -> Command {
    binary_through(&[])
}

fn binary_through(launcher: &[OsString]) -> Command {
    let words = [launcher, &[env!("CARGO_BIN_EXE_fission-console").into()]].concat();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    for (name, _) in std::env::vars_os() {
        if ["CONSOLE_", "QUOTA_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

#[derive(Clone)]
pub struct Builder {
    flags: BTreeMap<String, OsString>,
    env: BTreeMap<String, OsString>,
    on_fission: bool,
    launcher: Vec<OsString>,
}

impl Builder {
    /// `flag("--rate-limit", "5")`. Replaces an earlier value.
    pub fn flag(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.flags.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn envs(self, variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<OsStr>)>) -> Self {
        variables.into_iter().fold(self, |builder, (name, value)| builder.env(name.as_ref(), value))
    }

    pub fn with_admin(self) -> Self {
        self.env("CONSOLE_ADMIN_TOKEN", ADMIN_TOKEN)
    }

    pub fn data_dir(self, folder: impl AsRef<Path>) -> Self {
        self.flag("--data-dir", folder.as_ref())
    }

    /// On the Fission engine: sweeps often, and takes whatever is older than `age` for an orphan.
    pub fn sweeping(self, age: &str) -> Self {
        self.flag("--sweep-interval", "300ms").flag("--orphan-age", age).flag("--retire-delay", age)
    }

    /// Leaves the choice of engine to the test's own flags, whatever `CONSOLE_TEST_ENGINE` says.
    pub fn without_test_cluster(self) -> Self {
        Self { on_fission: false, ..self }
    }

    /// Has another program start the server, whose command line it gets as its last arguments.
    pub fn through(self, launcher: &Command) -> Self {
        let words = std::iter::once(launcher.get_program()).chain(launcher.get_args());
        Self { launcher: words.map(Into::into).collect(), ..self }
    }

    /// Starts the server and waits until it is ready.
    pub async fn start(self) -> Server {
        let (process, address) = self.launch().await.unwrap_or_else(|log| panic!("the server did not start:\n{log}"));
        let server = Server { address: Arc::new(RwLock::new(address)), own: Some((self, process)) };
        server.ready().await;
        server
    }

    /// What a server that must refuse to start says.
    pub async fn refusal(self) -> String {
        self.launch().await.err().expect("the server started, and should have refused")
    }

    async fn launch(&self) -> Result<(Process, Address), String> {
        assert!(outside_url().is_none(), "this test must begin with needs!(OwnServer)");
        let mut command = binary_through(&self.launcher);
        command.arg("serve");
        for (name, value) in &self.flags {
            command.arg([name.as_ref(), value.as_os_str()].join(OsStr::new("=")));
        }
        if self.on_fission {
            command.envs(fission::settings().await);
        }
        let mut process = Process::spawn(command.envs(&self.env));
        let url = eventually("the server listens or exits", async || match process.exited() {
            Some(status) => {
                assert!(!status.success(), "the server exited with success:\n{}", process.stderr());
                Some(Err(process.stderr()))
            }
            None => announced_url(&process.stdout()).map(Ok),
        })
        .await?;
        let log = Some(process.stderr_path());
        Ok((process, Address { url, log }))
    }
}

fn announced_url(stdout: &str) -> Option<String> {
    let (line, _) = stdout.split_once("listening on ")?.1.split_once('\n')?;
    Some(line.split_whitespace().next()?.replace("0.0.0.0", "127.0.0.1"))
}

pub struct Server {
    /// Shared with its clients, which so follow a restart to its new port.
    address: Arc<RwLock<Address>>,
    own: Option<(Builder, Process)>,
}

impl Server {
    /// A server on a free loopback port and a new data folder, with no rate limit, on this run's engine.
    pub fn builder() -> Builder {
        let builder =
            Builder { flags: BTreeMap::new(), env: BTreeMap::new(), on_fission: on_fission(), launcher: Vec::new() };
        builder.flag("--listen", "127.0.0.1:0").data_dir(scratch("data")).env("CONSOLE_RATE_LIMIT", "0")
    }

    /// One that someone else runs.
    pub fn at(url: String) -> Self {
        Self { address: Arc::new(RwLock::new(Address { url, log: None })), own: None }
    }

    /// A tenant that the server has never seen.
    pub fn user(&self) -> Client {
        let user = self.login(&unique("user"));
        fission::end_with_test(user.namespace());
        if self.own.is_none() {
            OUTSIDE_USERS.with_borrow_mut(|users| users.push(self.login(user.token())));
        }
        user
    }

    pub fn login(&self, token: &str) -> Client {
        Client::new(self.address.clone(), Some(token))
    }

    pub fn admin(&self) -> Client {
        self.login(outside_admin_token().as_deref().unwrap_or(ADMIN_TOKEN))
    }

    pub fn anonymous(&self) -> Client {
        Client::new(self.address.clone(), None)
    }

    /// `http://host:port`
    pub fn url(&self) -> String {
        self.address.read().url.clone()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.own().0.flags["--data-dir"].clone().into()
    }

    pub fn pid(&self) -> u32 {
        self.own().1.id()
    }

    /// `VmRSS`, `VmHWM` or `RssAnon`.
    pub fn memory_mb(&self, field: &str) -> u64 {
        proc::memory_mb(self.pid(), field).expect("the server runs")
    }

    /// What a line of `/status` says, once it is as `ok` says. It must be waited for, since `/status` is cached.
    pub async fn check(&self, name: &str, ok: bool) -> String {
        let line = async || {
            let status = self.anonymous().read("/status").await;
            let line = status["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
            let line = line.unwrap_or_else(|| panic!("no {name} in {status:#}"));
            (line["ok"] == ok).then(|| line["detail"].as_str().unwrap().to_owned())
        };
        eventually(&format!("the check {name} has ok = {ok}"), line).await
    }

    /// All that it has printed since it last started.
    pub fn log(&self) -> String {
        self.own().1.stdout() + &self.own().1.stderr()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.own_mut().1.kill();
    }

    /// Sends SIGTERM, and does not wait.
    pub fn terminate(&mut self) {
        self.own_mut().1.signal(Signal::TERM);
    }

    /// Stops its process during `work`, as a suspended machine would. Its functions go on.
    pub async fn pause<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.own_mut().1.signal(Signal::STOP);
        let outcome = work.await;
        self.own_mut().1.signal(Signal::CONT);
        outcome
    }

    pub async fn wait(&mut self) -> ExitStatus {
        self.own_mut().1.wait().await
    }

    /// Kills it if it still runs, and starts it again on the same data folder.
    pub async fn restart(&mut self) {
        self.restart_with(|same| same).await;
    }

    pub async fn restart_with(&mut self, change: impl FnOnce(Builder) -> Builder) {
        self.kill();
        let builder = change(self.own().0.clone());
        let (process, address) = builder.launch().await.unwrap_or_else(|log| panic!("it did not restart:\n{log}"));
        *self.address.write() = address;
        self.own = Some((builder, process));
        self.ready().await;
    }

    async fn ready(&self) {
        let client = self.anonymous();
        let ready = async || client.get("/ready").try_send().await.ok().filter(|reply| reply.status == 200);
        eventually("/ready answers 200", ready).await;
    }

    fn own(&self) -> &(Builder, Process) {
        self.own.as_ref().expect("this test must begin with needs!(OwnServer)")
    }

    fn own_mut(&mut self) -> &mut (Builder, Process) {
        self.own.as_mut().expect("this test must begin with needs!(OwnServer)")
    }
}
