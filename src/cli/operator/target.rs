//! Where an operator's command acts: on a server over HTTP, or straight on its stores.

use std::sync::Arc;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::json;

use crate::auth::namespace_named;
use crate::cli::client::{Api, normalize_url};
use crate::cli::log;
use crate::records::{AuditEntry, Page, Reader, UsageQuery, UsageReport};
use crate::service::{Service, TenantChanges, TenantDeleted, TenantDetails};
use crate::settings::Settings;
use crate::wire::Resumed;

#[derive(clap::Args)]
pub struct TargetFlags {
    /// The server to ask, with --admin-token. Without it, the command takes the server's settings and uses its stores
    #[arg(long, env = "CONSOLE_ADMIN_URL")]
    url: Option<String>,
    #[command(flatten)]
    settings: Box<Settings>,
}

pub enum Target {
    Server(Api),
    Stores(Arc<Service>),
}

impl TargetFlags {
    pub async fn open(&self) -> Result<Target> {
        let Some(url) = &self.url else {
            log::start(&self.settings)?;
            return crate::server::assemble_for_operator(&self.settings).await.map(Target::Stores);
        };
        let token = self.settings.auth.admin_token()?.context("--url needs --admin-token, or CONSOLE_ADMIN_TOKEN")?;
        Api::new(normalize_url(url)?, Some(token)).map(Target::Server)
    }
}

impl Target {
    pub async fn tenants(&self, email: Option<&str>, page: Page) -> Result<Vec<TenantDetails>> {
        match self {
            Self::Server(api) => {
                api.query("/v1/admin/tenants", &[&json!({"email": email, "limit": page.limit, "before": page.before})])
                    .await
            }
            Self::Stores(service) => Ok(service.admin.list(email, page).await?),
        }
    }

    pub async fn tenant(&self, namespace: &str) -> Result<TenantDetails> {
        match self {
            Self::Server(api) => api.get(&tenant_path(namespace)?).await,
            Self::Stores(service) => Ok(service.admin.get(namespace).await?),
        }
    }

    pub async fn change(&self, namespace: &str, changes: TenantChanges) -> Result<TenantDetails> {
        match self {
            Self::Server(api) => api.write(Method::PATCH, &tenant_path(namespace)?, &json!(changes)).await,
            Self::Stores(service) => Ok(service.admin.change(namespace, changes).await?),
        }
    }

    pub async fn delete(&self, namespace: &str) -> Result<TenantDeleted> {
        match self {
            Self::Server(api) => api.call(Method::DELETE, &tenant_path(namespace)?).await,
            Self::Stores(service) => Ok(service.admin.delete(namespace).await?),
        }
    }

    pub async fn usage(&self, tenant: Option<&str>, query: UsageQuery) -> Result<UsageReport> {
        let tenant = tenant.map(namespace_named).transpose()?;
        match self {
            Self::Server(api) => api.query("/v1/admin/usage", &[&json!(query), &json!({"tenant": tenant})]).await,
            Self::Stores(service) => Ok(service.tenants.usage(Reader::Operator(tenant.as_deref()), query).await?),
        }
    }

    pub async fn audit(&self, tenant: Option<&str>, name: Option<&str>, page: Page) -> Result<Vec<AuditEntry>> {
        let tenant = tenant.map(namespace_named).transpose()?;
        match self {
            Self::Server(api) => {
                let filter = json!({"tenant": tenant, "name": name, "limit": page.limit, "before": page.before});
                api.query("/v1/admin/audit", &[&filter]).await
            }
            Self::Stores(service) => Ok(service.tenants.audit(Reader::Operator(tenant.as_deref()), name, page).await?),
        }
    }

    /// Returns whether anything was paused.
    pub async fn resume(&self) -> Result<bool> {
        match self {
            Self::Server(api) => Ok(api.call::<Resumed>(Method::POST, "/v1/admin/resume").await?.was_paused),
            Self::Stores(service) => Ok(service.admin.resume().await?),
        }
    }
}

fn tenant_path(namespace: &str) -> Result<String> {
    Ok(format!("/v1/admin/tenants/{}", namespace_named(namespace)?))
}
