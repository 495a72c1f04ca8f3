//! Starts workers' processes. The pod is their sandbox, so they get only limits, and the image's own environment.
//! On a developer's machine they get that one's environment and terminal, and no limits.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fission_console_model::{EnvVars, LINKS_FILE, Language};
use fission_console_sandbox::folders::{Folder, Folders, SocketFolder};
use fission_console_sandbox::{self as sandbox, Job, ProcessLimits, Role, Sandbox};
use fission_console_supervisor::programs::{self, Launch};
use fission_console_supervisor::{
    self as supervisor, FunctionConnection, FunctionSocket, Inherited, Sockets, UnloadedWorker,
};
use parking_lot::Mutex;

type Started = (UnloadedWorker, FunctionSocket);

/// Fission's container executor makes a variable of each key of a function's Secret, and this is that key.
pub(crate) const CONFIG_VARIABLE: &str = "config.json";
/// Stands for no limit: a debugger needs more memory than the function.
const UNLIMITED: u64 = 1 << 46;

/// Serves a connection to a worker's `CONSOLE_SOCKET`.
pub type SocketHandler = Arc<dyn Fn(FunctionConnection) + Send + Sync>;

/// How to start a worker on a developer's machine.
pub struct LocalProcess {
    pub language: Language,
    pub memory_mb: u32,
    pub interpreter: PathBuf,
    /// The interpreter's, such as `--inspect`.
    pub options: Vec<String>,
    pub environment: Vec<(String, OsString)>,
    pub libraries: Option<PathBuf>,
    /// Whether Bundler is to activate the project's gems.
    pub has_bundle: bool,
    /// For temporary files. What it has is removed.
    pub scratch: PathBuf,
    pub socket_handler: SocketHandler,
}

struct Local {
    process: LocalProcess,
    /// Those that may still run. `None` once no more may start.
    started: Mutex<Option<Vec<Arc<sandbox::Process>>>>,
}

pub struct Launcher {
    pub language: Language,
    pub memory_mb: u32,
    libraries: Option<PathBuf>,
    sandbox: Sandbox,
    sockets: SocketFolder,
    programs: Arc<Folder>,
    local: Option<Local>,
    /// Started while the pod waits in its pool.
    prewarmed: Mutex<Option<Started>>,
}

impl Launcher {
    pub fn new(language: Language, memory_mb: u32, libraries: PathBuf) -> io::Result<Self> {
        // Short, since a function may put a Unix socket below it.
        let launcher = Self::open(language, memory_mb, Some(libraries), &std::env::temp_dir().join("agent"))?;
        if !programs::needs_variables_at_start(language, &EnvVars::default()) {
            // If it fails, so does the first call, which says why.
            *launcher.prewarmed.lock() = launcher.spawn("", None).ok();
        }
        Ok(launcher)
    }

    pub fn local(process: LocalProcess) -> io::Result<Self> {
        let launcher = Self::open(process.language, process.memory_mb, process.libraries.clone(), &process.scratch)?;
        Ok(Self { local: Some(Local { process, started: Mutex::new(Some(Vec::new())) }), ..launcher })
    }

    fn open(language: Language, memory_mb: u32, libraries: Option<PathBuf>, scratch: &Path) -> io::Result<Self> {
        let folders = Folders::open(scratch)?;
        Ok(Self {
            language,
            memory_mb,
            libraries: libraries.filter(|folder| folder.is_dir()),
            sandbox: Sandbox::new(&folders)?,
            sockets: SocketFolder::new(&folders)?,
            programs: folders.make_with(&programs::files(language))?,
            local: None,
            prewarmed: Mutex::default(),
        })
    }

    pub fn is_local(&self) -> bool {
        self.local.is_some()
    }

    /// What takes the server's place on a developer's machine.
    pub fn socket_handler(&self) -> Option<SocketHandler> {
        self.local.as_ref().map(|local| local.process.socket_handler.clone())
    }

    /// Kills a local launcher's workers, also one that is loading, and waits until their ports are free. It starts no more.
    pub async fn close(&self) {
        let started = self.local.as_ref().and_then(|local| local.started.lock().take()).unwrap_or_default();
        started.iter().for_each(|process| process.kill());
        while started.iter().any(|process| process.status().is_none()) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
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
    pub fn start(&self, root: &str, variables: &EnvVars) -> io::Result<Started> {
        let early = programs::needs_variables_at_start(self.language, variables).then_some(variables);
        let takes_any = early.is_none() && !programs::has_bundle(self.language, root.as_ref());
        match self.prewarmed.lock().take().filter(|(worker, _)| takes_any && worker.process.status().is_none()) {
            Some((worker, socket)) => Ok((UnloadedWorker { root: root.into(), ..worker }, socket)),
            None => self.spawn(root, early),
        }
    }

    fn spawn(&self, root: &str, variables: Option<&EnvVars>) -> io::Result<Started> {
        let Self { language, memory_mb, .. } = *self;
        let (sockets, Inherited { listener, control, mark }) = Sockets::new(&self.sockets.short_path())?;
        let local = self.local.as_ref().map(|local| &local.process);
        let memory = if local.is_some() { UNLIMITED } else { u64::from(memory_mb) << 20 };
        // Counting processes takes a cgroup, which is the pod's.
        let limits = ProcessLimits {
            memory,
            headroom: programs::headroom(language),
            shared_headroom: programs::shared_headroom(language),
            processes: 0,
        };
        let mut job = self.sandbox.job(Role::Worker([listener, control]), limits);
        for (name, value) in local.map_or_else(|| inherited().collect(), |local| local.environment.clone()) {
            job.env(&name, value);
        }
        let socket = sockets.function_socket()?;
        job.env(supervisor::SOCKET_VARIABLE, self.sockets.address_of(socket.name()));
        job.env("CONSOLE_IMAGE", "1");
        if let Some(libraries) = self.libraries.as_ref().filter(|_| language != Language::Nodejs) {
            job.env("CONSOLE_LIBRARIES", libraries);
        }
        let programs = job.mount_folder(&self.programs, "");
        let (interpreter, has_bundle) = match local {
            Some(local) => (&*local.interpreter, local.has_bundle),
            None => {
                let has_bundle = !root.is_empty() && programs::has_bundle(language, root.as_ref());
                (programs::interpreter(language).as_ref(), has_bundle)
            }
        };
        let options = local.map_or(&[][..], |local| &local.options);
        let launch = Launch {
            language,
            memory_mb,
            interpreter,
            options,
            programs: &programs,
            root,
            variables,
            has_bundle,
            mark,
        };
        job.args(launch.arguments()).envs(launch.environment());
        let (process, output) = self.spawn_job(job)?;
        let process = Box::new(Limited(process));
        Ok((UnloadedWorker { process, output, sockets, root: root.into(), programs }, socket))
    }

    fn spawn_job(&self, mut job: Job) -> io::Result<(Arc<sandbox::Process>, PipeReader)> {
        let spawn = |job| self.sandbox.spawn(job).map(|(process, output)| (Arc::new(process), output));
        let Some(local) = &self.local else { return spawn(job) };
        let mut started = local.started.lock();
        let started = started.as_mut().ok_or_else(|| io::Error::other("its code has been replaced"))?;
        started.retain(|process| process.status().is_none());
        job.inherit_stdin();
        spawn(job).inspect(|(process, _)| started.push(process.clone()))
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

struct Limited(Arc<sandbox::Process>);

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
