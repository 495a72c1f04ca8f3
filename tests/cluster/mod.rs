//! What only the Fission engine does, seen from both sides: our API, and the cluster's.

mod adoption;
mod builds;
mod calls;
mod changes;
mod chart;
mod outages;
mod sweep;
mod tenants;

use crate::support::fission::{Cluster, Namespace, cluster, exclusive};
use crate::support::kubernetes::path;
use crate::support::*;

/// A new tenant of the shared server.
async fn tenant() -> (Client, Namespace) {
    tenant_of(shared().await, cluster().await).await
}

async fn tenant_of(server: &Server, cluster: &Cluster) -> (Client, Namespace) {
    let user = server.user();
    user.read("functions").await;
    let namespace = Namespace::of(&user, cluster);
    (user, namespace)
}

fn function(name: &str, code: &str) -> Value {
    json!({"name": name, "language": "python", "code": code})
}

/// One line of `/status`, once it is as `ok` says.
async fn check(server: &Server, name: &str, ok: bool) -> String {
    let line = async || {
        let status = server.anonymous().read("/status").await;
        let line = status["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap();
        (line["ok"] == ok).then(|| line["detail"].as_str().unwrap().to_owned())
    };
    eventually(&format!("the check {name} has ok = {ok}"), line).await
}
