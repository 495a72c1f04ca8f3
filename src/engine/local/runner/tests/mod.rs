//! The pool's rules, with real workers, where they can be seen from inside.

mod batches;
mod pool;

use clap::Parser;
use serde_json::{Value, json};

use super::*;

/// The code of every function but the one named `gone`.
struct OneHandler {
    file: &'static str,
    code: &'static str,
}

#[async_trait]
impl CodeSource for OneHandler {
    async fn load(&self, _: &Tenant, target: &Target) -> Result<Option<FunctionCode>> {
        let config = json!({"revision": target.revision, "function_name": target.name, "file": self.file,
            "symbol": "main", "handler_style": "event", "timeout_ms": 1000, "env": {}});
        let code =
            FunctionCode { bundle: Bundle::from_files([(self.file, self.code)])?, config: config.to_string().into() };
        Ok((target.name != "gone").then_some(code))
    }
}

struct Rig {
    runner: Runner,
    language: Language,
    data: tempfile::TempDir,
}

impl Rig {
    async fn start(flags: &str, language: Language, code: &'static str) -> Self {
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
            quotas,
        };
        let file = if language == Language::Python { "main.py" } else { "main.js" };
        let runner = Runner::start(&settings, host, Arc::new(OneHandler { file, code })).await.unwrap();
        Self { runner, language, data }
    }

    async fn send(&self, login: &str, name: &str, event: Value) -> Result<Run> {
        let target = Target {
            name: name.into(),
            language: Some(self.language),
            package: name.into(),
            revision: Some(name.into()),
            timeout: Duration::from_secs(120),
            memory_mb: 128,
        };
        let body = event.to_string().into();
        let call = Call { method: "POST".into(), path: "/".into(), body, max_response_bytes: 4096, ..Call::default() };
        self.runner.call(&Tenant::demo(login), &target, &call).await
    }
}
