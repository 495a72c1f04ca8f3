//! `keys`.

use anyhow::Result;
use chrono::Utc;
use reqwest::Method;
use serde_json::json;

use crate::auth::Key;
use crate::cli::client::{Api, object_path};
use crate::cli::output::{self, Format, relative};
use crate::wire::KeyCreated;

const KEYS: &str = "/v1/keys";

#[derive(clap::Args)]
pub struct Keys {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key, and print it this once
    Create {
        /// What it is for, such as ci
        name: String,
        /// What it may do. deploy includes read
        #[arg(long, short, required = true, value_delimiter = ',', value_parser = ["read", "invoke", "deploy", "state"])]
        scopes: Vec<String>,
        /// The only functions that it may use [default: all]
        #[arg(long, value_delimiter = ',', value_name = "NAMES")]
        functions: Option<Vec<String>>,
        /// How long it is good for, such as 12h or 90d [default: until it is revoked]
        #[arg(long)]
        ttl: Option<String>,
    },
    /// List keys, with when each was last used (the default)
    #[command(visible_alias = "ls")]
    List,
    /// Revoke a key
    #[command(visible_alias = "rm")]
    Revoke {
        /// The key's name
        name: String,
    },
}

impl Keys {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        match self.action.unwrap_or(Action::List) {
            Action::Create { name, scopes, functions, ttl } => {
                let fields = json!({"name": name, "scopes": scopes, "functions": functions, "ttl": ttl});
                let created: KeyCreated = api.write(Method::POST, KEYS, &fields).await?;
                output::note(format!("Made the key {name}. Use it as CONSOLE_TOKEN; it is not shown again."));
                format.show(&created, |created| output::print(&created.key));
            }
            Action::List => format.show(&api.get::<Vec<Key>>(KEYS).await?, |keys| list(keys)),
            Action::Revoke { name } => {
                api.delete(&object_path(KEYS, &name, "")).await?;
                format
                    .show(&json!({"name": name, "revoked": true}), |_| output::note(format!("Revoked the key {name}")));
            }
        }
        Ok(())
    }
}

fn list(keys: &[Key]) {
    if keys.is_empty() {
        return output::note("No keys yet. Try: fission-console keys create ci --scopes deploy");
    }
    let rows = keys.iter().map(|key| {
        let expires = match key.expires_at {
            None => "never".into(),
            Some(end) if end <= Utc::now() => "expired".into(),
            Some(end) => relative(end),
        };
        [
            key.name.clone(),
            key.scopes.iter().map(ToString::to_string).collect::<Vec<_>>().join(","),
            key.functions.as_ref().map_or("(all)".into(), |names| names.join(",")),
            relative(key.created_at),
            key.last_used_at.map_or("never".into(), relative),
            expires,
        ]
    });
    output::titled_table(["NAME", "SCOPES", "FUNCTIONS", "MADE", "LAST USED", "EXPIRES"], rows);
}
