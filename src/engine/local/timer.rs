//! Fires time triggers. Each has a task of its own that waits, fires, and only then looks for its next time, so its
//! calls never overlap. The ticks that came due meanwhile, or while the server was down, make one late call.

use std::collections::{HashMap, HashSet};
use std::{sync::Arc, time::Duration};

use backon::{ConstantBuilder, Retryable};
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::store::{TenantTable, TimerState, TimerTable};
use crate::auth::Tenant;
use crate::engine::{Listener, ticks};
use crate::error::Result;

/// Sleeps follow a clock that stops with the machine, so the wall clock and the zone data are read again this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Timer {
    tenants: Arc<TenantTable>,
    timers: Arc<TimerTable>,
    /// The namespaces whose triggers must be read again.
    stale: Mutex<HashSet<String>>,
    wake: Notify,
}

/// One trigger's task, and the way to give it another schedule without cutting a call short.
struct TriggerTask {
    state: watch::Sender<TimerState>,
    task: AbortOnDropHandle<()>,
}

impl Timer {
    pub fn new(tenants: Arc<TenantTable>, timers: Arc<TimerTable>) -> Self {
        Self { tenants, timers, stale: Mutex::default(), wake: Notify::new() }
    }

    pub async fn next_ticks(&self, tenant: &Tenant, trigger: &str, count: usize) -> Result<Vec<DateTime<Utc>>> {
        Ok(self
            .timers
            .get(tenant.namespace(), trigger)
            .await?
            .map(|state| state.future_ticks(count))
            .unwrap_or_default())
    }

    pub fn reload(&self, namespace: &str) {
        self.stale.lock().insert(namespace.into());
        self.wake.notify_one();
    }

    pub async fn run(&self, listener: &Arc<dyn Listener>) {
        let until_it_works = ConstantBuilder::new().with_delay(RETRY_AFTER).without_max_times();
        for record in (|| self.tenants.with_timers()).retry(until_it_works).await.unwrap_or_default() {
            self.reload(record.tenant().namespace());
        }
        let mut tasks: HashMap<String, HashMap<String, TriggerTask>> = HashMap::new();
        loop {
            self.wake.notified().await;
            let stale = std::mem::take(&mut *self.stale.lock());
            let mut failed = Vec::new();
            for namespace in stale {
                let of_tenant = tasks.entry(namespace.clone()).or_default();
                if self.reconcile(listener, &namespace, of_tenant).await.is_err() {
                    failed.push(namespace);
                } else if of_tenant.is_empty() {
                    tasks.remove(&namespace);
                }
            }
            if !failed.is_empty() {
                tokio::time::sleep(RETRY_AFTER).await;
                failed.iter().for_each(|namespace| self.reload(namespace));
            }
        }
    }

    /// Makes a tenant's tasks match its stored triggers.
    async fn reconcile(
        &self,
        listener: &Arc<dyn Listener>,
        namespace: &str,
        tasks: &mut HashMap<String, TriggerTask>,
    ) -> Result<()> {
        let states = self.timers.list(namespace).await?;
        let owner = self.tenants.by_namespace(namespace).await?.map(|record| record.tenant().clone());
        let mut old = std::mem::take(tasks);
        for (name, state) in states {
            let Some(tenant) = &owner else { continue };
            let running = old.remove(&name).unwrap_or_else(|| {
                let (state, changes) = watch::channel(state.clone());
                let (timers, listener, tenant, name) =
                    (self.timers.clone(), listener.clone(), tenant.clone(), name.clone());
                let task = tokio::spawn(Trigger { timers, listener, tenant, name }.run(changes));
                TriggerTask { state, task: AbortOnDropHandle::new(task) }
            });
            if running.state.borrow().started_at != state.started_at {
                running.state.send_replace(state);
            }
            tasks.insert(name, running);
        }
        // A deleted trigger's task ends by itself, after any call that is under way.
        old.into_values().for_each(|deleted| drop(deleted.task.detach()));
        Ok(())
    }
}

struct Trigger {
    timers: Arc<TimerTable>,
    listener: Arc<dyn Listener>,
    tenant: Tenant,
    name: String,
}

impl Trigger {
    async fn run(self, mut changes: watch::Receiver<TimerState>) {
        let mut state = changes.borrow_and_update().clone();
        loop {
            tokio::select! {
                biased;
                changed = changes.changed() => match changed {
                    Ok(()) => state = changes.borrow_and_update().clone(),
                    Err(_) => return,
                },
                () = until_due(&state) => {
                    // What is due during a shutdown is left for the next start.
                    let Some(_running) = self.listener.delay_shutdown() else { return };
                    if self.handle(&mut state).await.is_err() {
                        tokio::time::sleep(RETRY_AFTER).await;
                    }
                }
            }
        }
    }

    async fn handle(&self, state: &mut TimerState) -> Result<()> {
        let now = Utc::now();
        if state.running {
            self.listener.missed(&self.tenant, &self.name, ticks::interrupted("the server")).await?;
            let until = state.handled_until;
            self.save(state, until, false).await;
        }
        if state.is_ahead_of_clock() {
            self.save(state, now, false).await;
        }
        if let Some((cause, limit)) = ticks::too_late(state.ticks(2), now) {
            self.listener.missed(&self.tenant, &self.name, cause).await?;
            self.save(state, limit, false).await;
        }
        if state.ticks(1).pop().is_some_and(|tick| tick <= now) {
            let before = state.handled_until;
            // Stored first, so that a crash during the call cannot repeat it.
            self.save(state, now, true).await;
            let fired = self.listener.fire(&self.tenant, &self.name).await;
            self.save(state, if fired.is_ok() { now } else { before }, false).await;
            return fired;
        }
        Ok(())
    }

    async fn save(&self, state: &mut TimerState, handled_until: DateTime<Utc>, running: bool) {
        (state.handled_until, state.running) = (handled_until, running);
        // A full disk must not stop the schedule.
        self.timers.save(&self.tenant, &self.name, state).await.ok();
    }
}

/// Also returns for a call that the last server left running, and for a clock that was corrected.
async fn until_due(state: &TimerState) {
    while !state.running && !state.is_ahead_of_clock() {
        match state.ticks(1).pop().map(|tick| (tick - Utc::now()).to_std()) {
            Some(Err(_)) => return,
            Some(Ok(left)) => tokio::time::sleep(left.min(LONGEST_SLEEP)).await,
            None => tokio::time::sleep(LONGEST_SLEEP).await,
        }
    }
}
