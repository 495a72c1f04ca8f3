//! Who is asking: a handler gets its [`Tenant`] by naming it as a parameter.

use std::num::NonZeroU32;

use actix_web::http::header::{self, HeaderMap};
use actix_web::{FromRequest, HttpMessage, HttpRequest, dev::Payload};
use futures_util::future::LocalBoxFuture;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::{AppState, State, fields};
use crate::auth::Tenant;
use crate::error::{Code, Detail, Error, Result};

pub const TOKEN_HEADER: &str = "x-auth-token";

pub fn token(headers: &HeaderMap) -> Option<&str> {
    let text = |name: &str| headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok());
    text(TOKEN_HEADER)
        .map(str::trim)
        .filter(|token| !token.is_empty())
        .or_else(|| bearer(text(header::AUTHORIZATION.as_str())?))
}

/// The token in an `Authorization` header.
pub fn bearer(value: &str) -> Option<&str> {
    let (scheme, token) = value.trim().split_once([' ', '\t'])?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub fn state(request: &HttpRequest) -> &AppState {
    request.app_data::<State>().expect("the app is built with an AppState")
}

pub fn required_token(request: &HttpRequest) -> Result<&str> {
    token(request.headers())
        .ok_or_else(|| Error::unauthorized("no token: send it in X-Auth-Token, or in Authorization after Bearer"))
}

pub async fn authenticate(request: &HttpRequest) -> Result<Tenant> {
    within_namespace(request, state(request).service.tenants.authenticate(required_token(request)?).await?)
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

/// Also notes the tenant, whose share of the room the request's bodies take.
async fn admit(request: &HttpRequest, unread: impl Future<Output = Result<()>>) -> Result<Tenant> {
    let tenant = authenticate(request).await?;
    request.extensions_mut().insert(tenant.clone());
    unread.await?;
    Ok(tenant)
}

impl FromRequest for Tenant {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, unread) = (request.clone(), fields::check_unread(request, payload));
        Box::pin(async move { admit(&request, unread).await })
    }
}

/// A tenant that is about to change something, and is within its rate limit.
pub struct Writer(pub Tenant);

impl FromRequest for Writer {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, unread) = (request.clone(), fields::check_unread(request, payload));
        Box::pin(async move {
            let tenant = admit(&request, unread).await?;
            state(&request).write_limiter.check(&tenant)?;
            Ok(Self(tenant))
        })
    }
}

pub struct WriteLimiter(Option<(NonZeroU32, DefaultKeyedRateLimiter<Tenant>)>);

impl WriteLimiter {
    /// Past this many tenants, those that have not written lately are forgotten.
    const TIDY_ABOVE: usize = 1000;

    pub fn new(per_second: u32) -> Self {
        Self(NonZeroU32::new(per_second).map(|rate| (rate, RateLimiter::keyed(Quota::per_second(rate)))))
    }

    pub fn check(&self, tenant: &Tenant) -> Result<()> {
        let Some((rate, limiter)) = &self.0 else { return Ok(()) };
        if limiter.len() > Self::TIDY_ABOVE {
            limiter.retain_recent();
        }
        let refusal = || Error::new(Code::RateLimited, format!("too many writes: the rate limit is {rate} a second"));
        limiter.check_key(tenant).map_err(|_| refusal().with(Detail::RetryAfter(1)))
    }
}
