//! Checks a token, and resolves its identity to a tenant.

use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use chrono::{DateTime, SubsecRound, Utc};
use sha2::{Digest, Sha256};

use super::api_key::{self, Key, StoredKey};
use super::jwt::{JwtChecker, VerifiedJwt};
use super::tenant_cache::TenantCache;
use super::token::{Claims, Token};
use super::{AuthSettings, IdentityKind, Profile, Profiles, Stand, Tenant, TenantRecord, TenantStore};
use crate::error::{Error, Result, quoted};
use crate::status::Check;

/// As SMTP allows.
const MAX_EMAIL: usize = 254;
/// How often a key's last use is stored.
const KEY_USE_INTERVAL: Duration = Duration::from_secs(600);

pub struct Authenticator {
    /// The SHA-256 of the operator's token.
    admin: Option<[u8; 32]>,
    demo_logins: bool,
    jwts: JwtChecker,
    tenants: Arc<TenantCache>,
    store: Arc<dyn TenantStore>,
    profiles: Arc<Profiles>,
    /// The hashes of the keys whose use this replica has lately stored.
    used_keys: moka::sync::Cache<String, ()>,
}

/// The access that a valid token gives.
pub struct Grant {
    pub tenant: Tenant,
    /// A JWT's.
    pub stand: Option<Stand>,
    /// A JWT's claim, if that is an address.
    pub email: Option<Arc<str>>,
    pub expires_at: Option<DateTime<Utc>>,
    /// If the token is one. Whoever takes the grant must keep to its limits.
    pub key: Option<Arc<StoredKey>>,
}

/// The result of `POST /auth`.
pub struct Login {
    pub tenant: Tenant,
    pub env: String,
    /// The JWT's claim, which may be empty; the demo login; or `key:` and a key's name.
    pub email: String,
}

impl Authenticator {
    /// `idle_limit` is how long a tenant may be idle before it is deleted.
    pub fn new(
        settings: &AuthSettings,
        private: bool,
        idle_limit: Option<Duration>,
        store: Arc<dyn TenantStore>,
        profiles: Arc<Profiles>,
    ) -> anyhow::Result<Self> {
        let demo_logins = settings.demo_logins.unwrap_or(private);
        let jwts = JwtChecker::new(settings)?;
        anyhow::ensure!(
            demo_logins || jwts.is_configured(),
            "nobody could sign in: demo logins are off and nothing checks JWTs. Set --jwks-url, --jwt-public-key or \
             --deck-url-test (or -dev, -prod); or --demo-logins=true, which lets in anyone who can reach this server"
        );
        let admin = settings.admin_token()?;
        let tenants = Arc::new(TenantCache::new(settings, jwts.highest_stand(), idle_limit, store.clone()));
        let admin = admin.map(|token| Sha256::digest(token).into());
        let used_keys = moka::sync::Cache::builder().time_to_live(KEY_USE_INTERVAL).build();
        Ok(Self { admin, demo_logins, jwts, tenants, store, profiles, used_keys })
    }

    /// For a token from a header. Its tenant is created if it is new, and cached.
    pub async fn grant(&self, token: &str) -> Result<Grant> {
        match Token::parse(token)? {
            Token::Demo(login) => {
                let tenant = self.tenants.resolve(self.demo(login)?, None).await?;
                Ok(Grant { tenant, stand: None, email: None, expires_at: None, key: None })
            }
            Token::Jwt(jwt) => self.grant_to(&*self.jwts.check(jwt, None, &self.tenants).await?).await,
            Token::Key(key) => self.grant_to_key(key).await,
        }
    }

    async fn grant_to(&self, jwt: &VerifiedJwt) -> Result<Grant> {
        let tenant = self.tenants.resolve(jwt.tenant.clone(), Some(jwt.stand)).await?;
        let email = Some(jwt.email.clone()).filter(|email| email.contains('@') && email.len() <= MAX_EMAIL);
        if let Some(email) = email.clone().filter(|_| !jwt.is_email_noted.swap(true, Relaxed))
            && self.profiles.get(tenant.namespace()).email.as_deref() != Some(&email)
        {
            let (store, tenant) = (self.store.clone(), tenant.clone());
            // No call waits for the store. After a failure, the token's next check tries again.
            tokio::spawn(async move {
                store.edit_profile(&tenant, &|profile| profile.email = Some(email.to_string())).await.ok();
            });
        }
        Ok(Grant { tenant, stand: Some(jwt.stand), email, expires_at: jwt.expires_at, key: None })
    }

