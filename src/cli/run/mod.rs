//! `run`: serves a function on this machine, with no server and no sandbox, and loads it again at each save.
//!
//! `target` says which function is meant, `layout` where its files run from, and `dependencies` what this machine has
//! installed for it. The agent serves it, as it does an image's function, and `state` is its key-value store.

mod code;
mod dependencies;
mod go;
mod layout;
mod state;
mod target;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use super::files::{Watch, Watched};
use super::output;
use super::project::ProjectArgs;
use crate::agent::local::{self, LocalFunction, LocalProcess, LocalServer, SocketHandler};
use crate::engine::local::runner::Programs;
use crate::model::{FunctionChanges, HandlerStyle, Language, MAX_CONCURRENCY};
use crate::translate::WorkerConfig;
use code::Code;
use dependencies::Installed;
use target::Target;

#[derive(clap::Args)]
#[command(mut_arg("path", |path| path.help("A source file, a folder or a zip; or a function that console.toml lists")))]
pub struct Run {
    #[command(flatten)]
    project: ProjectArgs,
    /// Set a variable. With a console.toml, a word with no `=` picks an environment
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// app for an application; else fission, event, lambda or yandex [default: from the files]
    #[arg(long, value_name = "STYLE")]
    handler_style: Option<HandlerStyle>,
    /// How many calls it takes at once [default: 1; for an application, 256]
    #[arg(long, value_name = "CALLS", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_CONCURRENCY)))]
    concurrency: Option<u32>,
    /// The port to listen on; 0 takes a free one
    #[arg(long, short, default_value_t = 8080)]
    port: u16,
    /// The address to listen on. Whoever reaches it can call the function
    #[arg(long, default_value = "127.0.0.1")]
    address: IpAddr,
    /// Open Node's inspector on this port of 127.0.0.1 [default: 9229]
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true, default_missing_value = "9229")]
    inspect: Option<u16>,
    /// The same, and wait for a debugger before the code loads
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true, default_missing_value = "9229")]
    #[arg(conflicts_with = "inspect")]
    inspect_brk: Option<u16>,
    #[command(flatten, next_help_heading = "Interpreters")]
    programs: Programs,
}

/// What outlasts a reload.
struct Session {
    server: LocalServer,
    state: SocketHandler,
    scratch: TempDir,
}

impl Run {
    pub async fn run(self) -> Result<()> {
        let (mut interrupt, mut terminate, mut hangup) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        let target = Target::find(&self)?;
        let scratch = tempfile::Builder::new().prefix("fission-run-").tempdir().context("cannot write to TMPDIR")?;
        let server = LocalServer::bind(SocketAddr::new(self.address, self.port))
            .map_err(|error| anyhow::anyhow!("{error:#}; choose another --port or --address"))?;
        if !self.address.is_loopback() {
            output::warn("other machines can call this function, with no token, and it has no sandbox");
        }
        let state = state::open(&scratch.path().join("state")).await.context("cannot make the key-value store")?;
        output::note(format!("Serving {} at http://{}; Ctrl+C stops.", target.name, server.address()));
        let session = Session { server, state, scratch };
        tokio::select! {
            () = self.serve(&session, target) => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
        session.server.unload().await;
        Ok(())
    }

    /// Never returns.
    async fn serve(&self, session: &Session, first: Target) {
        let (mut target, mut watch) = (Ok(first), Watch::new(Watched::default()));
        loop {
            if let Ok(target) = &target {
                watch.set(target.watched());
            }
            let loading = async {
                if let Err(error) = async { self.load(session, target?).await }.await {
                    session.server.refuse_calls();
                    output::report(&error.context("the function does not load"));
                    output::note("The next save tries again.");
                }
                std::future::pending().await
            };
            // A save also ends a load that waits at a breakpoint.
            let changed = tokio::select! { changed = watch.changed() => changed, never = loading => never };
            output::note(format!("Reloading: {} has changed.", changed.display()));
            session.server.unload().await;
            target = Target::find(self);
        }
    }

    async fn load(&self, Session { server, state, scratch }: &Session, target: Target) -> Result<()> {
        let code = Code::read(&target, &self.project)?;
        let Code { language, style, .. } = code;
        FunctionChanges { handler_style: Some(style), concurrency: target.concurrency, ..FunctionChanges::default() }
            .check_for(Some(language))?;
        let (options, env) = (self.interpreter_options(language)?, target.variables()?);
        let installed = Installed::find(&code, &target.folder, &self.programs)?;
        let root = code.lay_out(&target, &installed, &scratch.path().join("code")).await?;
        let config = WorkerConfig {
            function_name: target.name.clone(),
            file: code.entry.file.clone(),
            symbol: code.entry.symbol.clone(),
            named_export: code.entry.named_export,
            handler_style: style,
            concurrency: Some(target.concurrency.unwrap_or(style.default_concurrency(Some(language)))),
            timeout_ms: local::TIMEOUT.as_millis() as u64,
            env,
            ..WorkerConfig::default()
        };
        let function = LocalFunction {
            process: LocalProcess {
                language,
                memory_mb: target.memory_mb,
                environment: installed.environment()?,
                interpreter: installed.runtime.program.clone(),
                options,
                libraries: installed.runtime.libraries.clone(),
                has_bundle: installed.uses_bundler,
                scratch: scratch.path().join("workers"),
                socket_handler: state.clone(),
            },
            root: root.to_str().context("the folder's path is not UTF-8")?.into(),
            config: serde_json::to_string(&config)?,
            timeout: Duration::from_secs(target.timeout.into()),
            route: target.route.map(|route| if style.is_app() { route.with_paths_below() } else { route }),
        };
        server.load(function).await.map_err(|error| installed.with_advice(error))?;
        let version = installed.runtime.version;
        output::note(format!("Loaded {} ({language} {version}, entrypoint {})", target.name, code.entrypoint));
        Ok(())
    }

    fn interpreter_options(&self, language: Language) -> Result<Vec<String>> {
        let ports = [("--inspect", self.inspect), ("--inspect-brk", self.inspect_brk)];
        let options: Vec<_> =
            ports.iter().filter_map(|(flag, port)| Some(format!("{flag}=127.0.0.1:{}", (*port)?))).collect();
        ensure!(options.is_empty() || language == Language::Nodejs, "--inspect is for Node, and this is {language}");
        Ok(options)
    }
}
