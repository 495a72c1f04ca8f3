//! Child processes and scratch folders that end with the test run, however it ends.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::LazyLock,
    sync::atomic::{AtomicU32, Ordering},
};

use rustix::process::{Pid, Signal, kill_process};

use super::{eventually, unique};

/// A shell that leads the process group of all our children and waits for our end of its pipe to close.
/// Destructors would not do: statics have none, and none run after Ctrl+C or `kill -9`.
struct Cleanup {
    shell: Child,
    folder: PathBuf,
}

static CLEANUP: LazyLock<Cleanup> = LazyLock::new(|| {
    const SCRIPT: &str =
        r#"read -r _; trap '' TERM; kill -TERM 0; sleep 2; chmod -R u+w "$0"; rm -rf "$0"; kill -KILL 0"#;
    let folder = std::env::temp_dir().join(unique("fc-test"));
    fs::create_dir(&folder).unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", SCRIPT]).arg(&folder).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    Cleanup { shell: shell.spawn().unwrap(), folder }
});

/// A new, empty folder.
pub fn scratch(label: &str) -> PathBuf {
    // Short, since a Unix socket may lie deep below it.
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let folder = CLEANUP.folder.join(format!("{label}-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
    fs::create_dir(&folder).unwrap();
    folder
}

/// The files at any depth below a folder, if there is one. Links are not followed.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.map(ignore::DirEntry::into_path).collect()
}

/// What a command that must succeed prints.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A running program, killed when dropped. Its output goes to files, so it needs no thread or runtime of ours.
pub struct Process {
    child: Child,
    output: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_reading(command, Stdio::null())
    }

    pub fn spawn_reading(command: &mut Command, input: impl Into<Stdio>) -> Self {
        let output = scratch("output");
        let file = |name| File::create(output.join(name)).unwrap();
        command.stdin(input).stdout(file("stdout")).stderr(file("stderr"));
        command.process_group(CLEANUP.shell.id() as i32);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.exited().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    pub fn exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub async fn wait(&mut self) -> ExitStatus {
        eventually("the process exits", async || self.exited()).await
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }

    pub(super) fn stderr_path(&self) -> PathBuf {
        self.output.join("stderr")
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A new `GOCACHE`. The standard library in it, as `fission-console setup` compiled it, saves half a minute.
pub fn go_cache() -> PathBuf {
    let cache = scratch("go-cache");
    if let Some(seed) = super::provided("go-") {
        run(Command::new("sh").args(["-c", r#"cp -Rs "$0"/?? "$1""#]).args([&seed, &cache]));
    }
    cache
}
