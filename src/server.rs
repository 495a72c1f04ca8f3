//! Puts the parts together, serves until told to stop, and shuts down gracefully.

use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::{io::Write, net::SocketAddr, net::TcpListener, time::Duration};

use actix_web::{App, HttpServer, dev::Server};
use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use crate::auth::{Authenticator, Tenant};
use crate::descriptors::{self, Connections};
use crate::engine::fission::{self, KanikoAccess};
use crate::engine::local::{self, runner::Host, runner::Policy};
use crate::engine::{Engine, FunctionRoutes};
use crate::http::{self, AppState};
use crate::images::Registry;
use crate::records::Records;
use crate::service::Service;
use crate::settings::{EngineKind, Settings};
use crate::translate::PodSettings;

/// Longer than load balancers keep an idle connection, so that they never send on one that we are closing.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// For requests other than calls, such as a deploy in the middle of its build.
const SHUTDOWN_SECONDS: u64 = 60;
/// For a worker to load before its call, and to run its shutdown hooks after it.
const DRAIN_MARGIN: Duration = Duration::from_secs(30);

pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop_signal = async || tokio::select! { _ = terminate.recv() => (), _ = interrupt.recv() => () };

    let _lock = local::lock_data_dir(&settings.data_dir()?)?;
    crate::trace::start()?;
    let service = assemble(&settings).await?;
    let reserved = match settings.engine {
        EngineKind::Local => descriptors::of_local_engine(settings.runner.workers()),
        EngineKind::Fission => fission::report_connections(),
    };
    let connections = Connections::new(settings.http.max_connections as usize, reserved);
    let state = AppState::new(service.clone(), settings.http.clone(), connections.clone());
    service.set_function_routes(http::function_routes(state.clone()));
    let shared = state.clone();
    let (threads, stall_timeout) = (std::thread::available_parallelism()?.get(), settings.http.client_stall_timeout);
    let server = HttpServer::new(move || http::app(shared.clone()))
        .workers(threads)
        .max_connections(connections.max.div_ceil(threads))
        .on_connect(move |connection, data| {
            data.insert(connections.add());
            drop_when_stalled(connection, stall_timeout);
        })
        // The default of 5 s also counts the time in which a busy server has not looked at the connection.
        .client_request_timeout(stall_timeout)
        .keep_alive(KEEP_ALIVE)
        .tcp_nodelay(true)
        // Or a caller that has left would keep its stream running until the next write fails.
        .h1_allow_half_closed(false)
        .shutdown_timeout(SHUTDOWN_SECONDS)
        .disable_signals()
        .bind(settings.http.listen)
        .with_context(|| format!("cannot listen on {}; choose another address with --listen", settings.http.listen))?;
    let address = server.addrs()[0];
    let servers = [Some(server.run()), settings.http.metrics_listen.map(metrics_server).transpose()?];
    let handles: Vec<_> = servers.iter().flatten().map(Server::handle).collect();
    let serving = futures_util::future::try_join_all(servers.into_iter().flatten());
    let background = tokio::spawn(service.clone().run());
    tokio::spawn(crate::sandbox::trim_heap_periodically());
    announce(&settings, &service, address);

    let stopping = async {
        stop_signal().await;
        tracing::info!("stopping once running calls have ended; a second signal stops at once");
        state.ready.store(false, Relaxed);
        let drained = async {
            tokio::time::sleep(settings.drain_delay).await;
            // Every call that is running has ended by then, but a queue may never empty.
            let deadline = Duration::from_secs(settings.limits.max_timeout.into()) + DRAIN_MARGIN;
            tokio::time::timeout(deadline, service.calls.drain()).await.ok();
            futures_util::future::join_all(handles.iter().map(|handle| handle.stop(true))).await;
        };
        tokio::select! { () = drained => (), () = stop_signal() => () }
    };
    let ended = tokio::select! {
        served = serving => served.map(drop).context("the listener failed"),
        () = stopping => Ok(()),
        fault = background => Err(anyhow::anyhow!("the background work ended: {fault:?}")),
    };
    service.calls.flush().await;
    tokio::task::spawn_blocking(crate::trace::stop).await?;
    ended
}

async fn assemble(settings: &Settings) -> anyhow::Result<Arc<Service>> {
    let (data_dir, profiles, private) = (settings.data_dir()?, settings.profiles(), settings.http.is_private());
    let mut pod_settings = settings.pod_settings(profiles.clone())?;
    settings.http.check()?;
    let fits = settings.limits.max_body <= settings.http.max_buffered / http::TENANT_SHARES;
    anyhow::ensure!(fits, "--max-buffered must be at least {} times --max-body", http::TENANT_SHARES);
    let registries = settings.images.access()?;
    let registry = Registry::new(&registries)?;
    let records = Records::open(&settings.records, &data_dir, profiles.clone()).await?;
    records.check_migrated(&data_dir).await?;
    records.recover_usage(&data_dir)?;
    let (egress, queue) = (settings.function_egress.clone(), settings.limits.queue());
    let engine = match settings.engine {
        EngineKind::Local => {
            let policy = Policy { private, checks_jwts: settings.auth.checks_jwts(), egress };
            let sizes = pod_settings.clone();
            let workers_per_function =
                Box::new(move |namespace: &str| sizes.max_pods(namespace, sizes.default_memory_mb));
            let unpacked_quota = records.unpacked_quota();
            local::start(
                &settings.runner,
                Host { data_dir, policy, profiles, queue, workers_per_function, unpacked_quota },
            )
            .await?
        }
        EngineKind::Fission => {
            if pod_settings.trigger_host.is_none() {
                pod_settings.trigger_host = Some(records.trigger_host().await);
            }
            let kaniko = match settings.images.registry {
                Some(_) => {
                    let s3 = settings.records.s3()?;
                    Some(KanikoAccess {
                        registries,
                        s3: s3.context("--registry needs --object-store-url on this engine")?,
                    })
                }
                None => None,
            };
            fission::connect(&settings.fission, &pod_settings, &profiles, queue, egress, kaniko).await?
        }
    };
    service(settings, private, engine, records, registry, pod_settings)
}

