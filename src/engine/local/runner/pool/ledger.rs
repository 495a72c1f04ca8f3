//! Who has how many workers, and who gives way when there is no room for another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::group::{Group, PATIENCE};
use crate::engine::local::runner::factory::Function;

#[derive(Clone, Copy)]
pub struct Caps {
    pub machine_workers: usize,
    pub tenant_workers: usize,
    pub tenant_memory: u64,
}

/// Whose room has run out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shortage {
    Tenant,
    Machine,
}

#[derive(Default)]
struct Account {
    /// By revision. One that has a worker or a queue is never removed.
    groups: HashMap<String, Group>,
    workers: usize,
    memory: u64,
}

pub struct Ledger {
    caps: Caps,
    /// By namespace.
    accounts: HashMap<String, Account>,
    workers: usize,
    /// The functions whose calls have long waited for room, the earliest first.
    starved: Vec<Arc<Function>>,
}

impl Ledger {
    pub fn new(caps: Caps) -> Self {
        Self { caps, accounts: HashMap::default(), workers: 0, starved: Vec::new() }
    }

    pub fn add(&mut self, function: Function) -> &mut Group {
        let account = self.accounts.entry(function.tenant.namespace().into()).or_default();
        account.groups.entry(function.revision.clone()).or_insert(Group::new(function))
    }

    pub fn group(&mut self, namespace: &str, revision: &str) -> Option<&mut Group> {
        self.accounts.get_mut(namespace)?.groups.get_mut(revision)
    }

    /// For a function that has a worker.
    pub fn group_of(&mut self, function: &Function) -> &mut Group {
        self.group(function.tenant.namespace(), &function.revision).expect("a group outlives its workers")
    }

    /// The workers of a function's tenant, and its own.
    fn holdings(&self, function: &Function) -> (usize, usize) {
        let account = &self.accounts[function.tenant.namespace()];
        (account.workers, account.groups[&function.revision].workers)
    }

    pub fn usage(&self, namespace: &str) -> (u64, u64) {
        self.accounts.get(namespace).map_or((0, 0), |account| (account.workers as u64, account.memory))
    }

    /// Counts one more worker as starting, if the function wants one and room can be made.
    pub fn reserve(&mut self, function: &Arc<Function>, now: Instant) -> bool {
        let Some(group) = self.group(function.tenant.namespace(), &function.revision) else { return false };
        if !group.wants_worker(now) {
            return false;
        }
        let has_waited = group.longest_wait(now) >= Some(PATIENCE);
        self.forget_the_fed();
        let place = self.starved.iter().position(|other| Arc::ptr_eq(other, function));
        // Room that is being gathered for a function with no worker is not for its neighbours to take.
        let ahead = &self.starved[..place.unwrap_or(self.starved.len())];
        let must_yield = ahead.iter().any(|other| other.tenant == function.tenant && self.holdings(other).1 == 0);
        if must_yield || !self.make_room(function) {
            self.starved.extend((has_waited && place.is_none()).then(|| function.clone()));
            return false;
        }
        self.starved.retain(|other| !Arc::ptr_eq(other, function));
        self.count(function, 1);
        self.group_of(function).starting += 1;
        true
    }

    /// Counts one worker fewer.
    pub fn free(&mut self, function: &Function) {
        self.count(function, -1);
        let group = self.group_of(function);
        if group.retired && group.workers == 0 {
            self.remove(function);
        }
    }

    fn count(&mut self, function: &Function, change: isize) {
        let group = self.group_of(function);
        group.workers = group.workers.strict_add_signed(change);
        let account = self.accounts.get_mut(function.tenant.namespace()).expect("it holds that group");
        account.workers = account.workers.strict_add_signed(change);
        account.memory = account.memory.strict_add_signed(change as i64 * function.spec.memory() as i64);
        self.workers = self.workers.strict_add_signed(change);
    }

    fn remove(&mut self, function: &Function) {
        if let Some(account) = self.accounts.get_mut(function.tenant.namespace()) {
            account.groups.remove(&function.revision);
        }
    }

