//! The port where adapters tell of calls that Fission's timer made. Tenants' code can reach it, and nothing else of ours.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{any::Any, collections::HashMap, time::Duration};

use actix_web::dev::{Extensions, Server, ServerHandle};
use actix_web::http::{KeepAlive, StatusCode};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::engine::{Listener, Report, frame};
use crate::error::{Code, Error, Result};

/// Room for a full log with every byte escaped, and a trace.
const BODY_LIMIT: usize = 512 * 1024;
const BODY_DEADLINE: Duration = Duration::from_secs(5);
const CONNECTIONS: usize = 256;
/// A pod sends one report at a time, and must not be able to crowd out the others.
const CONNECTIONS_PER_SOURCE: usize = 8;

/// Serves until dropped. A port that is taken is tried again, and `is_listening` says how it stands.
pub async fn serve(address: SocketAddr, listener: Arc<dyn Listener>, is_listening: &AtomicBool) {
    loop {
        match start(address, listener.clone()) {
            Ok(server) => {
                let _stop = StopOnDrop(server.handle());
                is_listening.store(true, Ordering::Relaxed);
                let ended = tokio::spawn(server).await;
                is_listening.store(false, Ordering::Relaxed);
                tracing::error!(?ended, "the report port closed");
            }
            Err(error) => tracing::error!(%address, %error, "cannot listen for reports; see --report-listen"),
        }
        sleep(Duration::from_secs(5)).await;
    }
}

fn start(address: SocketAddr, listener: Arc<dyn Listener>) -> std::io::Result<Server> {
    let listener = web::Data::from(listener);
    let app =
        move || App::new().app_data(listener.clone()).route("/report/{namespace}/{function}", web::post().to(receive));
    let server = HttpServer::new(app).workers(1).max_connections(CONNECTIONS).keep_alive(KeepAlive::Disabled);
    let sources = Mutex::default();
    let admit = move |connection: &dyn Any, data: &mut Extensions| {
        let Some(stream) = connection.downcast_ref::<TcpStream>() else { return };
        if let Some(seat) = stream.peer_addr().ok().and_then(|peer| seat(&sources, peer.ip())) {
            data.insert(seat);
        } else {
            rustix::net::shutdown(stream, rustix::net::Shutdown::Both).ok();
        }
    };
    Ok(server.on_connect(admit).disable_signals().bind(address)?.run())
}

/// Counts as one of the source's connections while it is held; `None` if that has enough.
fn seat(sources: &Mutex<HashMap<IpAddr, Arc<()>>>, source: IpAddr) -> Option<Arc<()>> {
    let mut sources = sources.lock();
    sources.retain(|_, seats| Arc::strong_count(seats) > 1);
    let seats = sources.entry(source).or_default();
    (Arc::strong_count(seats) <= CONNECTIONS_PER_SOURCE).then(|| seats.clone())
}

async fn receive(request: HttpRequest, body: web::Payload, listener: web::Data<dyn Listener>) -> HttpResponse {
    let (path, key) = (request.match_info(), request.headers().get("x-console-report-key"));
    let reported = async {
        let key = key.and_then(|key| key.to_str().ok()).ok_or_else(|| Error::unauthorized("no report key"))?;
        listener.report(&path["namespace"], &path["function"], key, read(body).await?).await
    };
    match reported.await {
        Ok(()) => HttpResponse::NoContent().finish(),
        Err(error) => HttpResponse::build(StatusCode::from_u16(error.code.status()).unwrap_or(StatusCode::BAD_REQUEST))
            .json(serde_json::json!({"error": error.message, "code": error.code.as_str()})),
    }
}

async fn read(body: web::Payload) -> Result<Report> {
    let body = timeout(BODY_DEADLINE, body.to_bytes_limited(BODY_LIMIT))
        .await
        .map_err(|_| Error::new(Code::RequestTimeout, "the report did not arrive in time"))?
        .map_err(|_| Error::too_large("the report", BODY_LIMIT as u64))?
        .map_err(|_| Error::invalid("the report was cut short"))?;
    let report: Report =
        serde_json::from_slice(&body).map_err(|error| Error::invalid(format!("bad report: {error}")))?;
    Ok(Report { logs: frame::cap_logs(report.logs.as_bytes()), error: report.error.map(frame::cap_failure), ..report })
}

struct StopOnDrop(ServerHandle);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        // The command is sent at once; the future would only wait for the end.
        drop(self.0.stop(false));
    }
}
