//! A real Kubernetes control plane on loopback: etcd, the API server and the controller manager, with Fission's
//! resources and our chart's RBAC. It has no node.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use aws_lc_rs::{encoding::AsDer, rsa};
use base64::prelude::*;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Process, eventually_within, free_port, scratch, tool, unique};

/// Where Fission and our chart are installed.
pub const NAMESPACE: &str = "fission";
/// The chart's release for each tenancy; its ServiceAccount has the same name.
pub const DYNAMIC: &str = "fission-console";
pub const EXTERNAL: &str = "fission-console-external";

const START: Duration = Duration::from_secs(240);
const CONTROLLERS: &str = "resourcequota,garbagecollector,namespace,serviceaccount,replicaset";

pub struct Kubernetes {
    folder: PathBuf,
    port: u16,
    etcd_url: String,
    token: String,
    api_server: Mutex<Option<Process>>,
    others: Vec<Process>,
}

impl Kubernetes {
    pub async fn start() -> Self {
        let (folder, etcd_url) = (scratch("kubernetes"), format!("http://127.0.0.1:{}", free_port()));
        let peer_url = format!("http://127.0.0.1:{}", free_port());
        let mut etcd = program("etcd");
        etcd.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        etcd.args(["--listen-peer-urls", &peer_url, "--unsafe-no-fsync", "--data-dir"]).arg(folder.join("etcd"));
        let others = vec![Process::spawn(&mut etcd)];
        let mut this =
            Self { folder, port: free_port(), etcd_url, token: unique("admin"), api_server: Mutex::new(None), others };
        this.write_files();
        this.start_api_server().await;
        this.install();

        // Started last, since it looks for new kinds of resource only twice a minute.
        let mut manager = program("kube-controller-manager");
        manager.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=1000"]);
        manager.args(["--controllers", CONTROLLERS, "--kubeconfig"]).arg(this.folder.join("admin"));
        this.others.push(Process::spawn(&mut manager));
        let (api, probe) =
            (this.api(), json!({"metadata": {"name": "probe"}, "spec": {"hard": {"count/functions.fission.io": "1"}}}));
        api.create(&path("resourcequotas", "default"), probe).await;
        let counted = async || api.get(&path("resourcequotas/probe", "default")).await?["status"].get("used").cloned();
        eventually_within(START, "the controller manager counts quotas", counted).await;
        this
    }

    fn write_files(&self) {
        let key = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap().as_der().unwrap();
        let key = format!(
            "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
            BASE64_STANDARD.encode(key.as_ref())
        );
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseStarted", "ResponseComplete"],
            "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]});
        let admin = self.kubeconfig(self.port, &self.token);
        let tokens = format!("{},admin,admin,system:masters\n", self.token);
        for (name, text) in [("key", key), ("tokens", tokens), ("audit-policy", audit.to_string()), ("admin", admin)] {
            fs::write(self.folder.join(name), text).unwrap();
        }
    }

    fn kubeconfig(&self, port: u16, token: &str) -> String {
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "insecure-skip-tls-verify": true});
        json!({"apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]})
        .to_string()
    }

    pub async fn start_api_server(&self) {
        let mut command = program("kube-apiserver");
        command.current_dir(&self.folder).args([
            "--etcd-servers",
            &self.etcd_url,
            "--secure-port",
            &self.port.to_string(),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--cert-dir=certificates",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
            "--audit-policy-file=audit-policy",
            "--audit-log-path=audit",
        ]);
        let (mut process, api) = (Process::spawn(&mut command), self.api());
        let is_ready = async || {
            assert!(process.exited().is_none(), "the API server exited:\n{}", process.stderr());
            api.send("GET", "/readyz", None).await.ok()
        };
        eventually_within(START, "the API server is ready", is_ready).await;
        *self.api_server.lock() = Some(process);
    }

    /// `kill -9`.
    pub fn stop_api_server(&self) {
        self.api_server.lock().take();
    }

    fn install(&self) {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut definitions = root.join("../shared/fission-crds-v1.27.0");
        if !definitions.exists() {
            definitions = self.folder.join("definitions.json");
            let list = json!({"apiVersion": "v1", "kind": "List", "items": fission_crds::definitions()});
            fs::write(&definitions, list.to_string()).unwrap();
        }
        run(self.client("kubectl").args(["create", "--validate=false", "-f"]).arg(definitions));
        run(self.client("kubectl").args(["create", "namespace", NAMESPACE]));
        let mut rbac = String::new();
        for (release, tenancy) in [(DYNAMIC, "dynamic"), (EXTERNAL, "external")] {
            let mut helm = self.client("helm");
            helm.args(["template", release]).arg(root.join("charts/fission-console")).args(["-n", NAMESPACE]);
            helm.args(["--set", &format!("auth.demoLogins=true,fission.tenancy={tenancy}")]);
            let templates = ["rbac", "admission-policy", "function-status-policy"];
            rbac += &run(helm.args(templates.map(|name| format!("--show-only=templates/{name}.yaml"))));
        }
        fs::write(self.folder.join("rbac.yaml"), rbac).unwrap();
        run(self.client("kubectl").args(["create", "--validate=false", "-f"]).arg(self.folder.join("rbac.yaml")));
        run(self.client("kubectl").args(["wait", "--for=condition=Established", "--timeout=120s", "crd", "--all"]));
    }

    /// `kubectl` or `helm`, as the cluster's administrator.
    pub fn client(&self, name: &str) -> Command {
        let mut command = program(name);
        command.env("KUBECONFIG", self.folder.join("admin")).env("KUBECACHEDIR", self.folder.join("cache"));
        command
    }

    /// The administrator's client. It must stay on the runtime that first uses it.
    pub fn api(&self) -> Api {
        let client = reqwest::Client::builder().no_proxy().tls_danger_accept_invalid_certs(true).build().unwrap();
        Api { client, url: format!("https://127.0.0.1:{}", self.port), token: self.token.clone() }
    }

    /// A kubeconfig file for one of the chart's ServiceAccounts.
    pub async fn credentials(&self, account: &str) -> PathBuf {
        let request = json!({"spec": {"expirationSeconds": 24 * 3600}});
        let granted = self.api().create(&path(&format!("serviceaccounts/{account}/token"), NAMESPACE), request).await;
        let file = self.folder.join(unique(account));
        fs::write(&file, self.kubeconfig(self.port, granted["status"]["token"].as_str().unwrap())).unwrap();
        file
    }

    /// What ServiceAccounts have asked about this namespace so far, as `verb path`.
    pub fn requests_about(&self, namespace: &str) -> Vec<String> {
        let log = fs::read_to_string(self.folder.join("audit")).unwrap();
        let events =
            log.lines().filter(|line| line.contains(namespace)).filter_map(|line| serde_json::from_str(line).ok());
        events
            .map(|event: Value| {
                format!("{} {}", event["verb"].as_str().unwrap(), event["requestURI"].as_str().unwrap())
            })
            .collect()
    }
}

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

fn program(name: &str) -> Command {
    Command::new(tool(name).unwrap_or_else(|| panic!("{name} is not installed (scripts/setup test installs it)")))
}

/// What a command that must succeed prints.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
