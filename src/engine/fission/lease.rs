//! Electing the leader, the one replica that sweeps and fires ticks, through a Lease.

use std::time::Duration;

use chrono::{SecondsFormat, Utc};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{api, settings::FissionSettings};
use crate::translate::annotations;

pub struct Election {
    leases: api::Objects,
    /// The Lease as it is first made.
    initial: Lease,
    identity: String,
    duration: Duration,
    leads_until: Mutex<Instant>,
}

impl Election {
    pub fn new(cluster: &api::Cluster, settings: &FissionSettings) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| annotations::MANAGER.into());
        let metadata = annotations::managed(&settings.console_namespace, &settings.service_account, None);
        Self {
            leases: cluster.of::<Lease>(&settings.console_namespace),
            initial: Lease { metadata, spec: None },
            identity: format!("{host}_{}", uuid::Uuid::new_v4()),
            duration: settings.lease_duration,
            leads_until: Mutex::new(Instant::now()),
        }
    }

    pub fn is_leader(&self) -> bool {
        Instant::now() < *self.leads_until.lock()
    }

    pub async fn run(&self) {
        // The Lease's version and when we first saw it: its own times come from another machine's clock.
        let mut observed = (None, Instant::now());
        let mut is_failing = false;
        loop {
            let (started, was_leader) = (Instant::now(), self.is_leader());
            let attempt = self.acquire(&mut observed).await;
            match &attempt {
                Ok(true) => {
                    // We stop well before another replica may start.
                    *self.leads_until.lock() = started + self.duration * 2 / 3;
                    if !was_leader {
                        tracing::info!(identity = self.identity, "this replica is now the leader");
                    }
                }
                Ok(false) => *self.leads_until.lock() = started,
                Err(error) if is_failing || api::code(error) == Some(409) => {}
                Err(error) => tracing::warn!(%error, "cannot take or renew the Lease"),
            }
            is_failing = attempt.is_err();
            sleep(self.duration / 5).await;
        }
    }

    /// Takes or renews the Lease; false while another replica holds it.
    async fn acquire(&self, observed: &mut (Option<String>, Instant)) -> api::ClusterResult<bool> {
        let lease = self.leases.get(api::name(&self.initial.metadata)).await?.unwrap_or_else(|| self.initial.clone());
        if observed.0 != lease.metadata.resource_version {
            *observed = (lease.metadata.resource_version.clone(), Instant::now());
        }
        let spec = lease.spec.clone().unwrap_or_default();
        let holder = spec.holder_identity.unwrap_or_default();
        let granted = Duration::from_secs(spec.lease_duration_seconds.unwrap_or_default().unsigned_abs().into());
        if !holder.is_empty() && holder != self.identity && observed.1.elapsed() < granted {
            return Ok(false);
        }
        let mut renewed = json!(lease);
        renewed["spec"] = json!({
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self.duration.as_secs_f64().ceil() as u64,
            "renewTime": Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true),
        });
        match lease.metadata.resource_version {
            Some(_) => drop(self.leases.replace(&renewed).await?),
            None => drop(self.leases.create(&renewed).await?),
        }
        Ok(true)
    }
}
