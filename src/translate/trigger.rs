//! A function's HTTPTriggers and TimeTriggers.

use fission_crds::{FunctionRef, HTTPTrigger, HTTPTriggerSpec, TimeTrigger, TimeTriggerSpec};
use kube::core::ObjectMeta;

use super::{FunctionView, RouteView, TimerView, Translator, annotations};
use crate::model::{HandlerStyle, Method, ObjectName, Route, Schedule, Subpath};

/// The Host of a trigger where there is no Fission to answer to it. Release 0.1.0 had it as its default on Fission too.
pub const PUBLISHED_HOST: &str = "fission-console.invalid";

/// `None` leaves a setting as it is, or at its default.
#[derive(Clone, Debug, Default)]
pub struct RouteChanges {
    pub route: Option<Route>,
    pub methods: Option<Vec<Method>>,
    pub enabled: Option<bool>,
}

/// `None` leaves a setting as it is, or at its default.
#[derive(Clone, Default)]
pub struct TimerChanges {
    pub function: Option<String>,
    pub cron: Option<Schedule>,
    pub method: Option<Method>,
    pub subpath: Option<Subpath>,
    pub enabled: Option<bool>,
    /// JSON text. `Some(None)` removes it.
    pub event: Option<Option<String>>,
    pub retries: Option<u32>,
}

