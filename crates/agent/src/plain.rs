//! A request with no envelope, as from Fission's triggers and command line. Its log goes to the pod's.

use std::sync::Arc;

use fission_console_model::{Language, is_hop_by_hop};
use fission_console_supervisor::{Call, HeaderName, HeaderValue, Response};
use hyper::header;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::function::Function;
use crate::request::{self, Answer, Request};

/// What replicas of release 0.1.0 still send during a rolling upgrade. It is no request that a handler should see.
const FRAME: &str = "application/vnd.fission-console.frame";

pub async fn to_call(request: Request, language: Language) -> Result<Call, Answer> {
    let (head, body) = request.into_parts();
    if head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == FRAME) {
        return Err(request::text(503, "the server is being upgraded; try again shortly"));
    }
    let mut call = Call {
        id: Uuid::now_v7(),
        method: head.method.as_str().into(),
        path: head.uri.path().into(),
        query: head.uri.query().unwrap_or_default().into(),
        ..Call::default()
    };
    for (name, value) in &head.headers {
        let (name, value) = (name.as_str(), value.as_bytes());
        if let Some(param) = name.strip_prefix("x-fission-params-") {
            call.params.push((param.into(), String::from_utf8_lossy(value).into()));
        }
        if !name.starts_with("x-console-") && name != "expect" && !is_hop_by_hop(name) {
            call.headers.extend(HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok()));
        }
    }
    let read = request::read_body(body, &mut call, language).await;
    read.map(|()| call).map_err(|error| request::text(400, format!("the request's body cannot be read: {error}")))
}

pub async fn serve(function: Arc<Function>, call: Call, tasks: &TaskTracker) -> Answer {
    let (progress, (ends, over)) = (call.progress.clone(), oneshot::channel());
    tasks.spawn(async move {
        over.await.ok();
        let report = progress.lock();
        print!("{}", report.log.text());
        report.error.as_ref().inspect(|error| println!("{}\n{}", error.message, error.log()));
    });
    let Response { status, headers, body } = match function.call(call, ends).await {
        Ok(response) => response,
        Err(error) => return request::text(error.code.status(), error.message),
    };
    let size = body.size();
    let mut answer = request::streamed(body);
    *answer.status_mut() = status.try_into().expect("the supervisor has checked it");
    for (name, value) in &headers {
        let name = header::HeaderName::try_from(name.as_str()).expect("both versions of `http` have the same rules");
        answer.headers_mut().append(name, value.as_bytes().try_into().expect("likewise"));
    }
    answer.headers_mut().extend(size.map(|size| (header::CONTENT_LENGTH, size.into())));
    answer
}
