//! `kv`.

use anyhow::Result;
use reqwest::{Method, RequestBuilder, header};
use serde_json::json;

use crate::cli::client::{Api, object_path};
use crate::cli::input;
use crate::cli::output::{self, Format, relative};
use crate::model::StateKey;
use crate::records::StateEntry;
use crate::wire::StateSum;

const KV: &str = "/v1/kv";
const PAGE: usize = 1000;

#[derive(clap::Args)]
pub struct Kv {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a value, as it is stored
    Get {
        /// The key
        key: StateKey,
    },
    /// Store a value. `context.kv` reads JSON, so a text for it needs its quotes
    Put {
        /// The key
        key: StateKey,
        /// The value, @FILE, or @- for standard input
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// How long it is kept, such as 30s, 12h or 2d [default: until it is deleted]
        #[arg(long)]
        ttl: Option<String>,
        /// Fail if the key exists
        #[arg(long, conflicts_with = "if_match")]
        if_absent: bool,
        /// Fail unless the value has this ETag, which `--json` shows
        #[arg(long, value_name = "ETAG")]
        if_match: Option<String>,
    },
    /// Add to a number, and print the sum
    Add {
        /// The key. If it does not exist, it counts as 0
        key: StateKey,
        /// It may be negative
        #[arg(default_value_t = 1, allow_negative_numbers = true)]
        amount: i64,
        /// How long the key is kept, if this makes it
        #[arg(long)]
        ttl: Option<String>,
    },
    /// List keys, in the order of their bytes
    #[command(visible_alias = "ls")]
    List {
        /// Only those that begin with this
        prefix: Option<String>,
        /// The most keys to show
        #[arg(long, short = 'n', default_value_t = PAGE)]
        limit: usize,
    },
    /// Delete a key
    #[command(visible_alias = "rm")]
    Delete {
        /// The key
        key: StateKey,
    },
}

impl Kv {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        match self.action {
            Action::Get { key } => {
                let (etag, bytes) = api.tagged_bytes(|| request(api, Method::GET, &key, None)).await?;
                // As in a function's source, what is not text is `null`.
                let shown = json!({"key": key.as_str(), "etag": etag, "value": str::from_utf8(&bytes).ok()});
                format.show(&shown, |_| output::print_bytes(&bytes));
            }
            Action::Put { key, value, ttl, if_absent, if_match } => {
                let value = input::text_or_file(&value)?;
                let put = || {
                    let put = request(api, Method::PUT, &key, ttl.as_deref()).body(value.clone());
                    match &if_match {
                        Some(etag) => put.header(header::IF_MATCH, format!("\"{}\"", etag.trim_matches('"'))),
                        None if if_absent => put.header(header::IF_NONE_MATCH, "*"),
                        None => put,
                    }
                };
                let (etag, _) = api.tagged_bytes(put).await?;
                let key = key.as_str();
                format.show(&json!({"key": key, "etag": etag}), |_| output::note(format!("Stored {key}")));
            }
            Action::Add { key, amount, ttl } => {
                let add = || request(api, Method::POST, &key, ttl.as_deref()).json(&json!({"add": amount}));
                format.show(&api.fetch::<StateSum>(add).await?, |sum| output::print(sum.value.to_string()));
            }
            Action::List { prefix, limit } => {
                // One more tells whether these are all.
                let mut entries = first_entries(api, &prefix.unwrap_or_default(), limit.saturating_add(1)).await?;
                let has_more = entries.len() > limit;
                entries.truncate(limit);
                format.show(&entries, |entries| list(entries));
                if has_more {
                    output::note("There are more keys; give a longer prefix, or a larger --limit.");
                }
            }
            Action::Delete { key } => {
                let key = key.as_str();
                api.delete(&object_path(KV, key, "")).await?;
                format.show(&json!({"key": key, "deleted": true}), |_| output::note(format!("Deleted {key}")));
            }
        }
        Ok(())
    }
}

fn request(api: &Api, method: Method, key: &StateKey, ttl: Option<&str>) -> RequestBuilder {
    api.request(method, &object_path(KV, key.as_str(), "")).query(ttl.map(|ttl| ("ttl", ttl)).as_slice())
}

async fn first_entries(api: &Api, prefix: &str, count: usize) -> Result<Vec<StateEntry>> {
    let mut entries = Vec::<StateEntry>::new();
    loop {
        let (limit, after) = (PAGE.min(count - entries.len()), entries.last().map(|entry| &entry.key));
        let query = json!({"prefix": prefix, "after": after, "limit": limit});
        let page: Vec<StateEntry> = api.query(KV, &[&query]).await?;
        let is_last = page.len() < limit;
        entries.extend(page);
        if is_last || entries.len() >= count {
            return Ok(entries);
        }
    }
}

fn list(entries: &[StateEntry]) {
    if entries.is_empty() {
        return output::note("No such keys. Try: fission-console kv add visits");
    }
    let rows = entries
        .iter()
        .map(|entry| [entry.key.clone(), entry.size.to_string(), entry.expires_at.map_or("never".into(), relative)]);
    output::titled_table(["KEY", "BYTES", "EXPIRES"], rows);
}
