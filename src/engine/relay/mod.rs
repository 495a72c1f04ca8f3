//! Keeps the passwords in mirrors' and proxies' URLs from builds, whose install scripts are the tenant's code.
//!
//! For the length of one build, each such mirror or proxy gets a port of ours. The build is given that port's URL, and
//! we add the password to what it asks for there.

mod exchange;
mod mirror;
mod variables;

use std::net::{IpAddr, TcpListener};
use std::{io, sync::Arc};

use tokio::task::JoinSet;

pub use variables::{Variables, urls};

use crate::code::Bundle;
use crate::error::{Error, Result};
use crate::sandbox::connections;
use exchange::Upstream;
use mirror::Mirror;
use variables::SecretUrl;

/// Files that name each package's URL, which installers prefer to the mirror that they are given.
const LOCK_FILES: [&str; 6] =
    ["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "uv.lock", "composer.lock"];

pub struct Relay(Vec<(TcpListener, Upstream)>);

impl Relay {
    /// Replaces each URL in `variables` that has a password with that of a port from `bind`. `authorities` are trusted
    /// beside the machine's, and are in PEM. Blocks.
    pub fn open(
        variables: &mut Variables,
        authorities: &[u8],
        bind: impl Fn() -> io::Result<TcpListener>,
    ) -> Result<Self> {
        let (given, mut ports) = (variables.clone(), Vec::new());
        for (name, value) in variables.iter_mut() {
            *value = variables::replace_secret_urls(name, value, |secret| {
                let listener = bind().map_err(|error| Error::internal(format!("no port for {name}: {error}")))?;
                let own_origin = format!("http://{}", listener.local_addr()?);
                ports.push((listener, upstream(name, secret, &own_origin, &given, authorities)?));
                Ok(own_origin)
            })?;
        }
        for (listener, _) in ports.iter().filter(|(_, upstream)| upstream.mirror.is_some()) {
            variables::allow_direct_http(variables, listener.local_addr()?.ip());
        }
        Ok(Self(ports))
    }

    /// The files, with the mirrors that their lock files name replaced by our ports. Blocks.
    pub fn rewrite_lock_files(&self, files: &Bundle) -> Result<Bundle> {
        let mirrors: Vec<_> = self.0.iter().filter_map(|(_, upstream)| upstream.mirror.as_ref()).collect();
        let mut rewritten = Vec::new();
        for name in LOCK_FILES.into_iter().filter(|name| !mirrors.is_empty() && files.contains(name)) {
            rewritten.push((name, mirrors.iter().fold(files.read(name)?, |text, mirror| mirror.relink(&text))));
        }
        if rewritten.is_empty() { Ok(files.clone()) } else { Bundle::from_files(rewritten)?.merged(files) }
    }

    /// Serves connections from the address `builder`, until the result is dropped.
    pub fn serve(self, builder: Option<IpAddr>) -> Result<JoinSet<()>> {
        let mut ports = JoinSet::new();
        for (listener, upstream) in self.0 {
            listener.set_nonblocking(true)?;
            let upstream = Arc::new(upstream);
            ports.spawn(connections::serve(tokio::net::TcpListener::from_std(listener)?, move |stream| {
                let upstream = upstream.clone();
                async move {
                    if stream.peer_addr().is_ok_and(|peer| Some(peer.ip()) == builder) {
                        // The installer reports a broken connection itself.
                        upstream.answer(stream).await.ok();
                    }
                }
            }));
        }
        Ok(ports)
    }
}

fn upstream(name: &str, secret: &SecretUrl, own_origin: &str, given: &Variables, pem: &[u8]) -> Result<Upstream> {
    let unusable = |error: reqwest::Error| Error::internal(format!("{name} cannot be used: {}", error.without_url()));
    let authorities = reqwest::Certificate::from_pem_bundle(pem).map_err(unusable)?;
    let mut client = crate::outbound::client_for(&secret.url)
        .no_proxy()
        .tls_certs_merge(authorities)
        .connect_timeout(exchange::CONNECT_DEADLINE);
    let mirror = if variables::is_proxy(name) {
        let proxy = reqwest::Proxy::http(secret.url.as_str()).map_err(unusable)?;
        client = client.proxy(proxy.basic_auth(&secret.user, &secret.password));
        None
    } else {
        if let Some(proxy) = variables::proxy_for(given, name, &secret.url) {
            client = client.proxy(proxy.map_err(unusable)?);
        }
        client = client.tls_danger_accept_invalid_certs(variables::skips_verification(given, name, &secret.url));
        Some(Mirror::new(secret, own_origin)?)
    };
    Ok(Upstream { variable: name.into(), client: client.build().map_err(unusable)?, mirror })
}
