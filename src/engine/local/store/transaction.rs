//! One transaction of writes, which treats objects as the Kubernetes API server would.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use uuid::Uuid;

use super::{archives::Archives, timers};
use crate::auth::Tenant;
use crate::engine::ticks;
use crate::error::{Code, Error, Result};
use crate::model::Quotas;
use crate::sql::{Database, Transaction, args, to_json};
use crate::translate::{Kind, Object, WorkerConfig, Write, annotations};

pub const SELECT_ONE: &str = "SELECT data FROM objects WHERE namespace = $1 AND kind = $2 AND name = $3";
/// Without a candidate's.
pub const COUNT: &str = "SELECT amount FROM object_counts WHERE namespace = $1 AND kind = $2";

pub fn parse(kind: Kind, (data,): (String,)) -> Result<Object> {
    // Serde's message could quote a Secret.
    Object::from_json(kind, &data).map_err(|_| Error::internal(format!("a stored {} cannot be read", kind.as_str())))
}

pub struct WriteTransaction<'a> {
    transaction: Transaction,
    tenant: &'a Tenant,
    growth: HashMap<Kind, i64>,
    /// The URLs that replaced and deleted Packages named.
    unlinked_urls: Vec<String>,
}

impl<'a> WriteTransaction<'a> {
    pub async fn begin(database: &Database, tenant: &'a Tenant) -> Result<Self> {
        let mut transaction = database.begin(tenant.namespace()).await?;
        let sql = "SELECT COUNT(*) FROM tenants WHERE namespace = $1 AND closed_at IS NULL";
        if transaction.number(sql, args![tenant]).await? == 0 {
            return Err(Error::new(Code::Conflict, "this tenant has just been removed; try again"));
        }
        Ok(Self { transaction, tenant, growth: HashMap::new(), unlinked_urls: Vec::new() })
    }

    pub async fn write(&mut self, write: Write) -> Result<()> {
        match write {
            Write::Create(object) => match self.stored(object.kind(), object.name()).await? {
                Some(_) => Err(Error::already_exists(object.kind().noun(), object.name())),
                None => self.create(object).await,
            },
            Write::Ensure(object) => match self.stored(object.kind(), object.name()).await? {
                Some(_) => Ok(()),
                None => self.create(object).await,
            },
            Write::Update(object) => self.update(object).await,
            Write::Delete { kind, name, uid, resource_version } => match self.stored(kind, &name).await? {
                Some(stored)
                    if stored.meta().uid == uid
                        && (resource_version.is_none() || stored.meta().resource_version == resource_version) =>
                {
                    self.delete(kind, &name).await
                }
                _ => Err(kind.conflict(&name)),
            },
            Write::Discard(kind, name) | Write::Retire(kind, name) => self.delete(kind, &name).await,
            Write::DeleteIfUnused(name) => self.delete_environment_if_unused(&name).await,
        }
    }

    /// Only growth is held to a quota, so a tenant above a lowered one can still delete and replace.
    /// Returns the URLs of archives that may now be unused.
    pub async fn commit(mut self, quotas: &Quotas) -> Result<Vec<String>> {
        let grown = self.growth.iter().filter(|(_, growth)| **growth > 0);
        let mut grown: Vec<_> = grown.filter_map(|(kind, _)| Some((kind.quota()?, *kind))).collect();
        grown.sort_by_key(|(resource, _)| *resource);
        for (resource, kind) in grown {
            if self.transaction.number(COUNT, args![self.tenant, kind.as_str()]).await? > quotas.limit(resource) {
                return Err(quotas.exceeded(resource));
            }
        }
        if self.growth.contains_key(&Kind::TimeTrigger) {
            timers::remove_deleted(&mut self.transaction, self.tenant).await?;
        }
        self.transaction.commit().await?;
        Ok(self.unlinked_urls)
    }

    async fn stored(&mut self, kind: Kind, name: &str) -> Result<Option<Object>> {
        let row = self.transaction.first(SELECT_ONE, args![self.tenant, kind.as_str(), name]).await?;
        row.map(|row| parse(kind, row)).transpose()
    }

