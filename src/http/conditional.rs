//! A function's `ETag` in responses, and `If-Match` in changes.

use std::future::{Ready, ready};

use actix_web::http::header::{self, ETag, EntityTag, Header};
use actix_web::{FromRequest, HttpRequest, HttpResponse, HttpResponseBuilder, dev::Payload};
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::{IntoParams, PartialSchema};

use super::error::{ApiError, ApiResult};
use crate::error::{Error, Result};
use crate::service::{FunctionState, Precondition};

pub struct IfMatch(pub Precondition);

impl FromRequest for IfMatch {
    type Error = ApiError;
    type Future = Ready<ApiResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(if_match(request).map(|sent| Self(sent.unwrap_or_default())).map_err(ApiError))
    }
}

/// `None` if the request has no such header.
pub fn if_match(request: &HttpRequest) -> Result<Option<Precondition>> {
    match header::IfMatch::parse(request) {
        _ if !request.headers().contains_key(header::IF_MATCH) => Ok(None),
        Ok(header::IfMatch::Any) => Ok(Some(Precondition::Any)),
        // A weak one counts too, since a proxy that compresses our responses weakens their ETags.
        Ok(header::IfMatch::Items(etags)) if !etags.is_empty() => {
            Ok(Some(Precondition::OneOf(etags.iter().map(|etag| etag.tag().into()).collect())))
        }
        _ => Err(Error::invalid("If-Match must be an ETag with its quotes, or *")),
    }
}

impl IntoParams for IfMatch {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let header = ParameterBuilder::new().name("If-Match").parameter_in(ParameterIn::Header);
        let description = "The `ETag` header of an earlier answer. If the function has changed since, this is 412.";
        vec![header.description(Some(description)).schema(Some(String::schema())).build()]
    }
}

/// A 200 with the function's `ETag`.
pub fn ok_with_etag(details: &FunctionState) -> HttpResponseBuilder {
    let mut response = HttpResponse::Ok();
    response.insert_header(ETag(EntityTag::new_strong(details.etag.clone())));
    response
}
