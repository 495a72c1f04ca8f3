//! The cluster that servers use under `CONSOLE_TEST_ENGINE=fission`: real Kubernetes, and a double of Fission.
//!
//! The double follows Fission v1.27.0's source, and what that release did on a real node. Its pods are Pod objects,
//! so the real quota admits them, each with a process: the real agent, or a stand-in for a stock server.

mod builder;
mod controllers;
mod kaniko;
mod namespace;
mod pods;
mod pool;
mod proxy;
mod router;
mod runtime;
mod signature;
mod storage;
mod timer;

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    net::{SocketAddr, TcpListener},
    ops::Deref,
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::Duration,
};

use actix_web::{App, HttpServer, http::KeepAlive, web};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{MutexGuard, OnceCell};

pub use namespace::Namespace;
pub use pool::SlowPool;
pub use proxy::TcpProxy;
pub use signature::sign;
pub use timer::send_tick;

use super::kubernetes::{Api, DYNAMIC, EXTERNAL, Kubernetes};
use super::{Server, free_port, scratch, server::Builder};

/// The environment variables that put a server on [`cluster`].
pub async fn settings() -> Vec<(String, String)> {
    cluster().await.settings()
}

/// The namespaces of tests that have ended. Their schedules and pods would load the machine for the rest of the run.
static FINISHED: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);

struct Tenants(Vec<String>);

impl Drop for Tenants {
    fn drop(&mut self) {
        FINISHED.lock().extend(self.0.drain(..));
    }
}

/// Has the double stop the namespace's timers and pods when this thread's test ends.
pub fn end_with_test(namespace: String) {
    thread_local!(static TENANTS: RefCell<Tenants> = const { RefCell::new(Tenants(Vec::new())) });
    TENANTS.with_borrow_mut(|tenants| tenants.0.push(namespace));
}

fn has_finished(namespace: &str) -> bool {
    FINISHED.lock().contains(namespace)
}

/// The cluster of tests' own servers. Tests are isolated by tenant, and no server sweeps it.
pub async fn cluster() -> &'static Cluster {
    static SHARED: OnceCell<Cluster> = OnceCell::const_new();
    SHARED.get_or_init(Cluster::start).await
}

/// For the server that most tests share. Any other server there would begin by listing all of their objects.
pub async fn contract_cluster() -> &'static Cluster {
    static CONTRACT: OnceCell<Cluster> = OnceCell::const_new();
    CONTRACT.get_or_init(Cluster::start).await
}

/// A shared server on [`cluster`], for tests that look at the cluster too, or start a second replica.
pub async fn replica() -> &'static Server {
    static REPLICA: OnceCell<Server> = OnceCell::const_new();
    REPLICA.get_or_init(async || cluster().await.server().start().await).await
}

/// Another cluster, for one test at a time: for what touches every tenant, such as the sweep or an outage.
pub async fn exclusive() -> Exclusive {
    static SECOND: OnceCell<Cluster> = OnceCell::const_new();
    static LOCK: LazyLock<tokio::sync::Mutex<()>> = LazyLock::new(Default::default);
    let guard = LOCK.lock().await;
    let cluster = SECOND.get_or_init(Cluster::start).await;
    // The test before may have failed in the middle of an outage.
    cluster.kubernetes.resume().await;
    Exclusive { cluster, _guard: guard }
}

pub struct Exclusive {
    cluster: &'static Cluster,
    _guard: MutexGuard<'static, ()>,
}

impl Deref for Exclusive {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

pub struct Cluster {
    pub kubernetes: Kubernetes,
    pub fission: Arc<Fission>,
    /// The router and the storage service of v1.27, which want signatures.
    pub address: SocketAddr,
    /// The same as releases up to v1.22 have them: unsigned, with errors in plain text.
    pub old_address: SocketAddr,
    secret_file: PathBuf,
    dynamic_credentials: PathBuf,
    external_credentials: PathBuf,
}

impl Cluster {
    async fn start() -> Self {
        let kubernetes = Kubernetes::start().await;
        let [new, old] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let (address, old_address) = (new.local_addr().unwrap(), old.local_addr().unwrap());
        let fission = Arc::new(Fission::new(kubernetes.api(), address));
        let double = fission.clone();
        // A thread of its own, since each test's runtime ends with the test.
        std::thread::spawn(move || {
            actix_web::rt::System::new().block_on(async {
                actix_web::rt::spawn(serve(double.clone(), new, Release::Current));
                actix_web::rt::spawn(serve(double.clone(), old, Release::Old));
                controllers::run(double).await;
            });
        });
        let secret_file = scratch("fission").join("secret");
        std::fs::write(&secret_file, signature::MASTER).unwrap();
        let dynamic_credentials = kubernetes.credentials(DYNAMIC).await;
        let external_credentials = kubernetes.credentials(EXTERNAL).await;
        Self { kubernetes, fission, address, old_address, secret_file, dynamic_credentials, external_credentials }
    }

