//! The rights of a request on a function's socket, which has no token.

use std::sync::Arc;

use actix_web::HttpRequest;

use super::AppState;
use crate::auth::Tenant;
use crate::engine::FunctionIdentity;
use crate::error::{Code, Error, Result};
use crate::origin::{CallingFunction, Origin};
use crate::service::Freshness;
use crate::supervisor::{CALL_HEADER, CALLERS_HEADER};

/// Marks the routes of a function that no server has.
pub struct Undeployed;

/// A worker may outlive its function and its tenant by a call, and then has no rights.
pub async fn authorize(request: &HttpRequest, identity: FunctionIdentity) -> Result<Tenant> {
    if request.app_data::<Undeployed>().is_some() {
        return Ok(identity.tenant);
    }
    let (FunctionIdentity { tenant, id }, route_cache) = (identity, &AppState::of(request).service.route_cache);
    let function = match route_cache.function_by_id(&tenant, id, Freshness::Cached).await? {
        None => route_cache.function_by_id(&tenant, id, Freshness::Current).await?,
        found => found,
    };
    let function = function.ok_or_else(|| Error::new(Code::Forbidden, "this function has been deleted"))?;
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let caller = CallingFunction {
        name: function.name.clone(),
        call: text(CALL_HEADER).parse().ok(),
        chain: text(CALLERS_HEADER).split(',').filter_map(|id| id.parse().ok()).chain([id]).collect(),
    };
    Origin::amend(|origin| (origin.tenant, origin.caller) = (Some(tenant.clone()), Some(Arc::new(caller))));
    Ok(tenant)
}
