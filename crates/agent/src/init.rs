//! A container's first process inherits every orphan, and must reap it. The agent cannot do that itself, since it would
//! take its workers' exit statuses too, so it runs as this process's child.

use std::process::{Command, ExitCode};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

pub async fn run() -> anyhow::Result<ExitCode> {
    let (mut terminate, mut child_ended) = (signal(SignalKind::terminate())?, signal(SignalKind::child())?);
    let mut interrupt = signal(SignalKind::interrupt())?;
    let agent = Pid::from_child(&Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).spawn()?);
    loop {
        tokio::select! {
            _ = terminate.recv() => kill_process(agent, Signal::TERM)?,
            _ = interrupt.recv() => kill_process(agent, Signal::INT)?,
            _ = child_ended.recv() => {}
        }
        while let Some((ended, status)) = wait(WaitOptions::NOHANG)? {
            if ended == agent {
                let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                return Ok(ExitCode::from(code.unwrap_or(1) as u8));
            }
        }
    }
}
