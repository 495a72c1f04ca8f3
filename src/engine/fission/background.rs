//! The Fission engine's background work, and its lines of `/status`.

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use fission_crds::{Function, TimeTrigger};
use futures_util::future::OptionFuture;

use super::api::{self, Cluster};
use super::{installation::Installation, ticks, timer::Timer};
use super::{lease::Election, quota::Quota, registration::Registrations, reports::ReportServer};
use super::{router::Router, storage::Storage, sweep::Sweeper, watch::Watches};
use crate::auth::Tenant;
use crate::engine::{self, Background, FunctionRoutes, Listener};
use crate::error::{Code, Error, Result};
use crate::status::Check;

pub struct Tasks {
    pub watches: Watches,
    pub sweeper: Sweeper,
    pub reports: ReportServer,
    /// `None` where agents cannot claim ticks, so that all would seem missed.
    pub timer: Option<Arc<Timer>>,
    pub installation: Arc<Installation>,
    /// For the output of calls that are in history.
    pub listener: Arc<OnceLock<Weak<dyn Listener>>>,
    pub election: Arc<Election>,
    pub quota: Arc<Quota>,
    pub cluster: Cluster,
    pub router: Arc<Router>,
    pub storage: Arc<Storage>,
    pub registrations: Arc<Registrations>,
}

#[async_trait]
impl Background for Tasks {
    async fn run(&self, listener: Arc<dyn Listener>) {
        self.listener.get_or_init(|| Arc::downgrade(&listener));
        tokio::join!(
            self.installation.log(),
            OptionFuture::from(self.timer.as_ref().map(|timer| timer.run(&listener))),
            self.watches.run(&*listener),
            self.election.run(),
            self.sweeper.run(),
            self.quota.retry_refused_pods(&self.election),
            self.reports.run(listener.clone()),
        );
    }

    fn set_function_routes(&self, routes: FunctionRoutes) {
        let _ = self.reports.function_routes.set(routes);
    }

    fn is_leader(&self) -> bool {
        self.election.is_leader()
    }

    fn upgrade_delay(&self) -> std::time::Duration {
        self.sweeper.settings.retire_delay
    }

    async fn next_ticks(&self, _: &Tenant, trigger: &TimeTrigger, count: usize) -> Result<Vec<DateTime<Utc>>> {
        let cron = engine::ticks::cron_of(trigger);
        Ok(engine::ticks::after(cron, ticks::started_at(&trigger.metadata), Utc::now(), count))
    }

    /// Anyone may read these, so they name no tenant and no address.
    async fn status(&self) -> Vec<Check> {
        let (cluster, router, storage, tenancy, installation) = tokio::join!(
            self.check_cluster(),
            self.router.probe(),
            self.storage.probe(),
            self.registrations.check(),
            self.installation.checks()
        );
        let reports = match self.reports.is_listening() {
            true => Ok(()),
            false => {
                Err(unavailable("the port of --report-listen is not open, so scheduled calls are missing from history"))
            }
        };
        [
            ("kubernetes", cluster, "the API server answers, and has Fission's resources"),
            ("router", router, "Fission's router answers"),
            ("storage", storage, "Fission's storage service answers"),
            ("tenancy", tenancy, "no tenant's namespace is known to be ignored by Fission"),
            ("reports", reports, "listening for reports of scheduled calls"),
        ]
        .into_iter()
        .map(|(name, result, detail)| Check::new(name, result.map(|()| detail)))
        .chain(installation)
        .collect()
    }
}

impl Tasks {
    async fn check_cluster(&self) -> Result<()> {
        self.cluster.all::<Function>().probe().await.map_err(|error| match api::code(&error) {
            Some(404) => unavailable("the cluster lacks Fission's CustomResourceDefinitions: install Fission"),
            Some(401 | 403) => {
                unavailable("the cluster refuses this server's ServiceAccount: install the chart's RBAC")
            }
            _ => error.into(),
        })
    }
}

fn unavailable(detail: &str) -> Error {
    Error::new(Code::Unreachable, detail)
}
