//! A request with no envelope: from Fission's triggers and command line, or from whoever calls an image. Its log goes to
//! the container's.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use fission_console_model::error::Result;
use fission_console_model::{Captures, Language, Route, is_hop_by_hop, may_send};
use fission_console_supervisor::{Body, Call, HeaderName, HeaderValue, Progress, Response, UploadKind};
use futures_util::StreamExt;
use hyper::{header, http::request::Parts};
use hyper_util::rt::TokioIo;
use tokio::{io::AsyncWriteExt, sync::oneshot, time::timeout};
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::function::Function;
use crate::request::{self, Answer, Request};

/// What replicas of release 0.1.0 still send during a rolling upgrade. It is no request that a handler should see.
const FRAME: &str = "application/vnd.fission-console.frame";
/// How often a running call's log is printed.
const LOG_INTERVAL: Duration = Duration::from_millis(250);
const TUNNEL_BUFFER: usize = 16 * 1024;

pub async fn from_fission(request: Request) -> Result<Call, Answer> {
    let (head, body) = request.into_parts();
    if head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == FRAME) {
        return Err(request::text(503, "the server is being upgraded; try again shortly"));
    }
    let mut call = to_call(&head, |name| !name.starts_with("x-console-") && name != "expect" && !is_hop_by_hop(name));
    for (name, value) in &head.headers {
        if let Some(param) = name.as_str().strip_prefix("x-fission-params-") {
            call.params.push((param.into(), String::from_utf8_lossy(value.as_bytes()).into()));
        }
    }
    request::read_body(body, &mut call, false, u64::MAX).await.map(|()| call).map_err(request::failure)
}

/// How an image treats its callers.
pub struct Public {
    pub max_body: u64,
    pub is_behind_proxy: bool,
    /// Gives calls their parameters, as on the function's own host name.
    pub route: Option<Route>,
}

impl Public {
    pub async fn serve(
        &self,
        function: Arc<Function>,
        mut request: Request,
        peer: SocketAddr,
        tasks: &TaskTracker,
    ) -> Answer {
        let is_websocket = |protocol: &header::HeaderValue| protocol.as_bytes().eq_ignore_ascii_case(b"websocket");
        let may_upgrade = function.is_app && function.language() != Language::Php;
        let upgrade = (may_upgrade && request.headers().get(header::UPGRADE).is_some_and(is_websocket))
            .then(|| hyper::upgrade::on(&mut request));
        let (head, body) = request.into_parts();
        let mut call = to_call(&head, |name| may_send(name, self.is_behind_proxy));
        self.add_origin(&head, peer, &mut call);
        self.route.as_ref().inspect(|route| add_route(route, &mut call));
        let Some(upgrade) = upgrade else {
            return match request::read_body(body, &mut call, false, self.max_body).await {
                Ok(()) => serve(function, call, tasks).await,
                Err(error) => request::failure(error),
            };
        };

        // The caller's side exists only once the function has accepted.
        let (mut to_worker, from_caller) = tokio::io::duplex(TUNNEL_BUFFER);
        let (upload, reading) = request::upload(UploadKind::WebSocket, from_caller);
        call.upload = Some(upload);
        let (mut answer, mut body) = match start(function, call, tasks).await {
            Ok(response) if response.status == 101 => (with_head(request::whole(""), &response), response.body),
            other => return to_answer(other),
        };
        tasks.spawn(async move {
            let Ok(connection) = upgrade.await else { return };
            let (mut reader, mut writer) = tokio::io::split(TokioIo::new(connection));
            let writing = async {
                while let Some(Ok(chunk)) = body.next().await {
                    writer.write_all(&chunk).await?;
                }
                writer.shutdown().await
            };
            let copying = async move { tokio::io::copy(&mut reader, &mut to_worker).await };
            tokio::select! { _ = async { tokio::join!(copying, reading) } => {}, _ = writing => {} }
        });
        answer.headers_mut().insert(header::CONNECTION, header::HeaderValue::from_static("upgrade"));
        answer.headers_mut().insert(header::UPGRADE, header::HeaderValue::from_static("websocket"));
        answer
    }

