//! A real Kubernetes control plane on loopback: etcd, the API server and the controller manager, with Fission's
//! resources and our chart's RBAC. It has no node.

mod api;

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

pub use api::{Api, path};

use super::{Process, Tool, eventually_within, free_port, needs, run, scratch, tool, unique};

/// Where Fission and our chart are installed.
pub const NAMESPACE: &str = "fission";
/// The chart's release for each tenancy; its ServiceAccount has the same name.
pub const DYNAMIC: &str = "fission-console";
pub const EXTERNAL: &str = "fission-console-external";
/// The first one's namespace for kaniko Jobs.
pub const BUILDS: &str = "fission-console-builds";

const START: Duration = Duration::from_secs(240);
const CONTROLLERS: &str = "resourcequota,garbagecollector,namespace,serviceaccount,replicaset,job";

pub struct Kubernetes {
    folder: PathBuf,
    port: u16,
    etcd_url: String,
    token: String,
    _etcd: Process,
    /// The API server, then the controller manager.
    servers: Mutex<Vec<Process>>,
}

impl Kubernetes {
    pub async fn start() -> Self {
        needs!(Tool("etcd"), Tool("kube-apiserver"), Tool("kube-controller-manager"), Tool("kubectl"), Tool("helm"));
        let (folder, etcd_url) = (scratch("kubernetes"), format!("http://127.0.0.1:{}", free_port()));
        let peer_url = format!("http://127.0.0.1:{}", free_port());
        let mut etcd = program("etcd");
        etcd.args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url]);
        etcd.args(["--listen-peer-urls", &peer_url, "--unsafe-no-fsync", "--data-dir"]).arg(folder.join("etcd"));
        let (port, token) = (free_port(), unique("admin"));
        let this = Self { folder, port, etcd_url, token, _etcd: Process::spawn(&mut etcd), servers: Mutex::default() };
        this.write_files();
        this.start_api_server().await;
        this.install();
        // Started last, since it looks for new kinds of resource only twice a minute.
        this.start_controllers().await;
        this
    }

    /// `kill -9` of all but etcd.
    pub fn stop(&self) {
        self.servers.lock().clear();
    }

    /// Ends an outage, if there is one. A controller manager that lived through it would wait out its own backoff,
    /// and leave the next test without quotas or garbage collection meanwhile.
    pub async fn resume(&self) {
        if self.servers.lock().len() < 2 {
            self.stop();
            self.start_api_server().await;
            self.start_controllers().await;
        }
    }

    async fn start_controllers(&self) {
        let mut manager = program("kube-controller-manager");
        manager.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=1000"]);
        manager.args(["--controllers", CONTROLLERS, "--kubeconfig"]).arg(self.folder.join("admin"));
        self.servers.lock().push(Process::spawn(&mut manager));
        let (api, quotas, name) = (self.api(), path("resourcequotas", "default"), unique("probe"));
        let probe = json!({"metadata": {"name": name}, "spec": {"hard": {"count/functions.fission.io": "1"}}});
        api.create(&quotas, probe).await;
        let counted = async || api.get(&format!("{quotas}/{name}")).await?["status"].get("used").cloned();
        eventually_within(START, "the controller manager counts quotas", counted).await;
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

    async fn start_api_server(&self) {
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
        self.servers.lock().push(process);
    }

    fn install(&self) {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let definitions = std::env::var_os("CONSOLE_TEST_CRDS").map(PathBuf::from).unwrap_or_else(|| {
            let file = self.folder.join("definitions.json");
            let list = json!({"apiVersion": "v1", "kind": "List", "items": fission_crds::definitions()});
            fs::write(&file, list.to_string()).unwrap();
            file
        });
        run(self.client("kubectl").args(["create", "--validate=false", "-f"]).arg(definitions));
        run(self.client("kubectl").args(["create", "namespace", NAMESPACE]));
        let mut rbac = String::new();
        for (release, tenancy) in [(DYNAMIC, "dynamic"), (EXTERNAL, "external")] {
            let mut helm = self.client("helm");
            helm.args(["template", release]).arg(root.join("charts/fission-console")).args(["-n", NAMESPACE]);
            helm.args(["--set", &format!("auth.demoLogins=true,fission.tenancy={tenancy},fission.allowUnsigned=true")]);
            helm.args(["--set", "registry.url=registry.test,objectStore.url=s3://b,objectStore.secret=s3"]);
            helm.args([
                "--set",
                "objectStore.endpoint=https://s3.test",
                "--set-json",
                r#"registry.runtimeImage="{runtime}""#,
            ]);
            let templates = ["rbac", "admission-policy", "function-status-policy", "image-builds"];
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
        Api::new(self.port, &self.token)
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

fn program(name: &str) -> Command {
    Command::new(tool(name).unwrap())
}
