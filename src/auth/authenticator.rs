//! Checks a token, and resolves its identity to a tenant.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};

use super::jwt::JwtChecker;
use super::tenant_cache::TenantCache;
use super::token::{Claims, Token};
use super::{AuthSettings, IdentityKind, Stand, Tenant, TenantRecord, TenantStore};
use crate::error::{Error, Result};
use crate::status::Check;

pub struct Authenticator {
    demo_logins: bool,
    jwts: JwtChecker,
    tenants: Arc<TenantCache>,
}

/// The access that a valid token gives.
pub struct Grant {
    pub tenant: Tenant,
    /// A JWT's.
    pub stand: Option<Stand>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// The result of `POST /auth`.
pub struct Login {
    pub tenant: Tenant,
    pub env: String,
    /// The JWT's claim, which may be empty, or the demo login.
    pub email: String,
}

impl Authenticator {
    /// `idle_limit` is how long a tenant may be idle before it is deleted.
    pub fn new(
        settings: &AuthSettings,
        private: bool,
        idle_limit: Option<Duration>,
        store: Arc<dyn TenantStore>,
    ) -> anyhow::Result<Self> {
        let demo_logins = settings.demo_logins.unwrap_or(private);
        let jwts = JwtChecker::new(settings)?;
        anyhow::ensure!(
            demo_logins || jwts.is_configured(),
            "nobody could sign in: demo logins are off and nothing checks JWTs. Set --jwks-url, --jwt-public-key or \
             --deck-url-test (or -dev, -prod); or --demo-logins=true, which lets in anyone who can reach this server"
        );
        let tenants = Arc::new(TenantCache::new(settings, jwts.highest_stand(), idle_limit, store));
        Ok(Self { demo_logins, jwts, tenants })
    }

    /// The tenant of a token from a header, created if it is new, and cached.
    pub async fn tenant(&self, token: &str) -> Result<Tenant> {
        Ok(self.grant(token).await?.tenant)
    }

    pub async fn grant(&self, token: &str) -> Result<Grant> {
        let (claimant, stand, expires_at) = match Token::parse(token)? {
            Token::Demo(login) => (self.demo(login)?, None, None),
            Token::Jwt(jwt) => {
                let verified = self.jwts.check(jwt, None, &self.tenants).await?;
                (verified.tenant.clone(), Some(verified.stand), verified.expires_at)
            }
        };
        Ok(Grant { tenant: self.tenants.resolve(claimant, stand).await?, stand, expires_at })
    }

    /// Whether a token like that of an earlier [`Grant`] would still be accepted.
    pub async fn still_admits(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<bool> {
        match stand {
            None => Ok(self.demo_logins),
            Some(stand) => Ok(stand >= self.tenants.lowest_stand(tenant).await?),
        }
    }

    /// As [`Self::tenant`], but a JWT is shown only to the stand that `env` names, unless that is [`Stand::AUTO`].
    pub async fn login(&self, token: &str, env: Option<&str>) -> Result<Login> {
        if token.trim().is_empty() {
            return Err(Error::invalid("token is required"));
        }
        let env = env.map(str::trim).filter(|env| !env.is_empty()).unwrap_or(Stand::Test.as_str());
        let (claimant, stand, env, email) = match Token::parse(token)? {
            Token::Demo(login) => (self.demo(login)?, None, env, login.to_owned()),
            Token::Jwt(jwt) => {
                let named: Option<Stand> = (!env.eq_ignore_ascii_case(Stand::AUTO)).then(|| env.parse()).transpose()?;
                let verified = self.jwts.check(jwt, named, &self.tenants).await?;
                (
                    verified.tenant.clone(),
                    Some(verified.stand),
                    named.unwrap_or(verified.stand).as_str(),
                    verified.email.clone(),
                )
            }
        };
        Ok(Login { tenant: self.tenants.resolve(claimant, stand).await?, env: env.to_owned(), email })
    }

    /// The tenant that a public route belongs to. It creates none, and `prefix` may be any text.
    pub async fn by_prefix(&self, prefix: &str) -> Result<Option<Tenant>> {
        self.tenants.by_prefix(prefix).await
    }

    /// Whether this may be a token of ours, valid or not: a tenant's demo login, or a JWT whose `sub` is a tenant's or
    /// whose issuer we accept. It does no I/O.
    pub fn recognises(&self, token: &str) -> bool {
        let is_tenant = |kind, identity: &str| self.tenants.contains(&Tenant::authenticated(kind, identity));
        match Token::parse(token) {
            Ok(Token::Demo(login)) => is_tenant(IdentityKind::Demo, login),
            Ok(Token::Jwt(jwt)) => Claims::decode(jwt).is_some_and(|claims| {
                is_tenant(IdentityKind::Jwt, &claims.sub) || self.jwts.accepts_issuer_of(jwt, &claims)
            }),
            Err(_) => false,
        }
    }

    /// Whether this token would make a new demo tenant.
    pub async fn is_new_login(&self, token: &str) -> Result<bool> {
        let Ok(Token::Demo(login)) = Token::parse(token) else { return Ok(false) };
        let Ok(claimant) = self.demo(login) else { return Ok(false) };
        Ok(self.by_prefix(claimant.prefix()).await?.is_none())
    }

    /// Call when a tenant is removed, so that its owner's next request creates it again.
    pub fn evict_tenant(&self, namespace: &str) {
        self.tenants.evict(namespace);
    }

    /// Call when a watch reports a tenant, which another replica may have created or changed.
    pub fn update_tenant(&self, record: TenantRecord) {
        self.tenants.update(record);
    }

    pub fn demo_logins(&self) -> bool {
        self.demo_logins
    }

    /// The health of each JWT checker.
    pub async fn status(&self) -> Vec<Check> {
        self.jwts.status().await
    }

    fn demo(&self, login: &str) -> Result<Tenant> {
        if !self.demo_logins {
            return Err(Error::unauthorized(
                "the token is not a JWT, and demo logins are off on this server (--demo-logins, CONSOLE_DEMO_LOGINS)",
            ));
        }
        // Cloud users' ids are UUIDs: such a login could take a user's namespace before they first sign in.
        if self.jwts.is_configured() && login.parse::<uuid::fmt::Hyphenated>().is_ok() {
            return Err(Error::unauthorized("a demo login may not have the shape of a UUID; choose another"));
        }
        Ok(Tenant::authenticated(IdentityKind::Demo, login))
    }
}
