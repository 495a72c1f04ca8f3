//! What every change of a tenant's passes through: it is refused during a suspension, and else entered in the audit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use serde_json::{Value, json};

use super::catalog_reader::CatalogReader;
use super::limits::ServiceLimits;
use crate::auth::{Profiles, Tenant};
use crate::error::{Code, Detail, Error, Result};
use crate::origin::{Actor, Origin};
use crate::records::{Action, Change, Records, Subject};
use crate::translate::{Kind, Object, RouteView, TimerView, WorkerConfig, Write};

const DAY: std::time::Duration = std::time::Duration::from_secs(86_400);

pub(super) struct Audit {
    reader: Arc<CatalogReader>,
    profiles: Arc<Profiles>,
    records: Records,
    /// Nobody can delete an entry, so only this bounds the audit's size.
    daily_limit: DefaultKeyedRateLimiter<Tenant>,
    limits: Arc<ServiceLimits>,
}

/// An object's fields, by the names that users know them by.
type Fields = BTreeMap<String, Value>;

impl Audit {
    pub fn new(
        reader: Arc<CatalogReader>,
        profiles: Arc<Profiles>,
        records: Records,
        limits: Arc<ServiceLimits>,
    ) -> Arc<Self> {
        let most = limits.max_daily_changes;
        let quota =
            Quota::with_period(DAY / most.get()).expect("a day has more nanoseconds than that").allow_burst(most);
        Arc::new(Self { reader, profiles, records, daily_limit: RateLimiter::keyed(quota), limits })
    }

    /// For a change that has much to do before it is made.
    pub fn check_allowed(&self, tenant: &Tenant) -> Result<()> {
        if Origin::current().actor == Actor::Operator { Ok(()) } else { self.profiles.check_active(tenant) }
    }

    /// Runs `make`, which makes the `changes`.
    pub async fn enter<T>(
        &self,
        tenant: &Tenant,
        changes: Vec<Change>,
        make: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.check_allowed(tenant)?;
        if matches!(Origin::current().actor, Actor::Owner(_)) && self.daily_limit.check_key(tenant).is_err() {
            let most = self.limits.max_daily_changes;
            let error = Error::new(Code::RateLimited, format!("too many changes: the limit is {most} a day"));
            return Err(error.with(Detail::RetryAfter((DAY / most.get()).as_secs() + 1)));
        }
        self.records.audited(tenant, changes, make).await
    }

    /// What these writes would change. Packages, Secrets and Environments are parts of their functions.
    pub async fn changes_of(&self, tenant: &Tenant, writes: &[Write]) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for write in writes {
            let (action, kind, name, new) = match write {
                Write::Create(new) => (Action::Create, new.kind(), new.name(), Some(new)),
                Write::Update(new) => (Action::Update, new.kind(), new.name(), Some(new)),
                Write::Delete { kind, name, .. } => (Action::Delete, *kind, name.as_str(), None),
                Write::Ensure(_) | Write::Discard(..) | Write::Retire(..) | Write::DeleteIfUnused(_) => continue,
            };
            let object = match kind {
                Kind::Function => Subject::Function,
                Kind::HTTPTrigger => Subject::Route,
                Kind::TimeTrigger => Subject::Schedule,
                Kind::Environment | Kind::Secret | Kind::Package => continue,
            };
            let fields = match new {
                Some(new) => self.changed_fields(tenant, new, action, writes).await?,
                None => Vec::new(),
            };
            changes.push(Change { fields, ..Change::new(action, object, name) });
        }
        Ok(changes)
    }

    /// Of a new object, those that have a value.
    async fn changed_fields(
        &self,
        tenant: &Tenant,
        new: &Object,
        action: Action,
        writes: &[Write],
    ) -> Result<Vec<String>> {
        let old = match action {
            Action::Update => self.reader.object(tenant, new.kind(), new.name()).await?,
            _ => None,
        };
        let (mut before, mut after) =
            (old.clone().map(|old| self.fields(tenant, old)).unwrap_or_default(), self.fields(tenant, new.clone()));
        if let Some(config) = WorkerConfig::written_by(writes).filter(|_| new.kind() == Kind::Function) {
            after.extend(variables(&config));
            if let Some(Object::Function(old)) = old {
                before.extend(
                    self.reader.config(tenant, &self.reader.view(tenant, *old)).await?.iter().flat_map(variables),
                );
            }
        }
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        Ok(names.into_iter().filter(|name| before.get(*name) != after.get(*name)).cloned().collect())
    }

    fn fields(&self, tenant: &Tenant, object: Object) -> Fields {
        let parts = match object {
            Object::Function(function) => {
                let it = self.reader.view(tenant, *function);
                let upload = it.uploads.last();
                vec![
                    json!(it.settings),
                    json!({"runtime": it.runtime, "version": it.version, "pending_version": upload}),
                ]
            }
            Object::HTTPTrigger(route) => {
                let RouteView { function, route, methods, enabled, .. } = RouteView::read(tenant, *route);
                vec![json!({"function": function, "route": route, "methods": methods, "enabled": enabled})]
            }
            Object::TimeTrigger(timer) => {
                let TimerView { function, cron, method, subpath, enabled, .. } = TimerView::read(tenant, *timer);
                vec![
                    json!({"function": function, "cron": cron, "method": method, "subpath": subpath, "enabled": enabled}),
                ]
            }
            _ => Vec::new(),
        };
        let fields = parts.into_iter().flat_map(|part| serde_json::from_value::<Fields>(part).unwrap_or_default());
        fields.filter(|(_, value)| !value.is_null() && *value != "" && *value != false).collect()
    }
}

fn variables(config: &WorkerConfig) -> impl Iterator<Item = (String, Value)> {
    config.env.as_map().iter().map(|(name, value)| (format!("env_vars.{name}"), json!(value)))
}
