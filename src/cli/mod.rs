//! The command line: the server here, its operator's commands in `operator`, and its users' in `commands`.

mod client;
mod commands;
mod entrypoints;
mod export_format;
mod files;
mod git;
mod input;
mod log;
mod operator;
mod output;
mod preflight;
mod project;
mod project_file;
mod project_id;
mod reports;
mod run;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::engine::local::runner::{self, RunnerSettings};
use crate::settings::Settings;

/// Post code, call it over HTTP: a multi-tenant functions service. With no command, it serves.
#[derive(Parser)]
#[command(name = "fission-console", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<Settings>),
    #[command(flatten)]
    User(Box<commands::Command>),
    /// Install the libraries that functions are provided with on this machine, and warm Go's build cache
    Setup(Box<RunnerSettings>),
    /// Print a shell's completions: source <(fission-console completions bash)
    Completions { shell: clap_complete::Shell },
    #[command(flatten)]
    Operator(Box<operator::Command>),
    /// The checks that the chart's hooks run
    #[command(subcommand, hide = true)]
    Preflight(preflight::Command),
    #[command(hide = true)]
    LintChild,
}

pub fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.len() == 1 {
        arguments.push("serve".into());
    }
    let command = Cli::parse_from(arguments).command;
    rustls::crypto::aws_lc_rs::default_provider().install_default().expect("nothing has chosen a provider yet");
    crate::model::set_zone_source(crate::zones::read);
    let result = match command {
        Command::LintChild => return crate::lint::child_main(),
        Command::Serve(settings) => block_on(serve::run(*settings)),
        Command::User(command) => block_on(command.run()),
        Command::Setup(settings) => runner::setup(&settings),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "fission-console", &mut script);
            output::print_bytes(&script);
            Ok(())
        }
        Command::Operator(command) => block_on(command.run()),
        Command::Preflight(command) => block_on(preflight::run(command)),
    };
    result.map_or_else(
        |error| {
            output::report(&error);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    // Requests have threads of their own; these serve background work.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flags_clash() {
        Cli::command().debug_assert();
    }
}
