//! The function's key-value store: the server's own routes on a temporary data folder, reached only by the worker's socket.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, FromArgMatches};
use uuid::Uuid;

use crate::agent::local::SocketHandler;
use crate::engine::FunctionIdentity;
use crate::engine::local::runner::SocketServer;
use crate::settings::Settings;

pub async fn open(folder: &Path) -> Result<SocketHandler> {
    std::fs::create_dir(folder)?;
    // The defaults alone: this shell's variables may name a real server's database.
    let flags = Settings::augment_args(clap::Command::new("")).mut_args(|flag| flag.env(None::<&str>));
    let given = flags.no_binary_name(true).try_get_matches_from([OsStr::new("--data-dir"), folder.as_os_str()])?;
    let (routes, tenant) = crate::server::assemble_state(&Settings::from_arg_matches(&given)?).await?;
    let (server, identity) = (SocketServer::default(), FunctionIdentity { tenant, id: Uuid::nil() });
    server.routes.get_or_init(|| routes);
    Ok(Arc::new(move |connection| server.serve(connection, identity.clone(), None)))
}