    fn shortage(&self, function: &Function) -> Option<Shortage> {
        let (account, caps) = (&self.accounts[function.tenant.namespace()], self.caps);
        // A call cannot be interrupted, so some room is kept for tenants that would otherwise wait behind long ones.
        let kept = if account.workers == 0 { 0 } else { caps.machine_workers / 4 };
        if account.workers >= caps.tenant_workers || account.memory + function.spec.memory() > caps.tenant_memory {
            Some(Shortage::Tenant)
        } else {
            (self.workers + kept >= caps.machine_workers).then_some(Shortage::Machine)
        }
    }

    /// Ends the workers that have been idle longest, until there is room.
    fn make_room(&mut self, function: &Function) -> bool {
        while let Some(shortage) = self.shortage(function) {
            let accounts = self.accounts.iter();
            let accounts =
                accounts.filter(|(name, _)| shortage == Shortage::Machine || *name == function.tenant.namespace());
            let groups = accounts.flat_map(|(_, account)| account.groups.values());
            let idle = groups.filter_map(|group| Some((group.idle.front()?.1, &group.function)));
            let Some((_, oldest)) = idle.min_by_key(|(since, _)| *since) else { return false };
            self.end_idle_worker(&oldest.clone());
        }
        true
    }

    fn end_idle_worker(&mut self, function: &Function) {
        self.group_of(function).idle.pop_front();
        self.free(function);
    }

    /// A function that should get the room of a worker that `holder` has just finished with. A busy function passes
    /// its workers from call to call, so they are never found idle.
    pub fn starved_by(&mut self, holder: &Function) -> Option<Arc<Function>> {
        self.forget_the_fed();
        let deserves = |needy: &Function| {
            let ((holder_tenant, held), (needy_tenant, has)) = (self.holdings(holder), self.holdings(needy));
            match self.shortage(needy) {
                Some(_) if needy.tenant == holder.tenant => has == 0 || held > has + 1,
                Some(Shortage::Machine) => {
                    holder_tenant > needy_tenant + 1 || (has == 0 && holder_tenant >= needy_tenant)
                }
                _ => false,
            }
        };
        self.starved.iter().find(|needy| deserves(needy)).cloned()
    }

    fn forget_the_fed(&mut self) {
        let mut starved = std::mem::take(&mut self.starved);
        starved.retain(|function| {
            let group = self.group(function.tenant.namespace(), &function.revision);
            group.is_some_and(|group| group.longest_wait(Instant::now()).is_some())
        });
        self.starved = starved;
    }

    /// Its idle workers end now, and the others after their calls.
    pub fn retire(&mut self, namespace: &str, revision: &str) {
        let Some(group) = self.group(namespace, revision) else { return };
        group.retired = true;
        group.waiting.clear();
        let (function, idle) = (group.function.clone(), group.idle.len());
        if group.workers == 0 {
            self.remove(&function);
        }
        (0..idle).for_each(|_| self.end_idle_worker(&function));
    }

    pub fn retire_tenant(&mut self, namespace: &str) {
        let revisions: Vec<_> =
            self.accounts.get(namespace).iter().flat_map(|account| account.groups.keys()).cloned().collect();
        revisions.iter().for_each(|revision| self.retire(namespace, revision));
    }

    /// Also forgets the functions and tenants that are left with nothing, and so their files.
    pub fn expire(&mut self, idle: Duration) {
        let groups = self.accounts.values().flat_map(|account| account.groups.values());
        let expired: Vec<_> = groups
            .flat_map(|group| {
                group.idle.iter().filter(|(_, since)| since.elapsed() >= idle).map(|_| group.function.clone())
            })
            .collect();
        expired.iter().for_each(|function| self.end_idle_worker(function));
        self.accounts.retain(|_, account| {
            account.groups.retain(|_, group| {
                group.workers > 0 || group.longest_wait(Instant::now()).is_some() || group.last_used.elapsed() < idle
            });
            !account.groups.is_empty()
        });
    }
}
