//! The scheduler's rules, with real workers, where they can be seen from inside.

mod scheduler;

use async_trait::async_trait;
use bytes::Bytes;
use clap::Parser;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::*;
use crate::model::Quotas;

/// The code of every function but the one named `gone`.
struct OneHandler(&'static str);

#[async_trait]
impl CodeSource for OneHandler {
    async fn load(&self, _: &Tenant, target: &Target) -> Result<Option<FunctionCode>> {
        let config = json!({"revision": target.revision, "function_name": target.name, "file": "main.py",
            "symbol": "main", "handler_style": "event", "timeout_ms": 1000, "env": {}});
        let code = FunctionCode {
            bundle: Bundle::from_files([("main.py", self.0)])?,
            config: serde_json::from_value(config).unwrap(),
        };
        Ok((target.name != "gone").then_some(code))
    }

    async fn layer(&self, _: &Tenant, digest: &str) -> Result<Bundle> {
        Err(Error::not_found("layer", digest))
    }
}

#[derive(Debug)]
struct Run {
    body: Bytes,
    cold: bool,
}

struct Rig {
    runner: Runner,
    _data: tempfile::TempDir,
}

impl Rig {
    async fn start(flags: &str, code: &'static str) -> Self {
        #[derive(Parser)]
        struct Flags {
            #[command(flatten)]
            settings: RunnerSettings,
            #[command(flatten)]
            quotas: Quotas,
        }
        let Flags { settings, quotas } = Flags::parse_from(["test"].into_iter().chain(flags.split_whitespace()));
        let data = tempfile::tempdir().unwrap();
        let host = Host {
            data_dir: data.path().into(),
            policy: super::Policy { private: true, ..Default::default() },
            profiles: crate::auth::Profiles::new(quotas),
            queue: QueueLimits { length: 256, wait: Duration::from_secs(120) },
            workers_per_function: Box::new(|_| 20),
            unpacked_quota: u64::MAX,
        };
        let runner = Runner::start(&settings, host, Arc::new(OneHandler(code))).await.unwrap();
        Self { runner, _data: data }
    }

    /// `None` if the revision is gone.
    async fn send(&self, login: &str, name: &str, event: Value) -> Result<Option<Run>> {
        let target = Target {
            function: name.into(),
            agent: None,
            generation: 0,
            max_pods: 1,
            name: name.into(),
            language: Some(Language::Python),
            id: uuid::Uuid::nil(),
            version: None,
            concurrency: 1,
            package: name.into(),
            revision: Some(name.into()),
            timeout: Duration::from_secs(120),
            memory_mb: 128,
        };
        let body = event.to_string().into();
        let mut call =
            Call { id: uuid::Uuid::now_v7(), method: "POST".into(), path: "/".into(), body, ..Call::default() };
        let Some(response) = self.runner.call(&Tenant::demo(login), &target, &mut call).await? else { return Ok(None) };
        let body = response.body.try_collect::<Vec<_>>().await?.concat().into();
        Ok(Some(Run { body, cold: call.progress.lock().cold }))
    }
}
