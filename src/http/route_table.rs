//! The documented paths and what each accepts: for 405 responses, metric labels and refusing unknown query parameters.

use std::sync::LazyLock;

use actix_web::{HttpRequest, HttpResponse};
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::{OpenApi, PathItem, RefOr};

use super::AppState;
use super::error::{ApiResult, wrong_method};
use crate::error::{Code, Error};

/// The root of the operator's routes.
pub const ADMIN: &str = "/v1/admin";

pub struct RouteTable(Vec<Path>);

struct Path {
    pattern: String,
    endpoints: Vec<Endpoint>,
}

/// One method of a path.
pub struct Endpoint {
    method: &'static str,
    /// The names of its query parameters. `None` where the query goes to a function.
    pub query: Option<Vec<String>>,
    pub takes_body: bool,
}

impl RouteTable {
    pub fn new(document: OpenApi) -> Self {
        let path = |(pattern, mut item): (String, PathItem)| Path {
            endpoints: operations(&mut item)
                .map(|(method, operation)| Endpoint::new(&pattern, method, operation))
                .collect(),
            pattern,
        };
        Self(document.paths.paths.into_iter().map(path).collect())
    }
}

impl Path {
    fn matches(&self, path: &str) -> bool {
        let segments = if is_state_key(&self.pattern) { self.pattern.split('/').count() } else { usize::MAX };
        let mut given = path.splitn(segments, '/');
        let fits = |own: &str, given: &str| if own.starts_with('{') { !given.is_empty() } else { own == given };
        self.pattern.split('/').all(|own| given.next().is_some_and(|given| fits(own, given))) && given.next().is_none()
    }
}

impl Endpoint {
    fn new(pattern: &str, method: &'static str, operation: &Operation) -> Self {
        let names = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
            RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => Some(parameter.name.clone()),
            _ => None,
        });
        let query = (!pattern.ends_with("/invoke")).then(|| names.collect());
        Self { method, query, takes_body: operation.request_body.is_some() }
    }
}

/// Such a pattern ends in a key, which may have slashes.
pub fn is_state_key(pattern: &str) -> bool {
    pattern.ends_with("/kv/{key}")
}

pub fn operations(item: &mut PathItem) -> impl Iterator<Item = (&'static str, &mut Operation)> {
    let PathItem { get, post, put, patch, delete, .. } = item;
    let all = [("GET", get), ("POST", post), ("PUT", put), ("PATCH", patch), ("DELETE", delete)];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

fn find(request: &HttpRequest, path: &str) -> Option<&'static Path> {
    let table: &'static LazyLock<RouteTable> = request.app_data().copied().expect("the app registers its route table");
    table.0.iter().find(|known| known.matches(path))
}

pub fn pattern(request: &HttpRequest) -> Option<&'static str> {
    find(request, request.path()).map(|known| known.pattern.as_str())
}

/// By the path as it was routed, with needless escapes decoded.
fn routed(request: &HttpRequest) -> Option<&'static Path> {
    find(request, request.match_info().as_str())
}

pub fn routed_pattern(request: &HttpRequest) -> Option<&'static str> {
    routed(request).map(|known| known.pattern.as_str())
}

pub fn endpoint(request: &HttpRequest) -> Option<&'static Endpoint> {
    routed(request)?.endpoints.iter().find(|endpoint| endpoint.method == request.method())
}

/// The handler of a request that matched no route: 405 if its path is known, else 404.
pub async fn unmatched(request: HttpRequest) -> ApiResult<HttpResponse> {
    let exists =
        |known: &&Path| !known.pattern.starts_with(ADMIN) || AppState::of(&request).service.tenants.has_admin();
    let known = find(&request, request.path()).filter(exists).ok_or_else(no_such_path)?;
    let methods: Vec<_> = known.endpoints.iter().map(|endpoint| endpoint.method).collect();
    Err(wrong_method(request.method().as_str(), &methods).into())
}

pub fn no_such_path() -> Error {
    Error::new(Code::NotFound, "no such path; /openapi.json lists them all")
}
