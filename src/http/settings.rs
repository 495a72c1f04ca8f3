//! The HTTP server's settings.

use std::net::{IpAddr, SocketAddr};

use actix_web::HttpRequest;
use actix_web::http::header::{self, HeaderMap};
use ipnet::IpNet;
use url::Url;

use super::function_domain::{self, FunctionDomain};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpSettings {
    /// The address to listen on
    #[arg(long, env = "CONSOLE_LISTEN", default_value = "127.0.0.1:9090", value_parser = address)]
    pub listen: SocketAddr,
    /// The URL at which users reach this server; the base of the URLs that it hands out
    #[arg(long, env = "CONSOLE_PUBLIC_URL", value_parser = web_url)]
    pub public_url: Option<Url>,
    /// Give each function a host name under this domain, which --public-url may not share [default: localhost on a private server]
    #[arg(long, env = "CONSOLE_FUNCTION_DOMAIN", value_name = "DOMAIN")]
    pub function_domain: Option<FunctionDomain>,
    /// Proxies whose X-Forwarded-* headers are believed, such as 127.0.0.1 or 10.0.0.0/8 (comma-separated)
    #[arg(long, env = "CONSOLE_TRUSTED_PROXIES", value_name = "RANGE", value_delimiter = ',')]
    #[arg(value_parser = crate::model::parse_range)]
    pub trusted_proxies: Vec<IpNet>,
    /// Serve /metrics on this address and not on the main one
    #[arg(long, env = "CONSOLE_METRICS_LISTEN", value_parser = address)]
    pub metrics_listen: Option<SocketAddr>,
    /// Origins whose pages may use the API, comma-separated, or *
    #[arg(long, env = "CONSOLE_CORS_ORIGINS", value_delimiter = ',', value_parser = origin)]
    pub cors_origins: Vec<String>,
    /// Origins whose pages may call /fn, /invoke and functions' host names, comma-separated, or *
    #[arg(long, env = "CONSOLE_FN_CORS_ORIGINS", value_delimiter = ',', value_parser = origin)]
    pub fn_cors_origins: Vec<String>,
    /// Unknown fields and query parameters to ignore and not refuse, comma-separated, for a front end that sends them
    #[arg(long, env = "CONSOLE_IGNORE_FIELDS", value_delimiter = ',')]
    pub ignore_fields: Vec<String>,
    /// Writes a second for each tenant, and as many new jobs; 0 is no limit
    #[arg(long, env = "CONSOLE_RATE_LIMIT", default_value_t = 200)]
    pub rate_limit: u32,
    /// The memory for large bodies on their way in or out, a quarter of it for any one tenant; more get 429
    #[arg(long, env = "CONSOLE_MAX_BUFFERED", default_value = "512Mi", value_parser = crate::model::parse_size)]
    pub max_buffered: u64,
    /// Open connections; further ones wait to be accepted
    #[arg(long, env = "CONSOLE_MAX_CONNECTIONS", default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_connections: u32,
    /// How long a client may stall while it sends a body or takes an answer
    #[arg(long = "client-patience", env = "CONSOLE_CLIENT_PATIENCE", value_name = "CLIENT_PATIENCE")]
    #[arg(default_value = "30s", value_parser = humantime::parse_duration)]
    pub client_stall_timeout: std::time::Duration,
}

impl HttpSettings {
    /// Only this machine can reach a private server, so it may have relaxed defaults.
    pub fn is_private(&self) -> bool {
        self.listen.ip().is_loopback() && self.public_url.is_none()
    }

    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.trusted_proxies.is_empty() || !self.is_private(),
            "--trusted-proxies needs --public-url: a private server refuses what a proxy forwards"
        );
        let both = self.function_domain.as_ref().zip(self.public_url.as_ref());
        both.map_or(Ok(()), |(domain, public_url)| domain.check_apart_from(public_url))
    }

    pub(super) fn trusts(&self, proxy: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|range| range.contains(&proxy))
    }

    fn domain(&self) -> Option<&str> {
        self.function_domain.as_ref().map(FunctionDomain::as_str).or_else(|| self.is_private().then_some("localhost"))
    }

    /// `Some` for a request to any name under the function domain, whether or not a function has it. Only `Host` counts:
    /// it is what decides the origin in a browser.
    pub(super) fn host_label<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        function_domain::label_under(self.domain()?, headers.get(header::HOST)?.to_str().ok()?)
    }

    /// The origin of the function with this label, which has the server's own scheme and port.
    pub(super) fn host_url(&self, request: &HttpRequest, label: &str) -> Option<String> {
        let (domain, base) = (self.domain()?, Url::parse(&self.base_url(request)).ok()?);
        let port = base.port().map(|port| format!(":{port}")).unwrap_or_default();
        Some(format!("{}://{label}.{domain}{port}", base.scheme()))
    }

    pub(super) fn scheme(&self) -> &'static str {
        if self.public_url.as_ref().is_some_and(|url| url.scheme() == "https") { "https" } else { "http" }
    }

    /// The path of `--public-url`, without a final `/`.
    pub(super) fn base_path(&self) -> &str {
        self.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
    }

    /// Without a final `/`.
    pub(super) fn base_url(&self, request: &HttpRequest) -> String {
        match (&self.public_url, request.headers().get(header::HOST).and_then(|host| host.to_str().ok())) {
            (Some(url), _) => url.as_str().trim_end_matches('/').into(),
            (None, Some(host)) => format!("http://{host}"),
            (None, None) => format!("http://{}", request.app_config().local_addr()),
        }
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    text.replacen("localhost:", "127.0.0.1:", 1)
        .parse()
        .map_err(|_| "expected an address and a port, such as 127.0.0.1:9090 or 0.0.0.0:9090".into())
}

fn web_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.fragment().is_none());
    url.ok_or_else(|| "expected a URL such as https://functions.example.com".into())
}

/// As a browser writes it in `Origin`.
fn origin(text: &str) -> Result<String, String> {
    match text.trim() {
        text @ ("*" | "") => Ok(text.into()),
        text => web_url(text).map(|url| url.origin().ascii_serialization()),
    }
}
