//! A function's settings as flags, which `deploy` and `set` share.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::cli::client::{Changes, env_changes};
use crate::cli::input;
use crate::model::{FunctionChanges, HandlerStyle, MAX_CONCURRENCY, Packaging, Ttl};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Settings (each stays as it is unless given)")]
pub struct SettingFlags {
    /// Set an environment variable. With no value, it takes this shell's, which keeps it out of your history
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// Remove an environment variable
    #[arg(long, value_name = "NAME")]
    unset_env: Vec<String>,
    /// The path under /fn, such as /items/{id}
    #[arg(long)]
    route: Option<String>,
    /// The route's HTTP methods [at first: GET,POST; for an application, all]
    #[arg(long, value_delimiter = ',')]
    methods: Option<Vec<String>>,
    /// Answer without a token, as a webhook must
    #[arg(long)]
    public: bool,
    /// Need a token again, and disable its http triggers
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
    /// app for an application; for a Node handler, fission for (context) or event for (event, context); lambda or yandex for a handler of those clouds
    #[arg(long, value_name = "STYLE")]
    pub handler_style: Option<HandlerStyle>,
    /// package; or image, which also pushes each version to the server's registry
    #[arg(long)]
    packaging: Option<Packaging>,
    /// How many calls one process takes at once [at first: 1; for an application, 256]
    #[arg(long, value_name = "CALLS", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_CONCURRENCY)))]
    concurrency: Option<u32>,
    /// The function to start when a job or a schedule's call of this one finally fails; '' for none
    #[arg(long, value_name = "FUNCTION")]
    on_failure: Option<String>,
}

#[derive(clap::Args)]
pub struct CheckFlag {
    /// Let new code take traffic without being loaded first
    #[arg(long)]
    no_check: bool,
}

impl CheckFlag {
    /// The API's `check`.
    pub fn field(&self) -> Option<bool> {
        self.no_check.then_some(false)
    }
}

impl SettingFlags {
    pub fn has_any_but_env(&self) -> bool {
        *self != Self { env: self.env.clone(), ..Self::default() }
    }

    pub fn changes(&self) -> Result<Changes> {
        let mut env_vars: BTreeMap<_, _> = self.unset_env.iter().map(|name| (name.clone(), None)).collect();
        for setting in &self.env {
            let (name, value) = input::variable(setting)?;
            env_vars.insert(name, Some(value));
        }
        let ttl = match self.ttl.as_deref().map(str::trim) {
            None => None,
            Some("never" | "") => Some(None),
            Some(text) => Some(Some(text.parse::<Ttl>().context("ttl")?)),
        };
        let function = FunctionChanges {
            description: self.description.clone(),
            handler_style: self.handler_style,
            packaging: self.packaging,
            concurrency: self.concurrency,
            // `public: true` would leave the route private if a trigger were open already.
            public_route: self.public.then_some(true),
            public: self.private.then_some(false),
            timeout: self.timeout,
            memory_mb: self.memory,
            ttl,
            on_failure: self.on_failure.clone(),
            env_vars: env_changes(env_vars)?,
            ..FunctionChanges::default()
        };
        Ok(Changes { function, route: self.route.clone(), methods: self.methods.clone() })
    }
}
