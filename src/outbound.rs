//! HTTP clients that carry a token or a signature.

use std::{path::Path, time::Duration};

use anyhow::{Context, ensure};
use url::{Host, Url};

/// Follows no redirect, which could hand the token to another host, and reaches this machine without a proxy.
pub fn client_for(url: &Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none());
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// For one of Fission's services.
pub fn cluster_client(url: &Url) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        // Or each request is copied, in case HTTP/2 refuses it.
        .retry(reqwest::retry::never().max_retries_per_request(0))
        .connect_timeout(Duration::from_secs(3));
    // The machine's certificates take time to read, and memory to keep.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }.build()
}

/// The PEM text of the file that this flag names.
pub fn read_authorities(flag: &str, path: &Path) -> anyhow::Result<String> {
    let pem = std::fs::read_to_string(path).with_context(|| format!("{flag}: cannot read {}", path.display()))?;
    ensure!(pem.contains("BEGIN CERTIFICATE"), "{flag}: {} has no certificate", path.display());
    Ok(pem)
}

/// Whether requests to it cross a network unencrypted.
pub fn is_cleartext(url: &Url) -> bool {
    url.scheme() == "http" && !is_loopback(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
