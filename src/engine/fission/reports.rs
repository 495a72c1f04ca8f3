//! The port where agents ask about ticks, send the output that no answer carries, and pass on the requests of their
//! functions' sockets. Tenants' code can reach it, and nothing else of ours.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::{any::Any, time::Duration};

use actix_web::dev::{Extensions, Server, ServerHandle, Service};
use actix_web::http::{ConnectionType, StatusCode};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, guard, web};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use chrono::{DateTime, Utc};
use moka::sync::Cache;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::report_connections::{Connection, Connections};
use super::ticks::{self, Claimant, Ticks};
use super::{api::Cluster, lifecycle};
use crate::agent::envelope::BusyTime;
use crate::agent::report::{BODY_LIMIT, KEY_HEADER, Output, Run, SOCKET_PATH, Tick};
use crate::auth::Tenant;
use crate::engine::{Busy, FunctionIdentity, FunctionRoutes, LateOutput, Listener, ScheduledRun, Target};
use crate::error::{Code, Error, Result};
use crate::supervisor::{Log, failure};
use crate::translate::VERSION_SEPARATOR;

const REPORT_PATHS: [&str; 2] = [
    "/report/{namespace}/{function}{kind:|/tick|/output|/socket}",
    "/report/{namespace}/{function}/{check:check-[0-9a-f]+}/socket",
];
/// Of one request. An agent sends at most 33.
const MAX_OUTPUTS: usize = 64;
const BODY_DEADLINE: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 8192;
/// For a socket's connections. An agent gives up an idle one sooner.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const LONGEST_CALL: Duration = Duration::from_secs(86_400);
const REBIND_DELAY: Duration = Duration::from_secs(5);
const KEYS_KEPT: u64 = 10_000;
const KEY_KEPT_FOR: Duration = Duration::from_secs(30);

pub struct ReportServer {
    address: SocketAddr,
    cluster: Cluster,
    ticks: Arc<Ticks>,
    is_listening: AtomicBool,
    pub function_routes: OnceLock<FunctionRoutes>,
}

impl ReportServer {
    pub fn new(address: SocketAddr, cluster: Cluster, ticks: Arc<Ticks>) -> Self {
        Self { address, cluster, ticks, is_listening: AtomicBool::new(false), function_routes: OnceLock::new() }
    }

    pub fn is_listening(&self) -> bool {
        self.is_listening.load(Ordering::Relaxed)
    }

    /// Serves until dropped. A port that is taken is tried again.
    pub async fn run(&self, listener: Arc<dyn Listener>) {
        let address = self.address;
        let (cluster, ticks) = (self.cluster.clone(), self.ticks.clone());
        let connections = Connections::new(report_connections());
        let checked_keys = Cache::builder().max_capacity(KEYS_KEPT).time_to_live(KEY_KEPT_FOR).build();
        let handler = web::Data::new(Handler { cluster, ticks, listener, connections, checked_keys });
        loop {
            match bind(address, handler.clone(), self.function_routes.get().cloned()) {
                Ok(server) => {
                    let _stop = StopOnDrop(server.handle());
                    self.is_listening.store(true, Ordering::Relaxed);
                    let ended = tokio::spawn(server).await;
                    self.is_listening.store(false, Ordering::Relaxed);
                    tracing::error!(?ended, "the report port closed");
                }
                Err(error) => tracing::error!(%address, %error, "cannot listen for reports; see --report-listen"),
            }
            sleep(REBIND_DELAY).await;
        }
    }
}

fn bind(address: SocketAddr, handler: web::Data<Handler>, routes: Option<FunctionRoutes>) -> std::io::Result<Server> {
    let shared = handler.clone();
    let app = move || {
        let reports = web::resource(REPORT_PATHS)
            .guard(guard::fn_guard(|request| !request.req_data().contains::<FunctionIdentity>()))
            .route(web::post().to(receive));
        App::new()
            .app_data(shared.clone())
            .service(reports)
            .configure(|config| routes.iter().for_each(|routes| routes(config)))
            .default_service(web::to(async || HttpResponse::NotFound().force_close().finish()))
            .wrap_fn(|mut request, next| {
                if let Some(function) = request.conn_data::<Connection>().and_then(Connection::function) {
                    function.attach_to(&mut request);
                }
                next.call(request)
            })
    };
    let admit = move |connection: &dyn Any, data: &mut Extensions| {
        let Some(stream) = connection.downcast_ref::<TcpStream>() else { return };
        if let Some(admitted) = stream.peer_addr().ok().and_then(|peer| handler.connections.admit(peer.ip())) {
            data.insert(admitted);
        } else {
            rustix::net::shutdown(stream, rustix::net::Shutdown::Both).ok();
        }
    };
    let threads = std::thread::available_parallelism()?.get();
    let server = HttpServer::new(app).workers(threads).max_connections(report_connections().div_ceil(threads));
    Ok(server.keep_alive(KEEP_ALIVE).tcp_nodelay(true).on_connect(admit).disable_signals().bind(address)?.run())
}

