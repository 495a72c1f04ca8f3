//! The operator's package mirrors, proxies and certificate authorities, as variables for a sandbox.
//!
//! A package's install script can read all that a build is given. So settings are picked by name from the server's
//! environment and the tools' files, and the tokens that lie beside them stay behind. A password in a URL stays
//! in the [`Relay`].

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::engine::build::COMPOSER_SETTINGS;
use crate::engine::relay::{self, Relay, Variables};
use crate::error::Result;
use crate::model::{Egress, Language};
use crate::sandbox::Job;

const CA_VARIABLES: [&str; 6] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
const INSTALLER_CA_VARIABLES: [&str; 4] = ["PIP_CERT", "NPM_CONFIG_CAFILE", "BUNDLE_SSL_CA_CERT", "COMPOSER_CAFILE"];
const SOCKS_PORT: u16 = 1080;
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

struct Tool {
    /// What turns a key in its files into a variable.
    prefix: &'static str,
    /// Variables in upper case, where `*` stands for anything.
    wanted: &'static [&'static str],
    /// The weakest first. A relative one is in the home folder, and one that starts with `$` is named by a variable.
    files: &'static [&'static str],
}

fn tool(language: Language) -> Tool {
    match language {
        Language::Python => Tool {
            prefix: "PIP_",
            wanted: &["PIP_*INDEX_URL", "PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_TRUSTED_HOST", "PIP_PROXY", "PIP_CERT"],
            files: &["/etc/pip.conf", ".pip/pip.conf", ".config/pip/pip.conf", "$PIP_CONFIG_FILE"],
        },
        Language::Nodejs => Tool {
            prefix: "NPM_CONFIG_",
            wanted: &[
                "NPM_CONFIG_*REGISTRY",
                "NPM_CONFIG_*PROXY",
                "NPM_CONFIG_CAFILE",
                "NPM_CONFIG_STRICT_SSL",
                "NPM_CONFIG_NODEDIR",
            ],
            files: &["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", ".npmrc", "$NPM_CONFIG_USERCONFIG"],
        },
        Language::Go => Tool {
            prefix: "",
            wanted: &["GOPROXY", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOPRIVATE", "GOINSECURE"],
            files: &[".config/go/env", "$GOENV"],
        },
        Language::Ruby => {
            Tool { prefix: "", wanted: &["BUNDLE_MIRROR__*", "BUNDLE_SSL_CA_CERT"], files: &[".bundle/config"] }
        }
        Language::Php => Tool { prefix: "", wanted: &["COMPOSER_CAFILE"], files: &[] },
    }
}

/// For a function: the certificate authorities that this machine trusts.
pub fn add_ca_certificates(job: &mut Job) {
    for name in CA_VARIABLES {
        if let Ok(value) = std::env::var(name) {
            expose(job.env(name, &value), name, &value);
        }
    }
}

/// For a build: also access to where it downloads from. Returns the settings that say where that is. Blocks.
pub fn add_mirrors(job: &mut Job, language: Language, is_isolated: bool) -> Result<(Variables, Relay)> {
    add_ca_certificates(job);
    let mut settings = settings(language);
    let authorities = authorities(&settings);
    let relay = Relay::open(&mut settings, &authorities, || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    if is_isolated {
        // A name that this machine cannot look up is reached through a proxy, if at all.
        let look_up = |url: url::Url| url.socket_addrs(|| Some(SOCKS_PORT)).unwrap_or_default();
        job.allow(relay::urls(&settings).into_iter().flat_map(look_up).filter(SocketAddr::is_ipv4).map(Egress::from));
    }
    for (name, value) in settings.iter().filter(|(name, _)| *name != COMPOSER_SETTINGS) {
        expose(job, name, value);
    }
    Ok((settings, relay))
}

/// The certificates that the build's tools are told to trust, in PEM.
fn authorities(settings: &Variables) -> Vec<u8> {
    let shared = CA_VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
    let files = shared.chain(INSTALLER_CA_VARIABLES.iter().filter_map(|name| settings.get(*name).cloned()));
    files.filter_map(|file| std::fs::read(file).ok()).collect::<Vec<_>>().join(&b'\n')
}

fn settings(language: Language) -> Variables {
    let tool = tool(language);
    let from_files = tool.files.iter().filter_map(|file| read(file)).flat_map(|text| entries(&text));
    let from_files = from_files.map(|(key, value)| (variable(tool.prefix, &key), value));
    let from_environment =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let mut settings = Variables::new();
    for (name, value) in from_files.chain(from_environment) {
        let upper = name.to_uppercase();
        if PROXIES.contains(&upper.as_str()) {
            settings.insert(name, value);
        } else if tool.wanted.iter().any(|pattern| matches(pattern, &upper)) {
            settings.insert(upper, value);
        }
    }
    if language == Language::Php {
        settings.insert(COMPOSER_SETTINGS.into(), composer_repositories().unwrap_or_else(|| "{}".into()));
    }
    settings
}

/// Exposes the files that a variable names.
fn expose(job: &mut Job, name: &str, value: &str) {
    let paths = value.split([' ', ',']).map(|word| word.trim_start_matches("file://"));
    // The headers in npm's `nodedir` are part of the toolchain already.
    job.expose(paths.filter(|path| path.starts_with('/') && !name.ends_with("NODEDIR")).map(PathBuf::from));
}

fn read(file: &str) -> Option<String> {
    let path = match file.strip_prefix('$') {
        Some(variable) => std::env::var_os(variable)?.into(),
        None => dirs::home_dir().unwrap_or_else(|| "/".into()).join(file),
    };
    std::fs::read_to_string(path).ok()
}

/// The `key = value` and `key: value` lines. An indented line that is neither continues the one above.
fn entries(text: &str) -> Vec<(String, String)> {
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';', '['])) {
        if let Some((key, value)) = line.split_once(": ").or_else(|| line.split_once('=')) {
            entries.push((key.trim().into(), value.trim().trim_matches(['"', '\'']).into()));
        } else if let Some((_, value)) = entries.last_mut().filter(|_| line.starts_with([' ', '\t'])) {
            *value = format!("{value} {}", line.trim()).trim().into();
        }
    }
    entries
}

