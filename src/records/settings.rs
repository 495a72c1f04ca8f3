//! Where records are kept, and how many.

use std::{convert::Infallible, fmt, path::PathBuf, str::FromStr};

use anyhow::ensure;
use clap::value_parser;

use crate::model::parse_size;
use crate::outbound::read_authorities;
use crate::sql::Trust;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Versions, history and jobs")]
pub struct RecordsSettings {
    /// postgres://user:password@host/database, which replicas can share [default: SQLite, in the data folder]
    #[arg(long, env = "CONSOLE_DATABASE_URL", hide_env_values = true)]
    pub(super) database_url: Option<Redacted>,
    /// A PEM file of certificate authorities that may have signed PostgreSQL's certificate, beside the system's
    #[arg(long, env = "CONSOLE_DATABASE_CA_FILE")]
    database_ca_file: Option<PathBuf>,
    /// Do not verify a PostgreSQL on another machine, although whoever is on the network between can then read and change all records
    #[arg(long, env = "CONSOLE_ALLOW_UNVERIFIED_DATABASE")]
    allow_unverified_database: bool,
    /// The most connections that this replica opens to PostgreSQL
    #[arg(long, env = "CONSOLE_DATABASE_CONNECTIONS", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    pub(super) database_connections: u32,
    /// s3://bucket/prefix, which replicas can share [default: a folder in the data folder]
    #[arg(long, env = "CONSOLE_OBJECT_STORE_URL")]
    object_store_url: Option<String>,
    /// The S3 server, such as https://s3.example.com
    #[arg(long, env = "CONSOLE_S3_ENDPOINT")]
    s3_endpoint: Option<String>,
    /// A PEM file of certificate authorities that may have signed the S3 server's certificate, beside the system's
    #[arg(long, env = "CONSOLE_S3_CA_FILE")]
    s3_ca_file: Option<PathBuf>,
    /// The region that S3 requests are signed for
    #[arg(long, env = "CONSOLE_S3_REGION", default_value = "us-east-1")]
    s3_region: String,
    /// The S3 access key's id
    #[arg(long, env = "CONSOLE_S3_ACCESS_KEY_ID", hide_env_values = true)]
    s3_access_key_id: Option<Redacted>,
    /// The S3 access key's secret
    #[arg(long, env = "CONSOLE_S3_SECRET_ACCESS_KEY", hide_env_values = true)]
    s3_secret_access_key: Option<Redacted>,
    /// The size of all tenants' versions and state together; from nine tenths on, only tenants within an equal share can
    /// add any [default: what the data folder's disk can hold, and no limit in S3]
    #[arg(long, env = "CONSOLE_STORE_BUDGET", value_parser = parse_size)]
    pub(super) store_budget: Option<u64>,
    /// Versions kept of each function
    #[arg(long, env = "CONSOLE_VERSIONS_KEPT", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    pub(super) versions_kept: u32,
    /// Calls kept in each function's history
    #[arg(long, env = "CONSOLE_CALLS_KEPT", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    pub(super) calls_kept: u32,
    /// Failed calls, and failed jobs, kept of each function, however many others followed them
    #[arg(long, env = "CONSOLE_FAILURES_KEPT", default_value_t = 100)]
    pub(super) failures_kept: u32,
    /// The size of a tenant's versions, state and history; a tenth is for history, whose oldest calls make room
    #[arg(long, env = "QUOTA_STORED_BYTES", default_value = "2Gi", value_parser = parse_size)]
    pub(super) quota_stored_bytes: u64,
    /// The size of a function's code and dependencies once they are unpacked, and on one machine of all that a tenant's
    /// workers use [default: four times --quota-stored-bytes, and at least 64Mi]
    #[arg(long, env = "QUOTA_UNPACKED_BYTES", value_parser = parse_size)]
    quota_unpacked_bytes: Option<u64>,
    /// A tenant's finished jobs, besides the failed ones that are kept; the oldest make room for new ones
    #[arg(long, env = "QUOTA_JOBS", default_value_t = 200)]
    pub(super) quota_jobs: u64,
    /// A tenant's jobs that have not finished; more get 403
    #[arg(long, env = "QUOTA_WAITING_JOBS", default_value_t = 10_000)]
    pub(super) quota_waiting_jobs: u64,
    /// The size of a tenant's finished jobs with their results; the oldest make room, and failed ones go last. The events
    /// of its waiting jobs may take as much again
    #[arg(long, env = "QUOTA_JOB_BYTES", default_value = "1Gi", value_parser = parse_size)]
    pub(super) quota_job_bytes: u64,
}

