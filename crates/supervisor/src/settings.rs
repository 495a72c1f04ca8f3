//! What the supervisor is told of the function that a worker loads.

use std::time::Duration;

use fission_console_model::Language;

use crate::php_sessions::Sessions;

#[derive(Clone)]
pub struct Settings {
    pub language: Language,
    pub concurrency: u32,
    pub timeout: Duration,
    pub memory_mb: u32,
    /// For PHP: the same for all of a function's workers. Without it, sessions travel with each call.
    pub sessions: Option<Sessions>,
    /// What it prints goes straight to our standard output and into no log, as a debugger's prompt must.
    pub echoes_output: bool,
}
