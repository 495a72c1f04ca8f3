//! The workers' own source, from `workers/`, and how each is started.

use std::ffi::OsString;
use std::path::Path;

use fission_console_model::{EnvVars, Language};

/// The one file that a Go build makes. Go's worker is compiled into it.
pub const GO_PROGRAM: &str = "0-console-program";

/// Sets the function's variables last: set earlier, `LD_PRELOAD` would run code in the programs that build the sandbox.
/// They travel in the environment under other names, since anyone on the machine can read a command line.
const WITH_VARIABLES: &str = r#"cd "$0" || exit; CONSOLE_N=0
while eval "[ -n \"\${CONSOLE_SET_$CONSOLE_N}\" ]"; do
    eval "export \"\$CONSOLE_SET_$CONSOLE_N\"; unset CONSOLE_SET_$CONSOLE_N"; CONSOLE_N=$((CONSOLE_N + 1))
done; unset OLDPWD; exec "$@""#;

#[derive(rust_embed::Embed)]
#[folder = "workers"]
struct Source;

/// A language's files, as their name and text.
pub fn files(language: Language) -> Vec<(String, String)> {
    let name = |path: &str| Some(path.strip_prefix(language.as_str())?.strip_prefix('/')?.to_owned());
    // A folder is some tool's cache.
    let names = Source::iter().filter_map(|path| name(&path)).filter(|name| !name.contains('/'));
    names.map(|name| (name.clone(), file(language, &name))).collect()
}

/// The text of one of [`files`].
pub fn file(language: Language, name: &str) -> String {
    let file = Source::get(&format!("{language}/{name}")).unwrap_or_else(|| panic!("no worker has {name}"));
    String::from_utf8_lossy(&file.data).into_owned()
}

/// The usual name of the program that serves calls.
pub fn interpreter(language: Language) -> &'static str {
    match language {
        Language::Python => "python3",
        Language::Nodejs => "node",
        Language::Php => "php-cgi",
        Language::Ruby => "ruby",
        Language::Go => GO_PROGRAM,
    }
}

/// The usual name of the program that builds.
pub fn toolchain(language: Language) -> &'static str {
    match language {
        Language::Php => "php",
        Language::Go => "go",
        _ => interpreter(language),
    }
}

/// Whether a build has left gems in `root`, which a worker must activate as it starts.
pub fn has_bundle(language: Language, root: &Path) -> bool {
    language == Language::Ruby && root.join("vendor/bundle/0-console-setup").exists()
}

/// Bytes that a worker reserves beyond the function's memory, and never fills.
pub fn headroom(language: Language) -> u64 {
    if matches!(language, Language::Python | Language::Php) { 16 << 20 } else { 80 << 20 }
}

/// The same for shared memory: that of OPcache, at the most that is usual.
pub fn shared_headroom(language: Language) -> u64 {
    if language == Language::Php { 512 << 20 } else { 0 }
}

/// How to start one worker. The paths are as it sees them.
pub struct Launch<'a> {
    pub language: Language,
    pub memory_mb: u32,
    /// Go needs neither this, nor the folder of its [`files`].
    pub interpreter: &'a Path,
    pub programs: &'a str,
    /// Further ones for the interpreter, but for PHP's.
    pub options: &'a [String],
    pub root: &'a str,
    /// The function's, if [`needs_variables_at_start`].
    pub variables: Option<&'a EnvVars>,
    /// As [`has_bundle`].
    pub has_bundle: bool,
    pub mark: String,
}

impl Launch<'_> {
    /// The program first.
    pub fn arguments(&self) -> Vec<OsString> {
        let (interpreter, memory_mb) = (OsString::from(self.interpreter), self.memory_mb);
        let file = |name| OsString::from(format!("{}/{name}", self.programs));
        let words = |options: &str| options.split(' ').map(OsString::from).collect::<Vec<_>>();
        let further: Vec<_> = self.options.iter().map(OsString::from).collect();
        let with =
            |own: &str, script| [vec![interpreter.clone()], words(own), further.clone(), vec![file(script)]].concat();
        let worker = match self.language {
            // Not `-I`, which would ignore a function's `PYTHONPATH`.
            Language::Python => with("-s -S -B -X utf8", "start.py"),
            Language::Nodejs => {
                let young = (memory_mb / 32).clamp(1, 16);
                with(&format!("--max-old-space-size={memory_mb} --max-semi-space-size={young}"), "worker.cjs")
            }
            Language::Ruby => {
                [with("-E UTF-8", "worker.rb"), Vec::from_iter(self.has_bundle.then(|| self.root.into()))].concat()
            }
            Language::Php => vec!["/bin/sh".into(), file("start.sh"), interpreter],
            Language::Go => vec![format!("{}/{GO_PROGRAM}", self.root).into()],
        };
        let shell = self.variables.map(|_| ["/bin/sh", "-c", WITH_VARIABLES, self.root].map(OsString::from));
        shell.into_iter().flatten().chain(worker).collect()
    }

    pub fn environment(&self) -> Vec<(String, String)> {
        // Left alone, these size themselves by the whole machine.
        let mut own = vec![("MALLOC_ARENA_MAX", "2".into()), ("OPENBLAS_NUM_THREADS", "1".into())];
        if self.language == Language::Go {
            own.extend([("GOMAXPROCS", "2".into()), ("GOMEMLIMIT", format!("{}MiB", self.memory_mb * 3 / 4))]);
        }
        own.push(("CONSOLE_MARK", self.mark.clone()));
        // The worker reads its own variables first, and then sets the rest.
        let early = self.variables.into_iter().flat_map(EnvVars::as_map).filter(|(name, _)| !is_ours(name));
        let early = early.enumerate().map(|(n, (name, value))| (format!("CONSOLE_SET_{n}"), format!("{name}={value}")));
        own.into_iter().map(|(name, value)| (name.into(), value)).chain(early).collect()
    }
}

fn is_ours(name: &str) -> bool {
    matches!(name, "CONSOLE_MARK" | "CONSOLE_LIBRARIES" | "CONSOLE_IMAGE" | "CONSOLE_N")
        || name.starts_with("CONSOLE_SET_")
}

/// Whether a function needs a process that is started for it: a prewarmed one would ignore one of its variables, or
/// the worker is the user's own program.
pub fn needs_variables_at_start(language: Language, variables: &EnvVars) -> bool {
    language == Language::Go || variables.as_map().keys().any(|name| is_read_at_start(language, name))
}

fn is_read_at_start(language: Language, name: &str) -> bool {
    let of_all = ["LD_", "MALLOC_", "GLIBC_", "OPENSSL_", "SSL_CERT_", "LANG", "LC_"];
    let own: &[&str] = match language {
        Language::Python => &["PYTHON"],
        // Only libraries read this one, and many functions set it.
        Language::Nodejs if name == "NODE_ENV" => &[],
        Language::Nodejs => &["NODE_", "UV_", "ICU_"],
        Language::Ruby => &["RUBY", "GEM_"],
        Language::Php => &["PHPRC", "PHP_INI_"],
        Language::Go => &[],
    };
    of_all.iter().chain(own).any(|prefix| name.starts_with(prefix))
}
