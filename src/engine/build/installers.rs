//! The operator's mirrors, as the installers' own files in a build's home folder.
//!
//! As variables they would win over a project's settings, and a package of its private registry would come from the mirror.

use serde_json::json;

use crate::engine::relay::Variables;
use crate::model::Language;

/// Our variable for the text of Composer's `config.json`.
pub const COMPOSER_SETTINGS: &str = "COMPOSER_SETTINGS";

/// Takes the variables that become files out of `variables`.
pub fn settings_files(language: Language, variables: &mut Variables) -> Vec<(&'static str, Vec<u8>)> {
    let files = match language {
        Language::Python => vec![(".config/uv/uv.toml", uv(variables))],
        Language::Nodejs => npm(&take(variables, "NPM_CONFIG_")),
        Language::Ruby => vec![(".bundle/config", bundler(&take(variables, "BUNDLE_MIRROR__")))],
        Language::Php => {
            Vec::from_iter(variables.remove(COMPOSER_SETTINGS).map(|text| (".composer/config.json", text)))
        }
        Language::Go => Vec::new(),
    };
    files.into_iter().map(|(name, text)| (name, text.into())).collect()
}

/// Those with this prefix in any case, by the rest of their name in upper case.
fn take(variables: &mut Variables, prefix: &str) -> Variables {
    let taken = variables.extract_if(.., |name, _| name.to_uppercase().starts_with(prefix));
    taken.map(|(name, value)| (name[prefix.len()..].to_uppercase(), value)).collect()
}

/// From pip's variables, which stay, since pip may have to fetch uv. JSON's strings and lists are TOML's too.
fn uv(variables: &mut Variables) -> String {
    for (pips, uvs) in [("PIP_CERT", "SSL_CERT_FILE"), ("PIP_PROXY", "HTTPS_PROXY"), ("PIP_PROXY", "HTTP_PROXY")] {
        variables.extend(variables.get(pips).cloned().map(|value| (uvs.to_owned(), value)));
    }
    let list = |name| variables.get(name).map(|value| json!(value.split_whitespace().collect::<Vec<_>>()));
    let is_on = |value: &String| matches!(&*value.to_lowercase(), "1" | "true" | "yes" | "on");
    let settings = [
        ("index-url", variables.get("PIP_INDEX_URL").map(|url| json!(url))),
        ("extra-index-url", list("PIP_EXTRA_INDEX_URL")),
        ("find-links", list("PIP_FIND_LINKS")),
        ("allow-insecure-host", list("PIP_TRUSTED_HOST")),
        ("no-index", variables.get("PIP_NO_INDEX").map(|value| json!(is_on(value)))),
    ];
    settings.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?))).collect()
}

/// pnpm and Yarn 1 read npm's file. Later Yarns have their own, for which JSON serves.
fn npm(settings: &Variables) -> Vec<(&'static str, String)> {
    let key = |name: &str| if name.starts_with('@') { name.into() } else { name.replace('_', "-") }.to_lowercase();
    let npmrc = settings.iter().map(|(name, value)| format!("{}={value}\n", key(name))).collect();
    let (mut yarn, mut plain_hosts) = (json!({}), Vec::new());
    for (name, value) in settings {
        match name.split_once(':') {
            Some((scope, "REGISTRY")) => yarn["npmScopes"][key(&scope[1..])]["npmRegistryServer"] = json!(value),
            None if name == "REGISTRY" => yarn["npmRegistryServer"] = json!(value),
            None if name == "CAFILE" => yarn["httpsCaFilePath"] = json!(value),
            None if name == "HTTPS_PROXY" => yarn["httpsProxy"] = json!(value),
            None if name == "PROXY" => yarn["httpProxy"] = json!(value),
            None if name == "STRICT_SSL" => yarn["enableStrictSsl"] = json!(value != "false"),
            _ => {}
        }
        let url = url::Url::parse(value).ok().filter(|url| url.scheme() == "http");
        plain_hosts.extend(url.and_then(|url| url.host_str().map(String::from)));
    }
    yarn["unsafeHttpWhitelist"] = json!(plain_hosts);
    vec![(".npmrc", npmrc), (".yarnrc.yml", yarn.to_string())]
}

fn bundler(mirrors: &Variables) -> String {
    let lines = mirrors.iter().map(|(source, url)| format!("BUNDLE_MIRROR__{source}: {}\n", json!(url)));
    ["---\n".to_owned()].into_iter().chain(lines).collect()
}
