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
use crate::translate::{Kind, Object, RouteView, TimerView, WorkerConfig, Write, annotations};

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
        let Origin { actor, is_queued, .. } = Origin::current();
        let is_counted = matches!(actor, Actor::Owner(_) | Actor::Key(_)) && !is_queued;
        if is_counted && self.daily_limit.check_key(tenant).is_err() {
            let most = self.limits.max_daily_changes;
            let error = Error::new(Code::RateLimited, format!("too many changes: the limit is {most} a day"));
            return Err(error.with(Detail::RetryAfter((DAY / most.get()).as_secs() + 1)));
        }
        self.records.audited(tenant, changes, make).await
    }

    /// What these writes would change. Packages, Secrets, Environments and candidates are parts of their functions.
    pub async fn changes_of(&self, tenant: &Tenant, writes: &[Write]) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for write in writes {
            let (action, kind, name, new) = match write {
                Write::Create(new) if annotations::is_candidate(new.meta()) => continue,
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
            new.map_or(Ok(()), |new| self.check_key(tenant, new, &fields))?;
            changes.push(Change { fields, ..Change::new(action, object, name) });
        }
        Ok(changes)
    }

    /// A key that is limited to some functions may not make another one run.
    fn check_key(&self, tenant: &Tenant, new: &Object, changed: &[String]) -> Result<()> {
        Origin::check_key(|key| {
            let fields = self.fields(tenant, new.clone());
            let naming = changed.iter().filter(|field| ["function", "on_failure"].contains(&field.as_str()));
            naming.filter_map(|field| fields.get(field)?.as_str()).try_for_each(|name| key.check_function(name))
        })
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
                let (candidate, percent) = it.candidate.as_ref().map(|it| (it.version, it.percent)).unzip();
                vec![
                    json!(it.settings),
                    json!({"runtime": it.runtime, "version": it.version, "pending_version": upload}),
                    json!({"candidate": candidate, "candidate_percent": percent}),
                ]
            }
            Object::HTTPTrigger(route) => {
                let RouteView { function, route, methods, enabled, .. } = RouteView::read(tenant, *route);
                vec![json!({"function": function, "route": route, "methods": methods, "enabled": enabled})]
            }
            Object::TimeTrigger(timer) => {
                let TimerView { function, cron, method, subpath, enabled, event, retries, .. } =
                    TimerView::read(tenant, *timer);
                vec![
                    json!({"function": function, "cron": cron, "method": method, "subpath": subpath, "enabled": enabled}),
                    json!({"event": event.as_ref().map(|event| event.get()), "retries": (retries > 0).then_some(retries)}),
                ]
            }
            _ => Vec::new(),
        };
        let fields = parts.into_iter().flat_map(|part| serde_json::from_value::<Fields>(part).unwrap_or_default());
        fields.filter(|(_, value)| !value.is_null() && *value != "" && *value != false).collect()
    }
}

fn variables(config: &WorkerConfig) -> impl Iterator<Item = (String, Value)> {
    config.env.as_map().iter().map(|(name, value)| {
        let field = if config.secret_names.contains(name) { "secrets" } else { "env_vars" };
        (format!("{field}.{name}"), json!(value))
    })
}
