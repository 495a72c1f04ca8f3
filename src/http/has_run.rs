//! Marks the response to a call that has run, which must not be refused afterwards.

use actix_web::HttpResponse;

pub struct HasRun;

pub fn mark(mut response: HttpResponse) -> HttpResponse {
    response.extensions_mut().insert(HasRun);
    response
}
