//! Authenticates requests. A handler gets its [`Tenant`] by taking it as a parameter.

use actix_web::http::header::{self, HeaderMap, HeaderName};
use actix_web::{FromRequest, HttpMessage, HttpRequest, dev::Payload};
use futures_util::future::LocalBoxFuture;

use super::error::{ApiError, ApiResult};
use super::{AppState, body, forwarded, permissions, route_table, socket_caller};
use crate::auth::{Grant, Tenant};
use crate::engine::FunctionIdentity;
use crate::error::{Code, Error, Result};
use crate::origin::{Actor, Origin};

pub const TOKEN_HEADER: HeaderName = HeaderName::from_static("x-auth-token");

pub fn token(headers: &HeaderMap) -> Option<&str> {
    let text = |name: HeaderName| headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok());
    text(TOKEN_HEADER).map(str::trim).filter(|token| !token.is_empty()).or_else(|| bearer(text(header::AUTHORIZATION)?))
}

/// The token in an `Authorization` header.
pub fn bearer(value: &str) -> Option<&str> {
    let (scheme, token) = value.trim().split_once([' ', '\t'])?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub fn required_token(request: &HttpRequest) -> Result<&str> {
    token(request.headers())
        .ok_or_else(|| Error::unauthorized("no token: send it in X-Auth-Token, or in Authorization after Bearer"))
}

/// Whether the bearer token would create a tenant, which could have no routes. It is probably a webhook's secret, and
/// once it were a tenant's token it would be stripped from calls to the function.
pub async fn has_unknown_bearer(request: &HttpRequest) -> Result<bool> {
    match token(request.headers()).filter(|_| !request.headers().contains_key(TOKEN_HEADER)) {
        Some(bearer) => AppState::of(request).service.tenants.is_new_login(bearer).await,
        None => Ok(false),
    }
}

/// For a call, whose function is not yet known: [`permissions::check_call`] must follow.
pub async fn authenticate(request: &HttpRequest) -> Result<Tenant> {
    let Grant { tenant, email, key, .. } =
        AppState::of(request).service.tenants.grant(required_token(request)?).await?;
    let actor = key.as_ref().map_or(Actor::Owner(email), |stored| Actor::Key(stored.key.name.clone()));
    set_caller(request, actor, Some(&tenant));
    Origin::amend(|origin| origin.key = key);
    within_namespace(request, tenant)
}

/// For a documented route.
pub async fn authorize(request: &HttpRequest) -> Result<Tenant> {
    let function = request.extensions().get::<FunctionIdentity>().cloned();
    if let Some(function) = function {
        return socket_caller::authorize(request, function).await;
    }
    let tenant = authenticate(request).await?;
    if let Some(stored) = Origin::read(|origin| origin.key.clone()) {
        Box::pin(permissions::check(request, &tenant, &stored.key)).await?;
    }
    Ok(tenant)
}

/// For the audit and the log.
pub fn set_caller(request: &HttpRequest, actor: Actor, tenant: Option<&Tenant>) {
    let address = forwarded::address_of(request);
    Origin::amend(|origin| (origin.actor, origin.address, origin.tenant) = (actor, Some(address), tenant.cloned()));
}

/// A path that has an `{ns}` must name the tenant's own, in either spelling.
pub fn within_namespace(request: &HttpRequest, tenant: Tenant) -> Result<Tenant> {
    match request.match_info().get("ns") {
        Some(named) if named != tenant.namespace() && named != tenant.v1_namespace() => {
            Err(Error::new(Code::Forbidden, format!("that namespace is not yours; yours is {}", tenant.v1_namespace())))
        }
        _ => Ok(tenant),
    }
}

/// Also stores the tenant in the request, so that its bodies count against that tenant's buffer budget.
async fn admit(request: &HttpRequest, unread: impl Future<Output = Result<()>>) -> Result<Tenant> {
    let tenant = authorize(request).await?;
    request.extensions_mut().insert(tenant.clone());
    unread.await?;
    Ok(tenant)
}

impl FromRequest for Tenant {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, ApiResult<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, unread) = (request.clone(), body::check_unread(request, payload));
        Box::pin(async move { Ok(admit(&request, unread).await?) })
    }
}

/// A tenant that is about to change something, and is within its rate limit.
pub struct RateLimited(pub Tenant);

impl FromRequest for RateLimited {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, ApiResult<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, unread) = (request.clone(), body::check_unread(request, payload));
        Box::pin(async move {
            let tenant = admit(&request, unread).await?;
            AppState::of(&request).write_limiter.check(&tenant)?;
            Ok(Self(tenant))
        })
    }
}

/// A request that has the operator's token.
pub struct Operator;

impl FromRequest for Operator {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, ApiResult<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, unread) = (request.clone(), body::check_unread(request, payload));
        Box::pin(async move {
            let tenants = &AppState::of(&request).service.tenants;
            if !tenants.has_admin() {
                return Err(route_table::no_such_path().into());
            }
            if !tenants.is_admin(required_token(&request)?) {
                return Err(Error::unauthorized("this is not the operator's token").into());
            }
            set_caller(&request, Actor::Operator, None);
            unread.await?;
            Ok(Self)
        })
    }
}