    pub fn settings(&self) -> Vec<(String, String)> {
        let mut settings = common_settings(self.address, &self.dynamic_credentials);
        settings.push(("CONSOLE_FISSION_SECRET_FILE".into(), self.secret_file.display().to_string()));
        settings
    }

    /// A server on this cluster.
    pub fn server(&self) -> Builder {
        with(self.settings())
    }

    /// A server with `--tenancy external`, before an old Fission.
    pub fn external_server(&self) -> Builder {
        with(common_settings(self.old_address, &self.external_credentials))
            .env("CONSOLE_TENANCY", "external")
            .env("CONSOLE_ALLOW_UNSIGNED_FISSION", "true")
            .env("CONSOLE_SERVICE_ACCOUNT", EXTERNAL)
            .env("CONSOLE_TENANT_ROLE", format!("{EXTERNAL}-tenant"))
            .env("CONSOLE_SIDECAR_ROLE", format!("{EXTERNAL}-sidecars"))
    }
}

fn with(settings: Vec<(String, String)>) -> Builder {
    Server::builder().without_test_cluster().envs(settings)
}

fn common_settings(fission: SocketAddr, credentials: &std::path::Path) -> Vec<(String, String)> {
    let reports = format!("127.0.0.1:{}", free_port());
    [
        ("KUBECONFIG", credentials.display().to_string()),
        ("CONSOLE_ENGINE", "fission".into()),
        ("CONSOLE_AGENT_IMAGE", "registry.test/fission-console:1".into()),
        ("CONSOLE_ROUTER_URL", format!("http://{fission}")),
        ("CONSOLE_STORAGE_URL", format!("http://{fission}")),
        ("CONSOLE_REPORT_URL", format!("http://{reports}")),
        ("CONSOLE_REPORT_LISTEN", reports),
        ("CONSOLE_CLUSTER_PATIENCE", "45s".into()),
        ("CONSOLE_LEASE_DURATION", "5s".into()),
        // A sweep would give every tenant the quotas of whichever test's server leads.
        ("CONSOLE_SWEEP_INTERVAL", "1d".into()),
        // Likewise, its timer would put other servers' ticks in its own history.
        ("CONSOLE_TICK_GRACE", "1d".into()),
    ]
    .map(|(name, value)| (name.to_owned(), value))
    .into()
}

#[derive(Clone, Copy, PartialEq)]
enum Release {
    Current,
    Old,
}

/// What the double knows, and what tests can make it do.
pub struct Fission {
    api: Api,
    /// The router's.
    address: SocketAddr,
    /// As the router's watch has them, by namespace and name.
    functions: Mutex<HashMap<(String, String), Value>>,
    pods: pods::Pods,
    timers: Mutex<HashMap<(String, String), timer::Timer>>,
    /// Namespaces whose ticks are lost.
    pub stopped_timers: Mutex<HashSet<String>>,
    /// By id.
    pub archives: Mutex<HashMap<String, Vec<u8>>>,
    /// Namespaces that are neither registered nor routed to.
    pub ignored: Mutex<HashSet<String>>,
    /// Namespaces where deleted Functions keep their finalizer.
    pub stalled: Mutex<HashSet<String>>,
    /// A kaniko Job waits while its image's name has one of these in it.
    pub held_builds: Mutex<HashSet<String>>,
    /// Namespaces whose pods cannot pull functions' images.
    pub failing_pulls: Mutex<HashSet<String>>,
    /// By namespace. Any other has a pod at once.
    pub slow_pools: Mutex<HashMap<String, SlowPool>>,
}

impl Fission {
    fn new(api: Api, address: SocketAddr) -> Self {
        let (functions, pods, timers, stopped_timers, archives, ignored, stalled, slow_pools) = Default::default();
        let (held_builds, failing_pulls) = Default::default();
        Self {
            api,
            address,
            functions,
            pods,
            timers,
            stopped_timers,
            archives,
            ignored,
            stalled,
            held_builds,
            failing_pulls,
            slow_pools,
        }
    }

    /// The ids of the archives that were stored with this namespace's key.
    pub fn archives_of(&self, namespace: &str) -> Vec<String> {
        self.archives.lock().keys().filter(|id| id.contains(namespace)).cloned().collect()
    }
}

async fn serve(fission: Arc<Fission>, listener: TcpListener, release: Release) {
    let app = move || {
        App::new()
            .app_data(web::Data::from(fission.clone()))
            .app_data(web::Data::new(release))
            .app_data(web::PayloadConfig::new(64 << 20))
            .route("/v1/archive", web::to(storage::archive))
            .default_service(web::to(router::route))
    };
    // Go's server, unlike this one by default, waits for a slow or idle client.
    let server = HttpServer::new(app).keep_alive(KeepAlive::Os).client_request_timeout(Duration::ZERO);
    server.h1_allow_half_closed(false).workers(1).disable_signals().listen(listener).unwrap().run().await.unwrap();
}

/// An object's namespace and name.
fn key(object: &Value) -> (String, String) {
    (text(&object["metadata"]["namespace"]).into(), text(&object["metadata"]["name"]).into())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
