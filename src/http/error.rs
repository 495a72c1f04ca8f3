//! How an [`Error`] looks over HTTP.

use std::fmt;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};

use crate::error::{Code, Detail, Error};
use crate::model::Amount;
use crate::wire::ErrorBody;

/// What handlers and extractors return.
pub type ApiResult<T> = Result<T, ApiError>;

/// An [`Error`] as a response. A type of this crate, so that it can implement actix-web's trait.
#[derive(Debug)]
pub struct ApiError(pub Error);

impl<E: Into<Error>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.0.code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status_code());
        // A 404 or a 405 may be stored by default, and here it depends on the token.
        response.insert_header((header::CACHE_CONTROL, "no-store"));
        let mut body =
            ErrorBody { error: self.0.message.clone(), code: self.0.code.as_str().into(), ..ErrorBody::default() };
        match &self.0.detail {
            Some(Detail::Log(log)) => body.log = Some(log.clone()),
            Some(Detail::Allow(methods)) => _ = response.insert_header((header::ALLOW, methods.as_str())),
            Some(Detail::RetryAfter(seconds)) => _ = response.insert_header((header::RETRY_AFTER, *seconds)),
            Some(Detail::Field(field)) => body.field = Some(field.clone()),
            &Some(Detail::Range(field, least, most)) => {
                (body.field, body.minimum) = (Some(field.into()), Some(least));
                body.limit = Some(Amount::Count(most.into()));
            }
            Some(Detail::Quota(quota, limit)) => {
                (body.quota, body.limit) = (Some((*quota).into()), Some(limit.clone()));
            }
            Some(Detail::SizeLimit(bytes)) => body.limit = Some(Amount::Count(*bytes)),
            None => {}
        }
        if self.0.code == Code::Unauthorized {
            response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
        }
        response.json(body)
    }
}

pub fn wrong_method(method: &str, allow: &[impl std::borrow::Borrow<str>]) -> Error {
    let allow = allow.join(", ");
    Error::new(Code::MethodNotAllowed, format!("the method {method} is not allowed here; use {allow}"))
        .with(Detail::Allow(allow))
}
