//! The error statuses of each operation. They follow from what it takes: a token, a name, a body or `If-Match`.

use actix_web::http::StatusCode;
use utoipa::openapi::path::Operation;
use utoipa::openapi::{Content, Ref, RefOr, Response, ResponseBuilder};

use super::bodies::JSON;
use crate::error::Code;
use crate::http::route_table::ADMIN;

/// Of a request that reaches the store. A token's first request creates its tenant, so a read can get them all.
pub const COMMON: [u16; 8] = [400, 401, 403, 409, 429, 500, 502, 507];
pub const OF_A_BODY: [u16; 2] = [408, 413];

pub fn list(operation: &mut Operation, method: &str, path: &str) {
    let has_body = operation.request_body.is_some();
    let is_probe = operation.tags.iter().flatten().any(|tag| tag == "operations");
    let is_conditional =
        operation.parameters.iter().flatten().any(|known| matches!(known, RefOr::T(known) if known.name == "If-Match"));
    // A trigger or a job names its function in its body or the query. Without an operator's token, the admin paths do not exist.
    let names_an_object = path.replace("{ns}", "").contains('{')
        || (has_body && path.ends_with("triggers"))
        || path.ends_with("/jobs")
        || path.starts_with(ADMIN);
    let is_call = path.ends_with("/invoke");
    // A call, a build or a load check, which a shutdown refuses.
    let runs_code =
        is_call || path.ends_with("/run") || (method != "GET" && method != "DELETE" && path.contains("/functions"));
    let rules: [(bool, &[u16]); 7] = [
        // A private server checks the `Host` of every request.
        (is_probe, &[403]),
        (!is_probe, &COMMON),
        (has_body, &OF_A_BODY),
        (names_an_object, &[404]),
        (is_conditional, &[412]),
        (is_call, &[415]),
        (runs_code, &[503]),
    ];
    let responses = &mut operation.responses.responses;
    for status in rules.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, statuses)| statuses) {
        responses.entry(status.to_string()).or_insert(Ref::from_response_name(name(*status)).into());
    }
}

/// One for each status, for `components`.
pub fn shared_responses() -> impl Iterator<Item = (String, RefOr<Response>)> {
    // 405 is listed by calls alone, and 499 is only ever in history.
    let statuses = Code::ALL.iter().map(|code| code.status()).filter(|status| ![405, 499].contains(status));
    statuses
        .map(|status| (name(status), ResponseBuilder::new().description(codes(status)).content(JSON, body()).into()))
}

pub fn body() -> Content {
    Content::new(Some(Ref::from_schema_name("ErrorBody")))
}

/// The codes that have this status, as text.
pub fn codes(status: u16) -> String {
    let codes = Code::ALL.iter().filter(|code| code.status() == status);
    codes.map(|code| format!("`{}`", code.as_str())).collect::<Vec<_>>().join(", ")
}

/// Such as `NotFound`.
fn name(status: u16) -> String {
    let reason = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
    reason.expect("a standard status").replace(' ', "")
}
