//! What a test needs, and whether this run offers it. `tests/harness.rs` counts a test with an unmet need as left out.

use std::{cell::RefCell, env, fmt, fs::File, panic, path::PathBuf, process::Command, sync::LazyLock};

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
        ["python3", "node", "go", "php-cgi", "ruby"][self as usize]
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Python is always assumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Functions in this language run.
    Runs(Language),
    /// `Server::builder()`, or the shared server's log, files or settings.
    OwnServer,
    /// `Server::admin()` on the shared server.
    Operator,
    LocalEngine,
    FissionEngine,
    /// A program that `tool` finds.
    Tool(&'static str),
    /// `/dev/net/tun` can be opened.
    TunDevice,
    /// `cgroup::Cgroup::create()`.
    CgroupV1,
    /// The privilege to follow the links in `/proc/PID/map_files`.
    MapFiles,
}

impl From<Language> for Need {
    fn from(language: Language) -> Self {
        Self::Runs(language)
    }
}

/// A need that this run does not meet, and why.
#[derive(PartialEq)]
pub struct UnmetNeed {
    need: Need,
    reason: String,
    /// This machine lacks something. Otherwise the test does not apply to this run.
    pub is_missing_tool: bool,
}

impl fmt::Display for UnmetNeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "needs {:?}: {}", self.need, self.reason)
    }
}

thread_local! {
    /// Of the test that runs on this thread.
    static UNMET_NEEDS: RefCell<Vec<UnmetNeed>> = const { RefCell::new(Vec::new()) };
}

pub fn take_unmet_needs() -> Vec<UnmetNeed> {
    UNMET_NEEDS.take()
}

/// Ends the test as left out, unless this run offers all of these: `needs!(Go, OwnServer)`. It works in helpers too.
macro_rules! needs {
    ($($need:expr),+) => {{
        $($crate::support::require($need);)+
    }};
}
pub(crate) use needs;

/// The payload with which `needs!` unwinds.
pub struct LeftOut;

pub fn require(need: impl Into<Need>) {
    if !offered(need) {
        panic::resume_unwind(Box::new(LeftOut));
    }
}

/// Whether the run offers `need`. If not, the test goes on, and counts as left out unless it fails.
pub fn offered(need: impl Into<Need>) -> bool {
    let Some(unmet) = check(need.into()) else { return true };
    assert!(!(unmet.is_missing_tool && setting("CI").as_deref() == Some("true")), "{unmet}");
    UNMET_NEEDS.with_borrow_mut(|all| {
        if !all.contains(&unmet) {
            all.push(unmet);
        }
    });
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

/// `PATH`, with the package managers that `fission-console setup` brought.
pub fn path_with_tools() -> String {
    let tools = [("tools-python-", "bin"), ("tools-nodejs-", "node_modules/.bin")];
    let folders = tools.into_iter().filter_map(|(start, programs)| Some(provided(start)?.join(programs)));
    let python = python().0.parent().map(PathBuf::from);
    folders.chain(python).map(|folder| format!("{}:", folder.display())).collect::<String>()
        + &env::var("PATH").unwrap()
}

/// Past any version manager's shim: the program, and its version.
pub fn python() -> &'static (PathBuf, String) {
    static FOUND: LazyLock<(PathBuf, String)> = LazyLock::new(|| {
        let script = "import sys, platform; print(sys.executable, platform.python_version(), sep='\\n', end='')";
        let found = super::run(Command::new("python3").args(["-c", script]));
        let (program, version) = found.split_once('\n').unwrap();
        (program.into(), version.into())
    });
    &FOUND
}

pub(super) fn outside_url() -> Option<String> {
    setting("CONSOLE_TEST_URL").map(|url| url.trim_end_matches('/').to_owned())
}

pub(super) fn outside_admin_token() -> Option<String> {
    outside_url().and(setting("CONSOLE_TEST_ADMIN_TOKEN"))
}

pub fn on_fission() -> bool {
    match setting("CONSOLE_TEST_ENGINE").as_deref() {
        None | Some("local") => false,
        Some("fission") => true,
        Some(other) => panic!("CONSOLE_TEST_ENGINE is {other:?}: use local or fission"),
    }
}

/// Unlike the double, it keeps a spare pod for each pool.
pub fn on_real_fission() -> bool {
    on_fission() && outside_url().is_some()
}

fn check(need: Need) -> Option<UnmetNeed> {
    let unless = |offered: bool, reason: &str| {
        (!offered).then(|| UnmetNeed { need, reason: reason.into(), is_missing_tool: false })
    };
    let missing = |reason| UnmetNeed { need, reason, is_missing_tool: true };
    let unless_installed = |program| {
        tool(program).is_none().then(|| missing(format!("{program} is not installed, run scripts/setup test")))
    };
    let outside = outside_url().is_some();
    match need {
        Need::Tool(name) => unless_installed(name),
        Need::TunDevice => {
            File::options().write(true).open("/dev/net/tun").err().map(|error| missing(error.to_string()))
        }
        Need::CgroupV1 => unless(super::cgroup::parents().is_some(), "no version 1 cgroup can be made here"),
        Need::MapFiles => {
            let mut links = std::fs::read_dir("/proc/self/map_files").into_iter().flatten().flatten();
            unless(links.any(|link| link.path().exists()), "this user may not read /proc/PID/map_files")
        }
        Need::OwnServer => unless(!outside, "CONSOLE_TEST_URL names an outside server"),
        Need::Operator => unless(!outside || outside_admin_token().is_some(), "CONSOLE_TEST_ADMIN_TOKEN is not set"),
        Need::LocalEngine => unless(!on_fission(), "this run is on the Fission engine"),
        Need::FissionEngine => unless(on_fission(), "this run is on the local engine"),
        Need::Runs(language) if !chosen(language) => unless(false, "it is not in CONSOLE_TEST_LANGUAGES"),
        _ if outside => None,
        Need::Runs(language) => unless_installed(language.program()),
    }
}

fn chosen(language: Language) -> bool {
    setting("CONSOLE_TEST_LANGUAGES").is_none_or(|list| list.split(',').any(|name| name.trim() == language.name()))
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
