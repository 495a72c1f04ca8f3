//! From a token to a [`Tenant`].
//!
//! `token` tells a demo login from a JWT, `jwt` has the latter checked by `keys` or `deck`, and `directory` decides
//! whether that identity owns its namespace. A token itself is never kept, logged or repeated in an error.

mod deck;
mod directory;
mod jwt;
mod keys;
mod remote;
mod roster;
mod settings;
mod stand;
mod store;
mod tenant;
mod token;

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};

pub use settings::AuthSettings;
pub use stand::Stand;
pub use store::TenantStore;
pub use tenant::{IdentityKind, Owner, Tenant, TenantRecord, prefix_of};

use crate::error::{Error, Result};
use crate::status::Check;
use directory::Directory;
use jwt::JwtChecker;
use token::{Claims, Token};

pub struct Authenticator {
    demo_logins: bool,
    jwts: JwtChecker,
    directory: Arc<Directory>,
}

/// What a checked token opens.
pub struct Grant {
    pub tenant: Tenant,
    /// A JWT's.
    pub stand: Option<Stand>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// The answer to `POST /auth`.
pub struct Login {
    pub tenant: Tenant,
    pub env: String,
    /// The JWT's claim, which may be empty, or the demo login.
    pub email: String,
}

impl Authenticator {
    /// `idle_limit` is how long a tenant may go unseen before it is deleted.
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
        let directory = Arc::new(Directory::new(settings, jwts.highest_stand(), idle_limit, store));
        Ok(Self { demo_logins, jwts, directory })
    }

    /// The tenant of a token from a header, made if it is new. Once known, it comes from memory.
    pub async fn tenant(&self, token: &str) -> Result<Tenant> {
        Ok(self.grant(token).await?.tenant)
    }

    pub async fn grant(&self, token: &str) -> Result<Grant> {
        let (claimant, stand, expires_at) = match Token::parse(token)? {
            Token::Demo(login) => (self.demo(login)?, None, None),
            Token::Jwt(jwt) => {
                let pass = self.jwts.check(jwt, None, &self.directory).await?;
                (pass.tenant.clone(), Some(pass.stand), pass.expires_at)
            }
        };
        Ok(Grant { tenant: self.directory.enter(claimant, stand).await?, stand, expires_at })
    }

    /// Whether a token like that of an earlier [`Grant`] would still be let in.
    pub async fn still_admits(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<bool> {
        match stand {
            None => Ok(self.demo_logins),
            Some(stand) => Ok(stand >= self.directory.lowest_stand(tenant).await?),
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
                let pass = self.jwts.check(jwt, named, &self.directory).await?;
                (pass.tenant.clone(), Some(pass.stand), named.unwrap_or(pass.stand).as_str(), pass.email.clone())
            }
        };
        Ok(Login { tenant: self.directory.enter(claimant, stand).await?, env: env.to_owned(), email })
    }

    /// The tenant that a public route belongs to. It makes none, and takes any text.
    pub async fn by_prefix(&self, prefix: &str) -> Result<Option<Tenant>> {
        self.directory.by_prefix(prefix).await
    }

    /// Whether this may be a token of ours, good or not: a tenant's demo login, or a JWT whose `sub` is a tenant's or
    /// whose issuer we accept. It asks memory alone.
    pub fn recognises(&self, token: &str) -> bool {
        let is_tenant = |kind, identity: &str| self.directory.has(&Tenant::authenticated(kind, identity));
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

    /// The tenant was removed, so its owner's next request makes it anew.
    pub fn forget(&self, namespace: &str) {
        self.directory.forget(namespace);
    }

    /// The engine saw this tenant, which another replica may have made or changed.
    pub fn note(&self, record: TenantRecord) {
        self.directory.note(record);
    }

    pub fn demo_logins(&self) -> bool {
        self.demo_logins
    }

    /// Whether each outside checker answers.
    pub async fn status(&self) -> Vec<Check> {
        self.jwts.status().await
    }

    fn demo(&self, login: &str) -> Result<Tenant> {
        if !self.demo_logins {
            return Err(Error::unauthorized(
                "the token is not a JWT, and demo logins are off on this server (--demo-logins, CONSOLE_DEMO_LOGINS)",
            ));
        }
        // Cloud users' ids are UUIDs: such a login could take a user's namespace before their first visit.
        if self.jwts.is_configured() && login.parse::<uuid::fmt::Hyphenated>().is_ok() {
            return Err(Error::unauthorized("a demo login may not have the shape of a UUID; choose another"));
        }
        Ok(Tenant::authenticated(IdentityKind::Demo, login))
    }
}
