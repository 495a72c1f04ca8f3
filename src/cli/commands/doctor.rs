//! `doctor`: the checks of the server, or else what a server on this machine would find.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::cli::client::{Api, Connection};
use crate::cli::output::{self, Format};
use crate::engine::local::runner::{self, RunnerSettings};
use crate::outbound;
use crate::service::RecordFault;
use crate::status::Check;
use crate::wire::{Account, Rebuild, Status};

const RECORDS: &str = "records";

#[derive(clap::Args)]
pub struct Doctor {
    /// Check this machine's interpreters and sandbox, and ask no server
    #[arg(long)]
    local: bool,
    /// The operator's token: also check every tenant's records and files, now
    #[arg(long, env = "CONSOLE_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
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
                    if let Some(token) = &self.admin_token {
                        checks.retain(|check| check.name != RECORDS);
                        checks.extend(record_faults(&Api::new(server.clone(), Some(token.trim()))?).await);
                    }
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
    Ok(match connection.open()?.get("/console/api/account").await {
        Ok(Account { suspension: Some(suspension), .. }) => {
            check("token", false, format!("its tenant is suspended: {}", suspension.reason))
        }
        Ok(_) => check("token", true, "accepted".into()),
        Err(error) => check("token", false, format!("{error:#}")),
    })
}

async fn record_faults(admin: &Api) -> Vec<Check> {
    match admin.query::<Vec<RecordFault>>("/v1/admin/faults", &[]).await {
        Ok(faults) if faults.is_empty() => {
            vec![check(RECORDS, true, "every active version has its record, and every record its files".into())]
        }
        Ok(faults) => faults
            .iter()
            .map(|fault| check(RECORDS, false, format!("{}: {}", fault.namespace, fault.problem)))
            .collect(),
        Err(error) => vec![check(RECORDS, false, format!("{error:#}"))],
    }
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
