//! `doctor`: the checks of the server, or else what a server on this machine would find.

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::cli::client::{Api, Connection};
use crate::cli::output::{self, Format};
use crate::engine::local::runner::{self, RunnerSettings};
use crate::outbound;
use crate::status::Check;
use crate::wire::{Rebuild, Status};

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
                    let has_failed_rebuilds = status.checks.iter().any(|check| check.name == "rebuilds" && !check.ok);
                    checks.extend(status.checks);
                    if has_failed_rebuilds {
                        // Without a good token, the lines above say so and give the count.
                        checks.extend(failed_rebuilds(connection).await.unwrap_or_default());
                    }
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

/// Those of the token's tenant.
async fn failed_rebuilds(connection: &Connection) -> Result<Vec<Check>> {
    let line = |Rebuild { function, version, error }| {
        let cause = error?.split_whitespace().collect::<Vec<_>>().join(" ");
        Some(check("rebuild", false, format!("{function}, version {version}: {cause}")))
    };
    Ok(connection.open()?.get::<Vec<Rebuild>>("/console/api/rebuilds").await?.into_iter().filter_map(line).collect())
}

fn check(name: &str, ok: bool, detail: String) -> Check {
    Check { name: name.into(), ok, detail }
}
