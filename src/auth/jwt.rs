//! Judges a JWT's claims, has the configured checkers vouch for it, and remembers a pass briefly.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use moka::{future::Cache, policy::EvictionPolicy};
use sha2::{Digest, Sha256};

use super::deck::{Deck, Stand};
use super::keys::{Jwks, Key};
use super::token::Claims;
use super::{AuthSettings, IdentityKind, Tenant};
use crate::engine::Check;
use crate::error::{Code, Error, Result};

/// A token that the cloud revokes stops working within this time.
const PASS_LIFETIME: Duration = Duration::from_secs(60);

/// The token's SHA-256, and the stand that it was meant for.
type Question = ([u8; 32], Option<Stand>);

pub struct JwtChecker {
    /// In the order that they are asked.
    checkers: Vec<Checker>,
    issuer: Option<String>,
    audience: Option<String>,
    passes: Cache<Question, Arc<Pass>>,
}

pub struct Pass {
    pub tenant: Tenant,
    pub email: String,
    until: Instant,
}

impl JwtChecker {
    pub fn new(settings: &AuthSettings) -> anyhow::Result<Self> {
        let mut checkers = Vec::new();
        checkers.extend(settings.jwt_public_key.as_deref().map(Key::read).transpose()?.map(Checker::Key));
        checkers.extend(settings.jwks_url.as_ref().map(Jwks::new).transpose()?.map(Checker::Jwks));
        for (stand, url) in [
            (Stand::Prod, &settings.deck_url_prod),
            (Stand::Dev, &settings.deck_url_dev),
            (Stand::Test, &settings.deck_url_test),
        ] {
            checkers.extend(url.as_ref().map(|url| Deck::new(stand, url)).transpose()?.map(Checker::Deck));
        }
        anyhow::ensure!(
            !checkers.is_empty() || (settings.jwt_issuer.is_none() && settings.jwt_audience.is_none()),
            "--jwt-issuer and --jwt-audience need something that checks JWTs: set --jwks-url or --jwt-public-key"
        );
        let passes = Cache::builder()
            .max_capacity(settings.token_cache_size)
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(UntilItEnds)
            .build();
        Ok(Self { checkers, issuer: settings.jwt_issuer.clone(), audience: settings.jwt_audience.clone(), passes })
    }

    pub fn is_configured(&self) -> bool {
        !self.checkers.is_empty()
    }

    /// With a stand, no other stand's Deck sees the token. Parallel checks of one token share one answer.
    pub async fn check(&self, jwt: &str, stand: Option<Stand>) -> Result<Arc<Pass>> {
        let question = (Sha256::digest(jwt).into(), stand);
        if let Some(pass) = self.passes.get(&question).await {
            return Ok(pass);
        }
        Box::pin(self.passes.try_get_with(question, self.examine(jwt, stand))).await.map_err(Arc::unwrap_or_clone)
    }

    pub fn remembers(&self, jwt: &str) -> bool {
        let hash = Sha256::digest(jwt).into();
        Stand::ALL.map(Some).into_iter().chain([None]).any(|stand| self.passes.contains_key(&(hash, stand)))
    }

    pub async fn status(&self) -> Vec<Check> {
        futures_util::future::join_all(self.checkers.iter().map(Checker::status)).await
    }

    async fn examine(&self, jwt: &str, stand: Option<Stand>) -> Result<Arc<Pass>> {
        let claims = Claims::unchecked(jwt)?;
        if self.issuer.as_deref().is_some_and(|issuer| claims.iss != issuer) {
            return Err(Error::unauthorized("the JWT is from another issuer than this server's"));
        }
        if self.audience.as_deref().is_some_and(|audience| !claims.is_for(audience)) {
            return Err(Error::unauthorized("the JWT is meant for another audience than this server"));
        }
        self.ask_checkers(jwt, stand).await?;
        Ok(Arc::new(Pass {
            tenant: Tenant::authenticated(IdentityKind::Jwt, &claims.sub),
            email: claims.email.as_str().unwrap_or_default().to_owned(),
            until: Instant::now() + claims.time_left()?.min(PASS_LIFETIME),
        }))
    }

    /// One pass is enough. An outage outranks a refusal, since the checker that is down may be the token's own.
    async fn ask_checkers(&self, jwt: &str, stand: Option<Stand>) -> Result<()> {
        let mut failures = Vec::new();
        for checker in self.checkers.iter().filter(|checker| checker.serves(stand)) {
            match checker.check(jwt).await {
                Ok(()) => return Ok(()),
                Err(failure) => failures.push(failure),
            }
        }
        Err(failures.into_iter().min_by_key(|failure| failure.code == Code::Unauthorized).unwrap_or_else(|| {
            Error::unauthorized(format!(
                "this server has nothing to check that JWT with (--jwks-url, --jwt-public-key, --deck-url-{})",
                stand.unwrap_or(Stand::Test).as_str()
            ))
        }))
    }
}

enum Checker {
    Key(Key),
    Jwks(Jwks),
    Deck(Deck),
}

impl Checker {
    fn serves(&self, stand: Option<Stand>) -> bool {
        match (self, stand) {
            (Self::Deck(deck), Some(stand)) => deck.stand == stand,
            _ => true,
        }
    }

    async fn check(&self, jwt: &str) -> Result<()> {
        match self {
            Self::Key(key) => key.check(jwt),
            Self::Jwks(jwks) => jwks.check(jwt).await,
            Self::Deck(deck) => deck.check(jwt).await,
        }
    }

    async fn status(&self) -> Check {
        let (name, health, finding) = match self {
            Self::Key(_) => ("jwt-public-key".to_owned(), Ok(()), "loaded"),
            Self::Jwks(jwks) => ("jwks".into(), jwks.health().await, "publishes signing keys"),
            Self::Deck(deck) => {
                (format!("deck-{}", deck.stand.as_str()), deck.health().await, "refuses a made-up token")
            }
        };
        Check::new(&name, health.map(|()| finding))
    }
}

struct UntilItEnds;

impl moka::Expiry<Question, Arc<Pass>> for UntilItEnds {
    fn expire_after_create(&self, _: &Question, pass: &Arc<Pass>, now: Instant) -> Option<Duration> {
        Some(pass.until.saturating_duration_since(now))
    }

    fn expire_after_update(
        &self,
        question: &Question,
        pass: &Arc<Pass>,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(question, pass, now)
    }
}
