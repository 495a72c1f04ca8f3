//! A plain client of the test cluster's API server, which speaks in JSON.

use std::time::Duration;

use serde_json::Value;

/// `path("functions/hello", namespace)`. An empty namespace means all, or none.
pub fn path(resource: &str, namespace: &str) -> String {
    let group = match resource.split(['/', '?']).next().unwrap() {
        "environments" | "packages" | "functions" | "httptriggers" | "timetriggers" | "fissiontenants" => {
            "apis/fission.io"
        }
        "rolebindings" => "apis/rbac.authorization.k8s.io",
        "networkpolicies" => "apis/networking.k8s.io",
        "leases" => "apis/coordination.k8s.io",
        "endpointslices" => "apis/discovery.k8s.io",
        "jobs" => "apis/batch",
        "replicasets" => "apis/apps",
        _ => "api",
    };
    if namespace.is_empty() {
        format!("/{group}/v1/{resource}")
    } else {
        format!("/{group}/v1/namespaces/{namespace}/{resource}")
    }
}

#[derive(Clone)]
pub struct Api {
    client: reqwest::Client,
    url: String,
    token: String,
}

impl Api {
    pub(super) fn new(port: u16, token: &str) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
        Self { client, url: format!("https://127.0.0.1:{port}"), token: token.into() }
    }

    /// An error is the status, 0 for no answer, and what was said. A PATCH is a merge.
    pub async fn send(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value, (u16, String)> {
        let mut request = self.request(method, path).timeout(Duration::from_secs(60));
        if let Some(body) = body {
            let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
            request = request.header("content-type", kind).body(body.to_string());
        }
        let response = request.send().await.map_err(|error| (0, error.to_string()))?;
        let (status, text) = (response.status(), response.text().await.map_err(|error| (0, error.to_string()))?);
        if status.is_success() {
            Ok(serde_json::from_str(&text).unwrap_or_default())
        } else {
            Err((status.as_u16(), text))
        }
    }

    pub async fn get(&self, path: &str) -> Option<Value> {
        match self.send("GET", path, None).await {
            Err((404, _)) => None,
            found => Some(found.unwrap()),
        }
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        self.get(path).await.unwrap()["items"].as_array().unwrap().clone()
    }

    pub async fn create(&self, path: &str, object: Value) -> Value {
        self.send("POST", path, Some(object)).await.unwrap()
    }

    pub async fn patch(&self, path: &str, patch: Value) -> Value {
        self.send("PATCH", path, Some(patch)).await.unwrap()
    }

    pub async fn delete(&self, path: &str) {
        self.send("DELETE", path, None).await.unwrap();
    }

    /// Passes on each object and each change, with whether it is a deletion, for ever.
    pub async fn watch(&self, path: &str, mut on_event: impl FnMut(Value, bool)) {
        loop {
            if let Ok(mut response) = self.request("GET", path).query(&[("watch", "true")]).send().await {
                let mut pending = Vec::new();
                while let Ok(Some(chunk)) = response.chunk().await {
                    pending.extend(chunk);
                    while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                        let mut event: Value = serde_json::from_slice(&pending[..end]).unwrap_or_default();
                        pending.drain(..=end);
                        if event["object"]["metadata"]["uid"].is_string() {
                            on_event(event["object"].take(), event["type"] == "DELETED");
                        }
                    }
                }
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url)).bearer_auth(&self.token)
    }
}
