//! A real PostgreSQL server, on loopback.

use std::{path::PathBuf, process::Command};

use rustix::process::{Signal, geteuid};

use super::{Process, eventually, free_port, scratch, tool};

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
        let mut initdb = Process::spawn(initdb.current_dir(&folder));
        assert!(initdb.wait().await.success(), "{}", initdb.stderr());
        Self { folder, port: free_port(), process: None }
    }

    pub fn url(&self) -> String {
        format!("postgres://console:{}@127.0.0.1:{}/postgres", Self::PASSWORD, self.port)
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

    /// As in a crash: sessions are cut, and nothing is tidied.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.signal(Signal::QUIT);
            while process.exited().is_none() {
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
    }

    /// Runs a statement, and gives what it printed.
    pub fn query(&self, sql: &str) -> String {
        let output = Command::new(tool("psql").unwrap()).args(["-XAtc", sql, &self.url()]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
}

impl Drop for Postgres {
    /// `kill -9` would leave its shared memory behind.
    fn drop(&mut self) {
        self.stop();
    }
}

/// PostgreSQL does not run as root, so root starts it as an ordinary user of a user namespace.
fn command(program: &str) -> Command {
    let program = tool(program).unwrap();
    if !geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("unshare");
    command.args(["--map-user=65534", "--map-group=65534"]).arg(program);
    command
}
