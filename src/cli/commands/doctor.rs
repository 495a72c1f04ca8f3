//! `doctor`: the checks of the server, or else what a server on this machine would find.

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::cli::client::{Api, Connection};
use crate::cli::output::{self, Format};
use crate::engine::local::runner::{self, RunnerSettings};
use crate::outbound;
use crate::status::Check;
use crate::wire::Status;

#[derive(clap::Args)]
pub struct Doctor {
    /// Check this machine's interpreters and sandbox, and ask no server
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    runner: RunnerSettings,
}

impl Doctor {
    pub async fn run(self, connection: &Connection, format: Format) -> Result<()> {
        let progress = output::spinner("Checking");
        let server = connection.server()?;
        let mut checks = Vec::new();
        if self.local {
            checks.extend(runner::diagnose(&self.runner));
        } else {
            match Api::new(server.clone(), None)?.get::<Status>("/status").await {
                Ok(status) => {
                    checks.push(check("server", true, format!("{server}, version {}", status.version)));
                    checks.push(sign_in(connection, &server).await?);
                    checks.extend(status.checks);
                }
                Err(error) => {
                    checks.push(match connection.chosen_server()? {
                        Some(_) => check("server", false, format!("{error:#}")),
                        None => check("server", true, format!("none at {server}; `fission-console serve` starts one")),
                    });
                    if outbound::is_loopback(&server.parse()?) {
                        checks.extend(runner::diagnose(&self.runner));
                    }
                }
            }
        }
        progress.finish_and_clear();

        let failed = checks.iter().filter(|check| !check.ok).count();
        format.show(&json!({"ok": failed == 0, "checks": checks}), |_| {
            let result = |check: &Check| String::from(if check.ok { "ok" } else { "FAILED" });
            output::table(checks.iter().map(|check| [result(check), check.name.clone(), check.detail.clone()]));
        });
        ensure!(failed == 0, "{} failed", output::count(failed, "check"));
        Ok(())
    }
}

async fn sign_in(connection: &Connection, server: &str) -> Result<Check> {
    if connection.token_for(server)?.is_none() {
        return Ok(check("token", true, "none yet; `fission-console login` saves one".into()));
    }
    Ok(match connection.open()?.get::<IgnoredAny>("/console/api/quota").await {
        Ok(_) => check("token", true, "accepted".into()),
        Err(error) => check("token", false, format!("{error:#}")),
    })
}

fn check(name: &str, ok: bool, detail: String) -> Check {
    Check { name: name.into(), ok, detail }
}
