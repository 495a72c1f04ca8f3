//! `usage` and `audit`.

use anyhow::Result;
use serde_json::json;

use crate::cli::client::Api;
use crate::cli::output::Format;
use crate::cli::reports::{AuditFlags, UsageFlags};
use crate::records::Page;

pub async fn usage(flags: &UsageFlags, api: &Api, format: Format) -> Result<()> {
    flags.show(format, &api.query("/v1/usage", &[&json!(flags.query())]).await?)
}

pub async fn audit(flags: &AuditFlags, api: &Api, format: Format) -> Result<()> {
    let read = async |name: Option<&str>, Page { limit, before }| {
        api.query("/v1/audit", &[&json!({"name": name, "limit": limit, "before": before})]).await
    };
    flags.show(format, read).await
}
