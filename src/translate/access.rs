//! Who may call a function without a token.
//!
//! Two things let them: the function's `public_route` setting, as far as its routes allow, and an enabled `http`
//! trigger. `public` is not stored. It says whether either does.

use super::{FunctionView, RouteChanges, RouteView, Translator, Write, annotations};
use crate::error::{Error, Result};
use crate::model::FunctionChanges;

/// What a caller without a token may send to `/invoke/{id}`. Unless it is `Closed`, the function is `public`.
#[derive(Clone, Debug, PartialEq)]
pub enum PublicAccess {
    Closed,
    /// Those of its enabled routes.
    Methods(Vec<String>),
    AnyMethod,
}

impl PublicAccess {
    /// `routes` are the tenant's.
    pub fn of(function: &FunctionView, routes: &[RouteView]) -> Self {
        if enabled_http_triggers(function, routes).next().is_some() {
            return Self::AnyMethod;
        }
        if function.settings.public_route { Self::of_routes(function, routes) } else { Self::Closed }
    }

    /// What the function's routes would allow if they were public.
    pub fn of_routes(function: &FunctionView, routes: &[RouteView]) -> Self {
        let own: Vec<_> = routes.iter().filter(|route| route.is_route_of(&function.name)).collect();
        // A function made through `/v1` has no route to narrow it.
        if own.is_empty() {
            return Self::AnyMethod;
        }
        let mut methods: Vec<_> =
            own.iter().filter(|route| route.enabled).flat_map(|route| route.methods.clone()).collect();
        methods.sort_unstable();
        methods.dedup();
        if methods.is_empty() { Self::Closed } else { Self::Methods(methods) }
    }

    pub fn is_public(&self) -> bool {
        *self != Self::Closed
    }
}

impl Translator<'_> {
    pub fn make_route_private(&self, function: &FunctionView) -> Write {
        let mut function = function.object.clone();
        annotations::PUBLIC_ROUTE.set_flag(&mut function.metadata, false);
        annotations::UPDATED_AT.set_time(&mut function.metadata, Some(self.now));
        Write::Update(function.into())
    }

    /// The function's `public_route` after `changes`, and the writes that disable its `http` triggers.
    ///
    /// Tools send back both fields as they read them, with one of them edited. So where the two disagree, `public` wins
    /// if it changes, and the request is refused if it does not: a repeated request must never undo itself. It is refused
    /// too where it may be an answer from before an `http` trigger was disabled.
    pub(super) fn change_access(
        &self,
        function: &FunctionView,
        routes: &[RouteView],
        changes: &FunctionChanges,
    ) -> Result<(bool, Vec<Write>)> {
        let was_public = PublicAccess::of(function, routes).is_public();
        let triggers: Vec<_> = enabled_http_triggers(function, routes).collect();
        let has_trigger = routes.iter().any(|route| route.opens_invoke && route.function == function.name);
        let is_new = function.object.metadata.uid.is_none();
        let mut with_public_route = function.clone();
        with_public_route.settings.public_route = true;
        let is_route_disabled = !PublicAccess::of(&with_public_route, routes).is_public();
        let disagree = || Error::invalid("public and public_route disagree; send only the one that is to change");
        match (changes.public, changes.public_route) {
            // This is how a public route that is disabled reads back.
            (Some(false), Some(true)) if !was_public && function.settings.public_route => Ok((true, Vec::new())),
            (Some(false), Some(true)) if !was_public => Err(disagree()),
            (Some(false), _) => {
                let off = RouteChanges { enabled: Some(false), ..RouteChanges::default() };
                let disable =
                    |trigger: &RouteView| Write::Update(self.change_route(trigger.object.clone(), &off).into());
                Ok((false, triggers.into_iter().map(disable).collect()))
            }
            (Some(true), Some(false)) if triggers.is_empty() && (was_public || has_trigger || is_new) => {
                Err(disagree())
            }
            (Some(true), _) if triggers.is_empty() && is_route_disabled => {
                Err(Error::invalid("the function's route is disabled; enable that trigger before making it public"))
            }
            (Some(true), _) if triggers.is_empty() => Ok((true, Vec::new())),
            (_, public_route) => Ok((public_route.unwrap_or(function.settings.public_route), Vec::new())),
        }
    }
}

fn enabled_http_triggers<'a>(function: &FunctionView, routes: &'a [RouteView]) -> impl Iterator<Item = &'a RouteView> {
    routes.iter().filter(|route| route.opens_invoke && route.enabled && route.function == function.name)
}
