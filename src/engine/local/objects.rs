//! The local engine's objects: their table, and the timer and workers that must follow a change.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::store::{ObjectTable, TenantTable};
use super::{runner::Runner, timer::Timer};
use crate::auth::Tenant;
use crate::engine::{ObjectStore, Selector};
use crate::error::Result;
use crate::model::Resource;
use crate::translate::{Kind, Object, Write, annotations};

pub struct Objects {
    pub table: Arc<ObjectTable>,
    pub tenants: Arc<TenantTable>,
    pub timer: Arc<Timer>,
    pub runner: Option<Arc<Runner>>,
    /// Only this server writes here, so nothing becomes outdated while it runs.
    pub has_listed_for_upgrade: AtomicBool,
}

fn is_visible(object: &Object) -> bool {
    !annotations::is_candidate(object.meta())
}

#[async_trait]
impl ObjectStore for Objects {
    async fn get(&self, tenant: &Tenant, kind: Kind, name: &str) -> Result<Option<Object>> {
        Ok(self.table.get(tenant.namespace(), kind, name).await?.filter(is_visible))
    }

    async fn list(&self, tenant: &Tenant, kind: Kind) -> Result<Vec<Object>> {
        Ok(self.table.list(tenant.namespace(), kind).await?.into_iter().filter(is_visible).collect())
    }

    async fn select(&self, tenant: &Tenant, kind: Kind, selector: Selector<'_>) -> Result<Vec<Object>> {
        Ok(self.table.select(tenant, kind, selector).await?.into_iter().filter(is_visible).collect())
    }

    async fn has_at_least(&self, tenant: &Tenant, kind: Kind, count: u64) -> Result<bool> {
        Ok(self.table.count(tenant, kind).await? >= count)
    }

    async fn apply(&self, tenant: &Tenant, writes: Vec<Write>) -> Result<()> {
        let (mut old_revisions, mut deleted, mut changes_timers) = (Vec::new(), Vec::new(), false);
        for write in &writes {
            match write {
                Write::Discard(Kind::Secret, name) | Write::Retire(Kind::Secret, name) => {
                    old_revisions.push(name.clone())
                }
                Write::Delete { kind: Kind::Function, name, .. } => deleted.push(name.clone()),
                Write::Delete { kind, .. } => changes_timers |= *kind == Kind::TimeTrigger,
                Write::Create(object) | Write::Ensure(object) | Write::Update(object) => {
                    changes_timers |= object.kind() == Kind::TimeTrigger;
                }
                Write::Discard(..) | Write::Retire(..) | Write::DeleteIfUnused(_) => {}
            }
        }
        self.table.apply(tenant, writes).await?;
        if changes_timers {
            self.timer.reload(tenant.namespace());
        }
        if let Some(runner) = &self.runner {
            old_revisions.iter().for_each(|revision| runner.retire(tenant.namespace(), revision));
            deleted.iter().for_each(|function| runner.remove_function(tenant.namespace(), function));
        }
        Ok(())
    }

    async fn usage(&self, tenant: &Tenant) -> Result<BTreeMap<Resource, u64>> {
        let mut usage = BTreeMap::from(Resource::ALL.map(|resource| (resource, 0)));
        for kind in [Kind::Function, Kind::Package, Kind::HTTPTrigger, Kind::TimeTrigger] {
            usage.extend(kind.quota().zip(Some(self.table.count(tenant, kind).await?)));
        }
        if let Some(runner) = &self.runner {
            let (workers, bytes) = runner.usage(tenant.namespace());
            usage.extend([(Resource::Pods, workers), (Resource::LimitsMemory, bytes)]);
        }
        Ok(usage)
    }

    async fn tenants_to_reap(&self, now: DateTime<Utc>) -> Result<Vec<Tenant>> {
        self.tenants.with_expired_functions(now).await
    }

    async fn tenants_to_upgrade(&self) -> Result<Vec<Tenant>> {
        if self.has_listed_for_upgrade.load(Relaxed) {
            return Ok(Vec::new());
        }
        let records = self.tenants.list().await?;
        self.has_listed_for_upgrade.store(true, Relaxed);
        Ok(records.iter().map(|record| record.tenant().clone()).collect())
    }
}
