//! Fission's executor and fetcher, and the node: a function's pods, each a Pod object and a process.
//!
//! As in Fission, a pod whose call timed out or whose process ended is used again until someone deletes it.

use std::{
    collections::HashMap,
    fs,
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    sync::{Arc, LazyLock, OnceLock},
    time::{Duration, Instant},
};

use base64::prelude::*;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Fission, caller::Caller, key, storage::unpack, text};
use crate::support::kubernetes::path;
use crate::support::{Process, proc, provided, run, scratch, tool, unique};

/// Sooner than Fission's two minutes, to keep a run's processes few.
const IDLE: Duration = Duration::from_secs(20);

/// By name.
pub type Pods = Mutex<HashMap<String, Arc<Pod>>>;

pub struct Pod {
    name: String,
    function: Value,
    is_busy: AtomicBool,
    last_used: Mutex<Instant>,
    /// The process, and its port.
    server: OnceLock<(Mutex<Process>, u16)>,
    is_over_memory: AtomicBool,
    has_ended: AtomicBool,
}

pub enum NoPod {
    AllBusy,
    NotLoaded,
}

/// A pod that one call has to itself.
pub struct Taken(Arc<Pod>);

impl Deref for Taken {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        &self.0
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        *self.last_used.lock() = Instant::now();
        self.is_busy.store(false, SeqCst);
    }
}

impl Pod {
    pub fn request(&self, method: &str, target: &str) -> reqwest::RequestBuilder {
        static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
            let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
            builder.pool_max_idle_per_host(0).build().unwrap()
        });
        CLIENT.request(method.parse().unwrap(), format!("http://127.0.0.1:{}{target}", self.server.get().unwrap().1))
    }

    /// What a memory cgroup would have done during the call.
    pub fn kill_if_over_memory(&self) -> bool {
        let mut process = self.server.get().unwrap().0.lock();
        let limit =
            text(&self.function["spec"]["resources"]["limits"]["memory"]).trim_end_matches("Mi").parse().unwrap_or(256);
        let is_over = proc::memory_mb(process.id(), "VmHWM").is_some_and(|peak| peak > limit);
        if is_over {
            self.is_over_memory.store(true, SeqCst);
            process.kill();
        }
        is_over
    }

    fn path(&self, below: &str) -> String {
        path(&format!("pods/{}{below}", self.name), &key(&self.function).0)
    }

    fn runs(&self, function: &Value) -> bool {
        ["uid", "generation"].iter().all(|field| self.function["metadata"][field] == function["metadata"][field])
    }
}

impl Fission {
    pub(super) async fn take_pod(&self, function: &Value, timeout: Duration, caller: &Caller) -> Result<Taken, NoPod> {
        let pod = {
            let mut pods = self.pods.lock();
            let own: Vec<_> = pods.values().filter(|pod| pod.runs(function)).collect();
            if let Some(idle) = own.iter().find(|pod| !pod.is_busy.swap(true, SeqCst)) {
                return Ok(Taken(Arc::clone(idle)));
            }
            if own.len() as u64 >= function["spec"]["concurrency"].as_u64().unwrap_or(500) {
                return Err(NoPod::AllBusy);
            }
            let pod = Arc::new(Pod {
                name: unique("poolmgr"),
                function: function.clone(),
                is_busy: true.into(),
                last_used: Mutex::new(Instant::now()),
                server: OnceLock::new(),
                is_over_memory: false.into(),
                has_ended: false.into(),
            });
            pods.insert(pod.name.clone(), pod.clone());
            pod
        };
        let deadline = Instant::now() + timeout;
        if self.load(&pod, || Instant::now() < deadline && caller.is_waiting()).await.is_none() {
            self.delete_pod(&pod).await;
            return Err(NoPod::NotLoaded);
        }
        Ok(Taken(pod))
    }