    /// Workers trust these headers.
    fn add_origin(&self, head: &Parts, peer: SocketAddr, call: &mut Call) {
        let told = |name: &str| {
            let line = head.headers.get_all(name).iter().next_back().filter(|_| self.is_behind_proxy)?;
            line.to_str().ok()?.rsplit(',').next().map(str::trim)
        };
        let host = told("x-forwarded-host").or_else(|| head.headers.get(header::HOST)?.to_str().ok());
        let peer = peer.ip().to_canonical().to_string();
        for (name, value) in [
            ("host", host.or(Some("localhost"))),
            ("x-forwarded-host", host.or(Some("localhost"))),
            ("x-forwarded-for", told("x-forwarded-for").or(Some(&peer))),
            ("x-forwarded-proto", told("x-forwarded-proto").or(Some("http"))),
            ("x-forwarded-prefix", told("x-forwarded-prefix").map(|prefix| prefix.trim_end_matches('/'))),
            ("x-fission-full-url", head.uri.path_and_query().map(|url| url.as_str())),
        ] {
            let value = value.filter(|value| !value.is_empty()).and_then(|value| HeaderValue::try_from(value).ok());
            call.headers.extend(value.map(|value| (HeaderName::from_static(name), value)));
        }
    }
}

fn add_route(route: &Route, call: &mut Call) {
    // It stands for the tenant's prefix, and no route can start with it.
    const TENANT: &str = "!";
    let Captures { params, below } = Captures::on_host([&route.under(TENANT)].into_iter(), TENANT, &call.path);
    let above = call.path.strip_suffix(&below).unwrap_or(&call.path).trim_end_matches('/');
    let prefix = (!above.is_empty()).then(|| ("x-forwarded-prefix".to_owned(), above));
    let named = params.iter().filter(|(name, _)| name != "*");
    for (name, value) in named.map(|(name, value)| (format!("x-fission-params-{name}"), &**value)).chain(prefix) {
        call.headers.extend(HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()));
    }
    (call.path, call.params) = (below, params);
}

fn to_call(head: &Parts, is_passed: impl Fn(&str) -> bool) -> Call {
    let headers = head.headers.iter().filter(|(name, _)| is_passed(name.as_str()));
    let convert = |(name, value): (&header::HeaderName, &header::HeaderValue)| {
        HeaderName::try_from(name.as_str()).ok().zip(HeaderValue::try_from(value.as_bytes()).ok())
    };
    Call {
        id: Uuid::now_v7(),
        method: head.method.as_str().into(),
        path: head.uri.path().into(),
        query: head.uri.query().unwrap_or_default().into(),
        headers: headers.filter_map(convert).collect(),
        ..Call::default()
    }
}

pub async fn serve(function: Arc<Function>, call: Call, tasks: &TaskTracker) -> Answer {
    to_answer(start(function, call, tasks).await)
}

async fn start(function: Arc<Function>, call: Call, tasks: &TaskTracker) -> Result<Response<Body>> {
    let (progress, (ends, over)) = (call.progress.clone(), oneshot::channel());
    tasks.spawn(print_log(progress.clone(), over));
    function.call(call, ends).await.inspect_err(|error| _ = progress.lock().error.get_or_insert(error.clone()))
}

async fn print_log(progress: Arc<Progress>, over: oneshot::Receiver<()>) {
    let mut over = pin!(over);
    while timeout(LOG_INTERVAL, &mut over).await.is_err() {
        print!("{}", std::mem::take(&mut progress.lock().log).text());
    }
    let mut report = progress.lock();
    report.is_recorded = true;
    print!("{}", report.log.text());
    report.error.as_ref().inspect(|error| println!("{}", [&error.message, error.log()].join("\n").trim_end()));
}

fn to_answer(response: Result<Response<Body>>) -> Answer {
    let mut response = match response {
        Ok(response) => response,
        // An exception's message may hold anything, so only the log has it.
        Err(error) => return request::text(error.code.status(), "the function failed; its log has the cause"),
    };
    let size = response.body.size();
    let mut answer = with_head(request::streamed(std::mem::take(&mut response.body)), &response);
    answer.headers_mut().extend(size.map(|size| (header::CONTENT_LENGTH, size.into())));
    answer
}

fn with_head(mut answer: Answer, Response { status, headers, .. }: &Response<Body>) -> Answer {
    *answer.status_mut() = (*status).try_into().expect("the supervisor has checked it");
    for (name, value) in headers {
        let name = header::HeaderName::try_from(name.as_str()).expect("both versions of `http` have the same rules");
        answer.headers_mut().append(name, value.as_bytes().try_into().expect("likewise"));
    }
    answer
}
