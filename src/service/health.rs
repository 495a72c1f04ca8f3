//! Whether the server's dependencies answer.

use std::sync::Arc;

use super::{integrity::Integrity, rebuilds::Rebuilds};
use crate::auth::Authenticator;
use crate::engine::Background;
use crate::records::Records;
use crate::status::Check;
use crate::zones;

pub struct Health {
    engine: Arc<dyn Background>,
    auth: Arc<Authenticator>,
    records: Records,
    rebuilds: Arc<Rebuilds>,
    integrity: Arc<Integrity>,
}

impl Health {
    pub(super) fn new(
        engine: Arc<dyn Background>,
        auth: Arc<Authenticator>,
        records: Records,
        rebuilds: Arc<Rebuilds>,
        integrity: Arc<Integrity>,
    ) -> Self {
        Self { engine, auth, records, rebuilds, integrity }
    }

    pub async fn checks(&self) -> Vec<Check> {
        let (engine, records, auth, rebuilds) =
            tokio::join!(self.engine.status(), self.records.status(), self.auth.status(), self.rebuilds.status());
        let zones = vec![Check { name: "time zones".into(), ok: true, detail: zones::version() }];
        [engine, records, auth, zones, Vec::from_iter(rebuilds), Vec::from_iter(self.integrity.status())].concat()
    }
}