/// For the operator's commands, beside a running server or without one. It runs nothing, and nobody signs in to it.
pub async fn assemble_for_operator(settings: &Settings) -> anyhow::Result<Arc<Service>> {
    let (data_dir, profiles) = (settings.data_dir()?, settings.profiles());
    let pod_settings = settings.pod_settings(profiles.clone())?;
    let engine = match settings.engine {
        EngineKind::Local => local::open_for_operator(&data_dir, profiles.clone()).await?,
        EngineKind::Fission => {
            let (queue, egress) = (settings.limits.queue(), settings.function_egress.clone());
            fission::connect(&settings.fission, &pod_settings, &profiles, queue, egress, None).await?
        }
    };
    let records = Records::open_existing(&settings.records, &data_dir, profiles).await?;
    service(settings, true, engine, records, Registry::new(&settings.images.access()?)?, pod_settings)
}

/// For `run`: the routes of a key-value store in a new data folder, and its one tenant. It has no port, and runs nothing.
pub async fn assemble_state(settings: &Settings) -> anyhow::Result<(FunctionRoutes, Tenant)> {
    let (data_dir, profiles) = (settings.data_dir()?, settings.profiles());
    let engine = local::open_without_runner(&data_dir, profiles.clone()).await?;
    let records = Records::open(&settings.records, &data_dir, profiles.clone()).await?;
    let registry = Registry::new(&settings.images.access()?)?;
    let service = service(settings, true, engine, records.clone(), registry, settings.pod_settings(profiles)?)?;
    let tenant = service.tenants.grant("developer").await?.tenant;
    // It deletes the keys that have expired.
    tokio::spawn(async move { records.run().await });
    Ok((http::state_routes(AppState::new(service, settings.http.clone(), Connections::new(1, 0))), tenant))
}

fn service(
    settings: &Settings,
    private: bool,
    engine: Engine,
    records: Records,
    registry: Registry,
    pod_settings: PodSettings,
) -> anyhow::Result<Arc<Service>> {
    let (idle, tenants, profiles) = (settings.limits.demo_tenant_idle, engine.tenants.clone(), engine.profiles.clone());
    let auth = Authenticator::new(&settings.auth, private, idle, tenants, profiles)?;
    Ok(Service::new(auth, engine, records, registry, settings.images.clone(), pod_settings, settings.limits.clone()))
}

/// Has the kernel close a connection whose client takes nothing of its answer: actix would wait for ever.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn drop_when_stalled(connection: &dyn std::any::Any, stall_timeout: Duration) {
    #[cfg(target_os = "linux")]
    if let Some(socket) = connection.downcast_ref::<tokio::net::TcpStream>() {
        rustix::net::sockopt::set_tcp_user_timeout(socket, stall_timeout.as_millis().try_into().unwrap_or(u32::MAX))
            .ok();
    }
}

fn metrics_server(address: SocketAddr) -> anyhow::Result<Server> {
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address} (--metrics-listen)"))?;
    let server = HttpServer::new(|| App::new().service(http::operations::metrics));
    Ok(server.workers(1).shutdown_timeout(1).disable_signals().listen(listener)?.run())
}

fn announce(settings: &Settings, service: &Service, address: SocketAddr) {
    let local = format!("http://{}", address.to_string().replace("0.0.0.0", "localhost"));
    let base = settings.http.public_url.as_ref().map_or(local, |url| url.as_str().trim_end_matches('/').into());
    let token = if service.tenants.demo_logins() { "dev-user-1" } else { "YOUR-TOKEN" };
    let mut text = format!(
        "fission-console {} listening on http://{address}\n\nOpen {base}/console/ or try:\n\n  \
         curl {base}/console/api/functions -H 'X-Auth-Token: {token}' \\\n    \
         -d '{{\"name\": \"hello\", \"language\": \"python\", \"code\": \"def main(event, context): return \\\"hello world\\\"\"}}'\n  \
         curl {base}/console/api/functions/hello/invoke -H 'X-Auth-Token: {token}' -d '{{}}'\n\n",
        env!("CARGO_PKG_VERSION"),
    );
    for language in crate::model::Language::ALL {
        if let Err(error) = service.languages.runtime_version(language) {
            text += &format!("Unavailable: {language}: {error}\n");
        }
    }
    // A closed standard output is no reason not to serve.
    std::io::stdout().write_all(text.as_bytes()).ok();
    // In a unit with Type=notify, `systemctl start` waits for this.
    if let Some(systemd) = std::env::var_os("NOTIFY_SOCKET") {
        std::os::unix::net::UnixDatagram::unbound().and_then(|socket| socket.send_to(b"READY=1", systemd)).ok();
    }
}
