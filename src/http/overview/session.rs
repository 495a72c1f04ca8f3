//! Who may see an overview: the token's owner, or whoever has a signed session that a token was exchanged for. A
//! session is sent as a ticket in the URL or as a cookie, and is valid only under `/funcs`.

use actix_web::{FromRequest, HttpRequest, dev::Payload};
use aws_lc_rs::hmac;
use chrono::{DateTime, Utc};
use futures_util::future::LocalBoxFuture;

use crate::auth::{Stand, Tenant};
use crate::error::{Error, Result};
use crate::http::error::{ApiError, ApiResult};
use crate::http::{AppState, body, caller, session_cookie};
use crate::origin::Actor;
use crate::service::Service;

pub struct Viewer(pub Tenant);

impl FromRequest for Viewer {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, ApiResult<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, unread) = (request.clone(), body::check_unread(request, payload));
        Box::pin(async move {
            let tenant = viewer(&request).await?;
            unread.await?;
            Ok(Self(tenant))
        })
    }
}

/// `<route prefix>.<the token's stand, if any>.<expiry>.<signature>`
pub fn issue(key: &hmac::Key, tenant: &Tenant, stand: Option<Stand>, expiry: DateTime<Utc>) -> String {
    let stand = stand.map_or("", Stand::as_str);
    let signature = hmac::sign(key, signed_text(tenant, stand, expiry.timestamp()).as_bytes());
    format!("{}.{stand}.{}.{}", tenant.prefix(), expiry.timestamp(), hex::encode(signature))
}

async fn viewer(request: &HttpRequest) -> Result<Tenant> {
    if caller::token(request.headers()).is_some() {
        return caller::authorize(request).await;
    }
    let ticket = request.query_string().split('&').find_map(|pair| pair.strip_prefix("ticket="));
    let cookie = session_cookie::get(request);
    for session in [ticket, cookie.as_deref()].into_iter().flatten() {
        if let Some(tenant) = tenant_of(&AppState::of(request).service, session).await? {
            let email = AppState::of(request).service.tenants.profile(&tenant).email;
            caller::set_caller(request, Actor::Owner(email.map(Into::into)), Some(&tenant));
            return caller::within_namespace(request, tenant);
        }
    }
    Err(Error::unauthorized("no token, and no ticket or cookie that is still good: open /funcs?token=YOUR-TOKEN"))
}

async fn tenant_of(service: &Service, session: &str) -> Result<Option<Tenant>> {
    let [prefix, stand, ..] = session.split('.').collect::<Vec<_>>()[..] else { return Ok(None) };
    let Some(tenant) = service.tenants.by_prefix(prefix).await? else { return Ok(None) };
    let valid = is_valid(service.tenants.signing_key().await?, &tenant, session, Utc::now())
        && service.tenants.still_admits(&tenant, stand.parse().ok()).await?;
    Ok(valid.then_some(tenant))
}

fn is_valid(key: &hmac::Key, tenant: &Tenant, session: &str, now: DateTime<Utc>) -> bool {
    let [_, stand, expiry, signature] = session.split('.').collect::<Vec<_>>()[..] else { return false };
    let (Ok(expiry), Ok(signature)) = (expiry.parse(), hex::decode(signature)) else { return false };
    now.timestamp() < expiry && hmac::verify(key, signed_text(tenant, stand, expiry).as_bytes(), &signature).is_ok()
}

/// Names the owner in full, so that a session is not valid for a later tenant with the same prefix.
fn signed_text(tenant: &Tenant, stand: &str, expiry: i64) -> String {
    format!("{:?} {} {stand} {expiry}", tenant.owner().kind, tenant.owner().hash)
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn a_session_is_valid_for_one_tenant_until_it_expires() {
        let (key, tenant, now) = (hmac::Key::new(hmac::HMAC_SHA256, b"key"), Tenant::demo("someone"), Utc::now());
        let expiry = now + TimeDelta::minutes(1);
        let session = issue(&key, &tenant, Some(Stand::Test), expiry);
        assert!(is_valid(&key, &tenant, &session, now));
        assert!(!is_valid(&key, &tenant, &session, expiry));
        assert!(!is_valid(&key, &Tenant::demo("another"), &session, now));
        assert!(!is_valid(&key, &tenant, &session.replace("test.", "test.9"), now));
        assert!(!is_valid(&key, &tenant, &session.replace("test", "prod"), now));
        assert!(!is_valid(&hmac::Key::new(hmac::HMAC_SHA256, b"other"), &tenant, &session, now));
    }
}