/// The object store, for any client.
pub struct S3Access {
    pub endpoint: String,
    pub region: String,
    pub bucket: String,
    /// Empty, or with no `/` at either end.
    pub prefix: String,
    pub key_id: String,
    pub secret: String,
    /// As PEM; it may be empty.
    pub authorities: String,
}

impl S3Access {
    pub fn url_of(&self, key: &str) -> String {
        let parts = [&*self.bucket, &self.prefix, key];
        format!("s3://{}", parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"))
    }
}

impl RecordsSettings {
    /// Whether any records are outside the data folder.
    pub fn is_elsewhere(&self) -> bool {
        self.database_url.is_some() || self.object_store_url.is_some()
    }

    /// The same, but with the records in the data folder.
    pub fn in_data_folder(&self) -> Self {
        Self { database_url: None, object_store_url: None, ..self.clone() }
    }

    /// `None` for a folder.
    pub fn s3(&self) -> anyhow::Result<Option<S3Access>> {
        let Some(url) = &self.object_store_url else { return Ok(None) };
        let location = url.strip_prefix("s3://").unwrap_or_default();
        let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
        ensure!(!bucket.is_empty() && !bucket.contains('@'), "--object-store-url must look like s3://bucket/prefix");
        // Without keys, a client would ask the cloud's instance metadata service for some.
        let (Some(endpoint), Some(id), Some(secret)) =
            (&self.s3_endpoint, &self.s3_access_key_id, &self.s3_secret_access_key)
        else {
            anyhow::bail!("--object-store-url also needs --s3-endpoint, --s3-access-key-id and --s3-secret-access-key");
        };
        let is_http = url::Url::parse(endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        ensure!(is_http, "--s3-endpoint must look like https://s3.example.com");
        Ok(Some(S3Access {
            endpoint: endpoint.trim_end_matches('/').into(),
            region: self.s3_region.clone(),
            bucket: bucket.into(),
            prefix: prefix.trim_matches('/').into(),
            key_id: id.0.trim().into(),
            secret: secret.0.trim().into(),
            authorities: self
                .s3_ca_file
                .as_deref()
                .map(|path| read_authorities("--s3-ca-file", path))
                .transpose()?
                .unwrap_or_default(),
        }))
    }

    /// `None` for SQLite.
    pub(super) fn postgres(&self) -> anyhow::Result<Option<(&str, Trust<'_>)>> {
        let Some(url) = self.database_url.as_ref().map(|url| url.0.trim()) else { return Ok(None) };
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "--database-url must look like postgres://user:password@host/database"
        );
        let trust =
            Trust { ca_file: self.database_ca_file.as_deref(), allow_unverified: self.allow_unverified_database };
        Ok(Some((url, trust)))
    }

    /// The least is room for a few Go programs.
    pub(super) fn unpacked_bytes(&self) -> u64 {
        self.quota_unpacked_bytes.unwrap_or(self.quota_stored_bytes.saturating_mul(4).max(64 << 20))
    }
}

/// A setting that `Debug` does not show.
#[derive(Clone)]
pub(super) struct Redacted(pub String);

impl FromStr for Redacted {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.into()))
    }
}

impl fmt::Debug for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}
