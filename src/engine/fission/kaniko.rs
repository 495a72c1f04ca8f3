//! An image's build by a kaniko Job, from its context in S3.
//!
//! The Jobs are in a namespace of ours, with the logins to S3 and the registry. No tenant's code runs there: the
//! Dockerfile is ours, and has no `RUN`. A Job is named after its image, so a server that starts again finds it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{Api, LogParams};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::api::{self, Cluster, Objects};
use super::{installation::Installation, pods, provision, retry, settings::FissionSettings};
use crate::engine::{BuildLog, ImageBuilder};
use crate::error::{Error, Result};
use crate::images::RegistryAccess;
use crate::records::S3Access;
use crate::supervisor::Log;
use crate::translate::annotations;

/// The Secret with the logins.
const LOGINS: &str = "kaniko";
const POLL: Duration = Duration::from_millis(500);
/// How long a finished Job stays, for a server that was down when it finished.
const KEPT_SECONDS: u32 = 3600;
/// How long Kubernetes may take to fail a Job that has passed its deadline.
const DEADLINE_LAG: Duration = Duration::from_secs(60);

/// What a Job logs in to.
pub struct KanikoAccess {
    pub registries: RegistryAccess,
    pub s3: S3Access,
}

pub struct Kaniko {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
    pub installation: Arc<Installation>,
    pub namespace: String,
    pub access: KanikoAccess,
    /// Held by the build that is next to start.
    pub starting: Mutex<()>,
}

#[async_trait]
impl ImageBuilder for Kaniko {
    async fn build(&self, context_key: &str, destination: &str, log: &BuildLog) -> Result<String> {
        if self.installation.is_old_release().await {
            return Err(Error::build_refused(
                "running an image needs Fission v1.27 or later; use the packaging package",
            ));
        }
        let name = format!("image-{}", provision::digest(&destination));
        let (before, limit) = (log.text(), self.settings.builder_timeout);
        let waited = timeout(limit, self.start(&name, context_key, destination)).await;
        waited.map_err(|_| Error::build_failed("no builder of images became free in time", &before))??;
        log.start_clock();

        let outcome = timeout(limit + DEADLINE_LAG, self.follow(&name, &before, log)).await;
        // After an outage of the API server, the next try goes on with the same Job.
        let outcome = outcome.unwrap_or_else(|_| Ok(Err(self.too_late())))?;
        if let Some(job) = self.jobs().meta(&name).await? {
            self.jobs().delete(&job).await?;
        }
        outcome.map_err(|cause| Error::build_failed(&cause, &log.text()))
    }
}

impl Kaniko {
    fn jobs(&self) -> Objects {
        self.cluster.of::<Job>(&self.namespace)
    }

    async fn start(&self, name: &str, context_key: &str, destination: &str) -> Result<()> {
        if self.jobs().meta(name).await?.is_some() {
            return Ok(());
        }
        let _next = self.starting.lock().await;
        loop {
            let jobs = self.jobs().list::<Job>(&api::ours()).await?;
            if jobs.iter().filter(|job| end_of(job).is_none()).count() < self.settings.kaniko_jobs as usize {
                break;
            }
            sleep(POLL).await;
        }
        let (secrets, logins) = (self.cluster.of::<Secret>(&self.namespace), self.logins());
        // Another replica may be creating it.
        let put = || secrets.put(logins.clone());
        backon::Retryable::retry(put, retry::backoff(self.settings.cluster_timeout))
            .when(api::has_code(&[409]))
            .await?;
        Ok(self.jobs().ensure(&self.job(name, context_key, destination)).await?)
    }

    /// Copies the Job's log until it ends. Gives the digest, or why there is none.
    async fn follow(&self, name: &str, before: &str, log: &BuildLog) -> Result<Result<String, String>> {
        let (pods, selector) = (self.cluster.of::<Pod>(&self.namespace), format!("job-name={name}"));
        let (logs, mut shown) = (Api::<Pod>::namespaced(self.cluster.client(), &self.namespace), String::new());
        let params = LogParams { limit_bytes: Some(Log::LIMIT as i64), ..LogParams::default() };
        loop {
            let Some(job) = self.jobs().get::<Job>(name).await? else {
                return Ok(Err("someone deleted the Job that builds the image".into()));
            };
            let is_its = |pod: &Pod| {
                pod.metadata
                    .owner_references
                    .iter()
                    .flatten()
                    .any(|owner| Some(&owner.uid) == job.metadata.uid.as_ref())
            };
            let pod = pods.list::<Pod>(&selector).await?.into_iter().find(is_its).unwrap_or_default();
            // A pod that has not started, or has gone, has no log.
            if pod.metadata.name.is_some()
                && let Ok(Ok(printed)) = timeout(10 * POLL, logs.logs(api::name(&pod.metadata), &params)).await
                && printed.len() > shown.len()
            {
                shown = printed;
                log.replace([before, &shown].concat().as_bytes());
            }
            if let Some(outcome) = self.outcome(&job, &pod, &shown) {
                return Ok(outcome);
            }
            sleep(POLL).await;
        }
    }

