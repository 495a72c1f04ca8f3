//! How an [`Error`] looks over HTTP.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};
use serde::{Deserialize, Serialize};

use crate::error::{Code, Detail, Error};

/// Every error has this shape.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct ErrorBody {
    /// A sentence that names the cause.
    pub error: String,
    /// Stable, in snake_case.
    pub code: String,
    /// A failed build's output, or a failed call's stack trace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

impl ResponseError for Error {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        // A 404 or a 405 may be stored by default, and here it depends on the token.
        response.insert_header((header::CACHE_CONTROL, "no-store"));
        let mut body = ErrorBody { error: self.message.clone(), code: self.code.as_str().into(), log: None };
        match &self.detail {
            Some(Detail::Log(log)) => body.log = Some(log.clone()),
            Some(Detail::Allow(methods)) => _ = response.insert_header((header::ALLOW, methods.as_str())),
            Some(Detail::RetryAfter(seconds)) => _ = response.insert_header((header::RETRY_AFTER, *seconds)),
            None => {}
        }
        if self.code == Code::Unauthorized {
            response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
        }
        response.json(body)
    }
}
