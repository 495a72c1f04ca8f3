//! The command line, as the real binary against a real server.

mod applications;
mod backup;
mod concurrent;
mod deploy;
mod everyday;
mod generators;
mod projects;
mod setup;
mod sources;
mod team;

use std::{fs, path::PathBuf, process::Command};

use crate::support::*;

/// Someone at a terminal, in a folder of their own.
pub struct Shell {
    pub folder: PathBuf,
    env: Vec<(&'static str, String)>,
}

struct Ran {
    out: String,
    err: String,
}

impl Shell {
    fn offline() -> Self {
        let folder = scratch("shell");
        Self { env: vec![("CONSOLE_LOGINS_FILE", folder.join(".config/logins.json").display().to_string())], folder }
    }

    pub fn with(variables: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        Self::offline().and(variables)
    }

    pub fn and(mut self, variables: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        self.env.extend(variables);
        self
    }

    pub fn of(server: &Server, user: &Client) -> Self {
        Self::with([("CONSOLE_URL", server.url()), ("CONSOLE_TOKEN", user.token().into())])
    }

    /// A new tenant of the shared server.
    pub async fn new() -> (Self, Client) {
        let user = shared().await.user();
        (Self::of(shared().await, &user), user)
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Arguments are split at spaces, but not inside single quotes.
    pub fn command(&self, line: &str) -> Command {
        let parts = line.split('\'').enumerate();
        let arguments =
            parts.flat_map(|(n, part)| if n % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
        let mut command = binary();
        command.args(arguments).current_dir(&self.folder).envs(self.env.clone());
        command
    }

    async fn run(&self, line: &str, status: i32) -> Ran {
        let output = tokio::process::Command::from(self.command(line)).stdin(std::process::Stdio::null()).output();
        let output = output.await.unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(output.status.code(), Some(status), "{line}\n{out}\n{err}");
        Ran { out, err }
    }

    /// Gives what it printed, to both streams.
    async fn piped(&self, input: &str, line: &str, status: i32) -> String {
        self.write(".input", input);
        let input = fs::File::open(self.folder.join(".input")).unwrap();
        let output = tokio::process::Command::from(self.command(line)).stdin(input).output().await.unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{line}\n{printed}");
        printed
    }

    /// The same folder, with some variables set or replaced.
    pub fn also(&self, variables: &[(&'static str, &str)]) -> Self {
        let added = variables.iter().map(|(name, value)| (*name, value.to_string()));
        Self { folder: self.folder.clone(), env: self.env.iter().cloned().chain(added).collect() }
    }

    pub async fn ok(&self, line: &str) -> String {
        self.run(line, 0).await.out
    }

    pub async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json")).await).unwrap()
    }

    /// It must fail. Gives its output.
    pub async fn failure(&self, line: &str) -> String {
        self.run(line, 1).await.out
    }

    /// It must fail, and say all of these things.
    pub async fn fails(&self, line: &str, words: &[&str]) {
        let Ran { err, .. } = self.run(line, 1).await;
        assert!(words.iter().all(|word| err.contains(word)), "{line} should say {words:?}, and said:\n{err}");
    }
}
