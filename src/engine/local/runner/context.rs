//! The sandbox, toolchains and folders that workers and builds share.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

use super::RunnerSettings;
use super::isolation::{self, Policy};
use super::libraries::Libraries;
use super::socket_connections::SocketConnections;
use super::socket_server::SocketServer;
use super::toolchain::Toolchains;
use crate::model::Language;
use crate::sandbox::Sandbox;
use crate::sandbox::folders::{Folder, Folders, SocketFolder};
use crate::supervisor::programs;

pub struct RunnerContext {
    pub settings: RunnerSettings,
    pub sandbox: Sandbox,
    /// Why jobs run without a jail, unless the operator turned it off.
    pub sandbox_fault: Option<String>,
    pub toolchains: Toolchains,
    pub libraries: Libraries,
    pub folders: Folders,
    pub sockets: SocketFolder,
    pub socket_server: SocketServer,
    pub socket_connections: SocketConnections,
    /// The worker programs, in the order of [`Language::ALL`].
    pub programs: Vec<Arc<Folder>>,
}

impl RunnerContext {
    pub fn open(settings: &RunnerSettings, data_dir: &Path, policy: &Policy) -> anyhow::Result<Self> {
        let root = data_dir.join("run");
        let folders = Folders::open(&root).with_context(|| format!("cannot use {}", root.display()))?;
        let programs = Language::ALL.iter().map(|language| folders.make_with(&programs::files(*language)));
        let (sandbox, sandbox_fault) = isolation::open(settings, policy, data_dir, &folders)?;
        Ok(Self {
            settings: settings.clone(),
            sandbox,
            sandbox_fault,
            toolchains: Toolchains::new(&settings.programs),
            libraries: Libraries::new(&settings.programs),
            programs: programs.collect::<Result<_, _>>()?,
            sockets: SocketFolder::new(&folders)?,
            socket_server: SocketServer::default(),
            socket_connections: SocketConnections::new(crate::descriptors::socket_connections()),
            folders,
        })
    }
}
