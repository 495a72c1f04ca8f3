//! Fires time triggers. Each has a task of its own that waits, fires, and only then looks for its next time, so its
//! calls never overlap and no tick is made up.

use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use fission_crds::TimeTrigger;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::store::Store;
use crate::auth::Tenant;
use crate::engine::{Kind, Listener, Stored};
use crate::error::Result;
use crate::model::Schedule;

/// Sleeps follow a clock that stops with the machine, so the wall clock is read again this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Timer {
    /// The namespaces whose triggers must be read again.
    stale: Mutex<HashSet<String>>,
    wake: Notify,
}

/// One trigger's task, and the way to give it another schedule without cutting a call short.
struct Clock {
    cron: watch::Sender<String>,
    task: AbortOnDropHandle<()>,
}

impl Timer {
    pub fn reload(&self, namespace: &str) {
        self.stale.lock().insert(namespace.into());
        self.wake.notify_one();
    }

    pub async fn run(&self, store: &Store, listener: &Arc<dyn Listener>) {
        loop {
            if let Ok(records) = store.tenants_with_timers().await {
                records.iter().for_each(|record| self.reload(record.tenant().namespace()));
                break;
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
        let mut clocks: HashMap<String, HashMap<String, Clock>> = HashMap::new();
        loop {
            self.wake.notified().await;
            let stale = std::mem::take(&mut *self.stale.lock());
            for namespace in stale {
                let tenants_clocks = clocks.entry(namespace.clone()).or_default();
                if follow(store, listener, &namespace, tenants_clocks).await.is_err() {
                    tokio::time::sleep(RETRY_AFTER).await;
                    self.reload(&namespace);
                } else if tenants_clocks.is_empty() {
                    clocks.remove(&namespace);
                }
            }
        }
    }
}

/// Makes a tenant's clocks match its stored triggers.
async fn follow(
    store: &Store,
    listener: &Arc<dyn Listener>,
    namespace: &str,
    clocks: &mut HashMap<String, Clock>,
) -> Result<()> {
    let triggers = store.list(namespace, Kind::TimeTrigger).await?;
    let owner = store.tenant_of(namespace).await?;
    let mut old = std::mem::take(clocks);
    for trigger in triggers.into_iter().filter_map(TimeTrigger::from_object) {
        let (Some(tenant), Some(name)) = (&owner, trigger.metadata.name) else { continue };
        let clock = old.remove(&name).unwrap_or_else(|| {
            let (cron, changes) = watch::channel(trigger.spec.cron.clone());
            let task = tokio::spawn(tick(listener.clone(), tenant.clone(), name.clone(), changes));
            Clock { cron, task: AbortOnDropHandle::new(task) }
        });
        if *clock.cron.borrow() != trigger.spec.cron {
            clock.cron.send_replace(trigger.spec.cron);
        }
        clocks.insert(name, clock);
    }
    // A deleted trigger's task ends by itself, after any call that is under way.
    old.into_values().for_each(|clock| drop(clock.task.detach()));
    Ok(())
}

async fn tick(listener: Arc<dyn Listener>, tenant: Tenant, name: String, mut cron: watch::Receiver<String>) {
    let mut last = Utc::now();
    loop {
        let schedule = cron.borrow_and_update().parse::<Schedule>().ok();
        // Never before the last tick, should the wall clock be set back.
        let next = schedule.and_then(|schedule| schedule.next_after(last.max(Utc::now())));
        tokio::select! {
            biased;
            changed = cron.changed() => if changed.is_err() { return },
            due = reach(next) => {
                last = due;
                listener.fire(&tenant, &name).await;
            }
        }
    }
}

async fn reach(time: Option<DateTime<Utc>>) -> DateTime<Utc> {
    let Some(time) = time else { return std::future::pending().await };
    while let Ok(left) = (time - Utc::now()).to_std() {
        tokio::time::sleep(left.min(LONGEST_SLEEP)).await;
    }
    time
}
