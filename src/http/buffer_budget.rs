//! Bounds the memory of large bodies, in total and for each tenant. A slow client decides how long a body stays
//! buffered while it is received or sent.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use actix_web::body::{BodySize, BoxBody, MessageBody, SizedStream};
use actix_web::{HttpMessage, HttpRequest, dev::ServiceResponse};
use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;

use super::error::ApiError;
use crate::auth::Tenant;
use crate::error::{Code, Detail, Error, Result};

/// A body up to this size is part of what a connection costs, and is not counted.
const SMALL_BODY: usize = 32 * 1024;
/// One tenant may use the budget divided by this.
pub const TENANT_SHARES: u64 = 4;

pub struct BufferBudget {
    size: u64,
    /// Bytes in total, and by tenant. Unauthenticated requests share the key `None`.
    used: Mutex<(u64, HashMap<Option<Tenant>, u64>)>,
}

impl BufferBudget {
    pub fn new(size: u64) -> Arc<Self> {
        Arc::new(Self { size, used: Mutex::default() })
    }

    /// An empty reservation for the tenant in the request's extensions.
    pub fn reserve(self: &Arc<Self>, request: &HttpRequest) -> Reservation {
        Reservation { budget: self.clone(), tenant: request.extensions().get().cloned(), bytes: 0 }
    }
}

/// One body's share of the budget, released on drop.
pub struct Reservation {
    budget: Arc<BufferBudget>,
    tenant: Option<Tenant>,
    bytes: u64,
}

impl Reservation {
    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes <= SMALL_BODY {
            return Ok(());
        }
        let more = bytes as u64 - self.bytes;
        let (total, tenants) = &mut *self.budget.used.lock();
        let own = tenants.get(&self.tenant).copied().unwrap_or(0) + more;
        if *total + more > self.budget.size || own > self.budget.size / TENANT_SHARES {
            let message = "too many large requests and answers are under way at once (--max-buffered)";
            return Err(Error::new(Code::QueueFull, message).with(Detail::RetryAfter(1)));
        }
        tenants.insert(self.tenant.clone(), own);
        (*total, self.bytes) = (*total + more, self.bytes + more);
        Ok(())
    }

    /// Ties the reservation to the bytes: it is released when their last slice is dropped.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        struct ReservedBytes {
            bytes: Bytes,
            _reservation: Reservation,
        }
        impl AsRef<[u8]> for ReservedBytes {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        if self.bytes == 0 { bytes } else { Bytes::from_owner(ReservedBytes { bytes, _reservation: self }) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let (total, tenants) = &mut *self.budget.used.lock();
            *total -= self.bytes;
            match tenants.get_mut(&self.tenant) {
                Some(own) if *own > self.bytes => *own -= self.bytes,
                _ => drop(tenants.remove(&self.tenant)),
            }
        }
    }
}

/// Charges a large response to the budget, and sends it in chunks. Sent whole, it would be copied uncounted to the
/// connection's buffer, which never shrinks.
pub fn charge_response(budget: &Arc<BufferBudget>, response: ServiceResponse) -> ServiceResponse {
    let BodySize::Sized(size) = response.response().body().size() else { return response };
    if size <= SMALL_BODY as u64 {
        return response;
    }
    let mut reservation = budget.reserve(response.request());
    // The web console's own files belong to no tenant, and are in memory anyway.
    if reservation.tenant.is_some()
        && let Err(error) = reservation.grow_to(size as usize)
    {
        return response.error_response(ApiError(error));
    }
    response.map_body(|_, body| match body.try_into_bytes() {
        Err(streamed) => streamed,
        Ok(whole) => {
            let mut rest = reservation.attach(whole);
            let next =
                move || (!rest.is_empty()).then(|| Ok::<_, Infallible>(rest.split_to(rest.len().min(SMALL_BODY))));
            BoxBody::new(SizedStream::new(size, stream::iter(std::iter::from_fn(next))))
        }
    })
}
