//! A tenant's namespace, as the cluster's administrator sees it.

use serde_json::Value;

use super::Cluster;
use crate::support::kubernetes::{Api, path};
use crate::support::{Client, eventually};

pub struct Namespace {
    pub api: Api,
    pub name: String,
}

impl Namespace {
    pub fn of(user: &Client, cluster: &Cluster) -> Self {
        Self { api: cluster.kubernetes.api(), name: user.namespace() }
    }

    pub fn path(&self, resource: &str) -> String {
        path(resource, &self.name)
    }

    /// The Namespace object.
    pub fn own_path(&self) -> String {
        path(&format!("namespaces/{}", self.name), "")
    }

    pub async fn find(&self, resource: &str) -> Option<Value> {
        self.api.get(&self.path(resource)).await
    }

    pub async fn get(&self, resource: &str) -> Value {
        self.find(resource).await.unwrap_or_else(|| panic!("{resource} is missing"))
    }

    pub async fn names(&self, resource: &str) -> Vec<String> {
        let objects = self.api.list(&self.path(resource)).await;
        objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    pub async fn create(&self, kind: &str, mut object: Value) -> Value {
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

    pub async fn patch(&self, resource: &str, patch: Value) -> Value {
        self.api.patch(&self.path(resource), patch).await
    }

    /// Waits until these are the names of all objects of the kind.
    pub async fn wait_for_names(&self, resource: &str, names: &[&str]) {
        let what = format!("the {resource} are {names:?}");
        eventually(&what, async || (self.names(resource).await == names).then_some(())).await;
    }

    pub async fn wait_for_no_functions(&self) {
        for resource in ["functions", "packages", "secrets", "httptriggers", "timetriggers", "environments", "pods"] {
            self.wait_for_names(resource, &[]).await;
        }
    }
}
