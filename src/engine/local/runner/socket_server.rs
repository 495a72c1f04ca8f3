//! Serves the connections on workers' sockets. Its threads start with the first one.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use actix_http::{HttpService, KeepAlive};
use actix_web::dev::{AppConfig, Service, ServiceFactory, ServiceRequest};
use actix_web::http::header::{HeaderName, HeaderValue};
use actix_web::{App, rt};
use tokio::net::UnixStream;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::socket_connections::Admitted;
use crate::engine::{FunctionIdentity, FunctionRoutes};
use crate::supervisor::{CALL_HEADER, FunctionConnection, TRACE_HEADERS, WorkerCalls};

/// For a client to finish sending a body that has been refused, so that it can read why.
const LINGER: Duration = Duration::from_secs(1);
/// So that a connection which is never used does not count for ever.
const FIRST_REQUEST_DEADLINE: Duration = Duration::from_secs(75);

type Accepted = (FunctionConnection, FunctionIdentity, Option<Admitted>);

#[derive(Default)]
pub struct SocketServer {
    pub routes: OnceLock<FunctionRoutes>,
    threads: OnceLock<Vec<UnboundedSender<Accepted>>>,
    accepted: AtomicUsize,
}

/// The worker at a connection's other end.
struct Peer {
    identity: FunctionIdentity,
    calls: WorkerCalls,
}

impl SocketServer {
    /// `admitted` is `None` where there is only one worker, whose own limit is enough.
    pub fn serve(&self, connection: FunctionConnection, identity: FunctionIdentity, admitted: Option<Admitted>) {
        let Some(routes) = self.routes.get() else { return };
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = self.threads.get_or_init(|| (0..cores()).map(|_| start_thread(routes.clone())).collect());
        threads[self.accepted.fetch_add(1, Relaxed) % threads.len()].send((connection, identity, admitted)).ok();
    }
}

fn start_thread(routes: FunctionRoutes) -> UnboundedSender<Accepted> {
    let (sender, accepted) = mpsc::unbounded_channel();
    let thread = std::thread::Builder::new().name("function sockets".into());
    if let Err(error) = thread.spawn(move || rt::System::new().block_on(serve_all(routes, accepted))) {
        tracing::error!(%error, "cannot start a thread for functions' sockets");
    }
    sender
}

async fn serve_all(routes: FunctionRoutes, mut accepted: UnboundedReceiver<Accepted>) {
    // The hook is shown only the stream, so its peer waits here.
    let peers = Rc::new(RefCell::new(HashMap::<RawFd, Peer>::new()));
    let service = |keep_alive: KeepAlive| {
        let app = App::new().configure(|config| routes(config)).wrap_fn(|mut request, next| {
            identify(&mut request);
            next.call(request)
        });
        let arriving = peers.clone();
        let factory = HttpService::build()
            .keep_alive(keep_alive)
            .client_request_timeout(FIRST_REQUEST_DEADLINE)
            .client_disconnect_timeout(LINGER)
            .on_connect_ext(move |stream: &UnixStream, data| {
                if let Some(peer) = arriving.borrow_mut().remove(&stream.as_raw_fd()) {
                    data.insert(peer);
                }
            })
            .h1(actix_service::map_config(app, |()| AppConfig::default()));
        ServiceFactory::<(UnixStream, Option<SocketAddr>)>::new_service(&factory, ())
    };
    // A connection is kept for good, or its answer says that it closes. So no client has to guess whether a request was read.
    let (Ok(keeping), Ok(closing)) = (service(KeepAlive::Os).await, service(KeepAlive::Disabled).await) else {
        return tracing::error!("cannot serve functions' sockets");
    };
    while let Some((FunctionConnection { stream, calls, permit }, identity, admitted)) = accepted.recv().await {
        let Ok(stream) = UnixStream::from_std(stream) else { continue };
        peers.borrow_mut().insert(stream.as_raw_fd(), Peer { identity, calls });
        let service = if admitted.as_ref().is_none_or(Admitted::is_kept) { &keeping } else { &closing };
        let serving = service.call((stream, None::<SocketAddr>));
        rt::spawn(async move {
            serving.await.ok();
            drop((permit, admitted));
        });
    }
}

fn identify(request: &mut ServiceRequest) {
    let Some(Peer { identity, calls }) = request.conn_data() else { return };
    let (identity, sent) = (identity.clone(), request.headers());
    let named = sent.get(CALL_HEADER).map(HeaderValue::as_bytes);
    for (name, value) in calls.headers_for(named, sent.contains_key(TRACE_HEADERS[0])) {
        request.headers_mut().insert(HeaderName::from_static(name), value);
    }
    identity.attach_to(request);
}
