//! A minimal fake of Fission's controllers: tenant registration, finalizers, and the router's view of Functions.

use std::{sync::Arc, time::Duration};

use actix_web::rt::spawn;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Fission, builder, kaniko, key, timer};
use crate::support::kubernetes::path;

const FINALIZER: &str = "fission.io/function-cleanup";
/// Long enough for a client to get ahead of the executor.
const LAG: Duration = Duration::from_millis(20);

pub(super) async fn run(fission: Arc<Fission>) {
    let watch = async |resource: &str, on_event: fn(&Arc<Fission>, Value, bool)| {
        fission.api.watch(&path(resource, ""), |object, is_deleted| on_event(&fission, object, is_deleted)).await;
    };
    let node = async {
        loop {
            fission.reconcile_pods().await;
            sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::join!(
        watch("fissiontenants", on_tenant),
        watch("functions", on_function),
        watch("pods", |fission, pod, is_deleted| match is_deleted {
            true => fission.stop_pod(&key(&pod).1),
            false => kaniko::on_pod(fission, pod),
        }),
        watch("timetriggers", timer::on_trigger),
        watch("environments", builder::on_environment),
        watch("packages", builder::on_package),
        node,
    );
}

fn on_tenant(fission: &Arc<Fission>, tenant: Value, is_deleted: bool) {
    let (fission, (_, name)) = (fission.clone(), key(&tenant));
    if !is_deleted && tenant["status"].is_null() && !fission.ignored.lock().contains(&name) {
        let ready = json!({"type": "Ready", "status": "True", "reason": "Onboarded", "message": "",
            "lastTransitionTime": tenant["metadata"]["creationTimestamp"]});
        let status = Some(json!({"status": {"conditions": [ready]}}));
        spawn(
            async move { fission.api.send("PATCH", &path(&format!("fissiontenants/{name}/status"), ""), status).await },
        );
    }
}

fn on_function(fission: &Arc<Fission>, function: Value, is_deleted: bool) {
    let (fission, (namespace, name)) = (fission.clone(), key(&function));
    if is_deleted {
        fission.functions.lock().remove(&key(&function));
        return;
    }
    fission.functions.lock().insert(key(&function), function.clone());
    spawn(async move {
        sleep(LAG).await;
        let meta = &function["metadata"];
        let set_finalizers = async |finalizers: Value| {
            let patch = json!({"metadata": {"uid": meta["uid"], "finalizers": finalizers}});
            fission.api.send("PATCH", &path(&format!("functions/{name}"), &namespace), Some(patch)).await.ok();
        };
        if fission.ignored.lock().contains(&namespace) {
            return;
        }
        if meta["deletionTimestamp"].is_string() {
            while fission.stalled.lock().contains(&namespace) {
                sleep(LAG).await;
            }
            return set_finalizers(Value::Null).await;
        }
        if meta["finalizers"].is_null() {
            set_finalizers(json!([FINALIZER])).await;
        }
        fission.replace_pods(&function).await;
    });
}
