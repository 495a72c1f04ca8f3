//! Calls wait here, and not in Fission, which would start a pod for each.
//!
//! A function gets as many calls as its known pods have slots. Pods are known by their agents' answers, so each replica
//! counts alone, and Fission's own limit decides between replicas. While calls wait, one pod at a time is started.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;

use crate::engine::fission::{pods::ROUTER_LAG, pools::PodUse, retry};
use crate::engine::nested::NestedCall;
use crate::engine::{LONG_WAIT, QueueLimits, Target, WAITS_FOR_ADVICE};
use crate::error::{Error, Result};
use crate::metrics::METRICS;

/// A call that has waited this long is worth another pod.
const SCALE_UP_DELAY: Duration = Duration::from_millis(50);
/// The same while the first call may still be waiting for its pod, and after a start that brought no new one.
const SLOW_SCALE_UP_DELAY: Duration = Duration::from_secs(1);
/// Fission deletes a pod after two idle minutes.
const POD_IDLE: Duration = Duration::from_secs(110);
/// How long Fission may go on counting a slot after its answer.
const RELEASE_LAG: Duration = Duration::from_millis(10);
/// How long a pool may take to replace the pod that it gave.
const POOL_REFILL: Duration = Duration::from_secs(10);
/// How long it is believed that the quota has no room for a pod.
const NO_ROOM_FOR: Duration = Duration::from_millis(500);

/// Gives the name of the pod that answered, or `None` if the function has changed.
pub type PodStart = BoxFuture<'static, Result<Option<String>>>;

pub struct CallQueue {
    limits: QueueLimits,
    /// By namespace.
    tenants: Mutex<HashMap<String, TenantQueue>>,
    forgot_idle_at: Mutex<Instant>,
}

struct TenantQueue {
    places: Arc<Semaphore>,
    /// By id, name and generation: Fission replaces a function's pods at each change of its spec.
    functions: HashMap<(Uuid, String, i64), Arc<FunctionQueue>>,
}

struct FunctionQueue {
    target: Target,
    /// Just after a move to the agent. Until the router knows, Fission's own server would take an envelope for a call.
    opens_at: Option<Instant>,
    places: Arc<Semaphore>,
    state: Mutex<State>,
    /// Held by the call that is first in line.
    first: tokio::sync::Mutex<()>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    pods: Vec<Pod>,
    running: usize,
    /// When slots were freed that Fission may still count. A call that it finds no slot for waits for a new pod.
    releasing: Vec<Instant>,
    /// When the pool last gave a pod, or the quota had no room for one.
    pod_wanted_at: Option<Instant>,
    /// When a pod was last found to have room only after a running call's end.
    no_room_at: Option<Instant>,
    waiting: usize,
    is_starting: bool,
    /// When a start last brought no new pod.
    failed_start: Option<(Instant, NoNewPod)>,
    long_waits: u32,
    last_used: Option<Instant>,
}

struct Pod {
    name: String,
    calls: usize,
    last_used: Instant,
}

/// What that means for the calls that were waiting.
#[derive(Clone)]
enum NoNewPod {
    WaitForOthers,
    Stale,
    Failed(Error),
}

/// The right to send one call. It is held until the call's background work has ended.
pub struct Slot {
    queue: Arc<FunctionQueue>,
    pod: Option<String>,
}

impl CallQueue {
    pub fn new(limits: QueueLimits) -> Self {
        Self { limits, tenants: Mutex::default(), forgot_idle_at: Mutex::new(Instant::now()) }
    }

    /// `None` if the function has changed. `start_pod` is told whether none is known, and may decline.
    pub async fn admit(
        &self,
        namespace: &str,
        target: &Target,
        start_pod: impl Fn(bool) -> Option<PodStart>,
    ) -> Result<Option<Slot>> {
        let queue = self.of(namespace, target);
        if let Some(time) = queue.opens_at.filter(|time| *time > Instant::now()) {
            tokio::time::sleep_until(time).await;
        }
        let awaits_start = {
            let mut state = queue.state.lock();
            if state.waiting == 0 && state.take_slot(target) {
                return Ok(Some(Slot { queue: queue.clone(), pod: None }));
            }
            state.waiting += 1;
            state.pods.is_empty() && state.running + state.waiting <= target.concurrency as usize
        };
        let mut waiter = Waiter { queue: &queue, place: None };
        // The calls that the first pod will take wait for a start, not in the queue.
        if awaits_start {
            return queue.wait(start_pod).await;
        }
        waiter.place = Some(queue.places.clone().try_acquire_owned().map_err(|_| self.limits.full())?);
        METRICS.queued_calls.inc();
        timeout(self.limits.wait, queue.wait(start_pod)).await.map_err(|_| self.limits.timed_out())?
    }

