//! Package managers' hidden files. Without them a build would take other packages, such as public ones for private.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::code::text;

/// Below the project's top. Git often ignores the first, for the tokens in it.
const FILES: [&str; 9] = [
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".pnpmfile.cjs",
    ".bundle/config",
    ".ruby-version",
    ".babelrc",
    ".swcrc",
    ".browserslistrc",
];
const FOLDERS: [&str; 3] = [".yarn/releases", ".yarn/plugins", ".yarn/patches"];

pub fn find(root: &Path) -> Vec<PathBuf> {
    let in_folders = FOLDERS
        .iter()
        .flat_map(|folder| ignore::WalkBuilder::new(root.join(folder)).standard_filters(false).build().flatten());
    let files = FILES.iter().map(|name| root.join(name)).chain(in_folders.map(ignore::DirEntry::into_path));
    files.filter(|path| path.is_file()).collect()
}

/// Whether it is a hidden folder that may hold some.
pub fn is_their_folder(path: &Path) -> bool {
    path.ends_with(".yarn") || path.ends_with(".bundle")
}

pub fn may_have_tokens(name: &str) -> bool {
    matches!(name, ".npmrc" | ".yarnrc" | ".yarnrc.yml" | ".bundle/config")
}

/// Drops the settings that hold a login, and the login of each URL. One that only names a secret, as `${NPM_TOKEN}`, stays.
pub fn without_tokens(text: &str) -> String {
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"://[^\s/"']*@"#).expect("it is fixed"));
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)_auth|_password|npmAuth|(?:^|:)\s*"?key"?\s*[= ]|^\s*otp\b"#).expect("it is fixed")
    });
    static NAMED_VALUE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^\s*[^\s=]+\s*[=: ]\s*["']?\$\{\w+(\?|:?-)?\}["']?\s*$"#).expect("it is fixed"));
    static NAMED_LOGIN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^://([^:@]*:)?\$\{\w+(\?|:?-)?\}@$").expect("it is fixed"));
    let public_login = |login: &Captures| String::from(if NAMED_LOGIN.is_match(&login[0]) { &login[0] } else { "://" });
    let has_token = |line: &str| {
        // Bundler's key for a host's login is that host's name, with `__` for each dot.
        let is_bundlers = line.starts_with("BUNDLE_")
            && line.contains("__")
            && !["BUNDLE_MIRROR__", "BUNDLE_BUILD__"].iter().any(|key| line.starts_with(key));
        is_bundlers || (KEY.is_match(line) && !NAMED_VALUE.is_match(line))
    };
    let indent = |line: &str| line.len() - line.trim_start().len();
    let (mut lines, mut kept) = (text.lines().peekable(), String::new());
    while let Some(line) = lines.next() {
        if has_token(line) {
            // In YAML its value may go on below.
            while lines.next_if(|next| indent(next) > indent(line)).is_some() {}
        } else {
            kept += &format!("{}\n", LOGIN.replace_all(line, public_login));
        }
    }
    kept
}

/// The registries that the user's own `~/.npmrc` names.
pub struct UsersRegistries(String);

impl UsersRegistries {
    pub fn read() -> Self {
        let text = dirs::home_dir().and_then(|home| fs::read(home.join(".npmrc")).ok()).unwrap_or_default();
        Self(without_tokens(&text::decode(&text)))
    }

    /// Adds to the project's `.npmrc` those of the scopes that `manifests` use.
    pub fn add_scopes(&self, manifests: &str, files: &mut Vec<(String, String)>) {
        let is_used = |line: &&str| {
            line.split_once(":registry").is_some_and(|(scope, _)| manifests.contains(&format!("\"{scope}/")))
        };
        let scopes: String = self.0.lines().filter(is_used).map(|line| format!("{line}\n")).collect();
        match files.iter_mut().find(|(name, _)| name == ".npmrc") {
            // The later line wins, so the project's own does.
            Some((_, own)) => own.insert_str(0, &scopes),
            None if scopes.is_empty() => {}
            None => files.push((".npmrc".into(), scopes)),
        }
    }

    /// Whether the user installs from a default registry that the project does not name. It is mostly a mirror that only
    /// they can reach, so it is not sent.
    pub fn has_other_default(&self, files: &[(String, String)]) -> bool {
        let names_one = |text: &str| text.lines().any(|line| line.starts_with("registry"));
        names_one(&self.0) && !files.iter().any(|(name, text)| name == ".npmrc" && names_one(text))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_login_is_kept() {
        for (text, public) in [
            ("@a:registry=https://bob:secret@a.example/npm/@a", "@a:registry=https://a.example/npm/@a\n"),
            ("key=\"-----BEGIN PRIVATE KEY-----\\nsecret\"\r\nfund=false\r\n", "fund=false\n"),
            ("//a.example/:key=secret\n//a.example/:_authToken=secret", ""),
            ("a:\n  npmAuthToken: >-\n    secret\n  b: 1", "a:\n  b: 1\n"),
            (
                "BUNDLE_A__EXAMPLE: \"bob:secret\"\nBUNDLE_MIRROR__ALL: \"http://bob:secret@a\"",
                "BUNDLE_MIRROR__ALL: \"http://a\"\n",
            ),
        ] {
            assert_eq!(super::without_tokens(text), public);
        }
    }

    #[test]
    fn a_login_that_names_a_secret_is_kept() {
        let named = "//a.example/:_authToken=${A}\n  npmAuthToken: \"${A:-}\"\nregistry=https://bob:${A}@a.example\n";
        assert_eq!(super::without_tokens(named), named);
        let mixed = "_authToken=secret${A}\nnpmAuthToken: ${A:-secret}\nregistry=https://${A}:secret@a.example";
        assert_eq!(super::without_tokens(mixed), "registry=https://a.example\n");
    }
}