impl Translator<'_> {
    /// A function's own route under `/fn`.
    pub fn new_route(&self, function: &str, style: HandlerStyle, changes: &RouteChanges) -> HTTPTrigger {
        let route = format!("/{}/{function}", self.tenant.prefix());
        let mut trigger = self.http_trigger(
            &ObjectName::derived(function, "route"),
            function,
            route.clone(),
            &[Method::GET.as_str()],
        );
        annotations::ROUTE.set(&mut trigger.metadata, Some(route));
        let mut trigger = self.change_route(trigger, changes);
        // `deploy` names these when the user names none.
        let of_deploy = if style.is_app() { &Method::ALL[..] } else { &["GET", "POST"] };
        let for_handler = match &changes.methods {
            None => Some("GET"),
            Some(_) => (trigger.spec.methods == of_deploy).then_some("GET,POST"),
        };
        annotations::HANDLER_METHODS.set(&mut trigger.metadata, for_handler);
        with_methods_for(style, trigger)
    }

    /// For a function that becomes an application, or stops being one. Methods that the user has named stay.
    pub fn restyle_route(&self, mut trigger: HTTPTrigger, style: HandlerStyle, changes: &RouteChanges) -> HTTPTrigger {
        if changes.methods.is_some() {
            annotations::HANDLER_METHODS.set(&mut trigger.metadata, None::<&str>);
        }
        with_methods_for(style, self.change_route(trigger, changes))
    }

    /// A trigger that opens `/invoke/{id}`.
    pub fn new_invoke_trigger(&self, name: &ObjectName, function: &FunctionView, enabled: bool) -> HTTPTrigger {
        let path = format!("/{}/invoke/{}/{name}", self.tenant.prefix(), function.id);
        let mut trigger = self.http_trigger(name, &function.name, path, &Method::ALL);
        annotations::OPENS_INVOKE.set_flag(&mut trigger.metadata, true);
        self.change_route(trigger, &RouteChanges { enabled: Some(enabled), ..RouteChanges::default() })
    }

    pub fn change_route(&self, mut trigger: HTTPTrigger, changes: &RouteChanges) -> HTTPTrigger {
        if let Some(route) = &changes.route {
            annotations::ROUTE.set(&mut trigger.metadata, Some(route.as_str()));
            let full = route.under(self.tenant.prefix());
            (trigger.spec.relativeurl, trigger.spec.prefix) = match full.as_str().strip_suffix('*') {
                Some(prefix) => (String::new(), Some(prefix.into())),
                None => (full.as_str().into(), None),
            };
        }
        if let Some(methods) = &changes.methods {
            let methods: Vec<String> = methods.iter().map(|method| method.as_str().into()).collect();
            // Tools send back all that they read.
            if methods != trigger.spec.methods {
                annotations::HANDLER_METHODS.set(&mut trigger.metadata, None::<&str>);
            }
            trigger.spec.methods = methods;
            trigger.spec.method.clear();
        }
        if let Some(enabled) = changes.enabled {
            annotations::DISABLED.set_flag(&mut trigger.metadata, !enabled);
        }
        if annotations::is_managed(&trigger.metadata) {
            let stem = RouteView::read(self.tenant, trigger.clone()).stem();
            annotations::set_label(&mut trigger.metadata, annotations::STEM, &annotations::stem_label(&stem));
        }
        trigger
    }

    /// `changes` name its function and its schedule.
    pub fn new_timer(&self, name: &ObjectName, changes: &TimerChanges) -> TimeTrigger {
        let spec = TimeTriggerSpec { method: Method::POST.as_str().into(), ..TimeTriggerSpec::default() };
        let initial = TimeTrigger { metadata: self.trigger_meta(name, None), spec, status: None };
        let changes = TimerChanges { subpath: changes.subpath.clone().or(Some(Subpath::default())), ..changes.clone() };
        self.change_timer(&TimerView::read(self.tenant, initial), &changes)
    }

    pub fn change_timer(&self, timer: &TimerView, changes: &TimerChanges) -> TimeTrigger {
        let TimeTrigger { mut metadata, mut spec, status } = timer.object.clone();
        if let Some(function) = &changes.function {
            spec.functionref = FunctionRef::named(function);
            if annotations::is_managed(&metadata) {
                annotations::set_label(&mut metadata, annotations::FUNCTION, function);
            }
        }
        if let Some(method) = changes.method {
            spec.method = method.as_str().into();
        }
        if let Some(subpath) = &changes.subpath {
            annotations::SUBPATH.set(&mut metadata, Some(subpath.as_str()));
            spec.subpath = subpath.rooted();
        }
        let enabled = changes.enabled.unwrap_or(timer.enabled);
        let cron = changes.cron.as_ref().map_or(timer.cron.as_str(), Schedule::as_str);
        annotations::DISABLED.set_flag(&mut metadata, !enabled);
        annotations::CRON.set(&mut metadata, Some(cron));
        if let Some(event) = &changes.event {
            annotations::EVENT.set(&mut metadata, event.as_ref());
        }
        if let Some(retries) = changes.retries {
            annotations::RETRIES.set(&mut metadata, (retries > 0).then_some(retries));
        }
        // Fission cannot pause a trigger, and its timer neither sends a body nor tries again.
        let needs_server = [annotations::EVENT, annotations::RETRIES].iter().any(|it| it.get(&metadata).is_some());
        let cron = cron.parse().map_or(cron.into(), |cron: Schedule| cron.for_fission());
        annotations::SERVER_CRON.set(&mut metadata, (enabled && needs_server).then_some(&cron));
        spec.cron = if enabled && !needs_server { cron } else { Schedule::NEVER.into() };
        if spec != timer.object.spec
            || annotations::SERVER_CRON.get(&metadata) != annotations::SERVER_CRON.get(&timer.object.metadata)
        {
            annotations::UPDATED_AT.set_time(&mut metadata, Some(self.now));
        }
        TimeTrigger { metadata, spec, status }
    }

    fn http_trigger(&self, name: &ObjectName, function: &str, relativeurl: String, methods: &[&str]) -> HTTPTrigger {
        let spec = HTTPTriggerSpec {
            host: self.pod_settings.trigger_host.clone().unwrap_or_else(|| PUBLISHED_HOST.into()),
            relativeurl,
            methods: methods.iter().map(ToString::to_string).collect(),
            functionref: FunctionRef::named(function),
            ..HTTPTriggerSpec::default()
        };
        HTTPTrigger { metadata: self.trigger_meta(name, Some(function)), spec, status: None }
    }

    fn trigger_meta(&self, name: &ObjectName, function: Option<&str>) -> ObjectMeta {
        let mut meta = annotations::managed(self.tenant.namespace(), name.as_str(), function);
        annotations::ID.set(&mut meta, Some(self.id("trigger")));
        annotations::MADE_AT.set(&mut meta, Some(self.now.timestamp_micros()));
        meta
    }
}

fn with_methods_for(style: HandlerStyle, mut trigger: HTTPTrigger) -> HTTPTrigger {
    if let Some(methods) = annotations::HANDLER_METHODS.get(&trigger.metadata) {
        trigger.spec.methods = if style.is_app() {
            Method::ALL.map(Into::into).into()
        } else {
            methods.split(',').map(Into::into).collect()
        };
    }
    trigger
}
