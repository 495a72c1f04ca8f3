//! The memory that large bodies take while they arrive, wait for their call or leave. Clients set the pace of all
//! three, so it is bounded in all and for each tenant.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use actix_web::body::{BodySize, BoxBody, MessageBody, SizedStream};
use actix_web::{HttpMessage, HttpRequest, dev::ServiceResponse};
use bytes::Bytes;
use futures_util::stream;
use parking_lot::Mutex;

use super::caller;
use crate::auth::Tenant;
use crate::error::{Code, Detail, Error, Result};

/// A body up to this size is part of what a connection costs, and is not counted.
const SMALL: usize = 32 * 1024;
/// One tenant gets this part of the room.
pub const SHARES: u64 = 4;

pub struct Room {
    size: u64,
    /// In all, and by tenant. Those who have shown no token count as one.
    taken: Mutex<(u64, HashMap<Option<Tenant>, u64>)>,
}

impl Room {
    pub fn new(size: u64) -> Arc<Self> {
        Arc::new(Self { size, taken: Mutex::default() })
    }
}

/// One body's part of the room, given back when it is dropped.
pub struct Claim {
    room: Arc<Room>,
    tenant: Option<Tenant>,
    bytes: u64,
}

impl Claim {
    /// On behalf of the tenant in the request's extensions.
    pub fn new(request: &HttpRequest) -> Self {
        Self { room: caller::state(request).room.clone(), tenant: request.extensions().get().cloned(), bytes: 0 }
    }

    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes <= SMALL {
            return Ok(());
        }
        let more = bytes as u64 - self.bytes;
        let (total, tenants) = &mut *self.room.taken.lock();
        let own = tenants.get(&self.tenant).copied().unwrap_or(0) + more;
        if *total + more > self.room.size || own > self.room.size / SHARES {
            let message = "too many large requests and answers are under way at once (--max-buffered)";
            return Err(Error::new(Code::QueueFull, message).with(Detail::RetryAfter(1)));
        }
        tenants.insert(self.tenant.clone(), own);
        (*total, self.bytes) = (*total + more, self.bytes + more);
        Ok(())
    }

    /// The bytes, which keep the claim for as long as any part of them lives.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        struct Claimed {
            bytes: Bytes,
            _claim: Claim,
        }
        impl AsRef<[u8]> for Claimed {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        if self.bytes == 0 { bytes } else { Bytes::from_owner(Claimed { bytes, _claim: self }) }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let (total, tenants) = &mut *self.room.taken.lock();
            *total -= self.bytes;
            match tenants.get_mut(&self.tenant) {
                Some(own) if *own > self.bytes => *own -= self.bytes,
                _ => drop(tenants.remove(&self.tenant)),
            }
        }
    }
}

/// Sends a large answer in pieces. Whole, it would be copied to the connection's buffer, where nothing counts it and
/// whose size the connection would keep.
pub fn meter(response: ServiceResponse) -> ServiceResponse {
    let BodySize::Sized(size) = response.response().body().size() else { return response };
    if size <= SMALL as u64 {
        return response;
    }
    let mut claim = Claim::new(response.request());
    // The web console's own files belong to no tenant, and are in memory anyway.
    if claim.tenant.is_some()
        && let Err(error) = claim.grow_to(size as usize)
    {
        return response.error_response(error);
    }
    response.map_body(|_, body| match body.try_into_bytes() {
        Err(streamed) => streamed,
        Ok(whole) => {
            let mut rest = claim.attach(whole);
            let next = move || (!rest.is_empty()).then(|| Ok::<_, Infallible>(rest.split_to(rest.len().min(SMALL))));
            BoxBody::new(SizedStream::new(size, stream::iter(std::iter::from_fn(next))))
        }
    })
}
