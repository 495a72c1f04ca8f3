//! The internal port of Fission's router (`pkg/router`).

use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse, http::StatusCode, web};
use fission_console::internals::frame;
use serde_json::json;

use super::{Fission, Release, caller::Caller, pods::NoPod, signature::is_signed};

pub(super) async fn route(
    request: HttpRequest,
    body: web::Bytes,
    fission: web::Data<Fission>,
    release: web::Data<Release>,
) -> HttpResponse {
    let release = **release;
    if release == Release::Current && !is_signed(&request, &body, "router-internal") {
        return HttpResponse::Unauthorized().finish();
    }
    let mut parts = request.uri().path().strip_prefix("/fission-function/").unwrap_or_default().splitn(3, '/');
    let [namespace, name, below] = [(); 3].map(|()| parts.next().unwrap_or_default().to_owned());
    let is_served = !fission.ignored.lock().contains(&namespace);
    let Some(function) = fission.functions.lock().get(&(namespace.clone(), name)).filter(|_| is_served).cloned() else {
        return HttpResponse::NotFound().body("404 page not found\n");
    };
    let timeout = Duration::from_secs(function["spec"]["functionTimeout"].as_u64().unwrap_or(60));
    if fission.times_out_waiting(&namespace, timeout).await {
        return failure(release, 500, "executor", "specialization_failed");
    }
    // In a task of its own: a pod goes on loading when the router stops waiting for it.
    let caller = Caller::of(&request);
    let finding = actix_web::rt::spawn(async move { fission.take_pod(&function, timeout, &caller).await });
    let pod = match tokio::time::timeout(timeout, finding).await {
        Ok(Ok(Ok(pod))) => pod,
        Ok(Ok(Err(NoPod::AllBusy))) => return failure(release, 429, "executor", "capacity_exceeded"),
        _ => return failure(release, 500, "executor", "specialization_failed"),
    };

    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut forward = pod.request(request.method().as_str(), &format!("/{below}{query}")).timeout(timeout).body(body);
    for (name, value) in request.headers().iter().filter(|(name, _)| *name != "content-length") {
        forward = forward.header(name.as_str(), value.as_bytes());
    }
    let answer = async {
        let response = forward.send().await?;
        let is_frame = response.headers().get("content-type").is_some_and(|kind| kind == frame::CONTENT_TYPE);
        if is_frame && response.content_length().is_none() {
            // The real one cuts off such an answer only now and then.
            return Ok(failure(release, 500, "function", "function_error"));
        }
        let mut answer = HttpResponse::build(StatusCode::from_u16(response.status().as_u16()).unwrap());
        for (name, value) in
            response.headers().iter().filter(|(name, _)| !["connection", "transfer-encoding"].contains(&name.as_str()))
        {
            answer.append_header((name.as_str(), value.as_bytes()));
        }
        reqwest::Result::Ok(answer.body(response.bytes().await?))
    };
    match answer.await {
        Ok(answer) if !pod.kill_if_over_memory() => answer,
        // v1.27.0 means to answer so too, but takes its own deadline for a fault of the function.
        Err(error) if error.is_timeout() && release == Release::Old => failure(release, 504, "", ""),
        Err(error) if error.is_connect() => failure(release, 500, "function", "connection_refused"),
        _ => failure(release, 500, "function", "function_error"),
    }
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
