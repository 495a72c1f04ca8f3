//! The port where adapters report calls that Fission's timer made. Tenants' code can reach it, and nothing else of ours.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{any::Any, collections::HashMap, time::Duration};

use actix_web::dev::{Extensions, Server, ServerHandle};
use actix_web::http::{KeepAlive, StatusCode};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use chrono::{DateTime, Utc};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::api::Cluster;
use crate::auth::Tenant;
use crate::engine::{Listener, ScheduledRun, frame::Failure};
use crate::error::{Code, Error, Result};
use crate::supervisor::{Log, failure};
use crate::translate::WorkerConfig;

/// Enough for a full log with every byte escaped, and a trace.
const BODY_LIMIT: usize = 512 * 1024;
const BODY_DEADLINE: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 256;
/// A pod sends one report at a time, and must not be able to use up the others' connections.
const CONNECTIONS_PER_ADDRESS: usize = 8;
const LONGEST_CALL: Duration = Duration::from_secs(86_400);
const REBIND_DELAY: Duration = Duration::from_secs(5);

pub struct ReportServer {
    address: SocketAddr,
    cluster: Cluster,
    is_listening: AtomicBool,
}

impl ReportServer {
    pub fn new(address: SocketAddr, cluster: Cluster) -> Self {
        Self { address, cluster, is_listening: AtomicBool::new(false) }
    }

    pub fn is_listening(&self) -> bool {
        self.is_listening.load(Ordering::Relaxed)
    }

    /// Serves until dropped. A port that is taken is tried again.
    pub async fn run(&self, listener: Arc<dyn Listener>) {
        let address = self.address;
        let handler = web::Data::new(Handler { cluster: self.cluster.clone(), listener });
        loop {
            match bind(address, handler.clone()) {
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

fn bind(address: SocketAddr, handler: web::Data<Handler>) -> std::io::Result<Server> {
    let app =
        move || App::new().app_data(handler.clone()).route("/report/{namespace}/{function}", web::post().to(receive));
    let server = HttpServer::new(app).workers(1).max_connections(CONNECTIONS).keep_alive(KeepAlive::Disabled);
    let open = Mutex::default();
    let admit = move |connection: &dyn Any, data: &mut Extensions| {
        let Some(stream) = connection.downcast_ref::<TcpStream>() else { return };
        if let Some(permit) = stream.peer_addr().ok().and_then(|peer| connection_permit(&open, peer.ip())) {
            data.insert(permit);
        } else {
            rustix::net::shutdown(stream, rustix::net::Shutdown::Both).ok();
        }
    };
    Ok(server.on_connect(admit).disable_signals().bind(address)?.run())
}

/// Counts as one of the address's connections while it is held; `None` at the limit.
fn connection_permit(open: &Mutex<HashMap<IpAddr, Arc<()>>>, address: IpAddr) -> Option<Arc<()>> {
    let mut open = open.lock();
    open.retain(|_, permits| Arc::strong_count(permits) > 1);
    let permits = open.entry(address).or_default();
    (Arc::strong_count(permits) <= CONNECTIONS_PER_ADDRESS).then(|| permits.clone())
}

async fn receive(request: HttpRequest, body: web::Payload, handler: web::Data<Handler>) -> HttpResponse {
    match handler.record(&request, body).await {
        Ok(()) => HttpResponse::NoContent().finish(),
        Err(error) => HttpResponse::build(StatusCode::from_u16(error.code.status()).unwrap_or(StatusCode::BAD_REQUEST))
            .json(serde_json::json!({"error": error.message, "code": error.code.as_str()})),
    }
}

struct Handler {
    cluster: Cluster,
    listener: Arc<dyn Listener>,
}

impl Handler {
    async fn record(&self, request: &HttpRequest, body: web::Payload) -> Result<()> {
        let key = request.headers().get("x-console-report-key").and_then(|key| key.to_str().ok());
        let key = key.ok_or_else(|| Error::unauthorized("no report key"))?;
        let report = Report::read(body).await?;
        let (namespace, function) = (&request.match_info()["namespace"], &request.match_info()["function"]);
        let wrong_key = || Error::unauthorized("the report key is wrong");
        let tenant = self.authenticate(namespace, function, key).await?.ok_or_else(wrong_key)?;
        match self.listener.ran(&tenant, function, report.into()).await {
            Err(error) if error.code == Code::NotFound => Err(wrong_key()),
            recorded => recorded,
        }
    }

    /// The tenant, if `key` is its function's. Any pod can reach this port, so the check reads one Secret at most.
    async fn authenticate(&self, namespace: &str, function: &str, key: &str) -> Result<Option<Tenant>> {
        let Some((tenant, revision)) = self.listener.revision(namespace, function).await? else { return Ok(None) };
        let secret = self.cluster.of::<Secret>(namespace).get::<Secret>(&revision).await?;
        let report = secret.and_then(|secret| WorkerConfig::read(&secret)?.report);
        let is_valid =
            report.is_some_and(|report| verify_slices_are_equal(report.key.as_bytes(), key.as_bytes()).is_ok());
        Ok(is_valid.then_some(tenant))
    }
}

/// What an adapter sends. Tenants' code can forge it, but only for its own history.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Report {
    id: String,
    trigger: String,
    started_at_ms: f64,
    duration_ms: f64,
    status: Option<u16>,
    cold: bool,
    error: Option<Failure>,
    logs: String,
}

impl Report {
    async fn read(body: web::Payload) -> Result<Self> {
        let body = timeout(BODY_DEADLINE, body.to_bytes_limited(BODY_LIMIT))
            .await
            .map_err(|_| Error::new(Code::RequestTimeout, "the report did not arrive in time"))?
            .map_err(|_| Error::too_large("the report", BODY_LIMIT as u64))?
            .map_err(|_| Error::invalid("the report was cut short"))?;
        serde_json::from_slice(&body).map_err(|error| Error::invalid(format!("bad report: {error}")))
    }
}

impl From<Report> for ScheduledRun {
    fn from(report: Report) -> Self {
        let started_at = DateTime::from_timestamp_millis(report.started_at_ms as i64).unwrap_or_default();
        Self {
            id: report.id.parse().unwrap_or_else(|_| uuid::Uuid::now_v7()),
            trigger: report.trigger,
            started_at: started_at.min(Utc::now()),
            duration: Duration::try_from_secs_f64(report.duration_ms / 1000.0).unwrap_or_default().min(LONGEST_CALL),
            status: report.error.map_or(Ok(report.status.unwrap_or(200)), |why| Err(failure(&why.message, &why.trace))),
            logs: Log::from(&*report.logs).text(),
            cold: report.cold,
        }
    }
}

struct StopOnDrop(ServerHandle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        // The command is sent at once; the future would only wait for the end.
        drop(self.0.stop(false));
    }
}
