//! The URLs in a build's variables, and what the installers' other variables say about reaching them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use url::Url;

use crate::error::{Error, Result};
use crate::outbound;

pub type Variables = BTreeMap<String, String>;

/// A value may be a list, or JSON. The groups are the scheme, what precedes `@`, the host with its port, and the rest.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([A-Za-z][A-Za-z0-9+.-]*)://(?:([^\s/]*)@)?([^\s/,|"?#]+)([^\s,|"]*)"#).expect("it is valid")
});

/// A URL, apart from the user name and password that it was given with. A token may stand in the name's place.
pub struct SecretUrl {
    pub url: Url,
    pub user: String,
    pub password: String,
    /// Both, as they were written.
    pub userinfo: String,
}

pub fn is_proxy(name: &str) -> bool {
    let name = name.to_uppercase();
    name.ends_with("_PROXY") && !name.ends_with("NO_PROXY")
}

/// Installers take a proxy with no scheme as one of HTTP.
fn with_scheme<'a>(name: &str, value: &'a str) -> Cow<'a, str> {
    let lacks_scheme = is_proxy(name) && !value.contains("://") && value.contains([':', '@', '.']);
    if lacks_scheme { format!("http://{value}").into() } else { value.into() }
}

/// All that the variables name.
pub fn urls(variables: &Variables) -> Vec<Url> {
    let of_one = |(name, value): (&String, &String)| -> Vec<Url> {
        URL.find_iter(&with_scheme(name, value)).filter_map(|url| url.as_str().parse().ok()).collect()
    };
    variables.iter().flat_map(of_one).collect()
}

/// The value, with each secret URL's scheme, password and host replaced by what `new_origin` returns for it.
pub fn replace_secret_urls(
    name: &str,
    value: &str,
    mut new_origin: impl FnMut(&SecretUrl) -> Result<String>,
) -> Result<String> {
    if !value.contains('@') {
        return Ok(value.into());
    }
    let refusal = |fault: &str| Error::build_refused(format!("the operator must change the server's {name}: {fault}"));
    let malformed = || refusal("a URL in it is not valid; a / in a password is written %2F");
    let (value, mut replaced, mut copied) = (with_scheme(name, value), String::new(), 0);
    for parts in URL.captures_iter(&value) {
        let (scheme, host, rest) = (parts[1].to_lowercase(), &parts[3], &parts[4]);
        let url = format!("{scheme}://{host}{rest}").parse::<Url>();
        let Some(userinfo) = parts.get(2).map(|userinfo| userinfo.as_str()) else {
            // What looks like its host and port is then a name and the start of a password.
            if host.contains(':') && (url.is_err() || rest.replace("/@", "").contains('@')) {
                return Err(malformed());
            }
            continue;
        };
        let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
        match scheme.as_str() {
            "http" | "https" => {}
            // Such as ssh://git@host.
            _ if password.is_empty() => continue,
            _ => return Err(refusal(&format!("only an http or https URL may have a password, not one of {scheme}"))),
        }
        let [user, password] = [user, password].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
        let secret = SecretUrl { url: url.map_err(|_| malformed())?, user, password, userinfo: userinfo.into() };
        let whole = parts.get_match();
        replaced.extend([&value[copied..whole.start()], new_origin(&secret)?.as_str(), rest]);
        copied = whole.end();
    }
    replaced += &value[copied..];
    // Go takes the entries of its list without a scheme too.
    if name.ends_with("PROXY") && replaced.split([',', '|']).any(|entry| entry.contains('@') && !entry.contains("://"))
    {
        return Err(refusal("a URL that has a password must begin with its scheme"));
    }
    Ok(replaced)
}

/// In either case, the lower first, as installers look.
fn get<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    let found = variables.get(&name.to_lowercase()).or_else(|| variables.get(&name.to_uppercase()));
    found.map(String::as_str).filter(|value| !value.is_empty())
}

