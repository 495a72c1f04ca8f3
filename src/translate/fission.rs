//! The parts of the objects that only Fission acts on: Environments, the executor and the router's limits.
//!
//! The local engine stores and shows them too, so that a function's objects are the same on both.

use fission_crds::{Environment, EnvironmentSpec, ExecutionStrategy, Extra, Function, FunctionSpec};
use fission_crds::{InvokeStrategy, Reference, Runtime, Streaming};
use serde_json::json;

use super::{PodSettings, annotations, function_settings};
use crate::model::Language;

/// The Secret in each tenant's namespace with which its pods pull their images.
pub const PULL_SECRET: &str = "fission-console-pull";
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
        let locked = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        let container = json!({
            "name": name,
            "command": ["/agent/agent", "run", language, memory_mb.to_string()],
            "volumeMounts": [{"name": "agent", "mountPath": "/agent", "readOnly": true}],
            "securityContext": locked,
        });
        let mut podspec = json!({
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
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "enableServiceLinks": false,
            // The Environment's own period is a pause before SIGTERM. The agent exits as soon as its calls are over.
            "terminationGracePeriodSeconds": self.pod_grace_seconds + self.max_timeout + DRAIN_MARGIN_SECONDS,
        });
        if let Some(class) = &self.runtime_class {
            podspec["runtimeClassName"] = json!(class);
        }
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

    /// Has the agent run the function as its settings say. Returns the Environment that this needs.
    pub(super) fn place_on_agent(&self, namespace: &str, function: &mut Function, language: Language) -> Environment {
        let settings = function_settings::read(function, self.default_memory_mb);
        let (environment, spec) = (self.environment(namespace, language, settings.memory_mb), &mut function.spec);
        spec.environment = Reference::new(namespace, environment.metadata.name.as_deref().unwrap_or_default());
        spec.invoke_strategy = strategy("poolmgr", None);
        spec.resources = None;
        spec.concurrency = Some(self.max_pods(settings.memory_mb));
        spec.requests_per_pod = Some(settings.concurrency);
        // The agent keeps the timeout, so the router's limit must never be the first to end a quiet call.
        let idle_timeout_seconds = Some(settings.timeout + COLD_START_SECONDS);
        spec.streaming = Some(Streaming { idle_timeout_seconds, ..spec.streaming.take().unwrap_or_default() });
        environment
    }

    /// For a function in an Environment with Fission's own server, where another size needs a Deployment of its own.
    pub(super) fn resize(&self, spec: &mut FunctionSpec, memory_mb: u32) {
        let (pooled, max_pods) = (memory_mb == self.default_memory_mb, self.max_pods(memory_mb));
        spec.invoke_strategy = if pooled { strategy("poolmgr", None) } else { strategy("newdeploy", Some(max_pods)) };
        spec.resources = (!pooled).then(|| self.size(memory_mb).resources());
        spec.concurrency = Some(max_pods);
    }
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
