//! The main process of a function's image, which needs nothing but its arguments and its environment.

use std::net::{IpAddr, SocketAddr};
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail};
use clap::value_parser;
use fission_console_model::{
    DEFAULT_MEMORY_MB, DEFAULT_TIMEOUT, FunctionChanges, HandlerStyle, Language, is_identifier, parse_size,
};
use fission_console_supervisor::{Progress, Sessions};
use serde_json::json;

use crate::function::Function;
use crate::launcher::{self, CONFIG_VARIABLE, Launcher};
use crate::plain::Public;
use crate::server::{self, Callers};

/// Where an image has its function.
pub const ROOT: &str = "/app/function";
pub const PORT: u16 = 8080;
pub const MEMORY_VARIABLE: &str = "FUNCTION_MEMORY_MB";

/// What belongs to a version, and so is in its image.
#[derive(Clone, clap::Args)]
pub struct Entry {
    /// The function's name
    #[arg(long)]
    pub name: String,
    #[arg(long)]
    pub style: HandlerStyle,
    /// The entrypoint's file
    #[arg(long)]
    pub file: String,
    /// The name in it
    #[arg(long)]
    pub symbol: String,
    #[arg(long)]
    pub named_export: bool,
}

impl Entry {
    /// An image's `CMD`.
    pub fn arguments(&self) -> Vec<String> {
        let Self { name, style, file, symbol, named_export } = self;
        let values = [("name", name), ("style", &style.to_string()), ("file", file), ("symbol", symbol)];
        let values = values.map(|(flag, value)| format!("--{flag}={value}"));
        values.into_iter().chain(named_export.then(|| "--named-export".into())).collect()
    }
}

#[derive(clap::Args)]
pub(crate) struct Settings {
    language: Language,
    #[command(flatten)]
    entry: Entry,
    #[arg(long, env = "PORT", default_value_t = PORT)]
    port: u16,
    /// The address to listen on
    #[arg(long, env = "FUNCTION_ADDRESS", default_value = "0.0.0.0")]
    address: IpAddr,
    /// Seconds that a call may take
    #[arg(long, env = "FUNCTION_TIMEOUT", default_value_t = DEFAULT_TIMEOUT, value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
    #[arg(long, env = MEMORY_VARIABLE, default_value_t = DEFAULT_MEMORY_MB, value_parser = value_parser!(u32).range(32..))]
    memory_mb: u32,
    /// How many calls it takes at once [default: 1; for an application, 256]
    #[arg(long, env = "FUNCTION_CONCURRENCY")]
    concurrency: Option<u32>,
    /// The largest body of a request
    #[arg(long, env = "FUNCTION_MAX_BODY", default_value = "32Mi", value_parser = parse_size)]
    max_body: u64,
    /// Only a proxy can reach it, so believe X-Forwarded-*
    #[arg(long, env = "FUNCTION_BEHIND_PROXY")]
    behind_proxy: bool,
    #[arg(long, env = "CONSOLE_AGENT_ROOT", default_value = ROOT, hide = true)]
    root: String,
    #[arg(long, env = "CONSOLE_AGENT_LIBRARIES", default_value = "/app/libraries", hide = true)]
    libraries: PathBuf,
}

pub(crate) async fn run(settings: Settings) -> Result<()> {
    let Settings { language, entry, memory_mb, concurrency, root, libraries, .. } = settings;
    let listen = SocketAddr::new(settings.address, settings.port);
    let launcher = Arc::new(Launcher::new(language, memory_mb, libraries).context("cannot write to TMPDIR")?);
    if let Ok(config) = std::env::var(CONFIG_VARIABLE) {
        let function = Function::new(launcher, root, config, None)?;
        return server::run(listen, Callers::Fission, function.into()).await;
    }
    FunctionChanges { concurrency, ..FunctionChanges::default() }.check_for(Some(language))?;
    // The worker inherits the variables, but PHP's `$_ENV` has only those that it is told of.
    let told = launcher::inherited().filter(|(name, _)| language == Language::Php && is_identifier(name));
    let env: BTreeMap<_, _> = told.filter_map(|(name, value)| Some((name, value.into_string().ok()?))).collect();
    let config = json!({
        "revision": "",
        "function_name": entry.name,
        "file": entry.file,
        "symbol": entry.symbol,
        "named_export": entry.named_export,
        "handler_style": entry.style,
        "concurrency": concurrency.unwrap_or(entry.style.default_concurrency(Some(language))),
        "timeout_ms": u64::from(settings.timeout) * 1000,
        "env": env,
    });
    let (function, progress) =
        (Function::new(launcher, root, config.to_string(), Some(Sessions::default()))?, Progress::default());
    // Before the port opens, so that whatever runs the container sees it fail.
    if let Err(error) = function.load(&progress).await {
        eprintln!("{}{}", progress.lock().log.text(), error.log());
        bail!("the function does not load: {}", error.message);
    }
    let public = Public { max_body: settings.max_body, is_behind_proxy: settings.behind_proxy, route: None };
    server::run(listen, Callers::Anyone(public), function.into()).await
}
