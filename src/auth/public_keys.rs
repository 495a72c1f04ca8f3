//! Checks a JWT's signature against a public key from a file, or those that a JWKS URL publishes.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, errors::ErrorKind};
use moka::future::Cache;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use url::Url;

use super::remote::{MIN_REFETCH_INTERVAL, Remote};
use crate::error::{Error, Result};

/// A key that its issuer withdraws stops working within this time.
const JWKS_LIFETIME: Duration = Duration::from_secs(300);
const JWKS_MAX_BYTES: usize = 1 << 20;

pub struct Key {
    id: Option<String>,
    key: DecodingKey,
}

impl Key {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let setting = format!("--jwt-public-key {}", path.display());
        let pem = std::fs::read(path).with_context(|| format!("cannot read {setting}"))?;
        ensure!(
            !String::from_utf8_lossy(&pem).contains("PRIVATE KEY"),
            "{setting} holds a private key; `openssl pkey -pubout` prints its public half"
        );
        let key = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem]
            .into_iter()
            .find_map(|parse| parse(&pem).ok())
            .with_context(|| format!("{setting} is not an RSA, EC or Ed25519 public key in PEM form"))?;
        Ok(Self { id: None, key })
    }

    /// `None` for all but a public signing key: with a published shared secret, anyone could sign.
    fn published(jwk: serde_json::Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(jwk).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok()?;
        let signs = matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature));
        (signs && key.family() != AlgorithmFamily::Hmac).then_some(Self { id: jwk.common.key_id, key })
    }

    pub fn check(&self, jwt: &str) -> Result<()> {
        // The key decides the algorithms, never the token. The claims' values are validated by the caller.
        let mut validation = Validation::new_for_family(self.key.family());
        validation.validate_aud = false;
        match jsonwebtoken::decode::<IgnoredAny>(jwt, &self.key, &validation) {
            Ok(_) => Ok(()),
            Err(error) if matches!(error.kind(), ErrorKind::MissingRequiredClaim(_)) => {
                Err(Error::unauthorized("the JWT has no exp claim"))
            }
            Err(_) => Err(unknown_signer()),
        }
    }
}

/// `None` if no key can be the one that `id` names.
fn check_with(keys: &[Key], id: Option<&str>, jwt: &str) -> Option<Result<()>> {
    let candidates = keys.iter().filter(|key| id.is_none() || key.id.is_none() || key.id.as_deref() == id);
    candidates.map(|key| key.check(jwt)).reduce(Result::or)
}

fn unknown_signer() -> Error {
    Error::unauthorized("the JWT's signature is not from a key that this server trusts")
}

pub struct Jwks {
    remote: Remote,
    current: Mutex<Option<(Instant, Arc<[Key]>)>>,
    /// Failures are cached too, so that invented key ids cannot flood the issuer.
    last_fetch: Cache<(), Result<Arc<[Key]>>>,
}

impl Jwks {
    pub fn new(url: &Url, allow_http: bool) -> anyhow::Result<Self> {
        Ok(Self {
            remote: Remote::new("--jwks-url", url, allow_http)?,
            current: Mutex::default(),
            last_fetch: Cache::builder().time_to_live(MIN_REFETCH_INTERVAL).build(),
        })
    }

    pub async fn check(&self, jwt: &str) -> Result<()> {
        let id = jsonwebtoken::decode_header(jwt).map_err(|_| unknown_signer())?.kid;
        let current = self.current.lock().clone().filter(|(fetched, _)| fetched.elapsed() < JWKS_LIFETIME);
        match current.and_then(|(_, keys)| check_with(&keys, id.as_deref(), jwt)) {
            Some(result) if result.is_ok() || id.is_some() => result,
            // The issuer may have a new key.
            _ => check_with(&self.fetch().await?, id.as_deref(), jwt).unwrap_or_else(|| Err(unknown_signer())),
        }
    }

    /// Whether one of the keys that were last fetched signed it.
    pub fn has_signed(&self, jwt: &str) -> bool {
        let Some((_, keys)) = self.current.lock().clone() else { return false };
        let header = jsonwebtoken::decode_header(jwt);
        header.is_ok_and(|header| matches!(check_with(&keys, header.kid.as_deref(), jwt), Some(Ok(()))))
    }

    pub async fn health(&self) -> Result<()> {
        self.fetch().await.map(drop)
    }

    async fn fetch(&self) -> Result<Arc<[Key]>> {
        let fetch = async {
            let keys =
                self.download().await.map_err(|cause| Error::unreachable("the token issuer's key set", cause))?;
            *self.current.lock() = Some((Instant::now(), keys.clone()));
            Ok(keys)
        };
        self.last_fetch.get_with((), fetch).await
    }

    async fn download(&self) -> anyhow::Result<Arc<[Key]>> {
        #[derive(serde::Deserialize)]
        struct Document {
            keys: Vec<serde_json::Value>,
        }
        let mut response = self.remote.get(None).await?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= JWKS_MAX_BYTES, "its answer is over {JWKS_MAX_BYTES} bytes");
        }
        let document: Document = serde_json::from_slice(&body).context("its answer is not a JWKS")?;
        let keys: Arc<[Key]> = document.keys.into_iter().filter_map(Key::published).collect();
        ensure!(!keys.is_empty(), "it publishes no RSA, EC or Ed25519 signing key");
        Ok(keys)
    }
}
