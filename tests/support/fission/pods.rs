//! Fission's executor and fetcher, and the node: a function's pods, each a Pod object and a process.
//!
//! As in Fission, a pod whose call timed out or whose process ended is used again until someone deletes it.

use std::{
    collections::HashMap,
    fs,
    ops::Deref,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    sync::{Arc, LazyLock, OnceLock},
    time::{Duration, Instant},
};

use base64::prelude::*;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Fission, has_finished, key, runtime, storage::unpack, text};
use crate::support::kubernetes::path;
use crate::support::{Process, images::Unpacked, scratch, unique};

/// Sooner than Fission's two minutes, to keep a run's processes few.
const IDLE: Duration = Duration::from_secs(30);

/// By name.
pub type Pods = Mutex<HashMap<String, Arc<Pod>>>;

pub struct Pod {
    name: String,
    function: Value,
    calls: AtomicU64,
    last_used: Mutex<Instant>,
    /// The process, and its port.
    server: OnceLock<(Mutex<Process>, u16)>,
    has_ended: AtomicBool,
}

pub enum NoPod {
    AllBusy,
    NotLoaded,
}

/// One of a pod's slots.
pub struct Taken(Arc<Pod>);

impl Deref for Taken {
    type Target = Arc<Pod>;

    fn deref(&self) -> &Arc<Pod> {
        &self.0
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        *self.last_used.lock() = Instant::now();
        self.calls.fetch_sub(1, SeqCst);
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

    fn path(&self, below: &str) -> String {
        path(&format!("pods/{}{below}", self.name), &key(&self.function).0)
    }

    fn runs(&self, function: &Value) -> bool {
        ["uid", "generation"].iter().all(|field| self.function["metadata"][field] == function["metadata"][field])
    }

    fn is_running(&self) -> bool {
        self.server.get().is_some_and(|(process, _)| process.lock().exited().is_none())
    }
}

impl Fission {
    /// As in Fission, each call that finds no free slot in a loaded pod starts another.
    pub(super) async fn take_pod(&self, function: &Value, is_wanted: impl Fn() -> bool) -> Result<Taken, NoPod> {
        let pod = {
            let mut pods = self.pods.lock();
            let own: Vec<_> = pods.values().filter(|pod| pod.runs(function)).collect();
            let slots = function["spec"]["requestsPerPod"].as_u64().unwrap_or(1);
            if let Some(free) = own.iter().find(|pod| pod.server.get().is_some() && pod.calls.load(SeqCst) < slots) {
                free.calls.fetch_add(1, SeqCst);
                return Ok(Taken(Arc::clone(free)));
            }
            if own.len() as u64 >= function["spec"]["concurrency"].as_u64().unwrap_or(500) {
                return Err(NoPod::AllBusy);
            }
            let pod = Arc::new(Pod {
                name: unique("poolmgr"),
                function: function.clone(),
                calls: 1.into(),
                last_used: Mutex::new(Instant::now()),
                server: OnceLock::new(),
                has_ended: false.into(),
            });
            pods.insert(pod.name.clone(), pod.clone());
            pod
        };
        if self.load(&pod, is_wanted).await.is_none() {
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
        if spec["InvokeStrategy"]["ExecutionStrategy"]["ExecutorType"] == "container" {
            let secret = read("secrets", &spec["secrets"][0]["name"]).await?;
            return self.run_image(pod, &secret, is_wanted).await;
        }
        let mut environment = read("environments", &spec["environment"]["name"]).await?;
        while environment["spec"]["poolsize"] == 0 {
            sleep(Duration::from_millis(200)).await;
            environment = read("environments", &spec["environment"]["name"]).await.filter(|_| is_wanted())?;
        }
        let mut labels = json!({"executorType": "poolmgr", "managed": "false", "environmentName": key(&environment).1,
            "functionName": name, "functionUid": pod.function["metadata"]["uid"]});
        labels.as_object_mut()?.extend(environment["metadata"]["labels"].as_object().cloned().unwrap_or_default());
        let resources = if spec["resources"]["limits"].is_object() { spec } else { &environment["spec"] };
        let runtime = &environment["spec"]["runtime"];
        let main = json!({"name": "runtime", "image": runtime["image"], "resources": resources["resources"]});
        let containers = json!([main, {"name": "fetcher", "image": "fetcher"}]);
        let object = json!({"metadata": {"name": pod.name, "labels": labels},
            "spec": {"containers": containers, "volumes": runtime["podspec"]["volumes"]}});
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
        let (process, port) = runtime::start(runtime, &pod.function, &pod.name, &folder).await?;
        pod.server.set((Mutex::new(process), port)).ok()
    }

    /// The container executor: the Function's own pod, with its Secret's keys as variables.
    async fn run_image(&self, pod: &Pod, secret: &Value, is_wanted: impl Fn() -> bool) -> Option<()> {
        let ((namespace, name), Value::Object(mut labels)) =
            (key(&pod.function), pod.function["metadata"]["labels"].clone())
        else {
            return None;
        };
        let own =
            json!({"executorType": "container", "functionName": name, "functionUid": pod.function["metadata"]["uid"]});
        labels.extend(own.as_object()?.clone());
        let mut spec = pod.function["spec"]["podspec"].clone();
        spec["containers"][0]["resources"] = pod.function["spec"]["resources"].clone();
        let container = spec["containers"][0].clone();
        (container["name"] == name && container["ports"].as_array()?.len() == 1).then_some(())?;
        let object = json!({"metadata": {"name": pod.name, "labels": labels}, "spec": spec});
        self.admit_pod(&namespace, object, &is_wanted).await?;
        if self.failing_pulls.lock().contains(&namespace) {
            let waiting = json!({"reason": "ImagePullBackOff", "message": "no basic auth credentials"});
            let state = json!({"name": name, "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": {"waiting": waiting}});
            self.api
                .send("PATCH", &pod.path("/status"), Some(json!({"status": {"containerStatuses": [state]}})))
                .await
                .ok()?;
            while is_wanted() {
                sleep(Duration::from_millis(200)).await;
            }
            return None;
        }
        let decode = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
        let secrets: Vec<_> =
            secret["data"].as_object()?.iter().map(|(name, value)| (&**name, decode(value))).collect();
        let own =
            container["env"].as_array()?.iter().map(|variable| (text(&variable["name"]), text(&variable["value"])));
        let variables: Vec<_> = secrets
            .iter()
            .map(|(name, value)| (*name, &**value))
            .chain(own)
            .chain([("HOSTNAME", &*pod.name)])
            .collect();
        let running = Unpacked::of(&format!("docker://{}", text(&container["image"]))).await.run(&variables).await;
        let port = running.server.url().rsplit_once(':')?.1.parse().ok()?;
        pod.server.set((Mutex::new(running.process), port)).ok()
    }

    /// Tries until the quota lets it in, or nobody waits for it any more.
    pub(super) async fn admit_pod(&self, namespace: &str, pod: Value, is_wanted: impl Fn() -> bool) -> Option<()> {
        while self.api.send("POST", &path("pods", namespace), Some(pod.clone())).await.is_err() {
            sleep(Duration::from_millis(200)).await;
            is_wanted().then_some(())?;
        }
        Some(())
    }

    async fn delete_pod(&self, pod: &Pod) {
        self.stop_pod(&pod.name);
        self.api.send("DELETE", &pod.path(""), None).await.ok();
    }

    /// What the node does with a deleted pod. Its Pod object goes at once, since it is on no node.
    pub(super) fn stop_pod(&self, name: &str) {
        let Some(pod) = self.pods.lock().remove(name) else { return };
        actix_web::rt::spawn(async move {
            // Fission's pause before SIGTERM is far longer than a load, and than a call's way to its pod.
            while pod.server.get().is_none() && Arc::strong_count(&pod) > 1 {
                sleep(Duration::from_millis(50)).await;
            }
            sleep(Duration::from_secs(2)).await;
            pod.server.get().inspect(|(process, _)| process.lock().signal(Signal::TERM));
            while pod.is_running() && !has_finished(&key(&pod.function).0) {
                sleep(Duration::from_millis(200)).await;
            }
        });
    }

    /// Kills the main process of each of the namespace's pods, as the kernel does at the memory limit.
    pub fn kill_pods(&self, namespace: &str) {
        for pod in self.pods.lock().values().filter(|pod| key(&pod.function).0 == namespace) {
            pod.server.get().inspect(|(process, _)| process.lock().kill());
        }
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
                let reason = if status.code().is_none() { "OOMKilled" } else { "Error" };
                let state = json!({"terminated": {"exitCode": status.code().unwrap_or(137), "reason": reason}});
                let container = json!({"name": "runtime", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
                let status = json!({"status": {"containerStatuses": [container]}});
                self.api.send("PATCH", &pod.path("/status"), Some(status)).await.ok();
            }
            let is_idle = pod.last_used.lock().elapsed() > IDLE || has_finished(&key(&pod.function).0);
            if is_idle && pod.calls.load(SeqCst) == 0 {
                self.delete_pod(&pod).await;
            }
        }
    }
}
