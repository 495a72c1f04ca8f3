//! The local engine's background work, and its lines of `/status`.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use fission_crds::TimeTrigger;
use futures_util::future::OptionFuture;

use super::{runner::Runner, store::ObjectTable, tenants::LocalTenants, timer::Timer};
use crate::auth::{Tenant, TenantStore};
use crate::engine::{Background, FunctionRoutes, Listener};
use crate::error::Result;
use crate::status::Check;

/// Longer than any deploy takes from storing an archive to naming it in a Package.
pub const ORPHAN_ARCHIVE_AGE: Duration = Duration::from_secs(600);

pub struct Tasks {
    pub tenants: Arc<LocalTenants>,
    pub objects: Arc<ObjectTable>,
    pub timer: Arc<Timer>,
    pub runner: Option<Arc<Runner>>,
}

impl Tasks {
    async fn sweep_archives(&self) {
        loop {
            tokio::time::sleep(ORPHAN_ARCHIVE_AGE).await;
            self.objects.sweep_archives(ORPHAN_ARCHIVE_AGE).await.ok();
        }
    }
}

#[async_trait]
impl Background for Tasks {
    async fn run(&self, listener: Arc<dyn Listener>) {
        self.runner.iter().for_each(|runner| runner.set_listener(listener.clone()));
        tokio::join!(
            OptionFuture::from(self.runner.as_deref().map(Runner::run)),
            self.timer.run(&listener),
            self.tenants.poll_notices(&*listener),
            self.sweep_archives(),
        );
    }

    fn set_function_routes(&self, routes: FunctionRoutes) {
        self.runner.iter().for_each(|runner| runner.set_function_routes(routes.clone()));
    }

    fn is_leader(&self) -> bool {
        true
    }

    async fn next_ticks(&self, tenant: &Tenant, trigger: &TimeTrigger, count: usize) -> Result<Vec<DateTime<Utc>>> {
        self.timer.next_ticks(tenant, trigger.metadata.name.as_deref().unwrap_or_default(), count).await
    }

    async fn status(&self) -> Vec<Check> {
        let mut checks = vec![Check::new("store", self.tenants.find("").await.map(|_| "SQLite"))];
        checks.extend(self.runner.iter().flat_map(|runner| runner.status()));
        checks
    }
}