/// The proxy through which an installer would reach the mirror at `url`, which its variable `name` gave it.
pub fn proxy_for(variables: &Variables, name: &str, url: &Url) -> Option<reqwest::Result<reqwest::Proxy>> {
    let own: &[&str] = match name.to_uppercase() {
        name if name.starts_with("PIP_") => &["PIP_PROXY"],
        name if name.starts_with("NPM_") => &["NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_PROXY"],
        _ => &[],
    };
    let shared = [if url.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" }, "ALL_PROXY"];
    let proxy = own.iter().chain(&shared).find_map(|name| Some(with_scheme(name, get(variables, name)?)));
    let proxy = proxy.filter(|proxy| proxy.contains("://") && !outbound::is_loopback(url))?;
    let exempt = ["NO_PROXY", "NPM_CONFIG_NOPROXY"].map(|name| get(variables, name).unwrap_or_default()).join(",");
    Some(reqwest::Proxy::all(&*proxy).map(|proxy| proxy.no_proxy(reqwest::NoProxy::from_string(&exempt))))
}

/// Whether the operator told the installer to take any certificate from that mirror.
pub fn skips_verification(variables: &Variables, name: &str, url: &Url) -> bool {
    let is_mirror = |host: &str| Some(host) == url.host_str() || host == url.authority();
    match name.to_uppercase() {
        name if name.starts_with("PIP_") => {
            get(variables, "PIP_TRUSTED_HOST").is_some_and(|hosts| hosts.split_whitespace().any(is_mirror))
        }
        name if name.starts_with("NPM_") => get(variables, "NPM_CONFIG_STRICT_SSL") == Some("false"),
        _ => false,
    }
}

/// Has installers reach this address of ours in plain HTTP, and through no proxy.
pub fn allow_direct_http(variables: &mut Variables, address: IpAddr) {
    // pip makes no exceptions to a proxy that is named in its own variable.
    if let Some(proxy) = variables.remove("PIP_PROXY") {
        variables.extend(["http_proxy", "https_proxy"].map(|name| (name.to_owned(), proxy.clone())));
    }
    let address = address.to_string();
    for (name, separator) in [("NO_PROXY", ","), ("NPM_CONFIG_NOPROXY", ","), ("PIP_TRUSTED_HOST", " ")] {
        let listed = get(variables, name).or_else(|| get(variables, "NO_PROXY").filter(|_| separator == ","));
        let list = match listed {
            Some(list) if list == "*" || list.split(separator).any(|entry| entry == address) => list.to_owned(),
            Some(list) => format!("{list}{separator}{address}"),
            None => address.clone(),
        };
        if name == "NO_PROXY" || variables.contains_key(&name.to_lowercase()) {
            variables.insert(name.to_lowercase(), list.clone());
        }
        variables.insert(name.into(), list);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(name: &str, value: &str) -> Result<String> {
        replace_secret_urls(name, value, |found| Ok(format!("<{} {} {}>", found.user, found.password, found.url)))
    }

    #[test]
    fn a_password_is_found_wherever_a_url_can_stand() {
        for (name, value, expected) in [
            (
                "GOPROXY",
                "https://a.test,https://u:p,@%2F@b.test/go|off",
                "https://a.test,<u p,@/ https://b.test/go>/go|off",
            ),
            ("PIP_FIND_LINKS", "/wheels http://token@b.test:81", "/wheels <token  http://b.test:81/>"),
            ("https_proxy", "u:p@proxy.test:3128", "<u p http://proxy.test:3128/>"),
            ("JSON", r#"{"url":"https://u:p@b.test","a":"@"}"#, r#"{"url":"<u p https://b.test/>","a":"@"}"#),
            ("OTHER", "ssh://git@a.test/x http://a.test:81/@scope", "ssh://git@a.test/x http://a.test:81/@scope"),
        ] {
            assert_eq!(replaced(name, value).unwrap(), expected);
        }
    }

    #[test]
    fn a_password_that_cannot_be_taken_out_fails_the_build_and_is_not_repeated() {
        for value in
            ["socks5://u:secret@a.test", "https://u:secret/x@a.test", "https://u:1/secret@a.test", "u:secret@a.test"]
        {
            let message = replaced("GOPROXY", value).unwrap_err().message;
            assert!(message.contains("GOPROXY") && !message.contains("secret"), "{message}");
        }
    }
}
