//! Who has how many workers, and who gives way when there is no room for another.

use std::{sync::Arc, time::Instant};

use foldhash::HashMap;

use super::pool::{Pool, PooledWorker, SCALE_UP_DELAY};
use crate::auth::Profiles;
use crate::engine::local::runner::factory::Function;
use crate::engine::nested::NestedCall;
use crate::model::Resource;

pub struct WorkerLimits {
    pub machine: usize,
    pub profiles: Arc<Profiles>,
    /// By the tenant's namespace.
    pub function: Box<dyn Fn(&str) -> u32 + Send + Sync>,
}

pub type PoolId = u64;

/// Whose room has run out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shortage {
    Tenant,
    Machine,
}

#[derive(Default)]
struct Account {
    pools: Vec<PoolId>,
    by_revision: HashMap<String, PoolId>,
}

pub struct State {
    limits: WorkerLimits,
    /// One that has a process is never removed.
    pub pools: HashMap<PoolId, Pool>,
    /// By namespace.
    accounts: HashMap<String, Account>,
    next_id: PoolId,
    /// The sum of the pools' sizes.
    processes: usize,
    /// The pools whose calls have long waited for room, the earliest first.
    starved: Vec<PoolId>,
}

impl State {
    pub fn new(limits: WorkerLimits) -> Self {
        let (pools, accounts, next_id, processes, starved) = Default::default();
        Self { limits, pools, accounts, next_id, processes, starved }
    }

    pub fn add(&mut self, function: Function) -> PoolId {
        self.next_id += 1;
        self.accounts.entry(function.tenant.namespace().into()).or_default().pools.push(self.next_id);
        self.pools.insert(self.next_id, Pool::new(function));
        self.next_id
    }

    /// Sends a revision's calls to this pool, if it is still there.
    pub fn bind(&mut self, id: PoolId, revision: &str) {
        let account = self.pools.get(&id).and_then(|pool| self.accounts.get_mut(pool.function.tenant.namespace()));
        account.map(|account| account.by_revision.insert(revision.into(), id));
    }

    pub fn find(&self, namespace: &str, revision: &str) -> Option<PoolId> {
        self.accounts.get(namespace)?.by_revision.get(revision).copied()
    }

    /// For a pool that has a process or a waiting call.
    pub fn pool(&mut self, id: PoolId) -> &mut Pool {
        self.pools.get_mut(&id).expect("a pool outlives its workers")
    }

    pub fn pools_of(&self, namespace: &str) -> impl Iterator<Item = (PoolId, &Pool)> {
        let ids = self.accounts.get(namespace).into_iter().flat_map(|account| &account.pools);
        ids.map(|id| (*id, &self.pools[id]))
    }

    fn namespace(&self, id: PoolId) -> &str {
        self.pools[&id].function.tenant.namespace()
    }

    /// The limit of this pool's tenant.
    fn quota(&self, id: PoolId, resource: Resource) -> u64 {
        self.limits.profiles.quotas(self.namespace(id)).limit(resource)
    }

    /// A tenant's processes, and the sum of their memory limits.
    pub fn usage(&self, namespace: &str) -> (usize, u64) {
        let sizes = self.pools_of(namespace).map(|(_, pool)| (pool.size(), pool.function.spec.memory()));
        sizes.fold((0, 0), |(count, bytes), (size, each)| (count + size, bytes + size as u64 * each))
    }

    pub fn processes(&self) -> usize {
        self.processes
    }

    /// The queue of this pool's tenant.
    pub fn queue_length(&self, id: PoolId) -> usize {
        self.pools_of(self.namespace(id)).map(|(_, pool)| pool.queued()).sum()
    }

    /// Counts one more worker as starting, if room can be made. Those that had to go are added to `evicted`.
    pub fn reserve(&mut self, id: PoolId, now: Instant, evicted: &mut Vec<PooledWorker>) -> bool {
        let pool = &self.pools[&id];
        let most = (self.limits.function)(self.namespace(id)) as usize;
        if pool.workers.len() + pool.starting >= most || pool.loads.recent_failure(now).is_some() {
            return false;
        }
        self.forget_satisfied();
        let place = self.starved.iter().position(|other| *other == id);
        let ahead = &self.starved[..place.unwrap_or(self.starved.len())];
        if ahead.iter().any(|other| self.must_give_way(id, *other)) || !self.make_room(id, evicted) {
            let has_waited = self.pool(id).longest_wait(now) >= Some(SCALE_UP_DELAY);
            self.starved.extend((has_waited && place.is_none()).then_some(id));
            return false;
        }
        self.starved.retain(|other| *other != id);
        self.pool(id).starting += 1;
        self.processes += 1;
        true
    }

    /// Whether `other`, which has waited longer, gets its first worker before this pool of the same tenant gets one.
    /// A smaller function's first may pass, if `other` will still fit once the large workers have gone.
    fn must_give_way(&self, id: PoolId, other: PoolId) -> bool {
        if self.namespace(other) != self.namespace(id) || self.pools[&other].size() > 0 {
            return false;
        }
        let [own, wanted] = [id, other].map(|id| self.pools[&id].function.spec.memory());
        let of_smaller = self.memory_of(id, |pool| if pool.function.spec.memory() < wanted { pool.size() } else { 0 });
        self.pools[&id].size() > 0
            || own >= wanted
            || of_smaller + own + wanted > self.quota(id, Resource::LimitsMemory)
    }