    pub fn keeps_waiting(&self, namespace: &str, function: &str) -> bool {
        let tenants = self.tenants.lock();
        let mut all = tenants.get(namespace).into_iter().flat_map(|tenant| tenant.functions.values());
        all.any(|queue| queue.target.function == function && queue.state.lock().long_waits >= WAITS_FOR_ADVICE)
    }

    /// The quota has room for its pod only when a running call ends.
    pub fn note_no_room(&self, namespace: &str, target: &Target) {
        self.of(namespace, target).state.lock().no_room_at = Some(Instant::now());
    }

    /// Whether a nested call waits for its function's first pod, while every busy one is that of a caller that waits too.
    pub fn is_pod_held_by_callers(&self, namespace: &str, target: &Target, call: &NestedCall) -> bool {
        let no_room_at = self.of(namespace, target).state.lock().no_room_at;
        no_room_at.is_some_and(|at| at.elapsed() < NO_ROOM_FOR)
            && self.are_all_waiting(namespace, call, |state| state.running > 0 && !state.pods.is_empty())
    }

    /// The same for one that waits for a slot of a function that can have no more pods.
    pub fn is_slot_held_by_callers(
        &self,
        namespace: &str,
        target: &Target,
        call: &NestedCall,
        is_quota_full: bool,
    ) -> bool {
        let has_most_pods = {
            let queue = self.of(namespace, target);
            let state = queue.state.lock();
            if state.is_starting || state.running == 0 || state.last_used.is_some_and(|at| at.elapsed() < LONG_WAIT) {
                return false;
            }
            state.pods.len().max(1) >= target.max_pods as usize
        };
        (has_most_pods && call.is_from(target.id))
            || ((has_most_pods || is_quota_full)
                && self.are_all_waiting(namespace, call, |state| state.running > 0 || state.is_starting))
    }

    /// Whether each of the tenant's functions that `is_busy` waits for a nested call.
    fn are_all_waiting(&self, namespace: &str, call: &NestedCall, is_busy: impl Fn(&State) -> bool) -> bool {
        let tenants = self.tenants.lock();
        let mut all = tenants.get(namespace).into_iter().flat_map(|tenant| tenant.functions.values());
        all.all(|queue| !is_busy(&queue.state.lock()) || call.is_waiting(namespace, queue.target.id))
    }

    /// Waits for a moment at which 0.1.0's adapter has no call of this replica's, for up to the function's timeout.
    pub async fn await_old_calls(&self, namespace: &str, function: &str) {
        for queue in self.named(namespace, function) {
            if queue.target.agent.is_none() && queue.target.revision.is_some() {
                let is_idle = || std::future::ready(Ok((queue.state.lock().running == 0).then_some(())));
                retry::poll(retry::backoff(queue.target.timeout), is_idle).await.ok();
            }
        }
    }

    /// Whether an agent in that pod has answered.
    pub fn knows(&self, namespace: &str, function: &str, pod: &str) -> bool {
        self.named(namespace, function).iter().any(|queue| queue.state.lock().pod(pod).is_some())
    }

    fn named(&self, namespace: &str, function: &str) -> Vec<Arc<FunctionQueue>> {
        let tenants = self.tenants.lock();
        let all = tenants.get(namespace).into_iter().flat_map(|tenant| tenant.functions.values());
        all.filter(|queue| queue.target.name == function).cloned().collect()
    }

    fn of(&self, namespace: &str, target: &Target) -> Arc<FunctionQueue> {
        let (mut tenants, key) = (self.tenants.lock(), (target.id, target.name.clone(), target.generation));
        if let Some(queue) = tenants.get(namespace).and_then(|tenant| tenant.functions.get(&key)) {
            return queue.clone();
        }
        self.forget_idle(&mut tenants);
        let tenant = tenants.entry(namespace.into()).or_insert_with(|| TenantQueue {
            places: Arc::new(Semaphore::new(self.limits.length.min(Semaphore::MAX_PERMITS))),
            functions: HashMap::default(),
        });
        let was_stock = tenant.functions.values().any(|old| old.target.id == target.id && old.target.agent.is_none());
        let opens_at = (was_stock && target.agent.is_some()).then(|| Instant::now() + ROUTER_LAG);
        let (state, first, changed) = Default::default();
        let queue =
            FunctionQueue { target: target.clone(), opens_at, places: tenant.places.clone(), state, first, changed };
        tenant.functions.entry(key).or_insert(Arc::new(queue)).clone()
    }

