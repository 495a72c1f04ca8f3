//! The `/v1` API, and the console API's routes to the same history and versions.

mod crashes;
mod functions;
mod history;
mod jobs;
mod overview;
mod triggers;
mod versions;

use crate::support::*;

pub const ECHO: &str = "def handle(event): return event";

/// As a job, hangs at its first attempt.
pub const HANGS_ON_FIRST_ATTEMPT: &str = "import time
def handle(event, context):
    if context.request.headers['x-job-attempt'] == '1': time.sleep(25)
    return 'finished'";

/// A Python function with no code yet.
pub async fn declare(user: &Client, name: &str) -> Value {
    user.post("/v1/functions").json(json!({"name": name, "runtime": "python3.11"})).await.expect(201).json()
}

/// Uploads the files, and gives the answer without waiting for the build.
pub async fn upload(user: &Client, name: &str, files: &[(&str, &str)]) -> Value {
    user.post(&format!("/v1/functions/{name}/upload")).form(form(&[], "code", zip(files))).await.expect(200).json()
}

/// The function, once it is no longer building.
pub async fn settled(user: &Client, name: &str) -> Value {
    let probe =
        async || Some(user.read(&format!("/v1/functions/{name}")).await).filter(|now| now["status"] != "building");
    eventually_within(std::time::Duration::from_secs(300), "the build ends", probe).await
}

/// New Python code, once it is active.
pub async fn redeploy(user: &Client, name: &str, code: &str) -> Value {
    upload(user, name, &[("handler.py", code)]).await;
    let function = settled(user, name).await;
    assert_eq!(function["status"], "active", "{function:#}");
    function
}

pub async fn deploy(user: &Client, name: &str, code: &str) -> Value {
    declare(user, name).await;
    redeploy(user, name, code).await
}

pub async fn start_job(user: &Client, fields: Value) -> Value {
    user.post("/v1/jobs").json(fields).await.expect(201).json()
}

pub async fn job_in(user: &Client, name: &str, phases: &[&str]) -> Value {
    let probe = async || {
        Some(user.read(&format!("/v1/jobs/{name}")).await)
            .filter(|job| phases.iter().any(|phase| job["phase"] == *phase))
    };
    eventually(&format!("the job is one of {phases:?}"), probe).await
}

pub async fn finished(user: &Client, name: &str) -> Value {
    job_in(user, name, &["Succeeded", "Failed"]).await
}

/// One field of each item of a list.
pub async fn column(user: &Client, path: &str, field: &str) -> Vec<Value> {
    user.read(path).await.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}
