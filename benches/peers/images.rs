//! From an upload to its pushed image, beside buildah on the same context.

use std::time::Duration;

use tokio::{process::Command, time::sleep};

use crate::figures::{Rounds, heading, row, verdict};
use crate::support::images::registry;
use crate::support::{Python, Server, form, json, scratch, zip};
use crate::{pace, timing::time};

/// With a store that already has the base, and its default storage driver.
const BUILDAH: &str = r#"run() { buildah --root "$PWD/root" --runroot "$PWD/run" "$@"; }
    rm -rf context && mkdir context && tar -xzf "$0" -C context &&
    run build --quiet --isolation chroot --tls-verify=false --tag built context &&
    run push --quiet --tls-verify=false built "docker://$1""#;

pub async fn run() {
    let registry = registry().await;
    registry.add_runtime(Python).await;
    let server = Server::builder().envs(registry.for_pushes()).start().await;
    let (user, folder) = (server.user(), scratch("buildah"));
    let fields = json!({"name": "app", "runtime": "python", "packaging": "image"});
    user.post("/v1/functions").json(fields).await.expect(201);

    let [mut ours, mut buildahs] = [const { Rounds(Vec::new()) }; 2];
    for round in 0..=if pace::is_quick() { 1 } else { 9 } {
        let (code, mut key) = (zip(&[("handler.py", format!("def handle(event): return {round}"))]), String::new());
        let upload = async {
            let queued = user.post("/v1/functions/app/upload").form(form(&[], "code", code)).await.expect(200).json();
            let version = format!("/v1/functions/app/versions/{}", queued["version"].as_str().unwrap());
            while user.read(&version).await["image"].is_null() {
                sleep(Duration::from_millis(5)).await;
            }
            key = queued["s3_key"].as_str().unwrap().into();
        };
        ours.0.push(time(upload).await);
        // The version's load check is still running.
        sleep(Duration::from_millis(500)).await;
        let mut shell = Command::new("sh");
        shell.args(["-c", BUILDAH]).arg(server.data_dir().join("objects").join(key)).current_dir(&folder);
        shell.arg(format!("{}/buildah/app:{round}", registry.host)).env("REGISTRY_AUTH_FILE", &registry.logins);
        buildahs.0.push(time(async { assert!(shell.output().await.unwrap().status.success()) }).await);
    }
    // The first round has filled buildah's store, and both repositories.
    let [ours, buildahs] = [ours, buildahs].map(|rounds| Rounds(rounds.0[1..].into()));
    let ratio = ours.over(&buildahs);
    heading("Images", &["", "got", "target", ""]);
    row(&[&"a small function, from upload to pushed image, ms", &ours, &1000, &verdict(ours.median() <= 1000.0)]);
    row(&[&"`buildah build` and `push` of the same context, ms", &buildahs, &"", &""]);
    row(&[&"the first over the second", &ratio, &0.2, &verdict(ratio.median() <= 0.2)]);
}
