//! Whether the router's caller still waits. Fission stops looking for a pod when it does not, and actix would not tell.

use std::any::Any;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Weak};

use actix_web::{HttpRequest, dev::Extensions};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

pub struct Caller(Weak<OwnedFd>);

pub(super) fn record_connection(connection: &dyn Any, data: &mut Extensions) {
    let stream = connection.downcast_ref::<tokio::net::TcpStream>().unwrap();
    data.insert(Arc::new(stream.as_fd().try_clone_to_owned().unwrap()));
}

impl Caller {
    pub fn of(request: &HttpRequest) -> Self {
        Self(Arc::downgrade(request.conn_data::<Arc<OwnedFd>>().unwrap()))
    }

    pub fn is_waiting(&self) -> bool {
        let peek = |socket: Arc<OwnedFd>| recv(&*socket, &mut [0_u8], RecvFlags::PEEK | RecvFlags::DONTWAIT);
        matches!(self.0.upgrade().map(peek), Some(Err(Errno::AGAIN) | Ok((1, _))))
    }
}
