//! Projects as their authors keep them. Lock files are made by the real tools, from a few small public packages.

mod builds;
mod nodejs;
mod others;
mod python;
mod typescript;

use std::os::unix::fs::PermissionsExt;
use std::{fs, path::PathBuf, process::Command};

use fission_console::internals::{ArchiveLimits, Bundle};

use crate::support::*;

/// A folder on its author's machine.
pub struct Project {
    pub folder: PathBuf,
    language: Language,
}

impl Project {
    pub fn new(language: Language, files: &[(&str, &str)]) -> Self {
        needs!(language);
        let project = Self { folder: scratch("project"), language };
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        if text.starts_with("#!") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    fn replace(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.folder.join(name)).unwrap();
        assert!(text.contains(old), "no {old} in {text}");
        self.write(name, &text.replace(old, new));
    }

    /// Runs a line of the shell there, with the package managers that `setup` brought, and removes what it installed.
    async fn run(&self, line: &str) {
        run_with_tools(&self.folder, &format!("{line} && rm -rf .venv node_modules .yarn")).await;
    }

    fn zip(&self) -> Vec<u8> {
        let limits = ArchiveLimits { packed: 1 << 30, unpacked: 1 << 30, entries: 1000 };
        Bundle::from_dir(&self.folder, "/", &limits).unwrap().files.blob().to_bytes().unwrap().into()
    }

    async fn create(&self, user: &Client, fields: &[(&str, &str)]) -> Reply {
        user.upload("f", self.language, &self.zip(), fields).await
    }

    /// What it answers as the function `f` of a new tenant.
    async fn deploy(&self, fields: &[(&str, &str)]) -> (Client, String) {
        let user = shared().await.user();
        self.create(&user, fields).await.expect(201);
        let answer = user.output("f").await;
        (user, answer)
    }

    async fn answer(&self) -> String {
        self.deploy(&[]).await.1
    }

    async fn update(&self, user: &Client) -> Reply {
        user.put("functions/f/archive").form(form(&[], "archive", self.zip())).await
    }

    /// Its build fails, and the error is one line with this cause.
    async fn is_refused(&self, user: &Client, cause: &str) {
        let fields = [("name", "refused"), ("language", self.language.name())];
        let failure = user.post("functions").form(form(&fields, "archive", self.zip())).await.expect(400).json();
        let error = failure["error"].as_str().unwrap();
        assert!(
            error.contains(cause) && !error.contains('\n'),
            "{error}\n{}",
            failure["log"].as_str().unwrap_or_default()
        );
        assert_eq!(failure["code"], "build_failed");
    }
}

pub async fn run_with_tools(folder: &std::path::Path, line: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(folder).env("PATH", path_with_tools()).env("UV_SYSTEM_CERTS", "1");
    shell.env("UV_PYTHON", python().0.as_os_str()).env_remove("CI");
    tokio::task::spawn_blocking(move || run(&mut shell)).await.unwrap();
}