    async fn load(&self, pod: &Pod, is_wanted: impl Fn() -> bool) -> Option<()> {
        let ((namespace, name), spec) = (key(&pod.function), &pod.function["spec"]);
        let read = async |kind: &str, name: &Value| {
            self.api.send("GET", &path(&format!("{kind}/{}", name.as_str()?), &namespace), None).await.ok()
        };
        let environment = read("environments", &spec["environment"]["name"]).await?;
        let mut labels = json!({"executorType": "poolmgr", "managed": "false", "environmentName": key(&environment).1,
            "functionName": name, "functionUid": pod.function["metadata"]["uid"]});
        labels.as_object_mut()?.extend(environment["metadata"]["labels"].as_object().cloned().unwrap_or_default());
        let resources = if spec["resources"]["limits"].is_object() { spec } else { &environment["spec"] };
        let image = text(&environment["spec"]["runtime"]["image"]);
        let containers = json!([{"name": "runtime", "image": image, "resources": resources["resources"]}, {"name": "fetcher", "image": "fetcher"}]);
        let object = json!({"metadata": {"name": pod.name, "labels": labels}, "spec": {"containers": containers}});
        self.admit_pod(&namespace, object, is_wanted).await?;

        let folder = scratch("pod");
        let package = read("packages", &spec["package"]["packageref"]["name"]).await?;
        ["none", "succeeded"].contains(&text(&package["status"]["buildstatus"])).then_some(())?;
        unpack(&self.fetch(&package["spec"]["deployment"])?, &folder.join("deployarchive"))?;
        for reference in spec["secrets"].as_array().into_iter().flatten() {
            let secret = read("secrets", &reference["name"]).await?;
            let files = folder.join("secrets").join(&namespace).join(text(&reference["name"]));
            fs::create_dir_all(&files).ok()?;
            for (name, value) in secret["data"].as_object()? {
                fs::write(files.join(name), BASE64_STANDARD.decode(text(value)).ok()?).ok()?;
            }
        }
        let mut command = fake_server(image);
        command.arg(folder.join("deployarchive")).arg(text(&spec["package"]["functionName"])).current_dir(&folder);
        let mut process =
            Process::spawn(command.env("HOSTNAME", &pod.name).env("CONSOLE_SECRETS_DIR", folder.join("secrets")));
        while process.exited().is_none() {
            if let Ok(Ok(port)) = fs::read_to_string(folder.join("port")).map(|port| port.parse()) {
                return pod.server.set((Mutex::new(process), port)).ok();
            }
            sleep(Duration::from_millis(20)).await;
        }
        None
    }

    /// Tries until the quota lets it in, or nobody waits for it any more.
    pub(super) async fn admit_pod(&self, namespace: &str, pod: Value, is_wanted: impl Fn() -> bool) -> Option<()> {
        while self.api.send("POST", &path("pods", namespace), Some(pod.clone())).await.is_err() {
            sleep(Duration::from_millis(200)).await;
            is_wanted().then_some(())?;
        }
        Some(())
    }

    /// A call that is under way keeps the process until it ends.
    async fn delete_pod(&self, pod: &Pod) {
        self.pods.lock().remove(&pod.name);
        self.api.send("DELETE", &pod.path(""), None).await.ok();
    }

    /// What the executor does after a change of a Function's spec.
    pub(super) async fn replace_pods(&self, function: &Value) {
        let generation = |function: &Value| function["metadata"]["generation"].as_u64();
        let is_old = |pod: &&Arc<Pod>| {
            pod.function["metadata"]["uid"] == function["metadata"]["uid"]
                && generation(&pod.function) < generation(function)
        };
        let old: Vec<_> = self.pods.lock().values().filter(is_old).cloned().collect();
        for pod in old {
            self.delete_pod(&pod).await;
        }
    }

    /// Reports ended processes as the node does, and deletes idle pods as the executor does.
    pub(super) async fn reconcile_pods(&self) {
        let pods: Vec<_> = self.pods.lock().values().cloned().collect();
        for pod in pods {
            let ended = pod.server.get().and_then(|(process, _)| process.lock().exited());
            if let Some(status) = ended.filter(|_| !pod.has_ended.swap(true, SeqCst)) {
                let reason = if pod.is_over_memory.load(SeqCst) { "OOMKilled" } else { "Error" };
                let state = json!({"terminated": {"exitCode": status.code().unwrap_or(137), "reason": reason}});
                let container = json!({"name": "runtime", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
                let status = json!({"status": {"containerStatuses": [container]}});
                self.api.send("PATCH", &pod.path("/status"), Some(status)).await.ok();
            }
            if pod.last_used.lock().elapsed() > IDLE && !pod.is_busy.swap(true, SeqCst) {
                self.delete_pod(&pod).await;
            }
        }
    }
}

/// The program that stands in for a stock image's server, given the code's path and the `functionName`.
fn fake_server(image: &str) -> Command {
    /// Past any version manager's shim, and with the libraries that `fission-console setup` installed.
    static PYTHON: LazyLock<(String, PathBuf)> = LazyLock::new(|| {
        let script = "import sys, platform; print(sys.executable, platform.python_version(), sep='\\n', end='-')";
        let found = run(Command::new("python3").args(["-c", script]));
        let (program, version) = found.split_once('\n').unwrap();
        (program.into(), provided(&format!("python-{version}")).unwrap_or_default())
    });
    let (program, script) = match image.contains("python") {
        true => (PYTHON.0.clone().into(), "server.py"),
        false => (tool("node").unwrap(), "server.cjs"),
    };
    let mut command = Command::new(program);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support/fission").join(script));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("PYTHONPATH", &PYTHON.1);
    command
}
