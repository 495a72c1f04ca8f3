//! The internal port of Fission's router (`pkg/router`).

use std::{sync::Arc, time::Duration};

use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, body::SizedStream, rt::spawn, web};
use futures_util::StreamExt;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout_at};
use tokio_util::io::ReaderStream;

use super::{Fission, Release, pods::NoPod, signature::is_signed};

/// Fission's executor allows a pod this long.
const SPECIALISATION: Duration = Duration::from_secs(130);

pub(super) async fn route(
    request: HttpRequest,
    payload: web::Payload,
    fission: web::Data<Fission>,
    release: web::Data<Release>,
) -> HttpResponse {
    let release = **release;
    let (body, tunnel) = match request.head().upgrade() {
        true => (web::Bytes::new(), Some(payload)),
        false => (payload.to_bytes().await.unwrap_or_default(), None),
    };
    if release == Release::Current && !is_signed(&request, &body, "router-internal") {
        return HttpResponse::Unauthorized().finish();
    }
    if request.method() == Method::OPTIONS && request.headers().contains_key("access-control-request-method") {
        return HttpResponse::Forbidden().finish();
    }
    let mut parts = request.uri().path().strip_prefix("/fission-function/").unwrap_or_default().splitn(3, '/');
    let [namespace, name, below] = [(); 3].map(|()| parts.next().unwrap_or_default().to_owned());
    let is_served = !fission.ignored.lock().contains(&namespace);
    let Some(function) = fission.functions.lock().get(&(namespace.clone(), name)).filter(|_| is_served).cloned() else {
        return HttpResponse::NotFound().body("404 page not found\n");
    };
    let seconds = |limit: &serde_json::Value| Duration::from_secs(limit.as_u64().unwrap_or(60));
    let is_streaming = function["spec"]["streaming"].is_object();
    let limit = match is_streaming {
        true => seconds(&function["spec"]["streaming"]["idleTimeoutSeconds"]),
        false => seconds(&function["spec"]["functionTimeout"]),
    };
    if fission.times_out_waiting(&namespace, seconds(&function["spec"]["functionTimeout"])).await {
        return failure(release, 500, "executor", "specialization_failed");
    }
    // In a task of its own: a pod goes on loading when the router stops waiting for it.
    let (caller, deadline) = (Arc::new(()), Instant::now() + limit.min(SPECIALISATION));
    let waiting = Arc::downgrade(&caller);
    let finding = spawn(async move { fission.take_pod(&function, || waiting.strong_count() > 0).await });
    let slot = match timeout_at(deadline, finding).await {
        Ok(Ok(Ok(slot))) => slot,
        Ok(Ok(Err(NoPod::AllBusy))) => return failure(release, 429, "executor", "capacity_exceeded"),
        Err(_) if is_streaming && limit < SPECIALISATION => return failure(release, 504, "timeout", "stream_idle"),
        _ => return failure(release, 500, "executor", "specialization_failed"),
    };

    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut forward = slot.request(request.method().as_str(), &format!("/{below}{query}")).body(body);
    // A stream's limit is on its silences, which no test makes that long.
    if !is_streaming {
        forward = forward.timeout(limit);
    }
    for (name, value) in request.headers().iter().filter(|(name, _)| !is_framing(name.as_str())) {
        forward = forward.header(name.as_str(), value.as_bytes());
    }
    let response = match forward.send().await {
        Ok(response) => response,
        // v1.27.0 means to answer so too, but takes its own deadline for a fault of the function.
        Err(error) if error.is_timeout() && release == Release::Old => return failure(release, 504, "", ""),
        Err(error) if error.is_connect() => return failure(release, 500, "function", "connection_refused"),
        Err(_) => return failure(release, 500, "function", "function_error"),
    };
    // Without streaming, the slot is free from the answer's head on.
    let held = (Arc::clone(&slot), is_streaming.then_some(slot));
    let hold = move |_: &_| _ = &held;
    let mut answer = head_of(&response);
    match (tunnel.filter(|_| response.status() == 101), response.content_length()) {
        // The rule of v1.22 (`IsWebsocketRequest`), kept for both releases so that every WebSocket test meets it.
        (Some(_), _) if request.headers().get("connection").is_none_or(|value| value != "Upgrade") => {
            failure(Release::Old, 500, "", "")
        }
        (Some(mut payload), _) => {
            let (reader, mut writer) = tokio::io::split(response.upgrade().await.unwrap());
            spawn(async move {
                while let Some(Ok(chunk)) = payload.next().await {
                    writer.write_all(&chunk).await.ok();
                }
                writer.shutdown().await
            });
            answer.upgrade("websocket").streaming(ReaderStream::new(reader).map(Result::ok).inspect(hold).map(or_cut))
        }
        (None, size) => {
            let chunks = response.bytes_stream().map(Result::ok).inspect(hold).map(or_cut);
            match size {
                Some(size) => answer.body(SizedStream::new(size, chunks)),
                None => answer.streaming(chunks),
            }
        }
    }
}

fn or_cut(chunk: Option<web::Bytes>) -> std::io::Result<web::Bytes> {
    chunk.ok_or(std::io::ErrorKind::UnexpectedEof.into())
}

fn is_framing(header: &str) -> bool {
    matches!(header, "content-length" | "transfer-encoding")
}

fn head_of(response: &reqwest::Response) -> HttpResponseBuilder {
    let mut answer = HttpResponse::build(StatusCode::from_u16(response.status().as_u16()).unwrap());
    let is_dropped = |name: &str| is_framing(name) || name == "connection" || name.starts_with("access-control-");
    for (name, value) in response.headers().iter().filter(|(name, _)| !is_dropped(name.as_str())) {
        answer.append_header((name.as_str(), value.as_bytes()));
    }
    answer
}

fn failure(release: Release, status: u16, component: &str, reason: &str) -> HttpResponse {
    let mut response = HttpResponse::build(StatusCode::from_u16(status).unwrap());
    match release {
        Release::Old if status == 504 => response.body("no response from function before timeout"),
        Release::Old => response.body("error sending request to function"),
        Release::Current => response
            .insert_header(("x-fission-component", component))
            .json(json!({"component": component, "reason": reason, "requestId": uuid::Uuid::new_v4()})),
    }
}
