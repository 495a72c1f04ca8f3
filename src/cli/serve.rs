//! `serve`: sets up the process, then runs the server.

use std::io::IsTerminal;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing_subscriber::EnvFilter;

use crate::settings::{LogFormat, Settings};

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    start_log(&settings)?;
    // Every connection and worker takes descriptors, and the usual soft limit is 1,024.
    let max = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: max, maximum: max }).ok();
    crate::server::serve(settings).await
}

pub fn start_log(settings: &Settings) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(&settings.log).context("--log is not a level or a filter")?;
    let terminal = std::io::stderr().is_terminal();
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(terminal)
        .log_internal_errors(false);
    match settings.log_format {
        LogFormat::Text => log.init(),
        LogFormat::Auto if terminal => log.with_target(false).init(),
        _ => log.json().flatten_event(true).init(),
    }
    Ok(())
}
