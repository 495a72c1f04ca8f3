//! What a key may do. A request that is not listed here is refused to every key.
//!
//! Where a body names the function, the service checks that name, with [`Origin::check_key`].

use actix_web::HttpRequest;
use uuid::Uuid;

use super::{AppState, route_table, trigger_model};
use crate::auth::Scope::{self, Deploy, Invoke, Read, State};
use crate::auth::{Key, Tenant};
use crate::error::Result;
use crate::model::EnvVars;
use crate::origin::Origin;
use crate::wire::Variables;

const ROOTS: [&str; 4] = ["/console/api/", "/v1/namespaces/{ns}/", "/v1/", "/funcs/{ns}"];

/// What a request is about, which a key that is limited to some functions is held to.
enum Subject {
    AllFunctions,
    /// No function, or one that the body names.
    NotInPath,
    Function,
    Trigger,
    Job,
    /// The function in the query.
    Filter,
}

/// The scopes of which a key needs one, and the request's subject.
fn rule(method: &str, pattern: &str) -> Option<(&'static [Scope], Subject)> {
    let segments: Vec<_> = ROOTS.into_iter().find_map(|root| pattern.strip_prefix(root))?.split('/').collect();
    let by_method: &[_] = if method == "GET" { &[Read] } else { &[Deploy] };
    Some(match (method, &segments[..]) {
        ("GET", ["account"]) => (&[Read, Invoke, State], Subject::NotInPath),
        ("POST", ["ai", "lint-archive"]) => (&[Read], Subject::NotInPath),
        ("GET", ["quota" | "usage" | "audit" | "rebuilds" | "functions" | "triggers" | "timetriggers" | ""]) => {
            (&[Read], Subject::AllFunctions)
        }
        ("POST", ["functions" | "triggers" | "timetriggers"]) => (&[Deploy], Subject::NotInPath),
        ("POST", ["functions", _, "invoke"]) => (&[Invoke], Subject::Function),
        (_, ["functions", _, ..] | ["", "source", _]) => (by_method, Subject::Function),
        ("POST", ["timetriggers", _, "run"]) => (&[Invoke], Subject::Trigger),
        (_, ["triggers" | "timetriggers", _] | ["", "triggers", _]) => (by_method, Subject::Trigger),
        ("GET", ["jobs"]) => (&[Read, Invoke], Subject::Filter),
        ("POST", ["jobs"]) => (&[Invoke], Subject::NotInPath),
        ("GET", ["jobs", _]) => (&[Read, Invoke], Subject::Job),
        ("GET", ["jobs", _, "logs"]) => (&[Read], Subject::Job),
        (_, ["jobs", _, ..]) => (&[Invoke], Subject::Job),
        (_, ["kv", ..]) => (&[State], Subject::NotInPath),
        _ => return None,
    })
}

/// For a documented route.
pub async fn check(request: &HttpRequest, tenant: &Tenant, key: &Key) -> Result<()> {
    let rule = route_table::routed_pattern(request).and_then(|pattern| rule(request.method().as_str(), pattern));
    let (scopes, subject) = rule.ok_or_else(|| key.refusal("cannot do this: it takes the owner's own token"))?;
    key.check_scopes(scopes)?;
    if key.functions.is_none() {
        return Ok(());
    }
    let (service, name) = (&AppState::of(request).service, request.match_info().get("name").unwrap_or_default());
    match subject {
        Subject::AllFunctions => key.check_all_functions(),
        Subject::NotInPath => Ok(()),
        Subject::Function => check_function(request, tenant, key, name).await,
        Subject::Trigger => key.check_function(&trigger_model::find(request, tenant, name).await?.function),
        Subject::Job => key.check_function(&service.jobs.get(tenant, name).await?.function),
        Subject::Filter => {
            let query = url::form_urlencoded::parse(request.query_string().as_bytes());
            let named = query.into_owned().find(|(name, _)| name == "function").unwrap_or_default().1;
            check_function(request, tenant, key, &named).await
        }
    }
}

/// For a call by a route or a host name that is not public.
pub fn check_call(function: &str) -> Result<()> {
    Origin::check_key(|key| key.check_scopes(&[Invoke]).and_then(|()| key.check_function(function)))
}

pub fn shown(variables: &EnvVars) -> Variables {
    Variables::new(variables, Origin::check_key(|key| key.check_scopes(&[Deploy])).is_ok())
}

async fn check_function(request: &HttpRequest, tenant: &Tenant, key: &Key, name_or_id: &str) -> Result<()> {
    match name_or_id.parse::<Uuid>() {
        Ok(_) => {
            let found = AppState::of(request).service.route_cache.function(tenant, name_or_id).await;
            key.check_found(name_or_id, found.as_ref().map(|function| &*function.name))?;
            found.map(drop)
        }
        Err(_) => key.check_function(name_or_id),
    }
}
