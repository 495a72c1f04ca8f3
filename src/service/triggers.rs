//! Creating, changing and deleting triggers.

use std::future::ready;

use super::{Catalog, Service};
use crate::auth::Tenant;
use crate::error::{Code, Error, Result, quoted};
use crate::model::ObjectName;
use crate::translate::{Kind, RouteChanges, RouteView, TimerChanges, TimerView, Translator, Write};

impl Service {
    /// `changes` name the function and the schedule.
    pub async fn create_timer(&self, tenant: &Tenant, name: &ObjectName, changes: TimerChanges) -> Result<TimerView> {
        self.write_trigger(tenant, |translator, catalog| {
            let changes = with_function(catalog, &changes)?;
            check_free(catalog, name.as_str())?;
            Ok((Write::Create(translator.new_timer(name, &changes).into()), ()))
        })
        .await?;
        self.timer(tenant, name.as_str()).await
    }

    pub async fn update_timer(&self, tenant: &Tenant, name: &str, changes: TimerChanges) -> Result<TimerView> {
        self.write_trigger(tenant, |translator, catalog| {
            let timer = translator.change_timer(catalog.timer(name)?, &with_function(catalog, &changes)?);
            Ok((Write::Update(timer.into()), ()))
        })
        .await?;
        self.timer(tenant, name).await
    }

    pub async fn delete_timer(&self, tenant: &Tenant, name: &str) -> Result<()> {
        let deleted = self.write_trigger(tenant, |_, catalog| {
            catalog.timer(name).map(|timer| (Write::delete(Kind::TimeTrigger, &timer.object.metadata), timer.id))
        });
        // Failing that, its last run goes with its function.
        self.records.forget_last_run(tenant, deleted.await?).await.ok();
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
        self.write_trigger(tenant, |translator, catalog| {
            let trigger = translator.new_invoke_trigger(name, catalog.function(function)?, enabled);
            check_free(catalog, name.as_str())?;
            Ok((Write::Create(trigger.clone().into()), RouteView::read(tenant, trigger)))
        })
        .await
    }

    pub async fn enable_route(&self, tenant: &Tenant, name: &str, enabled: bool) -> Result<()> {
        let changes = RouteChanges { enabled: Some(enabled), ..RouteChanges::default() };
        self.write_trigger(tenant, |translator, catalog| {
            let trigger = translator.change_route(catalog.route(name)?.object.clone(), &changes);
            Ok((Write::Update(trigger.into()), ()))
        })
        .await
    }

    /// A function's last route is made private first: with no route, `public_route` would open `/invoke/{id}` to every
    /// method. That takes a change of its own, since one that deletes cannot update.
    pub async fn delete_route(&self, tenant: &Tenant, name: &str) -> Result<()> {
        let plan = |catalog: Catalog| async move {
            let route = catalog.route(name)?;
            let is_last = catalog
                .routes
                .iter()
                .filter(|other| other.is_route_of(&route.function))
                .map(|other| &other.name)
                .eq([name]);
            let Some(function) =
                catalog.function(&route.function).ok().filter(|function| is_last && function.public_route)
            else {
                return Ok((vec![Write::delete(Kind::HTTPTrigger, &route.object.metadata)], true));
            };
            Ok((vec![self.translator(tenant).make_route_private(function)], false))
        };
        while !self.change(tenant, None, plan).await? {}
        Ok(())
    }

    /// A change of one write.
    async fn write_trigger<T>(
        &self,
        tenant: &Tenant,
        plan: impl Fn(&Translator, &Catalog) -> Result<(Write, T)>,
    ) -> Result<T> {
        let plan = |catalog| plan(&self.translator(tenant), &catalog).map(|(write, result)| (vec![write], result));
        self.change(tenant, None, |catalog| ready(plan(catalog))).await
    }
}

/// The write that `changes` need to a function's own route, and the route that it has afterwards.
pub(super) fn plan_route(
    translator: &Translator,
    catalog: &Catalog,
    function: &str,
    changes: Option<&RouteChanges>,
) -> Result<(Option<Write>, Option<RouteView>)> {
    let old = catalog.route_of(function);
    let Some(changes) = changes else { return Ok((None, old.cloned())) };
    let (trigger, write): (_, fn(_) -> Write) = match old {
        Some(old) => (translator.change_route(old.object.clone(), changes), Write::Update),
        None => (translator.new_route(function, changes), Write::Create),
    };
    let new = RouteView::read(translator.tenant, trigger);
    if old.is_none() {
        check_free(catalog, &new.name)?;
    }
    check_unclaimed(catalog, &new)?;
    Ok((Some(write(new.object.clone().into())), Some(new)))
}

fn check_unclaimed(catalog: &Catalog, new: &RouteView) -> Result<()> {
    for other in catalog.routes.iter().filter(|other| other.name != new.name) {
        if other.pattern.as_ref().zip(new.pattern.as_ref()).is_some_and(|(other, new)| other.same_paths(new))
            && let Some(method) = new.methods.iter().find(|method| other.methods.contains(method))
        {
            let message =
                format!("the route {method} {} is taken by the function {}", new.route, quoted(&other.function));
            return Err(Error::new(Code::AlreadyExists, message));
        }
    }
    Ok(())
}

/// The changes with their function, which may be given by id, checked and named.
fn with_function(catalog: &Catalog, changes: &TimerChanges) -> Result<TimerChanges> {
    let function = changes.function.as_deref().map(|key| catalog.function(key)).transpose()?;
    Ok(TimerChanges { function: function.map(|function| function.name.clone()), ..changes.clone() })
}

/// `/v1` finds a trigger of either kind by its name alone.
fn check_free(catalog: &Catalog, name: &str) -> Result<()> {
    if catalog.timer(name).is_ok() || catalog.route(name).is_ok() {
        return Err(Error::already_exists("trigger", name));
    }
    Ok(())
}
