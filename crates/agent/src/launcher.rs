//! Starts workers' processes. The pod is their sandbox, so they get only limits, and the image's own environment.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fission_console_model::{EnvVars, LINKS_FILE, Language};
use fission_console_sandbox::folders::{Folder, Folders, SocketFolder};
use fission_console_sandbox::{self as sandbox, ProcessLimits, Role, Sandbox};
use fission_console_supervisor::programs::{self, Launch};
use fission_console_supervisor::{self as supervisor, Inherited, Sockets, UnloadedWorker};
use parking_lot::Mutex;

use crate::image::CONFIG_VARIABLE;

pub struct Launcher {
    pub language: Language,
    pub memory_mb: u32,
    libraries: Option<PathBuf>,
    sandbox: Sandbox,
    sockets: SocketFolder,
    programs: Arc<Folder>,
    /// Started while the pod waits in its pool.
    prewarmed: Mutex<Option<UnloadedWorker>>,
}

impl Launcher {
    pub fn new(language: Language, memory_mb: u32, libraries: PathBuf) -> io::Result<Self> {
        // Short, since a function may put a Unix socket below it.
        let folders = Folders::open(&std::env::temp_dir().join("agent"))?;
        let launcher = Self {
            language,
            memory_mb,
            libraries: Some(libraries).filter(|folder| folder.is_dir()),
            sandbox: Sandbox::new(&folders)?,
            sockets: SocketFolder::new(&folders)?,
            programs: folders.make_with(&programs::files(language))?,
            prewarmed: Mutex::default(),
        };
        if !programs::needs_variables_at_start(language, &EnvVars::default()) {
            // If it fails, so does the first call, which says why.
            *launcher.prewarmed.lock() = launcher.spawn("", None).ok();
        }
        Ok(launcher)
    }

    /// Node's `import` looks only in the folders above the code.
    pub fn link_libraries(&self, root: &Path) -> io::Result<()> {
        match &self.libraries {
            Some(libraries) if self.language == Language::Nodejs => {
                std::os::unix::fs::symlink(libraries.join("node_modules"), root.with_file_name("node_modules"))
            }
            _ => Ok(()),
        }
    }

    /// A worker for the code in `root`.
    pub fn start(&self, root: &str, variables: &EnvVars) -> io::Result<UnloadedWorker> {
        let early = programs::needs_variables_at_start(self.language, variables).then_some(variables);
        let takes_any = early.is_none() && !programs::has_bundle(self.language, root.as_ref());
        match self.prewarmed.lock().take().filter(|worker| takes_any && worker.process.status().is_none()) {
            Some(worker) => Ok(UnloadedWorker { root: root.into(), ..worker }),
            None => self.spawn(root, early),
        }
    }

    fn spawn(&self, root: &str, variables: Option<&EnvVars>) -> io::Result<UnloadedWorker> {
        let Self { language, memory_mb, .. } = *self;
        let (sockets, Inherited { listener, control, mark }) = Sockets::new(&self.sockets.short_path())?;
        // Counting processes takes a cgroup, which is the pod's.
        let limits =
            ProcessLimits { memory: u64::from(memory_mb) << 20, headroom: programs::headroom(language), processes: 0 };
        let mut job = self.sandbox.job(Role::Worker([listener, control]), limits);
        for (name, value) in inherited() {
            job.env(&name, value);
        }
        job.env("CONSOLE_IMAGE", "1");
        if let Some(libraries) = self.libraries.as_ref().filter(|_| language != Language::Nodejs) {
            job.env("CONSOLE_LIBRARIES", libraries);
        }
        let (programs, interpreter) = (job.mount_folder(&self.programs, ""), programs::interpreter(language).as_ref());
        let has_bundle = !root.is_empty() && programs::has_bundle(language, root.as_ref());
        let launch =
            Launch { language, memory_mb, interpreter, programs: &programs, root, variables, has_bundle, mark };
        job.args(launch.arguments()).envs(launch.environment());
        let (process, output) = self.sandbox.spawn(job)?;
        Ok(UnloadedWorker { process: Box::new(Limited(process)), output, sockets, root: root.into(), programs })
    }
}

/// The agent's variables that a worker gets too.
pub fn inherited() -> impl Iterator<Item = (String, OsString)> {
    let is_own = |name: &str| name.starts_with("CONSOLE_AGENT_") || matches!(name, "HOME" | "TMPDIR" | CONFIG_VARIABLE);
    std::env::vars_os()
        .filter_map(move |(name, value)| Some((name.into_string().ok().filter(|name| !is_own(name))?, value)))
}

/// Makes the links that Fission would not unpack. The server has checked that they stay inside `root`.
pub fn restore_links(root: &Path) -> io::Result<()> {
    let list = match std::fs::read_to_string(root.join(LINKS_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        list => list?,
    };
    for (name, target) in list.lines().filter_map(|line| line.split_once('\t')) {
        let link = root.join(name);
        std::fs::create_dir_all(link.parent().unwrap_or(root))?;
        std::os::unix::fs::symlink(target, link)?;
    }
    std::fs::remove_file(root.join(LINKS_FILE))
}

struct Limited(sandbox::Process);

impl supervisor::Process for Limited {
    fn status(&self) -> Option<i32> {
        self.0.status()
    }

    fn was_killed_for_memory(&self) -> bool {
        self.0.was_killed_for_memory()
    }

    /// It has no neighbour to give way to.
    fn set_low_priority(&self, _: bool) {}

    fn kill(&self) {
        self.0.kill();
    }
}
