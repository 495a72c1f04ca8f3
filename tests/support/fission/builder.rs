//! Fission's builder manager and builder (`pkg/buildermgr`, `pkg/builder`). It runs a Package's `buildcmd` here, on an
//! image that has the package managers.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use actix_web::rt::{spawn, task::spawn_blocking};
use fission_console::internals::{ArchiveLimits, Bundle};
use serde_json::{Value, json};

use super::{Fission, key, storage::unpack, text};
use crate::support::{go_cache, kubernetes::path, path_with_tools, scratch};

static GO_CACHE: LazyLock<PathBuf> = LazyLock::new(go_cache);
/// Has a folder for each namespace, as its builder's `/tmp`.
static PODS: LazyLock<PathBuf> = LazyLock::new(|| scratch("builders"));

pub(super) fn on_environment(fission: &Arc<Fission>, environment: Value, is_deleted: bool) {
    let (fission, (namespace, name)) = (fission.clone(), key(&environment));
    let (builder, meta) = (&environment["spec"]["builder"], &environment["metadata"]);
    if is_deleted || builder["image"].is_null() {
        return;
    }
    let owner = json!({"apiVersion": "fission.io/v1", "kind": "Environment", "name": name, "uid": meta["uid"]});
    let pod_name = format!("{name}-{}", text(&meta["resourceVersion"]));
    let containers =
        json!([{"name": "builder", "image": builder["image"], "resources": builder["container"]["resources"]}]);
    let pod = json!({"spec": {"containers": containers},
        "metadata": {"name": pod_name, "labels": {"owner": "buildermgr", "envName": name}, "ownerReferences": [owner]}});
    spawn(async move {
        let deadline = Instant::now() + Duration::from_secs(20);
        fission.admit_pod(&namespace, pod, || Instant::now() < deadline).await?;
        let ready = json!({"name": "builder", "image": "", "imageID": "", "ready": true, "restartCount": 0});
        let status = json!({"status": {"containerStatuses": [ready], "podIP": "127.0.0.1"}});
        fission.api.send("PATCH", &path(&format!("pods/{pod_name}/status"), &namespace), Some(status)).await.ok()
    });
}

pub(super) fn on_package(fission: &Arc<Fission>, package: Value, is_deleted: bool) {
    if is_deleted || !package["status"].is_null() {
        return;
    }
    let (fission, (namespace, name)) = (fission.clone(), key(&package));
    spawn(async move {
        let patch = async |below: &str, patch| {
            fission.api.send("PATCH", &path(&format!("packages/{name}{below}"), &namespace), Some(patch)).await.ok()
        };
        if package["spec"]["deployment"].is_object() {
            return patch("/status", json!({"status": {"buildstatus": "none"}})).await;
        }
        patch("/status", json!({"status": {"buildstatus": "running"}})).await?;
        let (source, command) =
            (fission.fetch(&package["spec"]["source"])?, text(&package["spec"]["buildcmd"]).to_owned());
        let is_go = package["spec"]["environment"]["name"] == "go-builder";
        let tmp = PODS.join(&namespace);
        let (output, log) = spawn_blocking(move || build(&source, &command, is_go, &tmp)).await.unwrap();
        let buildstatus = if output.is_some() { "succeeded" } else { "failed" };
        if let Some(output) = output {
            let id = fission.store(Some(&namespace), output);
            let url = url::Url::parse_with_params("http://storagesvc.fission/v1/archive", [("id", id)]).unwrap();
            patch("", json!({"spec": {"deployment": {"type": "url", "url": url.as_str()}}})).await?;
        }
        patch("/status", json!({"status": {"buildstatus": buildstatus, "buildlog": log}})).await
    });
}

fn build(source: &[u8], command: &str, is_go: bool, tmp: &Path) -> (Option<Vec<u8>>, String) {
    let folder = scratch("build");
    let (source_folder, deployment) = (folder.join("source"), folder.join("deployment"));
    unpack(source, &source_folder).unwrap();
    let mut words = command.split_whitespace();
    let mut process = Command::new(words.next().unwrap());
    process.args(words).current_dir(&source_folder).env("SRC_PKG", &source_folder).env("DEPLOY_PKG", &deployment);
    std::fs::create_dir_all(tmp).unwrap();
    process.env("PATH", path_with_tools()).env("TMPDIR", tmp);
    if is_go {
        // No module comes from outside, unless a test names its own mirror.
        process.envs([("GOPROXY", "off"), ("GOSUMDB", "off")]);
        process.env("GOCACHE", &*GO_CACHE);
    }
    // A command that fails is run again in the same folder, and only the last log is kept.
    let mut runs = std::iter::repeat_with(|| process.output().unwrap()).enumerate();
    let (_, output) = runs.find(|(retries, output)| output.status.success() || *retries == 4).unwrap();
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if !output.status.success() {
        let own = "error building source package: error waiting for cmd \"sh\": exit status 1\n\
            Error building deployment package: Internal error\n";
        return (None, log + own);
    }
    let limits = ArchiveLimits { packed: 1 << 30, unpacked: 1 << 30, entries: 100_000 };
    (Some(Bundle::from_dir(&deployment, "/", &limits).unwrap().files.blob().to_bytes().unwrap().into()), log)
}
