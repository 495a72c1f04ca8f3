//! A function's settings as flags, which `deploy` and `set` share.

use anyhow::{Context, Result, ensure};

use super::functions;
use crate::cli::client::publish::Changes;
use crate::cli::client::{Api, function_path};
use crate::cli::output::Format;
use crate::http::console::function_model::FunctionDetail;
use crate::model::HandlerStyle;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings (each stays as it is unless given)")]
pub struct SettingFlags {
    /// Set an environment variable. With no value, it takes this shell's, which keeps a secret out of your history
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Remove an environment variable
    #[arg(long, value_name = "NAME")]
    unset_env: Vec<String>,
    /// The path under /fn, such as /items/{id}
    #[arg(long)]
    route: Option<String>,
    /// The route's HTTP methods [at first: GET,POST]
    #[arg(long, value_delimiter = ',')]
    methods: Option<Vec<String>>,
    /// Answer without a token, as a webhook must
    #[arg(long)]
    public: bool,
    /// Need a token again
    #[arg(long, conflicts_with = "public")]
    private: bool,
    /// How long a call may take
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// How much memory a call may use
    #[arg(long, value_name = "MB", value_parser = clap::value_parser!(u32).range(1..))]
    memory: Option<u32>,
    /// Delete the function after this long, such as 15m, 12h or 2d; or never
    #[arg(long)]
    ttl: Option<String>,
    /// A note on what it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A Node handler's arguments: fission for (context), event for (event, context)
    #[arg(long, value_name = "STYLE")]
    handler_style: Option<HandlerStyle>,
}

impl SettingFlags {
    pub fn changes(&self, deployed: Option<&FunctionDetail>) -> Result<Changes> {
        // The API replaces all the variables at once.
        let mut env_vars = deployed.map(|function| function.env_vars.0.clone()).unwrap_or_default();
        env_vars.retain(|name, _| !self.unset_env.contains(name));
        for setting in &self.env {
            let (name, value) = match setting.split_once('=') {
                Some((name, value)) => (name, value.into()),
                None => {
                    let value = std::env::var(setting).ok();
                    (
                        &**setting,
                        value.with_context(|| format!("--env {setting}: this shell exports no such variable"))?,
                    )
                }
            };
            env_vars.insert(name.into(), value);
        }
        Ok(Changes {
            description: self.description.clone(),
            project: None,
            handler_style: self.handler_style,
            route: self.route.clone(),
            methods: self.methods.clone(),
            public: (self.public || self.private).then_some(self.public),
            timeout: self.timeout,
            memory_mb: self.memory,
            ttl: self.ttl.clone().map(|ttl| if ttl == "never" { String::new() } else { ttl }),
            env_vars: (!self.env.is_empty() || !self.unset_env.is_empty()).then_some(env_vars),
        })
    }
}

#[derive(clap::Args)]
pub struct Set {
    /// The function
    name: String,
    #[command(flatten)]
    settings: SettingFlags,
}

impl Set {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        let deployed: FunctionDetail = api.get(&function_path(&self.name, "")).await?;
        let changes = self.settings.changes(Some(&deployed))?;
        ensure!(changes != Changes::default(), "no setting was given; `fission-console set --help` lists them");
        let changed = api.change(&self.name, &changes).await?;
        format.show(&functions::summary(&changed), |_| functions::describe(&changed));
        Ok(())
    }
}