    /// `None` while the Job runs. `pod` is empty if it has none.
    fn outcome(&self, job: &Job, pod: &Pod, log: &str) -> Option<Result<String, String>> {
        let (ended, status) = (pods::crash(pod), json!(pod.status));
        if let Some(digest) = ended.filter(|ended| ended.exit_code == 0).and_then(|ended| ended.message.as_ref()) {
            return Some(Ok(digest.trim().into()));
        }
        if let Some(cause) = pods::pull_failure(pod) {
            return Some(Err(format!("the image of its builder cannot be pulled: {cause}")));
        }
        let end = end_of(job)?;
        let is_disruption = |condition: &&Value| condition["type"] == "DisruptionTarget";
        let disruption = status["conditions"].as_array().into_iter().flatten().find(is_disruption);
        let eviction = disruption.or((status["reason"] == "Evicted").then_some(&status));
        Some(Err(match (eviction, ended) {
            _ if end.reason.as_deref() == Some("DeadlineExceeded") => self.too_late(),
            (Some(eviction), _) => {
                format!("the image's builder was evicted: {}", eviction["message"].as_str().unwrap_or_default())
            }
            (None, Some(ended)) if ended.reason.as_deref() == Some("OOMKilled") => {
                "the image's builder ran out of memory".into()
            }
            (None, Some(ended)) => match log.lines().rfind(|line| !line.trim().is_empty()) {
                Some(last) => last.into(),
                None => format!("the image's builder exited with status {}", ended.exit_code),
            },
            (None, None) => "the image's builder was evicted, or its pod was deleted".into(),
        }))
    }

    fn too_late(&self) -> String {
        format!("the image was not built in {} seconds", self.settings.builder_timeout.as_secs())
    }

    fn logins(&self) -> Value {
        let KanikoAccess { registries, s3 } = &self.access;
        let authorities = [&*registries.authorities, &s3.authorities].join("\n");
        let logins = if registries.logins.is_empty() { "{}" } else { &registries.logins };
        let data = [("config.json", logins), ("ca.pem", &authorities), ("key-id", &s3.key_id), ("key", &s3.secret)];
        let data: Value = data.into_iter().map(|(key, text)| (key, BASE64_STANDARD.encode(text))).collect();
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": annotations::managed(&self.namespace, LOGINS, None), "data": data})
    }

    fn job(&self, name: &str, context_key: &str, destination: &str) -> Value {
        let KanikoAccess { registries, s3 } = &self.access;
        let mut arguments =
            vec![format!("--context={}", s3.url_of(context_key)), format!("--destination={destination}")];
        let fixed = "--dockerfile=Dockerfile --digest-file=/dev/termination-log --image-format=oci --log-format=text \
                     --push-retry=2 --image-download-retry=2 --compressed-caching=false --credential-helpers=";
        arguments.extend(fixed.split_whitespace().map(String::from));
        arguments.extend(registries.insecure.iter().map(|host| format!("--insecure-registry={host}")));
        let values = [
            ("S3_ENDPOINT", &*s3.endpoint),
            ("S3_FORCE_PATH_STYLE", "true"),
            ("AWS_REGION", &s3.region),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("DOCKER_CONFIG", "/kaniko/logins"),
            ("SSL_CERT_DIR", "/kaniko/ssl/certs:/kaniko/logins"),
            // As other builders do, so that a function cannot change its own code.
            ("FF_KANIKO_COPY_AS_ROOT", "true"),
            // The base's layers are then not sent again.
            ("FF_KANIKO_CROSS_REPO_MOUNT", "true"),
        ];
        let mut env: Vec<_> = values.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
        for (name, key) in [("AWS_ACCESS_KEY_ID", "key-id"), ("AWS_SECRET_ACCESS_KEY", "key")] {
            env.push(json!({"name": name, "valueFrom": {"secretKeyRef": {"name": LOGINS, "key": key}}}));
        }
        // It unpacks the base as root, with each file's owner.
        let capabilities = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID", "SETFCAP", "KILL"];
        let container = json!({
            "name": "kaniko",
            "image": self.settings.kaniko_image,
            "args": arguments,
            "env": env,
            "resources": self.settings.builder_size().resources(),
            "volumeMounts": [{"name": "logins", "mountPath": "/kaniko/logins", "readOnly": true}],
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"], "add": capabilities}},
        });
        let files = ["config.json", "ca.pem"].map(|key| json!({"key": key, "path": key}));
        let pod = json!({
            "containers": [container],
            "volumes": [{"name": "logins", "secret": {"secretName": LOGINS, "items": files}}],
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        });
        json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": annotations::managed(&self.namespace, name, None),
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": self.settings.builder_timeout.as_secs().max(1),
                "ttlSecondsAfterFinished": KEPT_SECONDS,
                "template": {"spec": pod},
            },
        })
    }
}

/// The condition that says how it ends, once that is known.
fn end_of(job: &Job) -> Option<&JobCondition> {
    let mut conditions = job.status.as_ref()?.conditions.as_ref()?.iter();
    conditions.find(|condition| {
        matches!(&*condition.type_, "Complete" | "Failed" | "FailureTarget") && condition.status == "True"
    })
}
