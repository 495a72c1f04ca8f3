//! A URL that the operator gave us for checking tokens.

use std::time::Duration;

use anyhow::Context;
use url::Url;

use crate::outbound;

/// For all the requests of one check to one checker.
pub const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a response is reused, where unauthenticated callers can trigger the request.
pub const MIN_REFETCH_INTERVAL: Duration = Duration::from_secs(3);

pub struct Remote {
    client: reqwest::Client,
    url: Url,
}

impl Remote {
    pub fn new(flag: &str, url: &Url, allow_http: bool) -> anyhow::Result<Self> {
        anyhow::ensure!(matches!(url.scheme(), "http" | "https"), "{flag} must start with https:// or http://");
        anyhow::ensure!(
            allow_http || !outbound::is_cleartext(url),
            "{flag} is plain HTTP to another machine, so whoever is on the network between could sign in as anyone. \
             Use https://, or accept that with --allow-http-checkers"
        );
        let client =
            outbound::client_for(url).timeout(CHECK_TIMEOUT).build().with_context(|| format!("cannot use {flag}"))?;
        Ok(Self { client, url: url.clone() })
    }

    pub async fn get(&self, bearer: Option<&str>) -> anyhow::Result<reqwest::Response> {
        let mut request = self.client.get(self.url.clone());
        if let Some(token) = bearer {
            request = request.bearer_auth(token);
        }
        Ok(request.send().await.map_err(reqwest::Error::without_url)?)
    }
}
