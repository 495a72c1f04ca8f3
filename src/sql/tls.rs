//! When PostgreSQL's certificate is verified.

use std::{io::ErrorKind, net::IpAddr, path::Path};

use anyhow::{Context, ensure};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

/// Which servers are believed to be the database.
#[derive(Clone, Copy)]
pub struct Trust<'a> {
    /// Beside the system's certificate authorities.
    pub ca_file: Option<&'a Path>,
    pub allow_unverified: bool,
}

impl Trust<'_> {
    /// The URL with the `sslmode` that it needs. `disable` stays, since it names its own risk; `require` does not.
    pub(super) fn apply(self, url: &str) -> anyhow::Result<String> {
        // The parsers' own messages could repeat a password.
        let parsed = Url::parse(url).ok().zip(url.parse::<PgConnectOptions>().ok());
        let (mut url, options) = parsed.context("the database's URL is not valid")?;
        let is_unverified = matches!(options.get_ssl_mode(), PgSslMode::Allow | PgSslMode::Prefer | PgSslMode::Require);
        if is_unverified && !self.allow_unverified && (self.ca_file.is_some() || !is_local(&url, &options)) {
            url.query_pairs_mut().append_pair("sslmode", "verify-full");
        }
        if let Some(path) = self.ca_file {
            crate::outbound::read_authorities("--database-ca-file", path)?;
            url.query_pairs_mut().append_pair("sslrootcert", &path.to_string_lossy());
        }
        Ok(url.into())
    }
}

fn is_local(url: &Url, options: &PgConnectOptions) -> bool {
    let is_loopback = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    };
    // Where it is set, the connection goes there and not to the host.
    let in_url = url.query_pairs().filter(|(name, _)| name == "hostaddr").last().map(|(_, value)| value.into_owned());
    let address = in_url.or_else(|| std::env::var("PGHOSTADDR").ok());
    let host = options.get_host();
    options.get_socket().is_some()
        || host.starts_with('/')
        || is_loopback(host) && address.is_none_or(|address| is_loopback(&address))
}

/// Fails for a server that answered and could not be verified, which a retry will not fix.
pub(super) fn check(error: &sqlx::Error) -> anyhow::Result<()> {
    // rustls reports a refused certificate as invalid data.
    let is_refused = matches!(error, sqlx::Error::Tls(_))
        || matches!(error, sqlx::Error::Io(error) if error.kind() == ErrorKind::InvalidData);
    ensure!(
        !is_refused,
        "cannot verify the database ({error}): it needs TLS, and a certificate for the host in its URL. Name its \
         authority with --database-ca-file (the chart's database.ca), or waive that with --allow-unverified-database \
         (database.allowUnverified), although whoever is on the network between can then read and change all records"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_database_on_another_machine_must_be_verified() {
        for (url, allow_unverified, expected) in [
            ("postgres://db.example.com/a", false, "VerifyFull"),
            ("postgres://10.1.2.3/a?sslmode=require", false, "VerifyFull"),
            ("postgres://db/a?ssl-mode=prefer", false, "VerifyFull"),
            ("postgres:///a?host=db", false, "VerifyFull"),
            ("postgres://localhost/a?hostaddr=10.1.2.3", false, "VerifyFull"),
            ("postgres://db/a?sslmode=verify-ca", false, "VerifyCa"),
            ("postgres://db/a?sslmode=disable", false, "Disable"),
            ("postgres://db/a?sslmode=require", true, "Require"),
            ("postgres://db/a?sslmode=verify-full", true, "VerifyFull"),
            ("postgres://localhost/a", false, "Prefer"),
            ("postgres://[::1]:5433/a", false, "Prefer"),
            ("postgres:///a?host=/run/postgresql", false, "Prefer"),
        ] {
            let applied = Trust { ca_file: None, allow_unverified }.apply(url).unwrap();
            let mode = applied.parse::<PgConnectOptions>().unwrap().get_ssl_mode();
            assert_eq!(format!("{mode:?}"), expected, "{url}");
        }
    }
}
