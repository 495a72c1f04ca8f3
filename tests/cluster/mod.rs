//! What only the Fission engine does, seen from both sides: our API, and the cluster's.

mod adoption;
mod builds;
mod calls;
mod changes;
mod chart;
mod installation;
mod outages;
mod pods;
mod sweep;
mod tenants;
mod ticks;
mod upgrade;

use crate::support::fission::{Cluster, Namespace, cluster, exclusive, replica};
use crate::support::kubernetes::path;
use crate::support::*;

/// A new tenant of the shared server.
async fn tenant() -> (Client, Namespace) {
    tenant_of(replica().await, cluster().await).await
}

async fn tenant_of(server: &Server, cluster: &Cluster) -> (Client, Namespace) {
    let user = server.user();
    user.read("functions").await;
    let namespace = Namespace::of(&user, cluster);
    (user, namespace)
}
