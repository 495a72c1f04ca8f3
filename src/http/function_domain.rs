//! The domain under which each function has a host name.

use std::str::FromStr;

use url::{Host, Url};

/// A host name has at most 253 characters, of which a function's label and its dot take 64.
const MAX_LENGTH: usize = 189;

/// In lower case, with no final dot.
#[derive(Clone, Debug)]
pub struct FunctionDomain(String);

impl FunctionDomain {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A function's scripts can set cookies for its whole registrable domain, and its requests there count as same-site.
    pub fn check_apart_from(&self, public_url: &Url) -> anyhow::Result<()> {
        let Some(server) = public_url.domain().map(|name| name.trim_end_matches('.')) else { return Ok(()) };
        anyhow::ensure!(
            label_under(&self.0, server).is_none(),
            "--public-url is under --function-domain, where every host name is a function's"
        );
        let function = format!("function.{}", self.0);
        match psl::domain_str(server) {
            Some(shared) if psl::domain_str(&function) == Some(shared) => anyhow::bail!(
                "--function-domain and --public-url share the registrable domain {shared}, so a function's page could \
                 set cookies for the web console; give functions a domain of their own"
            ),
            _ => Ok(()),
        }
    }
}

impl FromStr for FunctionDomain {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_label = |label: &str| {
            (1..=63).contains(&label.len()) && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        match Host::parse(text.strip_suffix('.').unwrap_or(text)) {
            Ok(Host::Domain(name)) if name.len() <= MAX_LENGTH && name.split('.').all(is_label) => Ok(Self(name)),
            _ => Err("expected a domain such as example.app, with no scheme, port or *"),
        }
    }
}

/// What a `Host` header has in front of `.<domain>`, in the letter case that was sent.
pub fn label_under<'a>(domain: &str, host: &'a str) -> Option<&'a str> {
    let name = split_port(host).0;
    let name = name.strip_suffix('.').unwrap_or(name);
    let (front, end) = name.split_at_checked(name.len().checked_sub(domain.len())?)?;
    front.strip_suffix('.').filter(|_| end.eq_ignore_ascii_case(domain))
}

/// `host:80` as `host` and `:80`.
pub fn split_port(host: &str) -> (&str, &str) {
    host.split_at(host.rfind(':').filter(|_| !host.ends_with(']')).unwrap_or(host.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_under_the_domain_have_a_label() {
        for (host, label) in [
            ("a.example.app", Some("a")),
            ("A.Example.APP.:8443", Some("A")),
            ("a.b.example.app", Some("a.b")),
            ("example.app", None),
            ("anexample.app", None),
            ("a.example.app.test", None),
            ("[::1]", None),
        ] {
            assert_eq!(label_under("example.app", host), label, "{host}");
        }
    }

    #[test]
    fn the_domain_must_be_another_site_than_the_server() {
        for (domain, url, is_apart) in [
            ("example.app", "https://fn.example.com", true),
            ("apps.example.com", "https://fn.example.com", false),
            ("apps.example.com", "https://example.com.", false),
            ("example.com", "https://example.com", false),
            ("one.co.uk", "https://two.co.uk", true),
            ("apps.one.co.uk", "https://fn.one.co.uk", false),
            ("one.github.io", "https://two.github.io", true),
            ("apps.corp.internal", "https://fn.corp.internal", false),
            ("example.app", "http://192.0.2.1:9090", true),
            ("localhost", "http://localhost:9090", true),
            ("localhost", "http://console.localhost:9090", false),
        ] {
            let checked = domain.parse::<FunctionDomain>().unwrap().check_apart_from(&url.parse().unwrap());
            assert_eq!(checked.is_ok(), is_apart, "{domain} and {url}");
        }
    }
}
