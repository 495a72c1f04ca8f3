//! A mirror that has a password: which requests get it, and how the answers lead back to our port.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::percent_decode_str;
use regex::bytes::{NoExpand, Regex};
use url::Url;

use super::variables::SecretUrl;
use crate::error::{Error, Result};

const PACKAGE_SUFFIXES: [&str; 9] = [".whl", ".metadata", ".gz", ".tgz", ".bz2", ".xz", ".tar", ".zip", ".gem"];
/// Longer than any URL's scheme, password and host together.
const LONGEST_ORIGIN: usize = 8192;

pub struct Mirror {
    url: Url,
    authorization: String,
    links: Regex,
    /// What `links` becomes.
    own_origin: String,
    secrets: Regex,
}

impl Mirror {
    pub fn new(secret: &SecretUrl, own_origin: &str) -> Result<Self> {
        let encoded = BASE64_STANDARD.encode(format!("{}:{}", secret.user, secret.password));
        let host = regex::escape(secret.url.host_str().unwrap_or_default());
        let port = secret.url.port().map_or("(?::80|:443)?".into(), |port| format!(":{port}"));
        // PHP writes a slash in JSON as `\/`.
        let links = format!(r#"(?i-u)https?:(?://|\\/\\/)(?:[^\s/"'<>]*@)?{host}{port}([^\w.:@-]|$)"#);
        let secrets = format!("{}|{}@", regex::escape(&encoded), regex::escape(&secret.userinfo));
        // The error would repeat the pattern.
        let compile = |pattern: &str| Regex::new(pattern).map_err(|_| Error::internal("a mirror's URL is too long"));
        Ok(Self {
            url: secret.url.clone(),
            authorization: format!("Basic {encoded}"),
            links: compile(&links)?,
            own_origin: format!("{own_origin}${{1}}"),
            secrets: compile(&secrets)?,
        })
    }

    /// Where a request for this path and query goes.
    pub fn locate(&self, target: &str) -> Option<Url> {
        let url = format!("{}{target}", self.url.origin().ascii_serialization());
        url.parse().ok().filter(|_| target.starts_with('/'))
    }

    /// Only for the index and for packages: the same server's other pages may hand out the account's tokens.
    pub fn authorization_for(&self, url: &Url) -> Option<&str> {
        let path = percent_decode_str(url.path()).decode_utf8_lossy();
        let index = percent_decode_str(self.url.path()).decode_utf8_lossy();
        let below_index = path.strip_prefix(index.trim_end_matches('/'));
        let is_in_index = below_index.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        // Servers differ in what they make of these.
        let is_ambiguous = path.contains([';', '\\', '%', '?', '#']) || path.split('/').any(|part| part == "..");
        // Artifactory answers `auth/SCOPE`, below any npm registry, with the account's password.
        let parent = path.rsplit('/').filter(|part| !part.is_empty()).nth(1);
        let is_login = path.contains("/npm/") && parent == Some("auth");
        ((is_in_index || is_package(url)) && !is_ambiguous && !is_login).then_some(self.authorization.as_str())
    }

    /// The text, with links to the mirror turned into links to our port.
    pub fn relink(&self, text: &[u8]) -> Vec<u8> {
        self.links.replace_all(text, self.own_origin.as_bytes()).into_owned()
    }

    /// As [`Self::relink`], and without the password, should the mirror have repeated it.
    pub fn rewrite(&self, text: &[u8]) -> Vec<u8> {
        self.secrets.replace_all(&self.relink(text), NoExpand(b"")).into_owned()
    }
}

/// Its bytes have a checksum, so they are passed on as they are.
pub fn is_package(url: &Url) -> bool {
    PACKAGE_SUFFIXES.iter().any(|suffix| url.path().ends_with(suffix))
}

/// How much of a text that is still arriving can be rewritten without cutting a link in two.
pub fn complete_part(text: &[u8]) -> usize {
    let boundary = text.iter().rposition(|byte| byte.is_ascii_whitespace() || b"\"<>".contains(byte));
    let complete = boundary.map_or(0, |index| index + 1);
    if text.len() - complete > LONGEST_ORIGIN { text.len() } else { complete }
}
