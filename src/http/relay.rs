//! Converts between HTTP messages and a function's calls.

use actix_web::body::{BodySize, MessageBody};
use actix_web::http::header::{self, HeaderValue};
use actix_web::http::{ConnectionType, StatusCode, Version};
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;

use super::call_body;
use super::call_headers::{self, Audience};
use crate::engine::{Call, Response};
use crate::error::Result;
use crate::model::Captures;
use crate::service::{AnswerBody, Callable};

pub fn to_call(
    request: &HttpRequest,
    function: &Callable,
    captures: Captures,
    body: Bytes,
    audience: Audience,
) -> Call {
    let headers = call_headers::for_function(request, function, &captures, audience);
    let Captures { params, below: path } = captures;
    Call {
        method: request.method().as_str().into(),
        path,
        query: request.query_string().into(),
        headers,
        params,
        body,
        ..Call::default()
    }
}

pub async fn to_response(
    request: &HttpRequest,
    function: &Callable,
    output: Response<AnswerBody>,
    audience: Audience,
) -> Result<HttpResponse> {
    let status = StatusCode::from_u16(output.status).unwrap_or(StatusCode::BAD_GATEWAY);
    let mut response = HttpResponse::with_body(status, call_body::respond(request, status, output.body).await?);
    call_headers::for_caller(request, function, audience, &output.headers, response.headers_mut());
    if status == StatusCode::SWITCHING_PROTOCOLS {
        response.head_mut().set_connection_type(ConnectionType::Upgrade);
        response.headers_mut().insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    } else if request.version() < Version::HTTP_11 && response.body().size() == BodySize::Stream {
        // HTTP/1.0 has no chunks, and nginx speaks it by default.
        response.head_mut().no_chunking(true);
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    Ok(response)
}
