//! What only the Fission engine does, seen from both sides: our API, and the cluster's.

mod adoption;
mod builds;
mod calls;
mod changes;
mod chart;
mod outages;
mod sweep;
mod tenants;

use crate::support::fission::{Cluster, cluster, exclusive};
use crate::support::kubernetes::{Api, path};
use crate::support::*;

/// A tenant's namespace, as the cluster's administrator sees it.
struct Namespace {
    api: Api,
    name: String,
}

impl Namespace {
    fn of(user: &Client, cluster: &Cluster) -> Self {
        Self { api: cluster.kubernetes.api(), name: user.namespace() }
    }

    fn path(&self, resource: &str) -> String {
        path(resource, &self.name)
    }

    /// The Namespace object.
    fn own_path(&self) -> String {
        path(&format!("namespaces/{}", self.name), "")
    }

    async fn find(&self, resource: &str) -> Option<Value> {
        self.api.get(&self.path(resource)).await
    }

    async fn get(&self, resource: &str) -> Value {
        self.find(resource).await.unwrap_or_else(|| panic!("{resource} is missing"))
    }

    async fn names(&self, resource: &str) -> Vec<String> {
        let objects = self.api.list(&self.path(resource)).await;
        objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    async fn create(&self, kind: &str, mut object: Value) -> Value {
        let resource = self.path(&format!("{}s", kind.to_lowercase()));
        object["apiVersion"] = resource.split("/namespaces").next().unwrap().splitn(3, '/').last().into();
        object["kind"] = kind.into();
        // A new quota refuses everything until it has been counted.
        let created = async || match self.api.send("POST", &resource, Some(object.clone())).await {
            Err((_, refusal)) if refusal.contains("status unknown for quota") => None,
            created => Some(created.unwrap()),
        };
        eventually("the quota is counted", created).await
    }

    async fn patch(&self, resource: &str, patch: Value) -> Value {
        self.api.patch(&self.path(resource), patch).await
    }

    /// Waits until these are the names of all objects of the kind.
    async fn comes_to_hold(&self, resource: &str, names: &[&str]) {
        let what = format!("the {resource} are {names:?}");
        eventually(&what, async || (self.names(resource).await == names).then_some(())).await;
    }

    async fn comes_to_hold_no_function(&self) {
        for resource in ["functions", "packages", "secrets", "httptriggers", "timetriggers", "environments", "pods"] {
            self.comes_to_hold(resource, &[]).await;
        }
    }
}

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

fn says(text: &str) -> String {
    format!("def main():\n    return {text:?}\n")
}

/// Code too large for a Package, however it is packed.
fn large(text: &str) -> String {
    let noise: Vec<u8> = (0..300_000).map(|_| rand::random()).collect();
    format!("{}# {}\n", says(text), hex::encode(noise))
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
