//! The main process of a function's pod or image. `docs/agent.md` says what it exchanges with Fission and the server.
//!
//! ```text
//! pool, image -> server -> relay  (the server's calls) --+
//!                    |---> plain  (anyone else's) -------+--> function -> launcher -> supervisor
//!                    `---> tick   (Fission's timer) -----'        `-----> reporter, socket -> the server's report port
//! ```
//!
//! The server imports [`envelope`], [`image`], [`record`] and [`report`], and `fission-console run` uses [`local`]. The
//! agent knows nothing of Kubernetes, SQL or tenants.

mod busy;
pub mod envelope;
mod function;
pub mod image;
mod init;
mod install;
mod launcher;
pub mod local;
mod plain;
mod pool;
pub mod record;
mod relay;
mod reloadable;
pub mod report;
mod reporter;
mod request;
mod server;
mod socket;
mod specialiser;
mod tick;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use fission_console_model::Language;

/// Runs a function of fission-console in one of Fission's pods, or in its own image
#[derive(Parser)]
#[command(name = "fission-console-agent", version)]
enum Command {
    /// Serves one function, once Fission has said which
    Run(pool::Settings),
    /// Serves the function of this image
    Serve(image::Settings),
    /// Copies this program and a language's libraries into a folder
    Install { language: Language, folder: PathBuf },
    /// Installs in a folder the provided libraries that Fission's image of a language lacks
    Libraries {
        language: Language,
        folder: PathBuf,
        /// Also those that it has
        #[arg(long)]
        all: bool,
    },
}

pub fn main() -> anyhow::Result<ExitCode> {
    // A pod has a fraction of a core, and the worker needs most of it.
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match Command::parse() {
        Command::Run(_) | Command::Serve(_) if std::process::id() == 1 => return runtime()?.block_on(init::run()),
        Command::Run(settings) => runtime()?.block_on(pool::run(settings))?,
        Command::Serve(settings) => runtime()?.block_on(image::run(settings))?,
        Command::Install { language, folder } => install::copy(language, &folder)?,
        Command::Libraries { language, folder, all } => install::libraries(language, &folder, all)?,
    }
    Ok(ExitCode::SUCCESS)
}
