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
mod tenant;
mod token;

use std::{sync::Arc, time::Duration};

pub use settings::AuthSettings;
pub use tenant::{IdentityKind, Owner, Tenant, TenantRecord, prefix_of};

use crate::engine::{Check, Engine};
use crate::error::{Error, Result};
use deck::Stand;
use directory::Directory;
use jwt::JwtChecker;
use token::Token;

pub struct Authenticator {
    demo_logins: bool,
    jwts: JwtChecker,
    directory: Arc<Directory>,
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
        engine: Arc<dyn Engine>,
    ) -> anyhow::Result<Self> {
        let demo_logins = settings.demo_logins.unwrap_or(private);
        let jwts = JwtChecker::new(settings)?;
        anyhow::ensure!(
            demo_logins || jwts.is_configured(),
            "nobody could sign in: demo logins are off and nothing checks JWTs. Set --jwks-url, --jwt-public-key or \
             --deck-url-test (or -dev, -prod); or --demo-logins=true, which lets in anyone who can reach this server"
        );
        Ok(Self { demo_logins, jwts, directory: Arc::new(Directory::new(settings, idle_limit, engine)) })
    }

    /// The tenant of a token from a header, made if it is new. Once known, it comes from memory.
    pub async fn tenant(&self, token: &str) -> Result<Tenant> {
        let claimant = match Token::parse(token)? {
            Token::Demo(login) => self.demo(login)?,
            Token::Jwt(jwt) => self.jwts.check(jwt, None).await?.tenant.clone(),
        };
        self.directory.enter(claimant).await
    }

    /// As [`Self::tenant`], but a JWT is shown only to the stand that `env` names.
    pub async fn login(&self, token: &str, env: Option<&str>) -> Result<Login> {
        if token.trim().is_empty() {
            return Err(Error::invalid("token is required"));
        }
        let env = env.map(str::trim).filter(|env| !env.is_empty()).unwrap_or(Stand::Test.as_str());
        let (claimant, env, email) = match Token::parse(token)? {
            Token::Demo(login) => (self.demo(login)?, env, login.to_owned()),
            Token::Jwt(jwt) => {
                let stand: Stand = env.parse()?;
                let passed = self.jwts.check(jwt, Some(stand)).await?;
                (passed.tenant.clone(), stand.as_str(), passed.email.clone())
            }
        };
        Ok(Login { tenant: self.directory.enter(claimant).await?, env: env.to_owned(), email })
    }

    /// The tenant that a public route belongs to. It makes none, and takes any text.
    pub async fn by_prefix(&self, prefix: &str) -> Result<Option<Tenant>> {
        self.directory.by_prefix(prefix).await
    }

    /// Whether this is a token that was lately let in. It asks memory alone.
    pub fn recognises(&self, token: &str) -> bool {
        match Token::parse(token) {
            Ok(Token::Demo(login)) => {
                self.demo_logins && self.directory.remembers(&Tenant::authenticated(IdentityKind::Demo, login))
            }
            Ok(Token::Jwt(jwt)) => self.jwts.remembers(jwt),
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
