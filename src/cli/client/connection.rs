//! Which server a command talks to, and with which token: flags, then variables, then what `login` saved.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use super::Api;
use crate::outbound;

const DEFAULT_URL: &str = "http://127.0.0.1:9090";

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Connection {
    /// The server [default: that of the last login, else http://127.0.0.1:9090]
    #[arg(long, env = "CONSOLE_URL", global = true)]
    url: Option<String>,
    /// A JWT, a key or a demo login [default: the one that `login` saved for this server]
    #[arg(long, env = "CONSOLE_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// Where `login` saves tokens [default: fission-console/logins.json in the user's config folder]
    #[arg(long, env = "CONSOLE_LOGINS_FILE", value_name = "FILE", global = true)]
    logins_file: Option<PathBuf>,
}

/// A token is kept under its server's URL, and so never goes to another.
#[derive(Default, Serialize, Deserialize)]
pub struct Logins {
    pub current: Option<String>,
    pub tokens: BTreeMap<String, String>,
}

impl Connection {
    pub fn open(&self) -> Result<Api> {
        let server = self.server()?;
        let token = self.token_for(&server)?.with_context(|| {
            format!("not signed in to {server}; run `fission-console login`, or set --token or CONSOLE_TOKEN")
        })?;
        Api::new(server, Some(&token))
    }

    /// With no slash at its end.
    pub fn server(&self) -> Result<String> {
        Ok(self.chosen_server()?.unwrap_or_else(|| DEFAULT_URL.into()))
    }

    pub fn chosen_server(&self) -> Result<Option<String>> {
        match non_blank(&self.url) {
            Some(url) => normalize_url(url).map(Some),
            None => Ok(self.logins()?.current),
        }
    }

    pub fn given_token(&self) -> Option<String> {
        non_blank(&self.token).map(Into::into)
    }

    pub fn token_for(&self, server: &str) -> Result<Option<String>> {
        match self.given_token() {
            None => Ok(self.logins()?.tokens.remove(server)),
            given => Ok(given),
        }
    }

    pub fn logins(&self) -> Result<Logins> {
        let Ok(file) = self.logins_file() else { return Ok(Logins::default()) };
        match fs::read(&file) {
            // The parser's own message could quote a token.
            Ok(text) => serde_json::from_slice(&text)
                .ok()
                .with_context(|| format!("{} is damaged; delete it and run `fission-console login`", file.display())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Logins::default()),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", file.display())),
        }
    }

    /// Returns the file, which only its owner may read.
    pub fn save(&self, logins: &Logins) -> Result<PathBuf> {
        let file = self.logins_file()?;
        let write = || -> Result<()> {
            let folder = file.parent().context("it is not a file")?;
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            // A temporary file has mode 0600 from the start.
            let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(temporary, "{:#}", serde_json::json!(logins))?;
            temporary.persist(&file)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }

    fn logins_file(&self) -> Result<PathBuf> {
        let default = || Some(dirs::config_dir()?.join("fission-console/logins.json"));
        let file =
            self.logins_file.clone().or_else(default).context("this user has no home folder; set --logins-file")?;
        Ok(std::path::absolute(file)?)
    }
}

fn non_blank(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().map(str::trim).filter(|text| !text.is_empty())
}

/// Takes a URL as people paste it: with no scheme, or from the web console's address bar.
pub fn normalize_url(text: &str) -> Result<String> {
    const ADVICE: &str = "--url must look like https://functions.example.com or localhost:9090";
    let whole = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
    let mut url = Url::parse(&whole).context(ADVICE)?;
    if !text.contains("://") && !outbound::is_loopback(&url) {
        url = Url::parse(&format!("https://{text}")).context(ADVICE)?;
    }
    ensure!(matches!(url.scheme(), "http" | "https") && !url.authority().contains('@'), ADVICE);
    let path = url.path().trim_end_matches('/');
    let path = path.strip_suffix("/console/api").or(path.strip_suffix("/console")).unwrap_or(path);
    Ok(format!("{}://{}{path}", url.scheme(), url.authority()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_normalized() {
        for (given, normalized) in [
            ("localhost:9090", "http://localhost:9090"),
            ("functions.example.com", "https://functions.example.com"),
            ("https://Example.com:443/console/#/functions", "https://example.com"),
            ("http://example.com/faas/console/api/", "http://example.com/faas"),
        ] {
            assert_eq!(normalize_url(given).unwrap(), normalized);
        }
        for refused in ["ftp://example.com", "https://me:secret@example.com", "not a url"] {
            assert!(normalize_url(refused).is_err(), "{refused}");
        }
    }
}
