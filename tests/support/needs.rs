//! What a test needs, and whether this run offers it. Whatever is left out is printed and counted.

use std::{
    env, fmt,
    io::Write,
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
};

use super::fission;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    Node,
    Go,
    Php,
    Ruby,
}

impl Language {
    pub const ALL: [Self; 5] = [Self::Python, Self::Node, Self::Go, Self::Php, Self::Ruby];

    /// As the API spells it.
    pub fn name(self) -> &'static str {
        ["python", "nodejs", "go", "php", "ruby"][self as usize]
    }

    pub fn extension(self) -> &'static str {
        ["py", "js", "go", "php", "rb"][self as usize]
    }

    fn program(self) -> &'static str {
        ["python3", "node", "go", "php", "ruby"][self as usize]
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Python is taken for granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Functions in this language run.
    Runs(Language),
    /// `Server::builder()`, or anything else that runs our binary.
    OwnServer,
    LocalEngine,
    FissionEngine,
    /// Memory limits are enforced, and a process that hangs or dies is replaced.
    RealLimits,
    /// Time triggers fire.
    FiringTimer,
    /// Dependencies are installed at deploy.
    Builds,
    /// A program that `tool` finds.
    Tool(&'static str),
}

impl From<Language> for Need {
    fn from(language: Language) -> Self {
        Self::Runs(language)
    }
}

/// Ends the test here, saying so, unless this run offers all of these: `needs!(Go, OwnServer)`.
macro_rules! needs {
    ($($need:expr),+) => {
        if !($($crate::support::offered($need))&&+) {
            return;
        }
    };
}
pub(crate) use needs;

/// Whether the run offers `need`. A no is reported as a test left out.
pub fn offered(need: impl Into<Need>) -> bool {
    static LEFT_OUT: AtomicUsize = AtomicUsize::new(0);
    let need = need.into();
    let Some(reason) = lack(need) else { return true };
    let count = LEFT_OUT.fetch_add(1, Ordering::Relaxed) + 1;
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Not `eprintln!`, which the test runner hides when a test passes.
    let line = format!("left out #{count}: {test} needs {need:?}: {reason}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
    false
}

/// The languages that this run offers.
pub fn languages() -> Vec<Language> {
    Language::ALL.into_iter().filter(|language| offered(*language)).collect()
}

/// A program from the folder that `scripts/setup` fills, or else from `PATH`.
pub fn tool(name: &str) -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let installed = cache.map(|cache| cache.join("fission-console/tools/bin").join(name));
    installed.filter(|path| path.exists()).or_else(|| which::which(name).ok())
}

/// What `fission-console setup` installed for a language, by the start of its folder's name: `python-3.11.7-`.
pub fn provided(start: &str) -> Option<PathBuf> {
    let folders = dirs::cache_dir()?.join("fission-console/libraries").read_dir().ok()?.flatten();
    let is_wanted = |name: &str| name.starts_with(start) && !name.ends_with(".lock") && !name.ends_with(".partial");
    folders.filter(|entry| is_wanted(&entry.file_name().to_string_lossy())).last().map(|entry| entry.path())
}

pub(super) fn outside_url() -> Option<String> {
    setting("CONSOLE_TEST_URL").map(|url| url.trim_end_matches('/').to_owned())
}

pub fn on_fission() -> bool {
    match setting("CONSOLE_TEST_ENGINE").as_deref() {
        None | Some("local") => false,
        Some("fission") => true,
        Some(other) => panic!("CONSOLE_TEST_ENGINE is {other:?}: use local or fission"),
    }
}

fn lack(need: Need) -> Option<String> {
    let unless = |offered: bool, reason: &str| (!offered).then(|| reason.to_owned());
    let outside = outside_url().is_some();
    match need {
        Need::Tool(name) => missing(name),
        Need::OwnServer => unless(!outside, "CONSOLE_TEST_URL names an outside server"),
        Need::LocalEngine => unless(!on_fission(), "this run is on the Fission engine"),
        Need::FissionEngine => unless(on_fission(), "this run is on the local engine"),
        Need::Runs(language) if !chosen(language) => Some("it is not in CONSOLE_TEST_LANGUAGES".into()),
        _ if outside => None,
        _ if on_fission() && !fission::offers(need) => Some("the test cluster has no stand-in for that".into()),
        Need::Runs(language) => missing(language.program()),
        Need::RealLimits | Need::FiringTimer | Need::Builds => None,
    }
}

fn chosen(language: Language) -> bool {
    setting("CONSOLE_TEST_LANGUAGES").is_none_or(|list| list.split(',').any(|name| name.trim() == language.name()))
}

fn missing(program: &str) -> Option<String> {
    if tool(program).is_some() {
        return None;
    }
    let reason = format!("{program} is not installed (scripts/setup test installs it)");
    assert!(setting("CI").as_deref() != Some("true"), "{reason}");
    Some(reason)
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
