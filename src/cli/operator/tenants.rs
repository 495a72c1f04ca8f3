//! `tenants`.

use anyhow::{Context, Result};
use chrono::{DateTime, SecondsFormat, Utc};

use super::target::{Target, TargetFlags};
use crate::cli::output::{self, Format};
use crate::cli::reports::{AuditFlags, UsageFlags};
use crate::model::Amount;
use crate::records::Page;
use crate::service::{TenantChanges, TenantDeleted, TenantDetails};

/// The server reads each tenant's quotas, which on a cluster takes a while.
const PAGE_SIZE: u32 = 200;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List tenants, with their number of functions and their last visit
    List {
        /// Only those whose JWT has this email
        #[arg(long)]
        email: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Show a tenant, with each quota's use
    Get(One),
    /// Give a tenant limits of its own
    Quota {
        #[command(flatten)]
        tenant: One,
        /// Such as functions=100, limits.memory=16Gi, or pods=default to return to the default
        #[arg(value_name = "QUOTA=LIMIT", required = true)]
        limits: Vec<String>,
    },
    /// Stop a tenant's calls, schedules, jobs and changes. Nothing is deleted
    Suspend {
        #[command(flatten)]
        tenant: One,
        /// Its owner will see this
        reason: String,
    },
    /// End a suspension
    Unsuspend(One),
    /// Delete a tenant with all that it has, but for its usage and audit
    Delete(One),
    /// Show what tenants have used
    Usage {
        #[command(flatten)]
        flags: UsageFlags,
        #[command(flatten)]
        filter: Filter,
    },
    /// List tenants' changes, newest first
    Audit {
        #[command(flatten)]
        flags: AuditFlags,
        #[command(flatten)]
        filter: Filter,
    },
}

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    target: TargetFlags,
}

#[derive(clap::Args)]
pub struct One {
    /// Its namespace, as `tenants list` shows it
    #[arg(id = "tenant", value_name = "NAMESPACE")]
    namespace: String,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only this one, also if it has been deleted
    #[arg(long, value_name = "NAMESPACE")]
    tenant: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::List { email, common } => {
                common.format.show(&list(&common.target.open().await?, email.as_deref()).await?, |all| print_list(all));
            }
            Self::Get(One { namespace, common }) => {
                common.format.show(&common.target.open().await?.tenant(&namespace).await?, print_tenant);
            }
            Self::Quota { tenant, limits } => {
                let quotas = limits.iter().map(|pair| read_limit(pair)).collect::<Result<_>>()?;
                tenant.change(TenantChanges { quotas, suspended: None }).await?;
            }
            Self::Suspend { tenant, reason } => tenant.suspend(Some(reason)).await?,
            Self::Unsuspend(tenant) => tenant.suspend(None).await?,
            Self::Delete(One { namespace, common }) => {
                common.format.show(
                    &common.target.open().await?.delete(&namespace).await?,
                    |TenantDeleted { functions, .. }| {
                        output::print(format!(
                            "Deleted {namespace}; it had {}.",
                            output::count(*functions, "function")
                        ));
                    },
                );
            }
            Self::Usage { flags, filter: Filter { tenant, common } } => {
                flags
                    .show(common.format, &common.target.open().await?.usage(tenant.as_deref(), flags.query()).await?)?;
            }
            Self::Audit { flags, filter: Filter { tenant, common } } => {
                let target = common.target.open().await?;
                flags.show(common.format, async |name, page| target.audit(tenant.as_deref(), name, page).await).await?;
            }
        }
        Ok(())
    }
}

impl One {
    async fn suspend(self, reason: Option<String>) -> Result<()> {
        self.change(TenantChanges { suspended: Some(reason), ..TenantChanges::default() }).await
    }

    async fn change(self, changes: TenantChanges) -> Result<()> {
        let changed = self.common.target.open().await?.change(&self.namespace, changes).await?;
        self.common.format.show(&changed, print_tenant);
        Ok(())
    }
}

fn read_limit(pair: &str) -> Result<(String, Option<Amount>)> {
    let (name, limit) = pair.split_once('=').with_context(|| format!("{pair:?} must look like functions=100"))?;
    Ok((name.into(), (limit != "default").then(|| Amount::Quantity(limit.into()))))
}

/// By namespace.
async fn list(target: &Target, email: Option<&str>) -> Result<Vec<TenantDetails>> {
    let mut all: Vec<TenantDetails> = Vec::new();
    loop {
        let before = all.last().map(|last| last.namespace.clone());
        let page = target.tenants(email, Page { limit: PAGE_SIZE, before }).await?;
        let is_last = page.len() < PAGE_SIZE as usize;
        all.extend(page);
        if is_last {
            all.reverse();
            return Ok(all);
        }
    }
}

fn print_list(tenants: &[TenantDetails]) {
    let row = |it: &TenantDetails| {
        let (functions, email) = (output::or_dash(it.functions.as_ref()), output::or_dash(it.email.as_ref()));
        [
            it.namespace.clone(),
            it.kind.to_string(),
            functions,
            utc(it.created_at),
            utc(it.last_seen),
            it.state.to_string(),
            email,
        ]
    };
    let titles = ["NAMESPACE", "KIND", "FUNCTIONS", "CREATED", "LAST SEEN", "STATE", "EMAIL"];
    output::titled_table(titles, tenants.iter().map(row));
}

fn print_tenant(it: &TenantDetails) {
    let suspension = it.suspension.as_ref().map(|it| format!(" since {}: {}", utc(it.since), it.reason));
    let lines = [
        ("Namespace", it.namespace.clone()),
        ("Kind", it.kind.to_string()),
        ("Email", output::or_dash(it.email.as_ref())),
        ("Last seen", utc(it.last_seen)),
        ("State", format!("{}{}", it.state, suspension.unwrap_or_default())),
    ];
    output::table(lines.map(|(name, value)| [name.into(), value]));
    output::print("");
    let quotas = it.quotas.iter().map(|(name, quota)| {
        let whose = if it.own_quotas.contains_key(name) { "its own" } else { "" };
        [name.clone(), quota.used.to_string(), quota.limit.to_string(), whose.into()]
    });
    output::titled_table(["QUOTA", "USED", "LIMIT", ""], quotas);
}

fn utc(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}
