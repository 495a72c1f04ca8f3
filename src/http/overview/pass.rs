//! Who may see an overview: the token's owner, or the bearer of a signed pass that a token was exchanged for. A pass
//! travels as a ticket in the URL or as a cookie, and opens nothing outside `/funcs`.

use actix_web::{FromRequest, HttpRequest, dev::Payload};
use aws_lc_rs::hmac;
use chrono::{DateTime, Utc};
use futures_util::future::LocalBoxFuture;

use crate::auth::{Stand, Tenant};
use crate::error::{Error, Result};
use crate::http::{AppState, body, caller, session_cookie};
use crate::service::Service;

pub struct Viewer(pub Tenant);

impl FromRequest for Viewer {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, unread) = (request.clone(), body::check_unread(request, payload));
        Box::pin(async move {
            let tenant = viewer(&request).await?;
            unread.await?;
            Ok(Self(tenant))
        })
    }
}

/// `<route prefix>.<the token's stand, if any>.<end>.<signature>`
pub fn issue(key: &hmac::Key, tenant: &Tenant, stand: Option<Stand>, end: DateTime<Utc>) -> String {
    let stand = stand.map_or("", Stand::as_str);
    let signature = hmac::sign(key, statement(tenant, stand, end.timestamp()).as_bytes());
    format!("{}.{stand}.{}.{}", tenant.prefix(), end.timestamp(), hex::encode(signature))
}

async fn viewer(request: &HttpRequest) -> Result<Tenant> {
    if caller::token(request.headers()).is_some() {
        return caller::authenticate(request).await;
    }
    let ticket = request.query_string().split('&').find_map(|pair| pair.strip_prefix("ticket="));
    let cookie = session_cookie::get(request);
    for pass in [ticket, cookie.as_deref()].into_iter().flatten() {
        if let Some(tenant) = bearer_of(&AppState::of(request).service, pass).await? {
            return caller::within_namespace(request, tenant);
        }
    }
    Err(Error::unauthorized("no token, and no ticket or cookie that is still good: open /funcs?token=YOUR-TOKEN"))
}

async fn bearer_of(service: &Service, pass: &str) -> Result<Option<Tenant>> {
    let [prefix, stand, ..] = pass.split('.').collect::<Vec<_>>()[..] else { return Ok(None) };
    let Some(tenant) = service.tenants.by_prefix(prefix).await? else { return Ok(None) };
    let opens = is_good(service.tenants.signing_key().await?, &tenant, pass, Utc::now())
        && service.tenants.still_admits(&tenant, stand.parse().ok()).await?;
    Ok(opens.then_some(tenant))
}

fn is_good(key: &hmac::Key, tenant: &Tenant, pass: &str, now: DateTime<Utc>) -> bool {
    let [_, stand, end, signature] = pass.split('.').collect::<Vec<_>>()[..] else { return false };
    let (Ok(end), Ok(signature)) = (end.parse(), hex::decode(signature)) else { return false };
    now.timestamp() < end && hmac::verify(key, statement(tenant, stand, end).as_bytes(), &signature).is_ok()
}

/// Names the owner in full, so that a pass does not open a later tenant with the same prefix.
fn statement(tenant: &Tenant, stand: &str, end: i64) -> String {
    format!("{:?} {} {stand} {end}", tenant.owner().kind, tenant.owner().hash)
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn a_pass_is_good_for_one_tenant_until_its_end() {
        let (key, tenant, now) = (hmac::Key::new(hmac::HMAC_SHA256, b"key"), Tenant::demo("someone"), Utc::now());
        let end = now + TimeDelta::minutes(1);
        let pass = issue(&key, &tenant, Some(Stand::Test), end);
        assert!(is_good(&key, &tenant, &pass, now));
        assert!(!is_good(&key, &tenant, &pass, end));
        assert!(!is_good(&key, &Tenant::demo("another"), &pass, now));
        assert!(!is_good(&key, &tenant, &pass.replace("test.", "test.9"), now));
        assert!(!is_good(&key, &tenant, &pass.replace("test", "prod"), now));
        assert!(!is_good(&hmac::Key::new(hmac::HMAC_SHA256, b"other"), &tenant, &pass, now));
    }
}
