//! A call to `php-cgi`.

use std::sync::Arc;

use fission_console_model::error::{Error, Result};

use crate::calls::CallGuard;
use crate::connection::Connections;
use crate::message::{Body, Call, Response};

#[allow(dead_code)]
pub struct Load {
    pub line: String,
    pub root: String,
    pub programs: String,
}

pub async fn load(_: tokio::net::UnixStream, _: &Load) -> std::io::Result<()> {
    Ok(())
}

pub async fn call(_: &Arc<Connections>, _: &Load, _: &Arc<CallGuard>, _: &mut Call) -> Result<Option<Response<Body>>> {
    Err(Error::internal("PHP is not served yet"))
}
