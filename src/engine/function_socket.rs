//! What both engines need to serve functions' sockets. An engine says whose a request is, and is given the routes.

use std::sync::Arc;

use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpMessage, dev::ServiceRequest, web::ServiceConfig};
use uuid::Uuid;

use crate::auth::Tenant;

/// Adds the routes to an application. They take only requests that have a [`FunctionIdentity`].
pub type FunctionRoutes = Arc<dyn Fn(&mut ServiceConfig) + Send + Sync>;

/// The function whose socket a request came from.
#[derive(Clone)]
pub struct FunctionIdentity {
    pub tenant: Tenant,
    pub id: Uuid,
}

impl FunctionIdentity {
    /// The request's host and address are dropped, since they differ between engines and come from no trusted proxy.
    pub(super) fn attach_to(self, request: &mut ServiceRequest) {
        request.headers_mut().insert(header::HOST, HeaderValue::from_static("localhost"));
        request.head_mut().peer_addr = None;
        request.extensions_mut().insert(self);
    }
}
