//! The operator's choices for running functions on this machine.

use std::{path::PathBuf, time::Duration};

use ipnet::IpNet;

use crate::descriptors::{self, PER_WORKER};
use crate::model::{Language, parse_range, parse_size};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SandboxMode {
    /// Use it; only a private server starts without one, and then serves one login
    Auto,
    /// Never start without it
    Required,
    /// Functions get all the rights of the server
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FunctionNetwork {
    /// Whatever this machine can reach, its own ports too
    Host,
    /// Public addresses of other machines, and those in --function-egress
    Isolated,
    /// No network
    None,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Running functions, on the local engine")]
pub struct RunnerSettings {
    /// Whether functions and builds run in a sandbox
    #[arg(long, env = "CONSOLE_SANDBOX", value_enum, default_value = "auto")]
    pub sandbox: SandboxMode,
    /// What functions and builds can reach [default: host on a private server that checks no JWTs, else isolated]
    #[arg(long, env = "CONSOLE_FUNCTION_NETWORK", value_enum)]
    pub function_network: Option<FunctionNetwork>,
    /// More IPv4 ranges that an isolated function cannot reach, such as your own public ones
    #[arg(long, env = "CONSOLE_FUNCTION_NETWORK_DENY", value_name = "CIDR", value_delimiter = ',')]
    #[arg(value_parser = parse_range)]
    pub function_network_deny: Vec<IpNet>,
    /// More files and folders that functions and builds may read, such as /nix/store
    #[arg(long, env = "CONSOLE_SANDBOX_PATHS", value_name = "PATH", value_delimiter = ',')]
    pub sandbox_paths: Vec<PathBuf>,
    /// An empty cgroup v2 folder, delegated to this user, for workers and builds; or `off` [default: the server's own cgroup, if it is alone in it and may write to it]
    #[arg(long, env = "CONSOLE_CGROUP", value_name = "FOLDER")]
    pub cgroup: Option<PathBuf>,

    #[command(flatten)]
    pub programs: Programs,

    /// Workers on this machine; the last quarter is kept for tenants that have none
    #[arg(long, env = "CONSOLE_MAX_WORKERS", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    max_workers: u16,
    /// How long a worker stays without a call
    #[arg(long, env = "CONSOLE_WORKER_IDLE", default_value = "2m", value_parser = humantime::parse_duration)]
    pub worker_idle: Duration,
    /// Workers started ahead, for each language and memory size in use
    #[arg(long, env = "CONSOLE_BLANK_WORKERS", default_value_t = 2)]
    pub blank_workers: u8,
    /// Processes and threads in one worker
    #[arg(long, env = "CONSOLE_WORKER_PROCESSES", default_value_t = 128, value_parser = clap::value_parser!(u64).range(16..))]
    pub worker_processes: u64,
    /// The size of a worker's /tmp
    #[arg(long, env = "CONSOLE_WORKER_TMP", value_name = "SIZE", default_value = "64Mi", value_parser = size)]
    pub worker_tmp: u64,
    /// The disk space for unpacked code and dependencies; beyond it, what no worker uses is removed
    #[arg(long, env = "CONSOLE_UNPACKED_CACHE", value_name = "SIZE", default_value = "10Gi", value_parser = size)]
    pub unpacked_cache: u64,

    /// Builds that run at once; a tenant's run one at a time
    #[arg(long, env = "CONSOLE_MAX_BUILDS", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    pub max_builds: u16,
    /// How long one build may take
    #[arg(long, env = "CONSOLE_BUILD_TIME", default_value = "5m", value_parser = humantime::parse_duration)]
    pub build_time: Duration,
    /// The memory of one build
    #[arg(long, env = "CONSOLE_BUILD_MEMORY", value_name = "SIZE", default_value = "2Gi", value_parser = size)]
    pub build_memory: u64,
    /// The disk space of one build, with its tenant's download cache, which is emptied when it passes half of this
    #[arg(long, env = "CONSOLE_BUILD_DISK", value_name = "SIZE", default_value = "2Gi", value_parser = size)]
    pub build_disk: u64,
}

fn size(quantity: &str) -> Result<u64, String> {
    parse_size(quantity).and_then(|size| if size < 1 << 20 { Err("the least is 1Mi".into()) } else { Ok(size) })
}

// The interpreters and the provided libraries, which `run` takes too.
#[derive(Clone, Debug, clap::Args)]
pub struct Programs {
    /// The Python interpreter
    #[arg(long, env = "CONSOLE_PYTHON", value_name = "PROGRAM", default_value = "python3")]
    python: PathBuf,
    /// The Node.js interpreter
    #[arg(long, env = "CONSOLE_NODE", value_name = "PROGRAM", default_value = "node")]
    node: PathBuf,
    /// The Go tool
    #[arg(long, env = "CONSOLE_GO", value_name = "PROGRAM", default_value = "go")]
    go: PathBuf,
    /// The PHP interpreter
    #[arg(long, env = "CONSOLE_PHP", value_name = "PROGRAM", default_value = "php")]
    php: PathBuf,
    /// The Ruby interpreter
    #[arg(long, env = "CONSOLE_RUBY", value_name = "PROGRAM", default_value = "ruby")]
    ruby: PathBuf,
    /// Where `setup` keeps the provided libraries and Go's build cache [default: in the user's cache folder]
    #[arg(long, env = "CONSOLE_LIBRARIES_DIR", value_name = "FOLDER")]
    pub libraries_dir: Option<PathBuf>,
}

impl Programs {
    /// A language's program, and the flag that names it.
    pub(super) fn program(&self, language: Language) -> (&PathBuf, &'static str) {
        match language {
            Language::Python => (&self.python, "--python"),
            Language::Nodejs => (&self.node, "--node"),
            Language::Go => (&self.go, "--go"),
            Language::Php => (&self.php, "--php"),
            Language::Ruby => (&self.ruby, "--ruby"),
        }
    }
}

impl RunnerSettings {
    /// `--max-workers`, or fewer if the limit on open files is too low for them.
    pub fn workers(&self) -> usize {
        descriptors::for_engine(self.max_workers.into(), PER_WORKER)
    }
}
