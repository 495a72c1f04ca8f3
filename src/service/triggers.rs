//! Creating, changing and deleting triggers.

use std::future::ready;

use super::{Catalog, Service};
use crate::auth::Tenant;
use crate::engine::{Kind, Write};
use crate::error::{Error, Result};
use crate::model::ObjectName;
use crate::translate::{RouteChanges, RouteView, TimerChanges, TimerView, Translator};

impl Service {
    /// `changes` name the function and the schedule.
    pub async fn create_timer(&self, tenant: &Tenant, name: &ObjectName, changes: TimerChanges) -> Result<TimerView> {
        self.write_trigger(tenant, |to, catalog| {
            let changes = with_function(catalog, &changes)?;
            check_free(catalog, name.as_str())?;
            Ok(Write::Create(to.new_timer(name, &changes).into()))
        })
        .await?;
        self.catalog(tenant).await?.timer(name.as_str()).cloned()
    }

    pub async fn update_timer(&self, tenant: &Tenant, name: &str, changes: TimerChanges) -> Result<TimerView> {
        self.write_trigger(tenant, |to, catalog| {
            Ok(Write::Update(to.change_timer(catalog.timer(name)?, &with_function(catalog, &changes)?).into()))
        })
        .await?;
        self.catalog(tenant).await?.timer(name).cloned()
    }

    pub async fn delete_timer(&self, tenant: &Tenant, name: &str) -> Result<()> {
        let plan = |catalog: Catalog| {
            ready(catalog.timer(name).map(|timer| (vec![Write::Delete(Kind::TimeTrigger, name.into())], timer.id)))
        };
        let id = self.change(tenant, plan).await?;
        // Failing that, its last run goes with its function.
        self.records.forget_last_run(tenant, id).await.ok();
        Ok(())
    }

    /// A trigger that opens `/invoke/{id}` to callers without a token.
    pub async fn create_invoke_trigger(
        &self,
        tenant: &Tenant,
        name: &ObjectName,
        function: &str,
        enabled: bool,
    ) -> Result<RouteView> {
        self.write_trigger(tenant, |to, catalog| {
            let function = catalog.function(function)?;
            check_free(catalog, name.as_str())?;
            Ok(Write::Create(to.new_invoke_trigger(name, function, enabled).into()))
        })
        .await?;
        self.catalog(tenant).await?.route(name.as_str()).cloned()
    }

    pub async fn enable_route(&self, tenant: &Tenant, name: &str, enabled: bool) -> Result<RouteView> {
        let changes = RouteChanges { enabled: Some(enabled), ..RouteChanges::default() };
        self.write_trigger(tenant, |to, catalog| {
            Ok(Write::Update(to.change_route(catalog.route(name)?.object.clone(), &changes).into()))
        })
        .await?;
        self.catalog(tenant).await?.route(name).cloned()
    }

    pub async fn delete_route(&self, tenant: &Tenant, name: &str) -> Result<()> {
        self.write_trigger(tenant, |_, catalog| Ok(Write::Delete(Kind::HTTPTrigger, catalog.route(name)?.name.clone())))
            .await
    }

    async fn write_trigger(
        &self,
        tenant: &Tenant,
        plan: impl Fn(&Translator, &Catalog) -> Result<Write>,
    ) -> Result<()> {
        self.change(tenant, |catalog| ready(plan(&self.translator(tenant), &catalog).map(|write| (vec![write], ()))))
            .await
    }
}

/// The changes with their function, which may be given by id, checked and named.
fn with_function(catalog: &Catalog, changes: &TimerChanges) -> Result<TimerChanges> {
    let function = changes.function.as_deref().map(|key| catalog.function(key)).transpose()?;
    Ok(TimerChanges { function: function.map(|function| function.name.clone()), ..changes.clone() })
}

/// `/v1` finds a trigger of either kind by its name alone.
pub(super) fn check_free(catalog: &Catalog, name: &str) -> Result<()> {
    if catalog.timer(name).is_ok() || catalog.route(name).is_ok() {
        return Err(Error::already_exists("trigger", name));
    }
    Ok(())
}
