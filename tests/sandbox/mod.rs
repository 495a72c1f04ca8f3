//! The guarantees of `docs/sandbox.md`. Each probe that must fail is also seen to succeed where nothing stops it.

mod files;
mod limits;
mod network;
mod processes;
mod starting;

use crate::support::{proc::processes_with, *};

/// Runs its event's `sh` as a shell script, and answers with all that the script printed.
const SHELL: &str = r#"
import subprocess
def main(event):
    return subprocess.run(event["sh"], shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
"#;

/// A new tenant whose function `shell` is [`SHELL`].
struct Shell(Client);

impl Shell {
    async fn on(server: &Server) -> Self {
        let user = server.user();
        user.create("shell", Python, SHELL).await;
        Self(user)
    }

    async fn run(&self, script: &str) -> String {
        let answer = self.0.invoke("shell", json!({"sh": script})).await;
        assert_eq!(answer["status"], 200, "{script}: {answer:#}");
        answer["response_raw"].as_str().unwrap().trim().to_owned()
    }
}

async fn sandboxed() -> Server {
    Server::builder().flag("--sandbox", "required").start().await
}

async fn until_none_with(word: &str) {
    eventually("the function's processes are gone", async || (processes_with(word) == 0).then_some(())).await;
}