    async fn grant_to_key(&self, text: &str) -> Result<Grant> {
        let unknown = || Error::unauthorized("the key is not known: it is mistyped, or was revoked");
        let tenant = self.tenants.by_prefix(api_key::prefix_of(text)).await?.ok_or_else(unknown)?;
        let hash = api_key::hash(text);
        if self.profiles.key(&tenant, &hash).is_none() {
            Box::pin(self.tenants.reread(&tenant)).await?;
        }
        let stored = self.profiles.key(&tenant, &hash).ok_or_else(unknown)?;
        let refusal = |reason| Error::unauthorized(format!("the key {} {reason}", quoted(&stored.key.name)));
        if stored.key.expires_at.is_some_and(|end| end <= Utc::now()) {
            return Err(refusal("has expired"));
        }
        if !self.still_admits(&tenant, stored.stand).await? {
            return Err(refusal("was made with a token that is no longer accepted"));
        }
        self.note_use(&tenant, hash);
        Ok(Grant { tenant, stand: stored.stand, email: None, expires_at: stored.key.expires_at, key: Some(stored) })
    }

    /// No call waits for the store.
    fn note_use(&self, tenant: &Tenant, hash: String) {
        if self.used_keys.contains_key(&hash) || !self.used_keys.entry_by_ref(&hash).or_insert(()).is_fresh() {
            return;
        }
        let (store, tenant, now) = (self.store.clone(), tenant.clone(), Utc::now().trunc_subsecs(0));
        tokio::spawn(async move {
            let edit = |profile: &mut Profile| {
                for stored in profile.keys.iter_mut().filter(|stored| stored.hash == hash) {
                    Arc::make_mut(stored).key.last_used_at = Some(now);
                }
            };
            store.edit_profile(&tenant, &edit).await.ok();
        });
    }

    pub fn has_admin(&self) -> bool {
        self.admin.is_some()
    }

    pub fn is_admin(&self, token: &str) -> bool {
        self.admin.is_some_and(|admin| verify_slices_are_equal(&admin, &Sha256::digest(token.trim())).is_ok())
    }

    /// Whether a token like that of an earlier [`Grant`] would still be accepted.
    pub async fn still_admits(&self, tenant: &Tenant, stand: Option<Stand>) -> Result<bool> {
        match stand {
            None => Ok(self.demo_logins),
            Some(stand) => Ok(stand >= self.tenants.lowest_stand(tenant).await?),
        }
    }

    /// As [`Self::grant`], but a JWT is shown only to the stand that `env` names, unless that is [`Stand::AUTO`].
    pub async fn login(&self, token: &str, env: Option<&str>) -> Result<Login> {
        if token.trim().is_empty() {
            return Err(Error::invalid("token is required"));
        }
        let env = env.map(str::trim).filter(|env| !env.is_empty()).unwrap_or(Stand::Test.as_str());
        match Token::parse(token)? {
            Token::Demo(login) => {
                Ok(Login { tenant: self.grant(login).await?.tenant, env: env.to_owned(), email: login.to_owned() })
            }
            Token::Key(key) => {
                let Grant { tenant, stand, key, .. } = self.grant_to_key(key).await?;
                let email = key.map(|stored| Key::holder(&stored.key.name)).unwrap_or_default();
                Ok(Login { tenant, env: stand.map_or(env, |stand| stand.as_str()).into(), email })
            }
            Token::Jwt(jwt) => {
                let named: Option<Stand> = (!env.eq_ignore_ascii_case(Stand::AUTO)).then(|| env.parse()).transpose()?;
                let verified = self.jwts.check(jwt, named, &self.tenants).await?;
                let (env, email) = (named.unwrap_or(verified.stand).as_str().into(), verified.email.to_string());
                Ok(Login { tenant: self.grant_to(&verified).await?.tenant, env, email })
            }
        }
    }

    /// The tenant that a public route belongs to. It creates none, and `prefix` may be any text.
    pub async fn by_prefix(&self, prefix: &str) -> Result<Option<Tenant>> {
        self.tenants.by_prefix(prefix).await
    }

    /// Whether this may be a token of ours, valid or not: the operator's, a key, a tenant's demo login, or a JWT whose
    /// `sub` is a tenant's or whose issuer we accept. It does no I/O.
    pub fn recognises(&self, token: &str) -> bool {
        let is_tenant = |kind, identity: &str| self.tenants.contains(&Tenant::authenticated(kind, identity));
        match Token::parse(token) {
            _ if self.is_admin(token) => true,
            Ok(Token::Demo(login)) => is_tenant(IdentityKind::Demo, login),
            Ok(Token::Jwt(jwt)) => Claims::decode(jwt).is_some_and(|claims| {
                is_tenant(IdentityKind::Jwt, &claims.sub) || self.jwts.accepts_issuer_of(jwt, &claims)
            }),
            Ok(Token::Key(_)) => true,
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
        self.profiles.remove(namespace);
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
        if self.is_admin(login) {
            return Err(Error::unauthorized("this is the operator's token, which is for /v1/admin alone"));
        }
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