    /// Only now and then, since it holds up every call.
    fn forget_idle(&self, tenants: &mut HashMap<String, TenantQueue>) {
        let mut last_time = self.forgot_idle_at.lock();
        if last_time.elapsed() < POD_IDLE {
            return;
        }
        *last_time = Instant::now();
        let is_recent = |queue: &FunctionQueue| queue.state.lock().last_used.is_some_and(|at| at.elapsed() < POD_IDLE);
        tenants.retain(|_, tenant| {
            tenant.functions.retain(|_, queue| Arc::strong_count(queue) > 1 || is_recent(queue));
            !tenant.functions.is_empty()
        });
    }
}

impl PodUse for CallQueue {
    fn is_busy(&self, namespace: &str, function: &str, pod: &str) -> bool {
        self.named(namespace, function).iter().any(|queue| {
            let mut state = queue.state.lock();
            let is_wanted = state.is_starting || state.running > 0;
            state.pod(pod).map_or(is_wanted, |pod| pod.calls > 0)
        })
    }

    fn forget(&self, namespace: &str, function: &str, pod: &str) {
        for queue in self.named(namespace, function) {
            queue.state.lock().pods.retain(|known| known.name != pod);
        }
    }
}

impl FunctionQueue {
    async fn wait(self: &Arc<Self>, start_pod: impl Fn(bool) -> Option<PodStart>) -> Result<Option<Slot>> {
        let since = Instant::now();
        let _first = self.first.lock().await;
        loop {
            let pause = {
                let mut state = self.state.lock();
                if state.take_slot(&self.target) {
                    state.long_waits += u32::from(since.elapsed() >= LONG_WAIT && !state.pods.is_empty());
                    return Ok(Some(Slot { queue: self.clone(), pod: None }));
                }
                match state.failed_start.clone().filter(|(at, _)| *at >= since) {
                    Some((_, NoNewPod::Stale)) => return Ok(None),
                    Some((_, NoNewPod::Failed(error))) => return Err(error),
                    Some((_, NoNewPod::WaitForOthers)) | None => {}
                }
                if state.needs_pod(&self.target, since.elapsed()) {
                    state.pod_wanted_at = Some(Instant::now());
                    if let Some(start) = start_pod(state.is_cold()) {
                        state.is_starting = true;
                        tokio::spawn(self.clone().add_pod(start));
                    }
                }
                state.releasing.first().map_or(SCALE_UP_DELAY, |at| RELEASE_LAG.saturating_sub(at.elapsed()))
            };
            timeout(pause, self.changed.notified()).await.ok();
        }
    }

    async fn add_pod(self: Arc<Self>, start: PodStart) {
        let started = start.await;
        if self.target.concurrency == 1 {
            sleep(RELEASE_LAG).await;
        }
        let mut state = self.state.lock();
        let failure = match started {
            Ok(Some(pod)) if state.pod(&pod).is_none() => {
                state.add(pod, &self.target);
                None
            }
            Ok(None) => Some(NoNewPod::Stale),
            Err(error) if state.is_cold() => Some(NoNewPod::Failed(error)),
            Ok(Some(_)) | Err(_) => Some(NoNewPod::WaitForOthers),
        };
        (state.is_starting, state.failed_start) = (false, failure.map(|failure| (Instant::now(), failure)));
        self.changed.notify_one();
    }
}

impl State {
    fn take_slot(&mut self, target: &Target) -> bool {
        self.pods.retain(Pod::is_alive);
        self.releasing.retain(|at| at.elapsed() < RELEASE_LAG);
        let is_free = self.has_free_slot(target);
        self.running += usize::from(is_free);
        is_free
    }

    /// The last free slot rests, if the new pod that an early call would get is slow to come.
    fn free_slot(&mut self, target: &Target) {
        let is_pool_empty = self.is_starting || self.pod_wanted_at.is_some_and(|at| at.elapsed() < POOL_REFILL);
        // At its limit of pods, Fission refuses an early call at once.
        if is_pool_empty && self.pods.len() < target.max_pods as usize && !self.has_free_slot(target) {
            self.releasing.push(Instant::now());
        }
        (self.running, self.last_used) = (self.running - 1, Some(Instant::now()));
    }

    fn has_free_slot(&self, target: &Target) -> bool {
        let slots = match target.concurrency as usize {
            _ if target.agent.is_none() => target.max_pods as usize,
            // It starts the first pod itself: Fission might still count the slot of a start.
            1 => self.pods.len().max(1),
            each => each * self.pods.len(),
        };
        self.running + self.releasing.len() < slots
    }

