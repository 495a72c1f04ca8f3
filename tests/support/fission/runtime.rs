//! A pod's main process: the real agent, or a stand-in for a stock image's server. This machine is the image.

use std::path::{Path, PathBuf};
use std::{env, process::Command, sync::LazyLock, time::Duration};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::text;
use crate::support::{Process, provided, python, tool};

/// Returns it with its port. `folder` has the code and the Secrets, as the fetcher leaves them.
pub async fn start(runtime: &Value, function: &Value, pod: &str, folder: &Path) -> Option<(Process, u16)> {
    let (code, agent) = (folder.join("deployarchive"), runtime["container"]["command"].as_array());
    let mut command = match agent {
        Some(words) => agent_command(words, folder),
        None => stock_server(text(&runtime["image"]), &code, function, folder),
    };
    let path = format!("{}:{}", python().0.parent()?.display(), env::var("PATH").ok()?);
    command.env("PATH", path).env("HOSTNAME", pod).current_dir(folder);
    let mut process = Process::spawn(&mut command);
    let port = loop {
        if let Some((_, port)) = process.stdout().split_once('\n').and_then(|(line, _)| line.rsplit_once(':')) {
            break port.parse().ok()?;
        }
        process.exited().is_none().then_some(())?;
        sleep(Duration::from_millis(10)).await;
    };
    if agent.is_some() {
        static CLIENT: LazyLock<reqwest::Client> =
            LazyLock::new(|| reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap());
        let request = json!({"filepath": code, "FunctionMetadata": function["metadata"]});
        let sent = CLIENT.post(format!("http://127.0.0.1:{port}/v2/specialize")).json(&request).send().await;
        sent.ok()?.error_for_status().ok()?;
    }
    Some((process, port))
}

fn agent_command(words: &[Value], folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fission-console-agent"));
    command.args(words[1..].iter().map(text)).env_clear().env("TMPDIR", folder);
    command.env("CONSOLE_AGENT_LISTEN", "127.0.0.1:0").env("CONSOLE_AGENT_SECRETS", folder.join("secrets"));
    command.env("CONSOLE_AGENT_LIBRARIES", libraries(text(&words[2])));
    command
}

fn stock_server(image: &str, code: &Path, function: &Value, folder: &Path) -> Command {
    let (program, script) = match image.contains("python") {
        true => (python().0.clone(), "server.py"),
        false => (tool("node").unwrap(), "server.cjs"),
    };
    let mut command = Command::new(program);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/support/fission").join(script));
    command.arg(code).arg(text(&function["spec"]["package"]["functionName"])).env_clear();
    // Where the adapters of format 1 look.
    command.env("PYTHONPATH", libraries("python")).env("CONSOLE_SECRETS_DIR", folder.join("secrets"));
    command
}

/// What `fission-console setup` installed.
fn libraries(language: &str) -> PathBuf {
    let found = match language {
        "python" => provided(&format!("python-{}-", python().1)),
        "nodejs" | "ruby" => provided(&format!("{language}-")),
        _ => None,
    };
    found.unwrap_or_else(|| "/nonexistent".into())
}
