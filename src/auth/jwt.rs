//! Validates a JWT's claims, has the configured checkers verify it, and caches a success briefly.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use moka::{future::Cache, policy::EvictionPolicy};
use sha2::{Digest, Sha256};

use super::deck::Deck;
use super::public_keys::{Jwks, Key};
use super::tenant_cache::TenantCache;
use super::token::Claims;
use super::{AuthSettings, IdentityKind, Stand, Tenant};
use crate::error::{Code, Error, Result};
use crate::status::Check;

/// A token that the cloud revokes stops working within this time.
const CACHE_TTL: Duration = Duration::from_secs(60);
const MAX_KNOWN_ISSUERS: u64 = 100;

/// The token's SHA-256, and the stand that it was meant for.
type CacheKey = ([u8; 32], Option<Stand>);

pub struct JwtChecker {
    /// In the order that they are asked: the highest stand first.
    checkers: Vec<Checker>,
    issuer: Option<String>,
    audience: Option<String>,
    /// The `iss` of tokens that were verified, where no issuer is configured.
    known_issuers: moka::sync::Cache<String, ()>,
    cache: Cache<CacheKey, Arc<VerifiedJwt>>,
}

pub struct VerifiedJwt {
    pub tenant: Tenant,
    /// The stand of the checker that accepted it.
    pub stand: Stand,
    pub email: Arc<str>,
    /// Whether its email has been compared with the stored one.
    pub is_email_noted: AtomicBool,
    pub expires_at: Option<DateTime<Utc>>,
    cached_until: Instant,
}

impl JwtChecker {
    pub fn new(settings: &AuthSettings) -> anyhow::Result<Self> {
        let (mut checkers, allow_http) = (Vec::new(), settings.allow_http_checkers);
        checkers.extend(settings.jwt_public_key.as_deref().map(Key::read).transpose()?.map(Checker::Key));
        if let Some(url) = &settings.jwks_url {
            checkers.push(Checker::Jwks(Jwks::new(url, allow_http)?));
        }
        for (stand, url) in settings.deck_urls() {
            checkers.push(Checker::Deck(Deck::new(stand, url, allow_http)?));
        }
        anyhow::ensure!(
            !checkers.is_empty() || (settings.jwt_issuer.is_none() && settings.jwt_audience.is_none()),
            "--jwt-issuer and --jwt-audience need something that checks JWTs: set --jwks-url or --jwt-public-key"
        );
        settings.require_issuer_and_audience()?;
        let cache = Cache::builder()
            .max_capacity(settings.token_cache_size)
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(CacheExpiry)
            .build();
        Ok(Self {
            checkers,
            issuer: settings.jwt_issuer.clone(),
            audience: settings.jwt_audience.clone(),
            known_issuers: moka::sync::Cache::new(MAX_KNOWN_ISSUERS),
            cache,
        })
    }

    pub fn is_configured(&self) -> bool {
        !self.checkers.is_empty()
    }

    pub fn highest_stand(&self) -> Stand {
        self.checkers.first().map_or(Stand::Prod, Checker::stand)
    }

    /// With a stand, no other stand's Deck sees the token. Parallel checks of one token share one result.
    pub async fn check(&self, jwt: &str, stand: Option<Stand>, tenants: &Arc<TenantCache>) -> Result<Arc<VerifiedJwt>> {
        let key = (Sha256::digest(jwt).into(), stand);
        if let Some(verified) = self.cache.get(&key).await {
            return Ok(verified);
        }
        let verification = self.verify(jwt, stand, tenants);
        Box::pin(self.cache.try_get_with(key, verification)).await.map_err(Arc::unwrap_or_clone)
    }

    /// Whether a token is from an issuer that we accept, judged without I/O.
    pub fn accepts_issuer_of(&self, jwt: &str, claims: &Claims) -> bool {
        match &self.issuer {
            Some(issuer) => claims.iss == *issuer,
            None => {
                claims.iss.as_str().is_some_and(|issuer| self.known_issuers.get(issuer).is_some())
                    || self.checkers.iter().any(|checker| checker.has_signed(jwt))
            }
        }
    }

