//! Who changed what. The changes themselves are in the engine's store, so an entry is written before its change.

use std::net::IpAddr;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{page::Page, store::Records, usage::Reader};
use crate::auth::{IdentityKind, Key, Tenant};
use crate::error::{Code, Result};
use crate::origin::{Actor, Origin};
use crate::sql::{args, from_json, to_json};

const KEPT: TimeDelta = TimeDelta::days(90);
const OPERATOR: &str = "operator";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = AuditAction)]
pub enum Action {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schema(as = AuditObject)]
pub enum Subject {
    Function,
    Version,
    Route,
    Schedule,
    Job,
    Key,
    Tenant,
}

/// What is done to one object.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub action: Action,
    pub object: Subject,
    /// For a version, its function's.
    pub name: String,
    /// Those that changed, such as `timeout` or `env_vars.API_KEY`. No value is kept.
    pub fields: Vec<String>,
}

impl Change {
    pub fn new(action: Action, object: Subject, name: &str) -> Self {
        Self { action, object, name: name.into(), fields: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: Uuid,
    pub at: DateTime<Utc>,
    pub namespace: String,
    /// A JWT's email, or `user` for one with none; else `demo`, `key:NAME`, `operator`, `reaper` or `server`.
    pub actor: String,
    /// Absent where no request was made. Only the operator sees the operator's.
    #[schema(value_type = Option<String>)]
    pub address: Option<IpAddr>,
    /// The request's `X-Request-Id`.
    pub request_id: Option<Uuid>,
    #[serde(flatten)]
    pub change: Change,
    /// False while the change is being made, and after a crash or an outage at that moment: it may not have been made.
    pub confirmed: bool,
}

impl AuditEntry {
    fn new(tenant: &Tenant, origin: &Origin, change: Change) -> Self {
        let actor: &str = match &origin.actor {
            Actor::Owner(Some(email)) => email,
            Actor::Owner(None) if tenant.owner().kind == IdentityKind::Demo => "demo",
            Actor::Owner(None) => "user",
            Actor::Key(name) => &Key::holder(name),
            Actor::Operator => OPERATOR,
            Actor::Reaper => "reaper",
            Actor::Server => "server",
        };
        Self {
            id: Uuid::now_v7(),
            at: Utc::now().trunc_subsecs(3),
            namespace: tenant.namespace().into(),
            actor: actor.into(),
            address: origin.address,
            request_id: origin.request_id,
            change,
            confirmed: false,
        }
    }

    fn log(&self) {
        let Self { namespace, actor, change: Change { action, object, name, fields }, .. } = self;
        let (action, object): (&str, &str) = (action.into(), object.into());
        let address = self.address.map(|address| address.to_string());
        tracing::info!(namespace, actor, address, action, object, name, fields = fields.join(","), "change");
    }
}

impl Records {
    /// Makes the `changes` by running `make`, but only once their entries are stored.
    pub async fn audited<T>(
        &self,
        tenant: &Tenant,
        changes: Vec<Change>,
        make: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let origin = Origin::current();
        let entries: Vec<_> = changes.into_iter().map(|change| AuditEntry::new(tenant, &origin, change)).collect();
        let mut transaction = self.0.database.begin(tenant.namespace()).await?;
        for entry in &entries {
            let values = args![entry.id, tenant, &*entry.change.name, to_json(entry)?];
            transaction.execute("INSERT INTO audit VALUES ($1, $2, $3, 0, 0, $4)", values).await?;
        }
        transaction.commit().await?;
        let made = make.await;
        let sql = match &made {
            Ok(_) => {
                entries.iter().for_each(AuditEntry::log);
                "UPDATE audit SET confirmed = 1 WHERE id = $1"
            }
            // The store may have taken it.
            Err(error) if matches!(error.code, Code::Unreachable | Code::Internal) => return made,
            Err(_) => "DELETE FROM audit WHERE id = $1",
        };
        let settle = async {
            let mut transaction = self.0.database.begin(tenant.namespace()).await?;
            for entry in &entries {
                transaction.execute(sql, args![entry.id]).await?;
            }
            transaction.commit().await
        };
        // If this fails, they stay unconfirmed.
        settle.await.ok();
        made
    }

    /// Newest first. With a `name`, only those of objects of that name.
    pub async fn audit(&self, reader: Reader<'_>, name: Option<&str>, page: Page) -> Result<Vec<AuditEntry>> {
        let before = page.before("an entry's id")?.unwrap_or(Uuid::max());
        let (whose, namespace) = reader.condition();
        let sql = format!(
            "SELECT data, confirmed FROM audit WHERE {whose} AND id < $2 AND ($3 = '' OR name = $3) ORDER BY id DESC LIMIT $4"
        );
        let values = [namespace].into_iter().chain(args![before, name.unwrap_or_default(), page.limit]).collect();
        let read = |(data, confirmed): (String, i64)| {
            let entry: AuditEntry = from_json((data,))?;
            let is_hidden = matches!(reader, Reader::Owner(_)) && entry.actor == OPERATOR;
            Ok(AuditEntry { confirmed: confirmed > 0, address: entry.address.filter(|_| !is_hidden), ..entry })
        };
        self.0.database.all(AssertSqlSafe(sql), values).await?.into_iter().map(read).collect()
    }

    pub(super) async fn delete_old_audit(&self) -> Result<()> {
        // An id begins with its time.
        let millis = (Utc::now() - KEPT).timestamp_millis() as u64;
        let oldest = uuid::Builder::from_unix_timestamp_millis(millis, &[0; 10]).into_uuid();
        let sql = "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id < $1 LIMIT 2000)";
        while self.0.database.execute(sql, args![oldest]).await? > 0 {}
        Ok(())
    }
}