    async fn create(&mut self, mut object: Object) -> Result<()> {
        let kind = object.kind();
        let meta = object.meta_mut();
        meta.uid = Some(Uuid::new_v4().to_string());
        meta.creation_timestamp = Timestamp::from_second(Utc::now().timestamp()).ok().map(Time);
        meta.generation = (kind != Kind::Secret).then_some(1);
        self.insert(object).await
    }

    async fn update(&mut self, mut object: Object) -> Result<()> {
        let (kind, name) = (object.kind(), object.name().to_owned());
        let stored = self.stored(kind, &name).await?;
        let stored = stored.filter(|stored| stored.meta().resource_version == object.meta().resource_version);
        let stored = stored.ok_or_else(|| kind.conflict(&name))?;
        let spec = |object: &Object| serde_json::to_value(object).ok().map(|mut json| json["spec"].take());
        let spec_changed = spec(&stored) != spec(&object);
        let (meta, old) = (object.meta_mut(), stored.meta());
        meta.uid.clone_from(&old.uid);
        meta.creation_timestamp.clone_from(&old.creation_timestamp);
        meta.generation = old.generation.map(|generation| generation + i64::from(spec_changed));
        self.delete(kind, &name).await?;
        self.insert(object).await
    }

    async fn insert(&mut self, mut object: Object) -> Result<()> {
        let sql = "UPDATE revision SET number = number + 1 RETURNING number";
        object.meta_mut().resource_version = Some(self.transaction.number(sql, args![]).await?.to_string());
        object.meta_mut().namespace = Some(self.tenant.namespace().into());
        let (mut expires_at, mut archives) = (None::<DateTime<Utc>>, String::new());
        match &mut object {
            Object::Function(function) => expires_at = annotations::EXPIRES_AT.parse(&function.metadata),
            Object::Package(package) => {
                let named = [&package.spec.source, &package.spec.deployment].into_iter().flatten();
                archives = named.map(|archive| &*archive.url).collect::<Vec<_>>().join(" ");
            }
            Object::Secret(secret) => {
                for (key, text) in secret.string_data.take().into_iter().flatten() {
                    secret.data.get_or_insert_default().insert(key, ByteString(text.into()));
                }
                archives.extend(
                    WorkerConfig::read(secret).and_then(|config| config.layer).as_deref().map(Archives::url_of_layer),
                );
            }
            Object::TimeTrigger(trigger) => {
                let name = trigger.metadata.name.as_deref().unwrap_or_default();
                timers::start(&mut self.transaction, self.tenant, name, ticks::cron_of(trigger)).await?;
            }
            _ => {}
        }
        *self.growth.entry(object.kind()).or_default() += 1;
        let values = args![self.tenant, object.kind().as_str(), object.name(), expires_at, archives, to_json(&object)?];
        self.transaction.execute("INSERT INTO objects VALUES ($1, $2, $3, $4, $5, $6)", values).await.map(drop)
    }

    async fn delete(&mut self, kind: Kind, name: &str) -> Result<()> {
        let sql = "DELETE FROM objects WHERE namespace = $1 AND kind = $2 AND name = $3 RETURNING archives";
        if let Some((urls,)) = self.transaction.first::<(String,)>(sql, args![self.tenant, kind.as_str(), name]).await?
        {
            *self.growth.entry(kind).or_default() -= 1;
            // A Secret's layer is left to the sweep, since a deploy that is under way may be about to name it.
            self.unlinked_urls.extend(urls.split_whitespace().filter(|_| kind == Kind::Package).map(String::from));
        }
        Ok(())
    }

    async fn delete_environment_if_unused(&mut self, name: &str) -> Result<()> {
        let sql = "SELECT 1 FROM objects INDEXED BY objects_by_environment
                   WHERE namespace = $1 AND kind = 'Function' AND data ->> '$.spec.environment.name' = $2 LIMIT 1";
        let is_used = self.transaction.number(sql, args![self.tenant, name]).await? > 0;
        let is_ours =
            self.stored(Kind::Environment, name).await?.is_some_and(|found| annotations::is_managed(found.meta()));
        if is_ours && !is_used { self.delete(Kind::Environment, name).await } else { Ok(()) }
    }
}
