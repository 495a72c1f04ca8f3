//! A version 1 cgroup for one server, inside the tests' own, so that the limits on those still hold.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread, time::Duration};

use rustix::fs::{Access, access};

pub struct Cgroup {
    pub memory: PathBuf,
    pub cpu: PathBuf,
}

/// The tests' own, for memory and for the processor, if they may make others inside them.
pub(super) fn parents() -> Option<[PathBuf; 2]> {
    let own = procfs::process::Process::myself().ok()?.cgroups().ok()?.0;
    let folder = |controller: &str| {
        let found = own.iter().find(|cgroup| cgroup.controllers.iter().any(|name| name == controller))?;
        let folder = PathBuf::from(format!("/sys/fs/cgroup/{controller}{}", found.pathname));
        access(&folder, Access::WRITE_OK).is_ok().then_some(folder)
    };
    Some([folder("memory")?, folder("cpu")?])
}

impl Cgroup {
    pub fn create() -> Self {
        let name = super::unique("fission-console-test");
        let [memory, cpu] = parents().expect("this test must begin with needs!(CgroupV1)").map(|it| it.join(&name));
        let cgroup = Self { memory, cpu };
        [&cgroup.memory, &cgroup.cpu].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        cgroup
    }

    /// For `Builder::through`.
    pub fn launcher(&self) -> Command {
        let mut command = Command::new("sh");
        let script = r#"echo $$ >"$0/cgroup.procs" && echo $$ >"$1/cgroup.procs" && shift && exec "$@""#;
        command.args(["-c", script]).args([&self.memory, &self.cpu]);
        command
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // The kernel refuses until the last process has ended.
        for _ in 0..100 {
            if [&self.memory, &self.cpu].map(|folder| remove(folder)) == [true; 2] {
                return;
            }
            thread::sleep(Duration::from_millis(50));
        }
    }
}

fn remove(folder: &Path) -> bool {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir()) {
        remove(&entry.path());
    }
    fs::remove_dir(folder).is_ok() || !folder.exists()
}
