//! One tenant's functions and routes, indexed so that neither a call nor a change goes through all of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use uuid::Uuid;

use super::callable::Callable;
use super::catalog::{Catalog, Part};
use crate::auth::Tenant;
use crate::model::Route;
use crate::translate::RouteView;

#[derive(Default)]
pub(super) struct RouteTable {
    functions: HashMap<String, Entry>,
    names_by_id: HashMap<Uuid, String>,
    names_by_host: HashMap<String, String>,
    names_by_trigger: HashMap<String, String>,
    /// The most specific first.
    routes_by_stem: HashMap<String, Vec<Arc<ServedRoute>>>,
}

struct Entry {
    read_at: Instant,
    function: Arc<Callable>,
    /// The names of its HTTPTriggers, served or not.
    triggers: Vec<String>,
    /// The most specific first.
    routes: Vec<Arc<ServedRoute>>,
}

pub(super) struct ServedRoute {
    pub pattern: Route,
    pub methods: Vec<String>,
    pub function: Arc<Callable>,
    /// Of two routes for the same paths, the one that lists HEAD gets it. Then the trigger's name decides.
    order: (Vec<u8>, bool, String),
}

impl RouteTable {
    pub fn by_name(&self, name: &str) -> Option<Arc<Callable>> {
        self.functions.get(name).map(|entry| &entry.function).filter(|function| function.is_live()).cloned()
    }

    pub fn by_id(&self, id: Uuid) -> Option<Arc<Callable>> {
        self.by_name(self.names_by_id.get(&id)?)
    }

    pub fn by_host(&self, label: &str) -> Option<Arc<Callable>> {
        self.by_name(self.names_by_host.get(label)?)
    }

    /// How long ago that function was read.
    pub fn age_of(&self, function: &str) -> Option<Duration> {
        self.functions.get(function).map(|entry| entry.read_at.elapsed())
    }

    pub fn routes_of(&self, function: &str) -> &[Arc<ServedRoute>] {
        self.functions.get(function).map_or(&[], |entry| &entry.routes)
    }

    pub fn routes_at(&self, stem: &str) -> &[Arc<ServedRoute>] {
        self.routes_by_stem.get(stem).map_or(&[], Vec::as_slice)
    }

    /// The functions that it has for this part, which the store may no longer have for it.
    pub fn functions_in(&self, part: &Part) -> Vec<String> {
        match part {
            Part::Function(key) => {
                let by_id = key.parse().ok().and_then(|id: Uuid| self.names_by_id.get(&id));
                by_id.into_iter().chain([key]).cloned().collect()
            }
            Part::Trigger(name) => Vec::from_iter(self.names_by_trigger.get(name).cloned()),
            Part::Stems(stems) => {
                stems.iter().flat_map(|stem| self.routes_at(stem)).map(|route| route.function.name.clone()).collect()
            }
            Part::Expired => Vec::new(),
        }
    }

    /// Adds or replaces the catalog's functions.
    pub fn insert(&mut self, tenant: &Tenant, catalog: Catalog) {
        let mut triggers_of: HashMap<String, Vec<RouteView>> = HashMap::default();
        for route in catalog.routes {
            triggers_of.entry(route.function.clone()).or_default().push(route);
        }
        for view in &catalog.functions {
            let (name, triggers) = (&view.name, triggers_of.remove(&view.name).unwrap_or_default());
            let function = Callable::of(tenant, view, &triggers, catalog.suspended_at.is_some());
            let serve = |route: &RouteView| {
                let pattern = route.served_pattern(view.settings.handler_style).filter(|_| route.enabled)?;
                let order = (pattern.rank(), !route.methods.iter().any(|method| method == "HEAD"), route.name.clone());
                Some(Arc::new(ServedRoute {
                    pattern,
                    methods: route.methods.clone(),
                    function: function.clone(),
                    order,
                }))
            };
            let mut routes: Vec<_> = triggers.iter().filter_map(serve).collect();
            routes.sort_by(|a, b| a.order.cmp(&b.order));

            self.remove(name);
            for route in &routes {
                let others = self.routes_by_stem.entry(route.pattern.stem()).or_default();
                others.insert(others.partition_point(|other| other.order < route.order), route.clone());
            }
            let triggers: Vec<_> = triggers.into_iter().map(|trigger| trigger.name).collect();
            self.names_by_trigger.extend(triggers.iter().map(|trigger| (trigger.clone(), name.clone())));
            self.names_by_id.insert(function.id, name.clone());
            self.names_by_host.insert(function.host_label.clone(), name.clone());
            self.functions.insert(name.clone(), Entry { read_at: Instant::now(), function, triggers, routes });
        }
    }

    pub fn remove(&mut self, name: &str) {
        let Some(Entry { function, triggers, routes, .. }) = self.functions.remove(name) else { return };
        self.names_by_host.remove(&function.host_label);
        // Another function may have taken either since.
        if self.names_by_id.get(&function.id).is_some_and(|owner| owner == name) {
            self.names_by_id.remove(&function.id);
        }
        for trigger in triggers {
            if self.names_by_trigger.get(&trigger).is_some_and(|owner| owner == name) {
                self.names_by_trigger.remove(&trigger);
            }
        }
        for stem in routes.iter().map(|route| route.pattern.stem()) {
            let others = self.routes_by_stem.entry(stem.clone()).or_default();
            others.retain(|other| other.function.name != name);
            if others.is_empty() {
                self.routes_by_stem.remove(&stem);
            }
        }
    }
}
