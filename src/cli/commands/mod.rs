//! The commands for those who write functions.

mod account;
mod backup;
mod candidate;
mod deploy;
mod doctor;
mod functions;
mod image;
mod init;
mod invoke;
mod jobs;
mod keys;
mod kv;
mod lint;
mod login;
mod logs;
mod schedule;
mod secrets;
mod set;
mod settings;
mod versions;

use anyhow::Result;

use super::client::Connection;
use super::output::Format;
use super::reports::{AuditFlags, UsageFlags};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check a token, and save it for the commands that follow
    Login(Remote<login::Login>),
    /// Forget the saved token
    Logout(Remote<login::Logout>),
    /// Write a first function into a folder
    Init(init::Init),
    /// Check a file, a folder or a zip, without deploying it
    Lint(lint::Lint),
    /// Serve a function on this machine, with no server and no sandbox, and reload it at each save
    Run(Box<super::run::Run>),
    /// Create or update a function from a file, a folder or a zip; or all that a console.toml lists
    Deploy(Box<Remote<deploy::Deploy>>),
    /// List functions
    #[command(visible_alias = "ls")]
    List(Remote<functions::List>),
    /// Show a function's settings or its code
    Get(Remote<functions::Get>),
    /// Change a function's settings or variables
    Set(Remote<set::Set>),
    /// Set, list and remove a function's secrets: variables that cannot be read back
    Secrets(Remote<secrets::Secrets>),
    /// Call a function
    Invoke(Remote<invoke::Invoke>),
    /// Show a function's latest calls, and what each printed
    Logs(Remote<logs::Logs>),
    /// List a function's versions
    Versions(Remote<versions::Versions>),
    /// Run a version beside the active one, with a share of the calls; promote or remove it
    Candidate(Remote<candidate::Candidate>),
    /// Make an earlier version the one that runs
    Rollback(Remote<versions::Rollback>),
    /// Write a version as a container image, which runs anywhere
    Image(Remote<image::Image>),
    /// Run functions on a schedule
    Schedule(Remote<schedule::Schedule>),
    /// Run functions in the background, now or later
    Jobs(Remote<jobs::Jobs>),
    /// Read and write your functions' state: a key-value store
    Kv(Remote<kv::Kv>),
    /// Delete functions, with their versions, schedules and history
    #[command(visible_alias = "rm")]
    Delete(Remote<functions::Delete>),
    /// Write all your functions and schedules to a folder
    Export(Remote<backup::Export>),
    /// Deploy a folder that `export` wrote
    Import(Remote<backup::Import>),
    /// Make, list and revoke keys: tokens with a part of your rights, as for CI
    Keys(Remote<keys::Keys>),
    /// Show what your functions have used
    Usage(Remote<UsageFlags>),
    /// List the changes to your things, newest first
    Audit(Remote<AuditFlags>),
    /// Check the server, or this machine, and say how to fix what is wrong
    Doctor(Box<Remote<doctor::Doctor>>),
}

#[derive(clap::Args)]
pub struct Remote<T: clap::Args> {
    #[command(flatten)]
    command: T,
    #[command(flatten, next_help_heading = "Output")]
    format: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Login(it) => it.command.run(&it.connection, it.format).await,
            Self::Logout(it) => it.command.run(&it.connection, it.format),
            Self::Init(command) => command.run(),
            Self::Lint(command) => command.run().await,
            Self::Run(command) => command.run().await,
            Self::Deploy(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::List(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Get(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Set(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Invoke(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Logs(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Versions(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Candidate(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Rollback(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Image(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Schedule(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Secrets(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Jobs(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Kv(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Keys(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Delete(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Export(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Import(it) => it.command.run(&it.connection.open()?, it.format).await,
            Self::Usage(it) => account::usage(&it.command, &it.connection.open()?, it.format).await,
            Self::Audit(it) => account::audit(&it.command, &it.connection.open()?, it.format).await,
            Self::Doctor(it) => it.command.run(&it.connection, it.format).await,
        }
    }
}
