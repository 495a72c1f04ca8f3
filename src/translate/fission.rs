//! The parts of the objects that only Fission acts on: Environments, the executor and the router's limits.
//!
//! The local engine stores and shows them too, so that a function's objects are the same on both.

use fission_crds::{Environment, EnvironmentSpec, ExecutionStrategy, Extra, Function, FunctionSpec};
use fission_crds::{InvokeStrategy, Reference, Runtime, Streaming};
use serde_json::{Value, json};

use super::{PodSettings, annotations, function_settings};
use crate::agent::image;
use crate::model::Language;

/// The Secret in each tenant's namespace with which its pods pull their images.
pub const PULL_SECRET: &str = "fission-console-pull";
/// The one that runs a function's own image.
pub const CONTAINER_EXECUTOR: &str = "container";
/// What Fission allows for finding and loading a pod, before the function's own time starts.
pub const COLD_START_SECONDS: u32 = 135;
/// For a worker to load before its call, and for shutdown hooks and reports after it.
const DRAIN_MARGIN_SECONDS: u32 = 30;
/// That of Fission's fetcher, which writes the function's files.
const USER: u32 = 10001;

impl PodSettings {
    /// An Environment with Fission's own server.
    pub fn stock_environment(&self, language: Language) -> EnvironmentSpec {
        let mut spec = EnvironmentSpec {
            version: 3,
            runtime: Runtime { image: self.image(language).into(), ..Runtime::default() },
            resources: Some(self.size(self.default_memory_mb).resources()),
            termination_grace_period: Some(self.pod_grace_seconds.into()),
            ..EnvironmentSpec::default()
        };
        if let Some(class) = &self.runtime_class {
            spec.runtime.extra.insert("podspec".into(), json!({"containers": [], "runtimeClassName": class}));
        }
        if !self.pull_secret_files.is_empty() {
            spec.extra.insert("imagepullsecret".into(), PULL_SECRET.into());
        }
        spec
    }

    /// One whose pods run the agent. Pooled pods take their size from it, so each size has its own.
    pub fn environment(&self, namespace: &str, language: Language, memory_mb: u32) -> Environment {
        let (name, resources) = (format!("{language}-agent-{memory_mb}"), self.agent_size(memory_mb).resources());
        let locked = locked_container();
        let container = json!({
            "name": name,
            "command": ["/agent/agent", "run", language, memory_mb.to_string()],
            "volumeMounts": [{"name": "agent", "mountPath": "/agent", "readOnly": true}],
            "securityContext": locked,
        });
        let podspec = self.podspec(json!({
            "containers": [{"name": name}, {"name": "fetcher", "securityContext": locked}],
            "volumes": [{"name": "agent", "emptyDir": {}}],
            "initContainers": [{
                "name": "agent",
                "image": self.agent_image.as_deref().unwrap_or(annotations::MANAGER),
                "command": ["fission-console-agent", "install", language, "/agent"],
                "volumeMounts": [{"name": "agent", "mountPath": "/agent"}],
                "resources": resources,
                "securityContext": locked,
            }],
        }));
        let mut spec = self.stock_environment(language);
        spec.runtime.extra = Extra::from_iter([("container".into(), container), ("podspec".into(), podspec)]);
        spec.poolsize = Some(if memory_mb == self.default_memory_mb { self.pool_size } else { 1 });
        spec.resources = Some(resources);
        Environment { metadata: annotations::managed(namespace, &name, None), spec, status: None }
    }

    /// The agent's Environment that a stored function names.
    pub fn environment_of(&self, namespace: &str, function: &Function) -> Option<Environment> {
        let memory_mb = function_settings::read(function, self.default_memory_mb).memory_mb;
        let environment = self.environment(namespace, annotations::LANGUAGE.parse(&function.metadata)?, memory_mb);
        Some(environment).filter(|ours| ours.metadata.name.as_ref() == Some(&function.spec.environment.name))
    }