    pub async fn status(&self) -> Vec<Check> {
        futures_util::future::join_all(self.checkers.iter().map(Checker::status)).await
    }

    async fn verify(&self, jwt: &str, stand: Option<Stand>, tenants: &Arc<TenantCache>) -> Result<Arc<VerifiedJwt>> {
        let claims = Claims::unchecked(jwt)?;
        if self.issuer.as_deref().is_some_and(|issuer| claims.iss != issuer) {
            return Err(Error::unauthorized("the JWT is from another issuer than this server's"));
        }
        if self.audience.as_deref().is_some_and(|audience| !claims.is_for(audience)) {
            return Err(Error::unauthorized("the JWT is meant for another audience than this server"));
        }
        let tenant = Tenant::authenticated(IdentityKind::Jwt, &claims.sub);
        let stand = self.ask_checkers(jwt, stand, &tenant, tenants).await?;
        if let (None, Some(issuer)) = (&self.issuer, claims.iss.as_str()) {
            self.known_issuers.insert(issuer.into(), ());
        }
        Ok(Arc::new(VerifiedJwt {
            tenant,
            stand,
            email: claims.email.as_str().unwrap_or_default().into(),
            is_email_noted: false.into(),
            expires_at: claims.expires_at(),
            cached_until: Instant::now() + claims.time_left()?.min(CACHE_TTL),
        }))
    }

    /// One checker that accepts it is enough. An outage outranks a refusal, since the checker that is down may be the
    /// token's own.
    async fn ask_checkers(
        &self,
        jwt: &str,
        stand: Option<Stand>,
        claimant: &Tenant,
        tenants: &Arc<TenantCache>,
    ) -> Result<Stand> {
        let mut failures = Vec::new();
        for checker in self.checkers.iter().filter(|checker| checker.serves(stand)) {
            // Do not send what may be a higher stand's token to a stand that has no access to the tenant.
            if checker.stand() < Stand::Prod {
                let lowest = tenants.lowest_stand(claimant).await?;
                if checker.stand() < lowest {
                    failures.insert(0, lowest.lower_stand_error());
                    break;
                }
            }
            match checker.check(jwt).await {
                Ok(()) => return Ok(checker.stand()),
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
    /// The operator's own keys are trusted as much as any stand.
    fn stand(&self) -> Stand {
        match self {
            Self::Key(_) | Self::Jwks(_) => Stand::Prod,
            Self::Deck(deck) => deck.stand,
        }
    }

    fn has_signed(&self, jwt: &str) -> bool {
        match self {
            Self::Key(key) => key.check(jwt).is_ok(),
            Self::Jwks(jwks) => jwks.has_signed(jwt),
            Self::Deck(_) => false,
        }
    }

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
        let (name, health, detail) = match self {
            Self::Key(_) => ("jwt-public-key".to_owned(), Ok(()), "loaded"),
            Self::Jwks(jwks) => ("jwks".into(), jwks.health().await, "publishes signing keys"),
            Self::Deck(deck) => {
                (format!("deck-{}", deck.stand.as_str()), deck.health().await, "refuses a made-up token")
            }
        };
        Check::new(&name, health.map(|()| detail))
    }
}

struct CacheExpiry;

impl moka::Expiry<CacheKey, Arc<VerifiedJwt>> for CacheExpiry {
    fn expire_after_create(&self, _: &CacheKey, verified: &Arc<VerifiedJwt>, now: Instant) -> Option<Duration> {
        Some(verified.cached_until.saturating_duration_since(now))
    }

    fn expire_after_update(
        &self,
        key: &CacheKey,
        verified: &Arc<VerifiedJwt>,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, verified, now)
    }
}
