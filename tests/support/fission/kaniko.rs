//! A node's part in a kaniko Job. It takes what kaniko would from the pod, and has buildah do the building.

use std::{collections::HashMap, sync::Arc, time::Duration};

use actix_web::rt::spawn;
use base64::prelude::*;
use object_store::{ObjectStoreExt, aws::AmazonS3Builder};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Fission, key, text};
use crate::support::images::registry;
use crate::support::kubernetes::{BUILDS, path};

pub(super) fn on_pod(fission: &Arc<Fission>, pod: Value) {
    let (fission, (namespace, name)) = (fission.clone(), key(&pod));
    if namespace != BUILDS || pod["status"]["phase"] != "Pending" || pod["metadata"]["deletionTimestamp"].is_string() {
        return;
    }
    spawn(async move {
        let set = async |status: Value| {
            let status_path = path(&format!("pods/{name}/status"), BUILDS);
            fission.api.send("PATCH", &status_path, Some(json!({"status": status}))).await.ok()
        };
        set(json!({"phase": "Running"})).await?;
        let container = &pod["spec"]["containers"][0];
        let arguments = container["args"].as_array()?.iter().filter_map(|argument| text(argument).split_once('='));
        let arguments: HashMap<_, _> = arguments.collect();
        while fission.held_builds.lock().iter().any(|held| arguments["--destination"].contains(held)) {
            sleep(Duration::from_millis(100)).await;
        }
        let now = fission.api.send("GET", &path(&format!("pods/{name}"), BUILDS), None).await.ok()?;
        (now["status"]["phase"] == "Running").then_some(())?;
        let context = download(&fission, container, arguments["--context"]).await;
        let (phase, ended) = match registry().await.build(&context, arguments["--destination"]).await {
            Ok(digest) => ("Succeeded", json!({"exitCode": 0, "message": digest})),
            Err(_) => ("Failed", json!({"exitCode": 1})),
        };
        let state = json!({"name": "kaniko", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": {"terminated": ended}});
        set(json!({"phase": phase, "containerStatuses": [state]})).await
    });
}

/// As `pkg/buildcontext/s3.go` does.
async fn download(fission: &Fission, container: &Value, url: &str) -> Vec<u8> {
    let mut env = HashMap::new();
    for variable in container["env"].as_array().unwrap() {
        let value = match variable.pointer("/valueFrom/secretKeyRef") {
            Some(from) => {
                let secret = fission.api.get(&path(&format!("secrets/{}", text(&from["name"])), BUILDS)).await.unwrap();
                String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][text(&from["key"])])).unwrap()).unwrap()
            }
            None => text(&variable["value"]).into(),
        };
        env.insert(text(&variable["name"]), value);
    }
    let (bucket, key) = url.strip_prefix("s3://").unwrap().split_once('/').unwrap();
    let store =
        AmazonS3Builder::new().with_endpoint(&env["S3_ENDPOINT"]).with_allow_http(true).with_bucket_name(bucket);
    let store =
        store.with_access_key_id(&env["AWS_ACCESS_KEY_ID"]).with_secret_access_key(&env["AWS_SECRET_ACCESS_KEY"]);
    store.build().unwrap().get(&key.into()).await.unwrap().bytes().await.unwrap().into()
}
