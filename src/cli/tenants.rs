//! `tenants`: the operator's view. It goes straight to the store, beside a running server or without one.

use anyhow::Context;
use chrono::SecondsFormat;
use serde_json::{Value, json};

use super::output::{self, Format};
use crate::auth::Stand;
use crate::engine::{Engine, fission, local};
use crate::records::Records;
use crate::service::finish_tenant_removal;
use crate::settings::{EngineKind, Settings};
use crate::translate::Kind;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List tenants, with their number of functions and their last visit
    List {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        settings: Box<Settings>,
    },
    /// Delete a tenant with all that it has
    Delete {
        /// Its namespace, as `tenants list` shows it
        #[arg(id = "tenant", value_name = "NAMESPACE")]
        namespace: String,
        #[command(flatten)]
        settings: Box<Settings>,
    },
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::List { format, settings } => list(&open(&settings).await?, format).await,
        Command::Delete { namespace, settings } => delete(&settings, &namespace).await,
    }
}

async fn open(settings: &Settings) -> anyhow::Result<Engine> {
    super::serve::start_log(settings)?;
    let quotas = &settings.limits.quotas;
    Ok(match settings.engine {
        EngineKind::Local => local::open_for_operator(&settings.data_dir()?, quotas.clone()).await?,
        EngineKind::Fission => {
            let egress = settings.function_egress.clone();
            fission::connect(
                &settings.fission,
                &settings.pod_settings()?,
                quotas,
                settings.limits.queue(),
                egress,
                None,
            )
            .await?
        }
    })
}

async fn list(engine: &Engine, format: Format) -> anyhow::Result<()> {
    let mut rows = Vec::new();
    for record in engine.tenants.list().await? {
        let tenant = record.tenant();
        rows.push(json!({
            "namespace": tenant.namespace(),
            "kind": tenant.owner().kind,
            "stand": record.stand.map(Stand::as_str),
            "functions": engine.objects.list(tenant, Kind::Function).await?.len(),
            "created_at": record.created_at.to_rfc3339_opts(SecondsFormat::Secs, true),
            "last_seen": record.last_seen.to_rfc3339_opts(SecondsFormat::Secs, true),
        }));
    }
    format.show(&rows, |rows| {
        let cells = |row: &Value| {
            ["namespace", "kind", "functions", "created_at", "last_seen"]
                .map(|key| row[key].as_str().map_or_else(|| row[key].to_string(), Into::into))
        };
        output::titled_table(["NAMESPACE", "KIND", "FUNCTIONS", "CREATED", "LAST SEEN"], rows.iter().map(cells));
    });
    Ok(())
}

async fn delete(settings: &Settings, namespace: &str) -> anyhow::Result<()> {
    let engine = open(settings).await?;
    let open = engine.tenants.list().await?.into_iter().map(|record| record.tenant().clone());
    let closed = engine.tenants.list_closed().await?.into_iter().map(|(tenant, _)| tenant);
    let tenant = (open.chain(closed).find(|tenant| tenant.namespace() == namespace))
        .with_context(|| format!("no tenant has the namespace {namespace:?}; see `fission-console tenants list`"))?;
    let functions = engine.objects.list(&tenant, Kind::Function).await?.len();
    engine.tenants.close(&tenant).await?;
    let removal = async {
        std::fs::create_dir_all(settings.data_dir()?)?;
        let records = Records::open(&settings.records, &settings.data_dir()?).await?;
        anyhow::Ok(finish_tenant_removal(&*engine.tenants, &records, &tenant).await?)
    };
    removal.await.with_context(|| format!("{namespace} is closed, and the server will finish deleting it"))?;
    output::print(format!("Deleted {namespace}; it had {}.", output::count(functions, "function")));
    Ok(())
}
