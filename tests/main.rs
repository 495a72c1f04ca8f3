//! Black-box tests: the real server, over HTTP. `docs/testing.md` says how to aim them at either engine.

// Replaces the built-in `#[test]`.
#[macro_use]
extern crate fission_console_test_macro;

mod harness;
mod support;

mod a_minute_long;
mod apps;
mod architecture;
mod archives;
mod changes;
mod cli;
mod clients;
mod cluster;
mod console;
mod costs;
mod dependencies;
mod examples;
mod faults;
mod generated;
mod handlers;
mod images;
mod links;
mod lint;
mod operators;
mod projects;
#[path = "../crates/code/src/raw_zip.rs"]
mod raw_zip;
mod replicas;
mod sandbox;
mod server;
mod teams;
mod tokens;
mod upgrade;
mod v1;
mod web;

fn main() -> std::process::ExitCode {
    harness::main()
}
