//! What faults leave in the cluster and in Fission's storage, and the sweep that deletes it.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::traffic::Tenant;
use crate::support::fission::{Cluster, Namespace};
use crate::support::*;

/// Has another replica sweep until only the tenants' functions are left. Gives the number of orphans at its start.
pub async fn sweep(cluster: &Cluster, tenants: &[Tenant]) -> usize {
    let discrepancies = async || join_all(tenants.iter().map(|tenant| discrepancies(cluster, tenant))).await.concat();
    let at_first = discrepancies().await.len();
    for tenant in tenants {
        end_load_checks(&Namespace::of(&tenant.user, cluster)).await;
    }
    let _sweeper = cluster.server().sweeping("1s").start().await;
    until_none("objects are orphaned or missing", discrepancies).await;
    at_first
}

/// The sweep leaves an interrupted load check alone until its timeout, which is minutes away.
async fn end_load_checks(namespace: &Namespace) {
    for name in namespace.names("functions").await.iter().filter(|name| name.starts_with("check-")) {
        let (path, patch) = (namespace.path(&format!("functions/{name}")), json!({"spec": {"functionTimeout": 1}}));
        // A server that still runs may have deleted it.
        let patched = namespace.api.send("PATCH", &path, Some(patch)).await;
        assert!(matches!(patched, Ok(_) | Err((404, _))), "{patched:?}");
    }
}

/// The objects and archives that the tenant's functions need and lack, and those that none of them needs.
async fn discrepancies(cluster: &Cluster, tenant: &Tenant) -> Vec<String> {
    let namespace = Namespace::of(&tenant.user, cluster);
    let mut needed = BTreeSet::new();
    for name in tenant.functions() {
        let spec = namespace.get(&format!("functions/{name}")).await["spec"].take();
        let named = |resource: &str, reference: &Value| format!("{resource}/{}", reference["name"].as_str().unwrap());
        let package = named("packages", &spec["package"]["packageref"]);
        if let Some(id) = archive_id(&namespace.get(&package).await["spec"]["deployment"]["url"]) {
            needed.extend([format!("archive {id}"), format!("tracker {id}")]);
        }
        needed.extend([format!("functions/{name}"), format!("httptriggers/{name}-route"), package]);
        needed.extend([named("secrets", &spec["secrets"][0]), named("environments", &spec["environment"])]);
    }
    let mut found = BTreeSet::new();
    for resource in ["functions", "httptriggers", "packages", "secrets", "environments"] {
        found.extend(namespace.names(resource).await.iter().map(|name| format!("{resource}/{name}")));
    }
    found.extend(tracked_archives(&namespace).await.iter().map(|id| format!("tracker {id}")));
    found.extend(cluster.fission.archives_of(&namespace.name).iter().map(|id| format!("archive {id}")));
    found.symmetric_difference(&needed).cloned().collect()
}

/// The ids of the archives that have a tracking object in the cluster.
async fn tracked_archives(namespace: &Namespace) -> Vec<String> {
    let notes = namespace.api.list(&namespace.path("configmaps")).await;
    notes
        .iter()
        .filter_map(|note| archive_id(&note["metadata"]["annotations"]["fission-console/archive-url"]))
        .collect()
}

fn archive_id(url: &Value) -> Option<String> {
    url::Url::parse(url.as_str()?).ok()?.query_pairs().find(|(name, _)| name == "id").map(|(_, id)| id.into())
}
