//! A tenant's functions and triggers, or some of them, as read from the store at one time.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::error::{Code, Error, Result, quoted};
use crate::model::HandlerStyle;
use crate::translate::{
    FunctionView, Kind, Object, RouteChanges, RouteView, TimerView, Translator, Write, annotations,
};

/// What to read of a tenant. Each function comes with all its routes, and each trigger with its function.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Part {
    /// By name, or else by id.
    Function(String),
    /// Of either kind. By name, or else by id.
    Trigger(String),
    /// The routes that have one of these stems.
    Stems(Vec<String>),
    /// The functions whose TTL has ended.
    Expired,
}

impl Part {
    /// `None` for an object that calls do not find by reading it.
    pub fn of_object(kind: Kind, name: &str) -> Option<Self> {
        match kind {
            Kind::Function => Some(Self::Function(name.into())),
            Kind::HTTPTrigger => Some(Self::Trigger(name.into())),
            _ => None,
        }
    }
}

pub struct Catalog {
    pub functions: Vec<FunctionView>,
    pub routes: Vec<RouteView>,
    pub timers: Vec<TimerView>,
    /// TTLs wait from then on.
    pub(super) suspended_at: Option<DateTime<Utc>>,
}

impl Catalog {
    /// By name, or else by id.
    pub fn function(&self, key: &str) -> Result<&FunctionView> {
        let by_id = || key.parse().ok().and_then(|id: Uuid| self.functions.iter().find(|function| function.id == id));
        self.functions
            .iter()
            .find(|function| function.name == key)
            .or_else(by_id)
            .ok_or_else(|| Error::not_found("function", key))
    }

    pub fn timer(&self, name: &str) -> Result<&TimerView> {
        self.timers
            .iter()
            .find(|timer| timer.name == name)
            .ok_or_else(|| Error::not_found(Kind::TimeTrigger.noun(), name))
    }

    pub fn route(&self, name: &str) -> Result<&RouteView> {
        self.routes
            .iter()
            .find(|route| route.name == name)
            .ok_or_else(|| Error::not_found(Kind::HTTPTrigger.noun(), name))
    }

    /// The route that the console API shows as the function's: `<name>-route`, or failing that another one to it.
    pub fn route_of(&self, function: &str) -> Option<&RouteView> {
        let routes = self.routes.iter().filter(|route| route.is_route_of(function));
        routes.min_by_key(|route| route.name.strip_suffix("-route") != Some(function))
    }

    /// The write that creates or changes a function's own route, if there are `changes` or the function is to become
    /// an application or stop being one. `style` is the one that it will have. The writer's `check_route` must pass it.
    pub(super) fn route_write(
        &self,
        translator: &Translator,
        function: &str,
        style: HandlerStyle,
        changes: Option<&RouteChanges>,
    ) -> Option<Write> {
        let old = self.route_of(function);
        let (trigger, write): (_, fn(_) -> Write) = match (old, changes) {
            (Some(old), _) if self.style_of(function).is_app() != style.is_app() => {
                let changes = changes.cloned().unwrap_or_default();
                (translator.restyle_route(old.object.clone(), style, &changes), Write::Update)
            }
            (Some(old), Some(changes)) => (translator.change_route(old.object.clone(), changes), Write::Update),
            (None, Some(changes)) => (translator.new_route(function, style, changes), Write::Create),
            (_, None) => return None,
        };
        Some(write(trigger.into()))
    }

    /// `/v1` finds a trigger of either kind by its name alone.
    pub(super) fn check_trigger_name_free(&self, name: &str) -> Result<()> {
        if self.timer(name).is_ok() || self.route(name).is_ok() {
            return Err(Error::already_exists("trigger", name));
        }
        Ok(())
    }

    pub(super) fn style_of(&self, function: &str) -> HandlerStyle {
        self.function(function).map(|function| function.settings.handler_style).unwrap_or_default()
    }

    pub(super) fn check_route_free(&self, new: &RouteView, style: HandlerStyle) -> Result<()> {
        let Some(pattern) = new.served_pattern(style) else { return Ok(()) };
        for other in self.routes.iter().filter(|other| other.name != new.name) {
            if other.served_pattern(self.style_of(&other.function)).is_some_and(|other| other.same_paths(&pattern))
                && let Some(method) = new.methods.iter().find(|method| other.methods.contains(method))
            {
                let message =
                    format!("the route {method} {} is taken by the function {}", new.route, quoted(&other.function));
                return Err(Error::new(Code::AlreadyExists, message));
            }
        }
        Ok(())
    }

    /// Adds or replaces the functions and routes that `writes` create or update.
    pub(super) fn apply(&mut self, translator: &Translator, writes: &[Write]) {
        let Translator { tenant, pod_settings, .. } = *translator;
        for write in writes {
            let (Write::Create(object) | Write::Update(object)) = write else { continue };
            match object {
                Object::Function(function) if !annotations::is_candidate(&function.metadata) => {
                    self.functions.retain(|other| other.name != object.name());
                    self.functions.push(FunctionView::read(tenant, pod_settings, (**function).clone()));
                }
                Object::HTTPTrigger(route) => {
                    self.routes.retain(|other| other.name != object.name());
                    self.routes.push(RouteView::read(tenant, (**route).clone()));
                }
                _ => {}
            }
        }
    }

    pub(super) fn remove(&mut self, function: &str) {
        self.functions.retain(|other| other.name != function);
        self.routes.retain(|route| route.function != function);
        self.timers.retain(|timer| timer.function != function);
    }

    /// Removes the functions whose TTL has ended. Returns whether there were any.
    pub(super) fn remove_expired(&mut self) -> bool {
        let expired = self.expired();
        expired.iter().for_each(|function| self.remove(&function.name));
        !expired.is_empty()
    }

    pub(super) fn expired(&self) -> Vec<FunctionView> {
        let now = self.now();
        self.functions.iter().filter(|function| function.has_expired(now)).cloned().collect()
    }

    /// The time by which TTLs are judged.
    pub(super) fn now(&self) -> DateTime<Utc> {
        self.suspended_at.unwrap_or_else(Utc::now)
    }
}
