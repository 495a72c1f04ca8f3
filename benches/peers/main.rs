//! The release build beside its peers, on loopback, in one run. `docs/performance.md` has the method.
//!
//! `make bench` runs every part; `make bench ARGS='warm starts'` runs those. `--quick` shortens the loads.

mod apps;
mod costs;
mod figures;
mod images;
mod memory;
mod neighbours;
mod pace;
mod peers;
mod projects;
mod proxy;
mod scale;
mod starts;
mod state;
mod streams;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
mod teams;
mod timing;
mod usage;
mod waits;
mod warm;

use procfs::Current;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Each of `apps::NAMES` can be chosen alone too.
const PARTS: [&str; 17] = [
    "warm",
    "wait-50ms",
    "wait-1ms",
    "apps",
    "events",
    "idle",
    "slow-reader",
    "starts",
    "projects",
    "images",
    "proxy",
    "scale",
    "usage",
    "teams",
    "state",
    "costs",
    "neighbours",
];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names = [&PARTS[..], &apps::NAMES].concat();
    assert!(chosen.iter().all(|part| names.contains(&part.as_str())), "the parts are {names:?}");
    let is_chosen = |part: &str| chosen.is_empty() || chosen.iter().any(|name| name == part);
    let apps: Vec<_> = apps::NAMES.into_iter().filter(|name| is_chosen("apps") || is_chosen(name)).collect();

    // For thousands of connections, here and in wrk and the peers.
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    rustls::crypto::aws_lc_rs::default_provider().install_default().unwrap();
    let setup = std::process::Command::new(env!("CARGO_BIN_EXE_fission-console")).arg("setup").status();
    assert!(setup.unwrap().success(), "the languages could not be set up");

    let cpu = procfs::CpuInfo::current().unwrap();
    let model = cpu.model_name(0);
    println!("{} cores, {}", std::thread::available_parallelism().unwrap(), model.unwrap_or("an unknown processor"));
    println!("Each figure is a median, with the minimum and the maximum of its rounds.");
    if pace::is_quick() {
        println!("This is a quick run: its figures and verdicts mean nothing.");
    }
    for part in PARTS.into_iter().filter(|part| is_chosen(part) || (*part == "apps" && !apps.is_empty())) {
        match part {
            "warm" => warm::run().await,
            "wait-50ms" => waits::long().await,
            "wait-1ms" => waits::short().await,
            "apps" => apps::run(&apps).await,
            "events" => streams::events().await,
            "idle" => streams::idle().await,
            "slow-reader" => streams::slow_reader().await,
            "starts" => starts::run().await,
            "projects" => projects::run().await,
            "images" => images::run().await,
            "proxy" => proxy::run().await,
            "scale" => scale::run().await,
            "usage" => usage::run().await,
            "teams" => teams::run().await,
            "state" => state::run().await,
            "costs" => costs::run().await,
            _ => neighbours::run().await,
        }
    }
}
