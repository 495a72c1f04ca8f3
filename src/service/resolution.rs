//! Which function a method and a path lead to.

use std::sync::Arc;

use super::callable::Callable;
use super::route_table::RouteTable;
use crate::model::{Captures, Route};
use crate::translate::PublicAccess;

pub struct Found {
    pub function: Arc<Callable>,
    pub captures: Captures,
    /// A HEAD to a route that lists GET and not HEAD: the function knows only GET.
    pub head_as_get: bool,
}

pub enum Resolution {
    Found(Found),
    /// The path matches only routes with other methods.
    WrongMethod {
        allow: Vec<String>,
        public: bool,
    },
    Missing,
}

/// The method that a function with these `methods` is called with, if it takes this one.
pub(super) fn taken_as<'a>(methods: &[String], method: &'a str) -> Option<&'a str> {
    let is_listed = |wanted: &&str| methods.iter().any(|listed| listed == wanted);
    Some(method).filter(is_listed).or_else(|| (method == "HEAD").then_some("GET").filter(is_listed))
}

impl Resolution {
    pub(super) fn of_path(table: &RouteTable, method: &str, path: &str) -> Self {
        let (mut allow, mut public) = (Vec::new(), true);
        // A route with a longer stem is the more specific.
        let found = Route::find_by_stem(path, |stem| {
            table.routes_at(stem).iter().find_map(|route| {
                let captures = route.pattern.captures(path).filter(|_| route.function.is_live())?;
                if let Some(taken) = taken_as(&route.methods, method) {
                    return Some(Found { function: route.function.clone(), captures, head_as_get: taken != method });
                }
                allow.extend(
                    route.methods.iter().filter(|method| !allow.contains(*method)).cloned().collect::<Vec<_>>(),
                );
                public &= route.function.public_route;
                None
            })
        });
        match found {
            Some(found) => Self::Found(found),
            None if allow.is_empty() => Self::Missing,
            None => Self::WrongMethod { allow, public },
        }
    }

    /// For an address that names the function itself, and takes what `access` says.
    pub fn within(access: &PublicAccess, function: &Arc<Callable>, method: &str, captures: Captures) -> Self {
        let taken = match access {
            PublicAccess::Closed => return Self::Missing,
            PublicAccess::AnyMethod => method,
            PublicAccess::Methods(methods) => match taken_as(methods, method) {
                Some(taken) => taken,
                None => return Self::WrongMethod { allow: methods.clone(), public: function.public_route },
            },
        };
        Self::Found(Found { function: function.clone(), captures, head_as_get: taken != method })
    }

    pub fn is_public(&self) -> bool {
        match self {
            Self::Found(found) => found.function.public_route,
            Self::WrongMethod { public, .. } => *public,
            Self::Missing => false,
        }
    }
}
