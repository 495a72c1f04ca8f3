//! The release build beside its peers, on loopback, in one run. `docs/performance.md` has the method.
//!
//! `make bench` runs every part; `make bench ARGS='warm starts'` runs those.

mod figures;
mod neighbours;
mod peers;
mod proxy;
mod scale;
mod starts;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
mod timing;
mod warm;

use procfs::Current;

const PARTS: [&str; 5] = ["warm", "starts", "proxy", "scale", "neighbours"];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    assert!(chosen.iter().all(|part| PARTS.contains(&part.as_str())), "the parts are {PARTS:?}");
    rustls::crypto::aws_lc_rs::default_provider().install_default().unwrap();
    let setup = std::process::Command::new(env!("CARGO_BIN_EXE_fission-console")).arg("setup").status();
    assert!(setup.unwrap().success(), "the languages could not be set up");

    let cpu = procfs::CpuInfo::current().unwrap();
    let model = cpu.model_name(0);
    println!("{} cores, {}", std::thread::available_parallelism().unwrap(), model.unwrap_or("an unknown processor"));
    println!("Each figure is a median, with the minimum and the maximum of its rounds.");
    for part in PARTS.into_iter().filter(|part| chosen.is_empty() || chosen.iter().any(|name| name == part)) {
        match part {
            "warm" => warm::run().await,
            "starts" => starts::run().await,
            "proxy" => proxy::run().await,
            "scale" => scale::run().await,
            _ => neighbours::run().await,
        }
    }
}
