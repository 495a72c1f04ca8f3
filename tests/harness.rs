//! Runs the tests. The built-in harness cannot ignore a test once it has started, so it would count one that
//! `needs!` leaves out as passed.

use std::{
    backtrace::{Backtrace, BacktraceStatus},
    cell::RefCell,
    env,
    fmt::Write,
    panic,
    pin::Pin,
    process::ExitCode,
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use clap::Parser;
use libtest_mimic::{Arguments, Completion, Conclusion, Failed, Trial};

use crate::support::{LeftOut, delete_functions, take_unmet_needs};

/// What `#[test]` registers.
pub struct Test {
    /// Starts with the crate's name.
    pub path: &'static str,
    pub run: fn(),
}

inventory::collect!(Test);

/// How many tests were left out because a tool is missing.
static LACKED_A_TOOL: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// On a test's thread, the panic messages to print with its failure.
    static PANICS: RefCell<Option<String>> = const { RefCell::new(None) };
}

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    arguments: Arguments,
    /// A test runs if it matches any filter.
    more_filters: Vec<String>,
}

impl CommandLine {
    /// Adds what the built-in harness has and `libtest-mimic` lacks: several filters, and `RUST_TEST_THREADS`.
    fn into_arguments(self, trials: &[Trial]) -> Arguments {
        let Self { arguments, more_filters } = self;
        let with_filter = |filter| Arguments { filter: Some(filter), ..arguments.clone() };
        let filters: Vec<_> = more_filters.into_iter().map(with_filter).chain([arguments.clone()]).collect();
        let unmatched = trials.iter().filter(|trial| filters.iter().all(|filter| filter.is_filtered_out(trial)));
        let skip = unmatched.map(|trial| trial.name().to_owned()).collect();
        let test_threads = arguments.test_threads.or_else(|| env::var("RUST_TEST_THREADS").ok()?.parse().ok());
        Arguments { filter: None, exact: true, skip, test_threads, ..arguments }
    }
}

pub fn main() -> ExitCode {
    let mut trials: Vec<_> = inventory::iter::<Test>.into_iter().map(trial).collect();
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    let arguments = CommandLine::parse().into_arguments(&trials);
    capture_panics();
    let conclusion = libtest_mimic::run(&arguments, trials);
    if !arguments.list {
        // `scripts/test` reads this line.
        let Conclusion { num_passed, num_failed, num_ignored, .. } = conclusion;
        let lacked = LACKED_A_TOOL.load(Ordering::Relaxed);
        println!("{num_passed} passed, {num_failed} failed, {num_ignored} left out ({lacked} for a missing tool)");
    }
    conclusion.exit_code()
}

/// Boxed, so that the runtime is compiled once for all tests.
pub fn block_on(test: Pin<Box<dyn Future<Output = ()>>>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| runtime.block_on(test)));
    runtime.block_on(delete_functions());
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
}

/// Each test has a thread of its own, with the test's name.
fn trial(test: &'static Test) -> Trial {
    let (_crate, name) = test.path.split_once("::").unwrap();
    Trial::ignorable_test(name, move || {
        let (sender, outcome) = mpsc::channel();
        thread::Builder::new().name(name.into()).spawn(move || sender.send(run(test)).unwrap())?;
        match outcome.recv_timeout(Duration::from_secs(60)) {
            Err(RecvTimeoutError::Timeout) => {
                eprintln!("test {name} has been running for over 60 seconds");
                outcome.recv()?
            }
            outcome => outcome?,
        }
    })
}

fn run(test: &Test) -> Result<Completion, Failed> {
    PANICS.set(Some(String::new()));
    let extent = match panic::catch_unwind(test.run) {
        Ok(()) => "in part: ",
        Err(payload) if payload.is::<LeftOut>() => "",
        Err(_) => return Err(PANICS.take().unwrap_or_default().into()),
    };
    let unmet = take_unmet_needs();
    if unmet.is_empty() {
        return Ok(Completion::Completed);
    }
    if unmet.iter().any(|unmet| unmet.is_missing_tool) {
        LACKED_A_TOOL.fetch_add(1, Ordering::Relaxed);
    }
    let reasons: Vec<_> = unmet.iter().map(ToString::to_string).collect();
    Ok(Completion::ignored_with(format!("{extent}{}", reasons.join("; "))))
}

fn capture_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PANICS.with_borrow_mut(|messages| {
            let Some(messages) = messages else { return print(panic) };
            writeln!(messages, "{panic}").unwrap();
            let backtrace = Backtrace::capture();
            if backtrace.status() == BacktraceStatus::Captured {
                write!(messages, "{backtrace}").unwrap();
            }
        });
    }));
}

mod tests {
    use std::{env, fs, path::Path, process::Command};

    use crate::support::*;

    const NEEDS_RUBY: &str = "console::create::ruby_from_code_and_zip";
    const NEEDS_FISSION: &str = "cluster::chart::values_that_cannot_work_are_refused_with_the_reason";
    const NEEDS_NOTHING: &str = "examples::every_example_is_listed_and_tested";

    /// Whether this binary succeeds on a machine with no tools, and what it prints.
    fn run_without_tools(variables: &[(&str, &str)], arguments: &[&str]) -> (bool, String) {
        let mut tests = Command::new(env::current_exe().unwrap());
        tests.env_clear().envs(["PATH", "XDG_CACHE_HOME"].map(|name| (name, scratch("empty"))));
        let output = tests.envs(variables.iter().copied()).args(arguments).output().unwrap();
        // Indented, so that `scripts/test` does not add the totals in a failure's message to ours.
        (output.status.success(), String::from_utf8(output.stdout).unwrap().trim_end().replace('\n', "\n    "))
    }

    #[test]
    fn a_test_that_cannot_run_is_counted_as_left_out() {
        let (succeeded, out) = run_without_tools(&[], &[NEEDS_RUBY, NEEDS_FISSION, NEEDS_NOTHING]);
        assert!(succeeded && out.contains("ignored (needs Runs(Ruby): ruby is not installed"), "{out}");
        assert!(out.ends_with(" 1 passed, 0 failed, 2 left out (1 for a missing tool)"), "{out}");
    }

    #[test]
    fn in_ci_a_missing_tool_fails_the_test() {
        let (succeeded, out) = run_without_tools(&[("CI", "true")], &[NEEDS_RUBY, NEEDS_FISSION]);
        assert!(!succeeded && out.contains("panicked at tests/") && out.contains("ruby is not installed"), "{out}");
        assert!(out.ends_with(" 0 passed, 1 failed, 1 left out (0 for a missing tool)"), "{out}");
    }

    #[test]
    fn a_test_that_leaves_out_some_of_its_cases_is_not_counted_as_passed() {
        let in_node_and_go = "v1::functions::node_and_go_handlers_take_the_event";
        let (succeeded, out) = run_without_tools(&[], &[in_node_and_go]);
        assert!(succeeded && out.contains("ignored (in part: needs Runs(Node)") && out.contains("Runs(Go)"), "{out}");
        assert!(out.ends_with(" 0 passed, 0 failed, 1 left out (1 for a missing tool)"), "{out}");
    }

    /// The compiler would drop such a test without a warning.
    #[test]
    fn no_test_has_tokios_attribute() {
        for file in files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests")) {
            if file.extension().is_some_and(|extension| extension == "rs") {
                let source = fs::read_to_string(&file).unwrap();
                let has_it = source.lines().any(|line| line.trim_start().starts_with("#[tokio::test"));
                assert!(!has_it, "{}: write #[test], also on an async function", file.display());
            }
        }
    }
}
