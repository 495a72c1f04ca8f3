//! The engine's lines of `/status`. Anyone may read them, so they name no tenant and no address.

use std::collections::HashSet;

use fission_crds::{FissionTenant, Function};

use super::{FissionEngine, Tenancy, api, tenants};
use crate::error::{Code, Error, Result};
use crate::status::Check;

impl FissionEngine {
    pub(super) async fn checks(&self) -> Vec<Check> {
        let (cluster, router, storage, service) =
            tokio::join!(self.check_cluster(), self.router.probe(), self.storage.probe(), self.check_service());
        let reports = match self.reports.is_listening() {
            true => Ok(()),
            false => Err(fault("the port of --report-listen is not open, so scheduled calls are missing from history")),
        };
        [
            ("kubernetes", cluster, "the API server answers, and has Fission's resources"),
            ("router", router, "Fission's router answers"),
            ("storage", storage, "Fission's storage service answers"),
            ("tenancy", service, "no tenant's namespace is known to be ignored by Fission"),
            ("reports", reports, "listening for reports of scheduled calls"),
        ]
        .into_iter()
        .map(|(name, result, well)| Check::new(name, result.map(|()| well)))
        .collect()
    }

    async fn check_cluster(&self) -> Result<()> {
        self.cluster.all::<Function>().probe().await.map_err(|error| match api::code(&error) {
            Some(404) => fault("the cluster lacks Fission's CustomResourceDefinitions: install Fission"),
            Some(401 | 403) => fault("the cluster refuses this server's ServiceAccount: install the chart's RBAC"),
            _ => error.into(),
        })
    }

    async fn check_service(&self) -> Result<()> {
        let mut unserved: HashSet<_> = self.unserved.iter().map(|(namespace, ())| String::clone(&namespace)).collect();
        if self.settings.tenancy == Tenancy::Dynamic {
            let enrolments = match self.cluster.all::<FissionTenant>().list::<FissionTenant>(&api::ours()).await {
                Err(error) if api::code(&error) == Some(404) => {
                    return Err(fault(&format!("Fission does not serve tenants' namespaces: {}", self.service_hint())));
                }
                listed => listed?,
            };
            let is_overdue = |enrolment: &FissionTenant| {
                !tenants::is_ready(enrolment)
                    && enrolment.metadata.deletion_timestamp.is_none()
                    && api::age(&enrolment.metadata) > self.settings.cluster_patience
            };
            unserved.extend(enrolments.into_iter().filter(is_overdue).map(|enrolment| enrolment.spec.namespace));
        }
        unserved.retain(|namespace| self.seen.has_tenant(namespace));
        match unserved.len() {
            0 => Ok(()),
            count => Err(fault(&format!(
                "Fission does not serve {count} of the tenants' namespaces: {}",
                self.service_hint()
            ))),
        }
    }
}

fn fault(detail: &str) -> Error {
    Error::new(Code::Unreachable, detail)
}