    fn needs_pod(&self, target: &Target, waited: Duration) -> bool {
        let may_grow = self.pods.len().max(1) < target.max_pods as usize
            && self.failed_start.as_ref().is_none_or(|(at, _)| at.elapsed() >= SLOW_SCALE_UP_DELAY);
        let is_due = match self.pods.is_empty() {
            // A slot that rests is free in a moment, and its call then starts the pod.
            true if self.running == 0 => self.releasing.is_empty(),
            true => waited >= SLOW_SCALE_UP_DELAY && (may_grow || target.concurrency > 1),
            false => waited >= SCALE_UP_DELAY && may_grow,
        };
        is_due && target.agent.is_some() && !self.is_starting
    }

    fn is_cold(&self) -> bool {
        self.pods.is_empty() && self.running == 0
    }

    fn pod(&mut self, name: &str) -> Option<&mut Pod> {
        self.pods.iter_mut().find(|pod| pod.name == name)
    }

    /// Beyond the limit, one of those that we knew must have gone.
    fn add(&mut self, name: String, target: &Target) -> &mut Pod {
        self.pod_wanted_at = Some(Instant::now());
        self.pods.sort_by_key(|pod| std::cmp::Reverse((pod.calls, pod.last_used)));
        self.pods.truncate(target.max_pods as usize - 1);
        self.pods.push_mut(Pod { name, calls: 0, last_used: Instant::now() })
    }
}

impl Pod {
    fn is_alive(&self) -> bool {
        self.calls > 0 || self.last_used.elapsed() < POD_IDLE
    }
}

impl Slot {
    /// The agent in this pod has the call.
    pub fn set_pod(&mut self, name: String) {
        let mut state = self.queue.state.lock();
        match state.pod(&name) {
            Some(pod) => pod.calls += 1,
            None => {
                state.add(name.clone(), &self.queue.target).calls = 1;
                self.queue.changed.notify_one();
            }
        }
        self.pod = Some(name);
    }

    pub fn target(&self) -> &Target {
        &self.queue.target
    }

    pub fn pod(&self) -> &str {
        self.pod.as_deref().unwrap_or_default()
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.free_slot(&self.queue.target);
        if let Some(pod) = self.pod.as_ref().and_then(|name| state.pod(name)) {
            (pod.calls, pod.last_used) = (pod.calls.saturating_sub(1), Instant::now());
        }
        if state.waiting > 0 {
            self.queue.changed.notify_one();
        }
    }
}

/// Counts one waiting call until it is dropped.
struct Waiter<'a> {
    queue: &'a FunctionQueue,
    place: Option<OwnedSemaphorePermit>,
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.queue.state.lock().waiting -= 1;
        if self.place.is_some() {
            METRICS.queued_calls.dec();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::call::AgentTarget;

    fn target(max_pods: u32, concurrency: u32) -> Target {
        Target {
            function: "f".into(),
            id: Uuid::nil(),
            name: "f".into(),
            version: None,
            language: None,
            package: "f-pkg".into(),
            revision: None,
            agent: Some(AgentTarget { placement: crate::engine::Placement::Pool("e".into()), is_streaming: true }),
            generation: 1,
            max_pods,
            concurrency,
            timeout: Duration::from_secs(1),
            memory_mb: 256,
        }
    }

    /// Whether one of a full pod's slots is free as soon as its call has ended.
    fn is_free_at_once(max_pods: u32, pod_age: Duration) -> bool {
        let target = target(max_pods, 2);
        let mut state = State::default();
        state.add("pod".into(), &target);
        state.pod_wanted_at = state.pod_wanted_at.map(|at| at - pod_age);
        assert_eq!([(); 3].map(|()| state.take_slot(&target)), [true, true, false]);
        state.free_slot(&target);
        let is_free = state.has_free_slot(&target);
        std::thread::sleep(RELEASE_LAG);
        assert!(state.take_slot(&target));
        is_free
    }

    #[test]
    fn the_last_slot_rests_only_while_a_new_pod_would_be_slow() {
        assert!(!is_free_at_once(2, Duration::ZERO));
        assert!(is_free_at_once(2, POOL_REFILL));
        assert!(is_free_at_once(1, Duration::ZERO));
    }

    #[test]
    fn a_call_just_after_the_only_pod_has_gone_starts_one_pod() {
        let (target, mut state) = (target(2, 1), State::default());
        assert!(state.take_slot(&target));
        state.add("pod".into(), &target);
        state.pods.clear();
        state.free_slot(&target);
        assert!(!state.has_free_slot(&target) && !state.needs_pod(&target, Duration::ZERO));
    }
}
