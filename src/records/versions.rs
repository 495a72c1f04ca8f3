//! A function's versions: the source of each, and what was built from it, so that a rollback need not build.

use chrono::{SubsecRound, Utc};
use uuid::Uuid;

use super::built::Built;
use super::files::{self, File};
use super::version::{Layout, Version, VersionStatus};
use super::{functions::register_function, holds::Hold, page::Page, store::Records};
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::images::Context;
use crate::model::{HandlerStyle, Packaging, SourceType};
use crate::sql::{Transaction, args, from_json, to_json};

const SELECT_VERSION: &str = "SELECT data FROM versions WHERE namespace = $1 AND function_id = $2 AND number = $3";

pub struct NewVersion {
    pub entrypoint: String,
    pub handler_style: Option<HandlerStyle>,
    pub named_export: bool,
    pub source_type: SourceType,
    pub archive_filename: String,
    pub message: String,
    pub packaging: Packaging,
    pub context: Context,
    pub built: Built,
    /// The function's active version, or 0. The new number is higher, even if the records began after the function did.
    pub active_version: u32,
}

impl Records {
    /// Stores a version that has been built, under the function's next number.
    pub async fn add_version(&self, tenant: &Tenant, id: Uuid, name: &str, new: NewVersion) -> Result<Hold> {
        let status = VersionStatus::once_built(new.packaging);
        let (version, mut transaction) = self.insert_version(tenant, id, name, new, status).await?;
        let hold = self.hold(&mut transaction, tenant, id, version.number).await?.ok_or_else(|| version.missing())?;
        transaction.commit().await?;
        Ok(hold)
    }

    /// The caller commits.
    pub(super) async fn insert_version(
        &self,
        tenant: &Tenant,
        id: Uuid,
        name: &str,
        new: NewVersion,
        status: VersionStatus,
    ) -> Result<(Version, Transaction)> {
        let NewVersion {
            entrypoint,
            handler_style,
            named_export,
            source_type,
            archive_filename,
            message,
            packaging,
            context: Context { blob, sha256, source_digest },
            built,
            active_version,
        } = new;
        let (now, size) = (Utc::now(), blob.size());
        let source_key = format!("contexts/{}/{name}/{}.tar.gz", tenant.v1_namespace(), now.format("%Y%m%d%H%M%S%9f"));
        let (source_file, built_files) = (File { path: source_key.clone(), blob, charged: true }, built.files(tenant));
        let written = [std::slice::from_ref(&source_file), &built_files.files].concat();
        self.write_files(tenant, &written).await?;

        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        if !register_function(&mut transaction, tenant, id).await? {
            drop(transaction);
            self.discard_files(tenant, &written).await?;
            return Err(Error::not_found("function", name));
        }
        files::claim(&mut transaction, &[source_file]).await?;
        let sql = "UPDATE functions SET last_version = 1 + CASE WHEN last_version > $3 THEN last_version ELSE $3 END
                   WHERE namespace = $1 AND id = $2 RETURNING last_version";
        let mut version = Version {
            number: transaction.number(sql, args![tenant, id, active_version]).await? as u32,
            status,
            entrypoint,
            handler_style,
            named_export,
            source_type,
            archive_filename,
            message,
            sha256,
            size,
            build_log: built.log,
            source_key,
            layout: Layout::Context,
            source_digest: Some(source_digest),
            packaging,
            image: None,
            base_image: None,
            created_at: now.trunc_subsecs(0),
            built_for: built.built_for,
            built_key: None,
            layer: None,
        };
        if let Err(error) = built_files.give_to(&mut transaction, &mut version).await {
            drop(transaction);
            self.discard_files(tenant, &written).await?;
            return Err(error);
        }
        let values = args![tenant, id, version.number, to_json(&version)?, version.layer_path()];
        let sql = "INSERT INTO versions (namespace, function_id, number, data, layer) VALUES ($1, $2, $3, $4, $5)";
        transaction.execute(sql, values).await?;
        Ok((version, transaction))
    }

    pub async fn version(&self, tenant: &Tenant, id: Uuid, number: u32) -> Result<Option<Version>> {
        self.0.database.first(SELECT_VERSION, args![tenant, id, number]).await?.map(from_json).transpose()
    }

    /// Newest first.
    pub async fn versions(&self, tenant: &Tenant, id: Uuid, page: Page) -> Result<Vec<Version>> {
        let before = page.before("a version's number")?.unwrap_or(u32::MAX);
        let sql = "SELECT data FROM versions WHERE namespace = $1 AND function_id = $2 AND number < $3
                   ORDER BY number DESC LIMIT $4";
        self.0.database.all(sql, args![tenant, id, before, page.limit]).await?.into_iter().map(from_json).collect()
    }
}

pub(super) async fn read(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: Uuid,
    number: u32,
) -> Result<Option<Version>> {
    transaction.first(SELECT_VERSION, args![tenant, id, number]).await?.map(from_json).transpose()
}

/// `None` if it has been deleted, also if a later one has its number.
pub(super) async fn read_again(
    transaction: &mut Transaction,
    tenant: &Tenant,
    id: Uuid,
    version: &Version,
) -> Result<Option<Version>> {
    Ok(read(transaction, tenant, id, version.number).await?.filter(|stored| stored.source_key == version.source_key))
}

pub(super) async fn save(transaction: &mut Transaction, tenant: &Tenant, id: Uuid, version: &Version) -> Result<()> {
    let sql = "UPDATE versions SET data = $4, layer = $5 WHERE namespace = $1 AND function_id = $2 AND number = $3";
    transaction.execute(sql, args![tenant, id, version.number, to_json(version)?, version.layer_path()]).await.map(drop)
}