    /// Has the agent run the function as its settings say, in its `image` or else in a pool. Returns the pool's Environment.
    pub(super) fn place_on_agent(
        &self,
        namespace: &str,
        function: &mut Function,
        language: Language,
        image: Option<&str>,
    ) -> Option<Environment> {
        let settings = function_settings::read(function, self.default_memory_mb);
        let Function { metadata, spec, .. } = function;
        spec.concurrency = Some(self.max_pods(namespace, settings.memory_mb));
        spec.requests_per_pod = Some(settings.concurrency);
        // The agent keeps the timeout, so the router's limit must never be the first to end a quiet call.
        let idle_timeout_seconds = Some(settings.timeout + COLD_START_SECONDS);
        spec.streaming = Some(Streaming { idle_timeout_seconds, ..spec.streaming.take().unwrap_or_default() });
        if let Some(image) = image {
            let name = metadata.name.as_deref().unwrap_or_default();
            // Fission wants a name here, and never looks it up.
            spec.environment = Reference::new(namespace, &format!("{language}-image"));
            spec.invoke_strategy = strategy(CONTAINER_EXECUTOR, spec.concurrency);
            spec.resources = Some(self.agent_size(settings.memory_mb).resources());
            spec.extra.insert("podspec".into(), self.image_podspec(name, image, settings.memory_mb));
            return None;
        }
        if spec.invoke_strategy.execution_strategy.executor_type == CONTAINER_EXECUTOR {
            spec.extra.remove("podspec");
        }
        let environment = self.environment(namespace, language, settings.memory_mb);
        spec.environment = Reference::new(namespace, environment.metadata.name.as_deref().unwrap_or_default());
        spec.invoke_strategy = strategy("poolmgr", None);
        spec.resources = None;
        Some(environment)
    }

    /// Fission wants one container, named as the Function, with one port. It adds the Secret as a variable.
    fn image_podspec(&self, function: &str, image: &str, memory_mb: u32) -> Value {
        let container = json!({
            "name": function,
            "image": image,
            "ports": [{"containerPort": image::PORT}],
            "env": [{"name": image::MEMORY_VARIABLE, "value": memory_mb.to_string()}],
            "startupProbe": {"tcpSocket": {"port": image::PORT}, "periodSeconds": 1, "failureThreshold": COLD_START_SECONDS},
            // Fission's own pause is the whole grace period, and it would take 0 for none given.
            "lifecycle": {"preStop": {"sleep": {"seconds": self.pod_grace_seconds.max(1)}}},
            "securityContext": locked_container(),
        });
        let mut podspec = self.podspec(json!({"containers": [container], "automountServiceAccountToken": false}));
        if !self.pull_secret_files.is_empty() {
            podspec["imagePullSecrets"] = json!([{"name": PULL_SECRET}]);
        }
        podspec
    }

    /// Adds what all of the agent's pods have.
    fn podspec(&self, mut podspec: Value) -> Value {
        podspec["securityContext"] = json!({
            "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        podspec["enableServiceLinks"] = false.into();
        // It begins with a pause before SIGTERM. The agent exits as soon as its calls are over.
        podspec["terminationGracePeriodSeconds"] =
            (self.pod_grace_seconds + self.max_timeout + DRAIN_MARGIN_SECONDS).into();
        if let Some(class) = &self.runtime_class {
            podspec["runtimeClassName"] = json!(class);
        }
        podspec
    }

    /// For a function in an Environment with Fission's own server, where another size needs a Deployment of its own.
    pub(super) fn resize(&self, namespace: &str, spec: &mut FunctionSpec, memory_mb: u32) {
        let (pooled, max_pods) = (memory_mb == self.default_memory_mb, self.max_pods(namespace, memory_mb));
        spec.invoke_strategy = if pooled { strategy("poolmgr", None) } else { strategy("newdeploy", Some(max_pods)) };
        spec.resources = (!pooled).then(|| self.size(memory_mb).resources());
        spec.concurrency = Some(max_pods);
    }
}

fn locked_container() -> Value {
    json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}})
}

fn strategy(executor: &str, max_scale: Option<u32>) -> InvokeStrategy {
    let execution_strategy = ExecutionStrategy {
        executor_type: executor.into(),
        min_scale: max_scale.map(|_| 0),
        max_scale,
        specialization_timeout: Some(120),
        ..ExecutionStrategy::default()
    };
    InvokeStrategy { strategy_type: "execution".into(), execution_strategy, ..InvokeStrategy::default() }
}
