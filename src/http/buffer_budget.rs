//! Bounds the memory of large bodies, in total and for each tenant. A slow client decides how long a body stays
//! buffered while it is received or sent.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use actix_web::body::{BodySize, BoxBody, MessageBody, SizedStream};
use actix_web::{HttpMessage, HttpRequest, dev::ServiceResponse};
use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;

use super::{error::ApiError, has_run::HasRun};
use crate::auth::Tenant;
use crate::error::{Code, Detail, Error, Result};

/// A body up to this size is part of what a connection costs, and is not counted.
pub const SMALL_BODY: usize = 32 * 1024;
/// One tenant may use the budget divided by this.
pub const TENANT_SHARES: u64 = 4;
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

pub struct BufferBudget {
    size: u64,
    /// Bytes in total, and by tenant. Unauthenticated requests share the key `None`.
    used: Mutex<(u64, HashMap<Option<Tenant>, u64>)>,
}

impl BufferBudget {
    pub fn new(size: u64) -> Arc<Self> {
        Arc::new(Self { size, used: Mutex::default() })
    }

    /// Refuses a call before it runs, if the answers of its tenant's earlier ones have overdrawn the budget.
    pub fn admit(&self, tenant: &Tenant) -> Result<()> {
        let (total, tenants) = &*self.used.lock();
        let is_over = *total > self.size / TENANT_SHARES
            && tenants.get(&Some(tenant.clone())).is_some_and(|own| self.exceeds(*total, *own));
        if is_over { Err(full()) } else { Ok(()) }
    }

    fn exceeds(&self, total: u64, own: u64) -> bool {
        total > self.size || own > self.size / TENANT_SHARES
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
        self.grow(bytes, Some(0))
    }

    /// For the answer of a call that has run, which must not be refused. It grows while that leaves room for the
    /// largest, and else waits to take that room. So answers that each hold a part never all wait for the rest.
    pub async fn wait_for(&mut self, bytes: usize, largest: u64) {
        while self.grow(bytes, Some(largest)).is_err() && self.grow_to(largest as usize).is_err() {
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    /// Fails unless `spare` bytes stay free. With `None`, it may overdraw the budget.
    fn grow(&mut self, bytes: usize, spare: Option<u64>) -> Result<()> {
        if bytes <= SMALL_BODY.max(self.bytes as usize) {
            return Ok(());
        }
        let more = bytes as u64 - self.bytes;
        let (total, tenants) = &mut *self.budget.used.lock();
        let own = tenants.get(&self.tenant).copied().unwrap_or(0) + more;
        if spare.is_some_and(|spare| self.budget.exceeds(*total + more + spare, own + spare)) {
            return Err(full());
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

fn full() -> Error {
    let message = "too many large requests and answers are under way at once (--max-buffered)";
    Error::new(Code::QueueFull, message).with(Detail::RetryAfter(1))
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
    let (request, response) = response.into_parts();
    let (response, body) = response.into_parts();
    let mut reservation = budget.reserve(&request);
    let body = match body.try_into_bytes() {
        Err(streamed) => streamed,
        Ok(whole) => {
            // The web console's own files belong to no tenant, and are in memory anyway. The answer of a call that has
            // run must be sent, or its caller would repeat the call.
            let has_run = response.extensions().contains::<HasRun>();
            if reservation.tenant.is_some()
                && let Err(error) = reservation.grow(size as usize, (!has_run).then_some(0))
            {
                return ServiceResponse::from_err(ApiError(error), request);
            }
            let mut rest = reservation.attach(whole);
            let next =
                move || (!rest.is_empty()).then(|| Ok::<_, Infallible>(rest.split_to(rest.len().min(SMALL_BODY))));
            BoxBody::new(SizedStream::new(size, stream::iter(std::iter::from_fn(next))))
        }
    };
    ServiceResponse::new(request, response.set_body(body))
}
