//! Who may sign in, and how many.

use std::{num::NonZeroU32, path::PathBuf};

use clap::ArgAction::Set;
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use url::Url;

use super::Stand;

const MIN_ADMIN_TOKEN: usize = 24;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Signing in")]
pub struct AuthSettings {
    /// Take any text of 6 characters or more as an account [default: true on a private server, else false]
    #[arg(long, env = "CONSOLE_DEMO_LOGINS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true", hide_possible_values = true)]
    pub demo_logins: Option<bool>,

    /// The operator's token, of 24 characters or more; without one there is no /v1/admin
    #[arg(long, env = "CONSOLE_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    admin_token: Option<String>,

    /// Check JWTs against this RSA, EC or Ed25519 public key, a PEM file
    #[arg(long, env = "CONSOLE_JWT_PUBLIC_KEY", value_name = "FILE")]
    pub jwt_public_key: Option<PathBuf>,

    /// Check JWTs against the keys published here
    #[arg(long, env = "CONSOLE_JWKS_URL", value_name = "URL", hide_env_values = true)]
    pub jwks_url: Option<Url>,

    /// The `iss` that a JWT must have; required with a JWKS or a public key
    #[arg(long, env = "CONSOLE_JWT_ISSUER", value_name = "ISSUER", value_parser = NonEmptyStringValueParser::new())]
    pub jwt_issuer: Option<String>,

    /// The `aud` that a JWT must include; required with a JWKS or a public key
    #[arg(long, env = "CONSOLE_JWT_AUDIENCE", value_name = "AUDIENCE", value_parser = NonEmptyStringValueParser::new())]
    pub jwt_audience: Option<String>,

    /// Check JWTs by a GET of this URL of the prod stand's Deck API
    #[arg(long, env = "CONSOLE_DECK_URL_PROD", value_name = "URL", hide_env_values = true)]
    pub deck_url_prod: Option<Url>,

    /// The same for the dev stand
    #[arg(long, env = "CONSOLE_DECK_URL_DEV", value_name = "URL", hide_env_values = true)]
    pub deck_url_dev: Option<Url>,

    /// The same for the test stand
    #[arg(long, env = "CONSOLE_DECK_URL_TEST", value_name = "URL", hide_env_values = true)]
    pub deck_url_test: Option<Url>,

    /// Start without --jwt-issuer, although any issuer that signs with the same keys can then sign in
    #[arg(long, env = "CONSOLE_ALLOW_ANY_ISSUER", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = Set, num_args = 0..=1, default_value_t, default_missing_value = "true", hide_possible_values = true)]
    pub allow_any_issuer: bool,

    /// Start without --jwt-audience, although other applications' tokens can then sign in
    #[arg(long, env = "CONSOLE_ALLOW_ANY_AUDIENCE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = Set, num_args = 0..=1, default_value_t, default_missing_value = "true", hide_possible_values = true)]
    pub allow_any_audience: bool,

    /// Take a JWKS or Deck URL in plain HTTP, although whoever is on the network between can then sign in as anyone
    #[arg(long, env = "CONSOLE_ALLOW_HTTP_CHECKERS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = Set, num_args = 0..=1, default_value_t, default_missing_value = "true", hide_possible_values = true)]
    pub allow_http_checkers: bool,

    /// Let a lower stand's token into a higher stand's tenant, although test can then act as any user of prod
    #[arg(long, env = "CONSOLE_ALLOW_LOWER_STANDS", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(action = Set, num_args = 0..=1, default_value_t, default_missing_value = "true", hide_possible_values = true)]
    pub allow_lower_stands: bool,

    /// The most tenants that this server makes
    #[arg(long, env = "CONSOLE_MAX_TENANTS", value_name = "N", default_value_t = 10_000)]
    pub max_tenants: usize,

    /// The most new tenants in a minute, on each replica
    #[arg(long, env = "CONSOLE_NEW_TENANTS_PER_MINUTE", value_name = "N", default_value = "1200")]
    pub new_tenants_per_minute: NonZeroU32,

    /// How many tenants are remembered, so that their calls need no database
    #[arg(long, env = "CONSOLE_TENANT_CACHE_SIZE", value_name = "N", default_value_t = 10_000)]
    pub tenant_cache_size: u64,

    /// How many checked JWTs are remembered, by their hash, for a minute each
    #[arg(long, env = "CONSOLE_TOKEN_CACHE_SIZE", value_name = "N", default_value_t = 10_000)]
    pub token_cache_size: u64,
}

impl AuthSettings {
    /// Checked here, since the parser's own error would print it.
    pub fn admin_token(&self) -> anyhow::Result<Option<&str>> {
        let token = self.admin_token.as_deref().map(str::trim);
        anyhow::ensure!(
            token.is_none_or(|token| token.len() >= MIN_ADMIN_TOKEN),
            "--admin-token needs {MIN_ADMIN_TOKEN} characters or more; make one with `openssl rand -hex 24`"
        );
        Ok(token)
    }

    pub fn checks_jwts(&self) -> bool {
        self.jwt_public_key.is_some() || self.jwks_url.is_some() || self.deck_urls().next().is_some()
    }

    /// The highest stand first.
    pub(super) fn deck_urls(&self) -> impl Iterator<Item = (Stand, &Url)> {
        [(Stand::Prod, &self.deck_url_prod), (Stand::Dev, &self.deck_url_dev), (Stand::Test, &self.deck_url_test)]
            .into_iter()
            .filter_map(|(stand, url)| Some((stand, url.as_ref()?)))
    }

    /// A signature says who made a token, and not whom it was made for.
    pub(super) fn require_issuer_and_audience(&self) -> anyhow::Result<()> {
        let missing: Vec<_> = [
            (self.jwt_issuer.is_none() && !self.allow_any_issuer, "--jwt-issuer (or waive it with --allow-any-issuer)"),
            (
                self.jwt_audience.is_none() && !self.allow_any_audience,
                "--jwt-audience (or waive it with --allow-any-audience)",
            ),
        ]
        .into_iter()
        .filter_map(|(is_missing, flag)| is_missing.then_some(flag))
        .collect();
        anyhow::ensure!(
            missing.is_empty() || (self.jwks_url.is_none() && self.jwt_public_key.is_none()),
            "other applications' tokens could sign in: with --jwks-url or --jwt-public-key, also set {}",
            missing.join(" and ")
        );
        Ok(())
    }
}