/// How many the report port takes.
pub fn report_connections() -> usize {
    crate::descriptors::for_engine(CONNECTIONS, 1)
}

async fn receive(request: HttpRequest, body: web::Payload, handler: web::Data<Handler>) -> HttpResponse {
    let mut response = match handler.handle(&request, body).await {
        Ok(response) => response,
        Err(error) => HttpResponse::build(StatusCode::from_u16(error.code.status()).unwrap_or(StatusCode::BAD_REQUEST))
            .json(serde_json::json!({"error": error.message, "code": error.code.as_str()})),
    };
    if request.conn_data::<Connection>().and_then(Connection::function).is_none() {
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    response
}

struct Handler {
    cluster: Cluster,
    ticks: Arc<Ticks>,
    listener: Arc<dyn Listener>,
    connections: Connections,
    /// By the namespace and name of the Secret that each was found in, and its function's name.
    checked_keys: Cache<[String; 3], Digest>,
}

impl Handler {
    async fn handle(&self, request: &HttpRequest, body: web::Payload) -> Result<HttpResponse> {
        let key = request.headers().get(KEY_HEADER).and_then(|key| key.to_str().ok());
        let key = key.ok_or_else(|| Error::unauthorized("no report key"))?;
        let (body, path) = (read(body).await?, request.match_info());
        let (namespace, function) = (&path["namespace"], &path["function"]);
        let wrong_key = || Error::unauthorized("the report key is wrong");
        if let Some(check) = path.get("check") {
            let sender = self.authenticate_check(namespace, function, check, key).await?;
            return self.open_socket(request, sender.ok_or_else(wrong_key)?);
        }
        let (tenant, target) = &self.authenticate(namespace, function, key).await?.ok_or_else(wrong_key)?;
        match &path["kind"] {
            "/tick" => return Ok(HttpResponse::Ok().json(self.may_run(tenant, target, parse(&body)?).await?)),
            SOCKET_PATH => {
                return self.open_socket(request, FunctionIdentity { tenant: tenant.clone(), id: target.id });
            }
            "/output" => self.printed(tenant, target, parse(&body)?)?,
            _ => self.ran(tenant, target, parse(&body)?).await?,
        }
        Ok(HttpResponse::NoContent().finish())
    }

    fn open_socket(&self, request: &HttpRequest, function: FunctionIdentity) -> Result<HttpResponse> {
        let connection = request.conn_data().ok_or_else(|| Error::invalid("the connection was refused"))?;
        self.connections.assign(connection, function)?;
        Ok(HttpResponse::NoContent().finish())
    }

    /// The function, if `key` is its own.
    async fn authenticate(&self, namespace: &str, function: &str, key: &str) -> Result<Option<(Tenant, Target)>> {
        let Some((tenant, target)) = self.listener.target(namespace, function).await? else { return Ok(None) };
        let Some(revision) = &target.revision else { return Ok(None) };
        Ok(self.has_key(namespace, revision, &target.function, key).await?.then_some((tenant, target)))
    }

    /// The function, if `check` is a load check of it that is under way, and `key` is that check's.
    async fn authenticate_check(
        &self,
        namespace: &str,
        function: &str,
        check: &str,
        key: &str,
    ) -> Result<Option<FunctionIdentity>> {
        let name = function.split_once(VERSION_SEPARATOR).map_or(function, |(name, _)| name);
        let Some(identity) = self.listener.identity(namespace, name).await? else { return Ok(None) };
        Ok(self.has_key(namespace, check, name, key).await?.then_some(identity))
    }

    /// Whether the Secret is for `function`, and holds `key`. Any pod can reach this port, so it reads no other.
    async fn has_key(&self, namespace: &str, secret: &str, function: &str, key: &str) -> Result<bool> {
        let (source, given) = ([namespace, secret, function].map(String::from), digest(&SHA256, key.as_bytes()));
        let is_given = |checked: Digest| verify_slices_are_equal(checked.as_ref(), given.as_ref()).is_ok();
        if self.checked_keys.get(&source).is_some_and(is_given) {
            return Ok(true);
        }
        let config = lifecycle::config(&self.cluster, namespace, secret).await?;
        let report = config.filter(|config| config.function_name == function).and_then(|config| config.report);
        let is_valid = report.is_some_and(|report| is_given(digest(&SHA256, report.key.as_bytes())));
        if is_valid {
            self.checked_keys.insert(source, given);
        }
        Ok(is_valid)
    }

    async fn may_run(&self, tenant: &Tenant, target: &Target, tick: Tick) -> Result<bool> {
        let trigger = self.ticks.trigger(tenant, &tick.trigger, &target.name).await?;
        // Fission's timer may have queued the tick before the trigger got an event or retries.
        let Some(trigger) = trigger.filter(|trigger| !ticks::needs_server(trigger)) else { return Ok(false) };
        let claimant = tick.started_at_ms.map_or(Claimant::Agent, |began| Claimant::LateAgent(past_time(began)));
        if !self.listener.may_run_schedules(tenant) {
            return self.ticks.skip_past(tenant, &trigger).await.map(|()| false);
        }
        Ok(self.ticks.claim(&*self.listener, tenant, &trigger, claimant, target.timeout).await?.granted.is_some())
    }

    async fn ran(&self, tenant: &Tenant, target: &Target, run: Run) -> Result<()> {
        // First, since the agent sends a report again after a failure.
        match self.ticks.trigger(tenant, &run.trigger, &target.name).await? {
            Some(trigger) if target.agent.is_some() => self.ticks.release(tenant, &trigger, None).await?,
            Some(trigger) => self.ticks.skip_past(tenant, &trigger).await?,
            None => {}
        }
        let duration = Duration::try_from_secs_f64(run.duration_ms / 1000.0).unwrap_or_default().min(LONGEST_CALL);
        let run = ScheduledRun {
            id: run.id.parse().unwrap_or_else(|_| uuid::Uuid::now_v7()),
            trigger: run.trigger,
            started_at: past_time(run.started_at_ms),
            duration,
            busy: BusyTime::decode(&run.busy).map_or(Busy::For(duration), Busy::Shared),
            status: run.error.map_or(Ok(run.status.unwrap_or(200)), |failure| Err(failure.into())),
            logs: Log::from(&*run.logs).text(),
            cold: run.cold,
        };
        self.listener.ran(tenant, &target.name, run).await
    }

    fn printed(&self, tenant: &Tenant, target: &Target, outputs: Vec<Output>) -> Result<()> {
        if outputs.len() > MAX_OUTPUTS {
            return Err(Error::invalid(format!("a report holds the output of {MAX_OUTPUTS} calls at most")));
        }
        for Output { call, logs, error } in outputs {
            let (logs, error) = (Log::from(&*logs).text(), error.map(|error| failure(&error, "").message));
            self.listener.printed(tenant, target, LateOutput { call, logs, error });
        }
        Ok(())
    }
}

async fn read(body: web::Payload) -> Result<web::Bytes> {
    timeout(BODY_DEADLINE, body.to_bytes_limited(BODY_LIMIT))
        .await
        .map_err(|_| Error::new(Code::RequestTimeout, "the report did not arrive in time"))?
        .map_err(|_| Error::too_large("the report", BODY_LIMIT as u64))?
        .map_err(|_| Error::invalid("the report was cut short"))
}

fn parse<T: serde::de::DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(|error| Error::invalid(format!("bad report: {error}")))
}

fn past_time(milliseconds: f64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(milliseconds.max(0.0) as i64).unwrap_or_default().min(Utc::now())
}

struct StopOnDrop(ServerHandle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        // The command is sent at once; the future would only wait for the end.
        drop(self.0.stop(false));
    }
}
