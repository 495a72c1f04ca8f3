//! Fission's timer (`pkg/timer`, `pkg/publisher`). A trigger's ticks queue up, and are sent one at a time.

use std::{net::SocketAddr, sync::Arc, sync::LazyLock};

use actix_web::rt::spawn;
use chrono::Utc;
use fission_console::internals::Schedule;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::{Fission, has_finished, key, sign, text};

/// With the spec that it was started for.
pub type Timer = (Value, AbortOnDropHandle<()>);

pub(super) fn on_trigger(fission: &Arc<Fission>, trigger: Value, is_deleted: bool) {
    let (mut timers, key) = (fission.timers.lock(), key(&trigger));
    if is_deleted {
        timers.remove(&key);
    } else if timers.get(&key).is_none_or(|(spec, _)| *spec != trigger["spec"]) {
        let spec = trigger["spec"].clone();
        timers.insert(key, (spec, AbortOnDropHandle::new(spawn(run(fission.clone(), trigger)))));
    }
}

async fn run(fission: Arc<Fission>, trigger: Value) {
    let Ok(schedule) = text(&trigger["spec"]["cron"]).parse::<Schedule>() else { return };
    let (namespace, mut last) = (key(&trigger).0, Utc::now());
    while let Some(tick) = schedule.next_after(last) {
        tokio::time::sleep((tick - Utc::now()).to_std().unwrap_or_default()).await;
        if has_finished(&namespace) {
            return;
        }
        if !fission.stopped_timers.lock().contains(&namespace) {
            // A call that is under way outlives its trigger.
            spawn(send_tick(fission.address, trigger.clone())).await.ok();
        }
        last = tick;
    }
}

/// Returns the answer's body.
pub async fn send_tick(router: SocketAddr, trigger: Value) -> Option<String> {
    static CLIENT: LazyLock<reqwest::Client> =
        LazyLock::new(|| reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap());
    let ((namespace, name), spec) = (key(&trigger), &trigger["spec"]);
    let target =
        format!("/fission-function/{namespace}/{}{}", text(&spec["functionref"]["name"]), text(&spec["subpath"]));
    let method = text(&spec["method"]);
    let mut request = CLIENT.request(method.parse().ok()?, format!("http://{router}{target}"));
    for (header, value) in
        sign("router-internal", method, &target, b"").into_iter().chain([("x-fission-timer-name", name)])
    {
        request = request.header(header, value);
    }
    request.send().await.ok()?.text().await.ok()
}
