//! Asks the NUBES cloud's Deck API whether it accepts a JWT.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use moka::future::Cache;
use tokio::sync::Semaphore;
use url::Url;

use super::Stand;
use super::remote::{CHECK_TIMEOUT, MIN_REFETCH_INTERVAL, Remote};
use crate::error::{Code, Error, Result};

/// Unauthenticated callers trigger these requests, so their concurrency is limited.
const MAX_CONCURRENT_CHECKS: usize = 32;

pub struct Deck {
    pub stand: Stand,
    remote: Remote,
    permits: Semaphore,
    health: Cache<(), Result<()>>,
}

impl Deck {
    pub fn new(stand: Stand, url: &Url, allow_http: bool) -> anyhow::Result<Self> {
        Ok(Self {
            stand,
            remote: Remote::new(&format!("--deck-url-{}", stand.as_str()), url, allow_http)?,
            permits: Semaphore::new(MAX_CONCURRENT_CHECKS),
            health: Cache::builder().time_to_live(MIN_REFETCH_INTERVAL).build(),
        })
    }

    pub async fn check(&self, jwt: &str) -> Result<()> {
        let requests = async {
            let _permit = self.permits.acquire().await;
            // Deck refuses a valid token now and then, so ask twice.
            if !(self.accepts(jwt).await? || self.accepts(jwt).await?) {
                return Err(Error::unauthorized("the cloud refused the token"));
            }
            // After every success, since a URL that has moved may begin to answer 200 to anyone at any time.
            self.must_refuse(jwt.rsplit_once('.').map_or(jwt, |(signed, _)| signed)).await
        };
        tokio::time::timeout(CHECK_TIMEOUT, requests).await.map_err(|elapsed| self.unreachable(elapsed))?
    }

    pub async fn health(&self) -> Result<()> {
        let parts = [r#"{"alg":"RS256","typ":"JWT"}"#, r#"{"sub":"fission-console-status"}"#];
        self.health.get_with((), self.must_refuse(&parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join("."))).await
    }

    /// Fails unless Deck refuses this header and these claims with a random signature.
    async fn must_refuse(&self, header_and_claims: &str) -> Result<()> {
        let signature = URL_SAFE_NO_PAD.encode(rand::random::<[u8; 256]>());
        if !self.accepts(&format!("{header_and_claims}.{signature}")).await? {
            return Ok(());
        }
        let problem = format!(
            "the server's --deck-url-{} passes a made-up token, so it is trusted with none; its operator must correct it",
            self.stand.as_str()
        );
        tracing::error!("{problem}");
        Err(Error::new(Code::Unreachable, problem))
    }

    async fn accepts(&self, jwt: &str) -> Result<bool> {
        match self.remote.get(Some(jwt)).await.map_err(|cause| self.unreachable(cause))?.status().as_u16() {
            200..300 => Ok(true),
            401 | 403 => Ok(false),
            status => Err(self.unreachable(format!("it answered {status}"))),
        }
    }

    fn unreachable(&self, cause: impl std::fmt::Display) -> Error {
        Error::unreachable(&format!("the token checker of the {} stand", self.stand.as_str()), cause)
    }
}