fn variable(prefix: &str, key: &str) -> String {
    format!("{prefix}{}", if prefix.is_empty() { key.into() } else { key.replace('-', "_") })
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.split_once('*').map_or(pattern == name, |(start, end)| name.starts_with(start) && name.ends_with(end))
}

/// Composer takes its mirrors from a file alone.
fn composer_repositories() -> Option<String> {
    let named = std::env::var("COMPOSER_HOME").map(|home| format!("{home}/config.json")).ok();
    let files = named.as_deref().into_iter().chain([".config/composer/config.json", ".composer/config.json"]);
    let mut config: Value = serde_json::from_str(&files.filter_map(read).next()?).ok()?;
    let mut repositories = config.get_mut("repositories")?.take();
    let entries: Vec<_> = match &mut repositories {
        Value::Array(list) => list.iter_mut().collect(),
        Value::Object(named) => named.values_mut().collect(),
        _ => Vec::new(),
    };
    let mut has_password = false;
    for entry in entries.into_iter().filter_map(Value::as_object_mut) {
        // Its headers and passphrases are tokens.
        entry.remove("options");
        let url = entry.get("url").and_then(Value::as_str).and_then(|url| url::Url::parse(url).ok());
        has_password |= url.is_some_and(|url| url.scheme().starts_with("http") && url.authority().contains('@'));
    }
    // The relay speaks plain HTTP.
    Some(json!({"repositories": repositories, "config": {"secure-http": !has_password}}).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn picked(language: Language, text: &str) -> Vec<String> {
        let tool = tool(language);
        let variables =
            entries(text).into_iter().map(|(key, value)| (variable(tool.prefix, &key).to_uppercase(), value));
        let wanted = variables.filter(|(name, _)| tool.wanted.iter().any(|pattern| matches(pattern, name)));
        wanted.map(|(name, value)| format!("{name}={value}")).collect()
    }

    #[test]
    fn mirrors_are_picked_and_tokens_are_not() {
        let npmrc = "registry=https://m.test/\n//m.test/registry/:_authToken=secret\n_auth=secret\n@acme:registry = \"https://a.test\"";
        assert_eq!(
            picked(Language::Nodejs, npmrc),
            ["NPM_CONFIG_REGISTRY=https://m.test/", "NPM_CONFIG_@ACME:REGISTRY=https://a.test"]
        );
        let pip = "[global]\n# index-url = old\nextra-index-url =\n  https://a.test\n  https://b.test\nclient-cert = /key.pem";
        assert_eq!(picked(Language::Python, pip), ["PIP_EXTRA_INDEX_URL=https://a.test https://b.test"]);
        let bundler = "---\nBUNDLE_MIRROR__ALL: \"https://m.test\"\nBUNDLE_M__TEST: \"user:secret\"";
        assert_eq!(picked(Language::Ruby, bundler), ["BUNDLE_MIRROR__ALL=https://m.test"]);
    }
}
