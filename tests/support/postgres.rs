//! A real PostgreSQL server, on loopback.

use std::{path::PathBuf, process::Command};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::{Process, eventually, free_port, proc, run, scratch, tool};

pub struct Postgres {
    folder: PathBuf,
    port: u16,
    process: Option<Process>,
}

impl Postgres {
    pub const PASSWORD: &str = "not-for-the-log";

    /// Made, but not started.
    pub async fn new() -> Self {
        let folder = scratch("postgres");
        std::fs::write(folder.join("password"), Self::PASSWORD).unwrap();
        let mut initdb = command("initdb");
        initdb.args("-D data -U console --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync".split(' '));
        // A debug build under load could spend its whole time for connecting on the default's rounds of hashing.
        initdb.args(["-c", "scram_iterations=16"]);
        let mut initdb = Process::spawn(initdb.current_dir(&folder));
        assert!(initdb.wait().await.success(), "{}", initdb.stderr());
        Self { folder, port: free_port(), process: None }
    }

    /// The server's environment variables.
    pub fn settings(&self) -> [(&'static str, String); 1] {
        [("CONSOLE_DATABASE_URL", self.url())]
    }

    /// Has it offer TLS, from its next start. Returns the certificate, which is its own authority.
    pub fn with_tls(&self) -> PathBuf {
        let script = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=database -keyout server.key -out server.crt \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
            && chown --reference=. server.key && echo 'ssl = on' >>postgresql.conf";
        run(Command::new("sh").args(["-c", script]).current_dir(self.folder.join("data")));
        self.folder.join("data/server.crt")
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    fn url_at(port: u16) -> String {
        format!("postgres://console:{}@127.0.0.1:{port}/postgres", Self::PASSWORD)
    }

    pub async fn start(&mut self) {
        let settings = format!("-D data -h 127.0.0.1 -p {} -c unix_socket_directories= -c fsync=off", self.port);
        let process = Process::spawn(command("postgres").args(settings.split(' ')).current_dir(&self.folder));
        let process = self.process.insert(process);
        eventually("PostgreSQL accepts connections", async || {
            assert!(process.exited().is_none(), "{}", process.stderr());
            process.stderr().contains("ready to accept connections").then_some(())
        })
        .await;
    }

    /// Starts PgBouncer before it, in transaction mode with `pool_size` connections. Returns it, and its URL.
    pub async fn pgbouncer(&self, pool_size: u32) -> (Process, String) {
        let (folder, port) = (scratch("pgbouncer"), free_port());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_file = users\npool_mode = transaction\ndefault_pool_size = {pool_size}\n",
            self.port
        );
        std::fs::write(folder.join("pgbouncer.ini"), settings).unwrap();
        std::fs::write(folder.join("users"), format!("\"console\" \"{}\"\n", Self::PASSWORD)).unwrap();
        // Where `scripts/setup` unpacks them.
        let libraries = tool("pgbouncer").unwrap().with_file_name("../lib/pgbouncer");
        let mut process = Process::spawn(
            command("pgbouncer").arg("pgbouncer.ini").env("LD_LIBRARY_PATH", libraries).current_dir(folder),
        );
        eventually("PgBouncer accepts connections", async || {
            assert!(process.exited().is_none(), "{}", process.stderr());
            process.stderr().contains("process up").then_some(())
        })
        .await;
        (process, Self::url_at(port))
    }

    /// As in a crash: sessions are cut, and nothing is cleaned up.
    pub fn stop(&mut self) {
        self.thaw();
        if let Some(mut process) = self.process.take() {
            process.signal(Signal::QUIT);
            while process.exited().is_none() {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
    }

    /// As in a hang: connections stay open, and new ones are taken, but nothing is answered.
    pub fn freeze(&self) {
        self.signal_all(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal_all(Signal::CONT);
    }

    /// The first process first, so that it starts no others meanwhile.
    fn signal_all(&self, signal: Signal) {
        let Some(first) = self.process.as_ref().map(Process::id) else { return };
        // A session may have just ended.
        let send = |pid: u32| kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap_or_default();
        send(first);
        proc::descendants(first).into_iter().for_each(send);
    }

    /// Runs a statement, and gives what it printed.
    pub fn query(&self, sql: &str) -> String {
        run(Command::new(tool("psql").unwrap()).args(["-XAtc", sql, &self.url()])).trim().into()
    }
}

impl Drop for Postgres {
    /// `kill -9` would leave its shared memory behind.
    fn drop(&mut self) {
        self.stop();
    }
}

/// PostgreSQL and PgBouncer do not run as root, so root starts them as an ordinary user of a user namespace.
fn command(program: &str) -> Command {
    let program = tool(program).unwrap();
    if !geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("unshare");
    command.args(["--map-user=65534", "--map-group=65534"]).arg(program);
    command
}