    /// The memory limits of as many workers as `count` says of each pool of this pool's tenant.
    fn memory_of(&self, id: PoolId, count: impl Fn(&Pool) -> usize) -> u64 {
        self.pools_of(self.namespace(id)).map(|(_, pool)| count(pool) as u64 * pool.function.spec.memory()).sum()
    }

    /// Counts one process fewer, which its pool no longer counts.
    pub fn release(&mut self, id: PoolId) {
        self.processes -= 1;
        self.remove_if_finished(id);
    }

    pub fn remove_if_finished(&mut self, id: PoolId) {
        if !self.pools.get(&id).is_some_and(|pool| pool.is_retired && pool.size() == 0) {
            return;
        }
        let pool = self.pools.remove(&id).expect("it was just found");
        let namespace = pool.function.tenant.namespace();
        let account = self.accounts.get_mut(namespace).expect("an account outlives its pools");
        account.pools.retain(|other| *other != id);
        account.by_revision.retain(|_, other| *other != id);
        if account.pools.is_empty() {
            self.accounts.remove(namespace);
        }
    }

    fn shortage(&self, id: PoolId) -> Option<Shortage> {
        let ((processes, memory), limits) = (self.usage(self.namespace(id)), &self.limits);
        // A call cannot be interrupted, so some room is kept for tenants that would otherwise wait behind long ones.
        let kept = if processes == 0 { 0 } else { limits.machine / 4 };
        if processes as u64 >= self.quota(id, Resource::Pods)
            || memory + self.pools[&id].function.spec.memory() > self.quota(id, Resource::LimitsMemory)
        {
            Some(Shortage::Tenant)
        } else {
            (self.processes + kept >= limits.machine).then_some(Shortage::Machine)
        }
    }

    /// Ends the workers that have been idle longest, until there is room. Ends none if all would not be enough.
    fn make_room(&mut self, id: PoolId, evicted: &mut Vec<PooledWorker>) -> bool {
        let busy = |pool: &Pool| pool.size() - pool.workers.iter().filter(|pooled| pooled.in_flight == 0).count();
        if self.memory_of(id, busy) + self.pools[&id].function.spec.memory() > self.quota(id, Resource::LimitsMemory) {
            return false;
        }
        while let Some(shortage) = self.shortage(id) {
            let is_candidate =
                |pool: &Pool| shortage == Shortage::Machine || pool.function.tenant.namespace() == self.namespace(id);
            let idle = self.pools.iter().filter(|(_, pool)| is_candidate(pool)).flat_map(|(other, pool)| {
                let idle = pool.workers.iter().enumerate().filter(|(_, pooled)| pooled.in_flight == 0);
                idle.map(|(index, pooled)| (pooled.idle_since, *other, index))
            });
            let Some((_, owner, index)) = idle.min() else { return false };
            evicted.push(self.pool(owner).workers.remove(index));
            self.release(owner);
        }
        true
    }

    /// Whether another pool should get the place of one of `holder`'s workers. A busy function passes its workers from
    /// call to call, so they are never found idle.
    pub fn is_starving_another(&mut self, holder: PoolId) -> bool {
        self.forget_satisfied();
        let holdings = |id| (self.usage(self.namespace(id)).0, self.pools[&id].size());
        self.starved.iter().filter(|needy| **needy != holder).any(|&needy| {
            let ((holder_tenant, held), (needy_tenant, has)) = (holdings(holder), holdings(needy));
            match self.shortage(needy) {
                Some(_) if self.namespace(needy) == self.namespace(holder) => has == 0 || held > has + 1,
                Some(Shortage::Machine) => {
                    holder_tenant > needy_tenant + 1 || (has == 0 && holder_tenant >= needy_tenant)
                }
                _ => false,
            }
        })
    }

    pub fn is_held_by_callers(&self, id: PoolId, call: &NestedCall) -> bool {
        let (own, namespace) = (&self.pools[&id], self.namespace(id));
        if own.starting > 0 || !own.is_stuck(Instant::now()) {
            return false;
        }
        if own.workers.len() >= (self.limits.function)(namespace) as usize && call.is_from(own.function.target.id) {
            return true;
        }
        let is_machine_full = self.shortage(id) == Some(Shortage::Machine);
        let may_give_room = |pool: &Pool| {
            let Function { tenant, target, .. } = &*pool.function;
            let has_calls = pool.workers.iter().any(|pooled| pooled.in_flight > 0);
            (is_machine_full || tenant.namespace() == namespace)
                && (pool.starting + pool.stopping > 0 || has_calls && !call.is_waiting(tenant.namespace(), target.id))
        };
        !self.pools.values().any(may_give_room)
    }

    /// The earliest first.
    pub fn starved(&self) -> Vec<PoolId> {
        self.starved.clone()
    }

    fn forget_satisfied(&mut self) {
        self.starved.retain(|id| self.pools.get(id).is_some_and(|pool| pool.queued() > 0));
    }
}
