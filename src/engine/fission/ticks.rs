//! How far each time trigger has got. Agents and the leader both claim ticks here, so each runs once, and none overlap.
//!
//! The state is a ConfigMap that the trigger owns: a write to the trigger itself would restart Fission's timer.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use chrono::{DateTime, TimeDelta, Utc};
use fission_crds::TimeTrigger;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::ObjectMeta;

use super::api::{self, Cluster};
use super::{lifecycle, retry, settings::FissionSettings};
use crate::auth::Tenant;
use crate::engine::{Listener, ticks};
use crate::error::{Code, Error, Result};
use crate::translate::annotations::{self, HANDLED_UNTIL, ROLE, RUNNING_UNTIL, SERVER_CRON, UPDATED_AT};

/// By how much the clock of Fission's timer may be ahead of ours. A tick that comes earlier is fired by the leader.
const CLOCK_SKEW: TimeDelta = TimeDelta::milliseconds(250);
/// Beyond the time of a load and of a call, for the report of its end.
const REPORT_TIME: Duration = Duration::from_secs(30);
const RENEW_INTERVAL: Duration = Duration::from_secs(10);

/// Whether only the leader fires it, as it does a trigger with an event or retries.
pub fn needs_server(trigger: &TimeTrigger) -> bool {
    SERVER_CRON.get(&trigger.metadata).is_some()
}

/// When it was given its schedule. An `@every` counts from here.
pub fn started_at(trigger: &ObjectMeta) -> DateTime<Utc> {
    UPDATED_AT.parse(trigger).unwrap_or_else(|| annotations::created_at(trigger))
}

/// By when the end of a call that begins now must be known.
fn deadline(timeout: Duration) -> DateTime<Utc> {
    Utc::now() + 2 * timeout + REPORT_TIME
}

#[derive(Clone, Copy, PartialEq)]
pub struct TickState {
    /// Each tick up to this time has been fired, or reported as missed.
    pub handled_until: DateTime<Utc>,
    /// While a call runs: the time by which its end must be known.
    pub running_until: Option<DateTime<Utc>>,
}

/// Who asks for a tick.
#[derive(Clone, Copy)]
pub enum Claimant {
    Agent,
    /// An agent that got no answer, and began its call at this time.
    LateAgent(DateTime<Utc>),
    /// It takes only a tick that the agents have had `--tick-grace` to claim.
    Leader,
}

pub struct Claim {
    /// If a tick was granted: how far the trigger had got before.
    pub granted: Option<DateTime<Utc>>,
    pub state: TickState,
}

pub struct Ticks {
    pub cluster: Cluster,
    pub settings: Arc<FissionSettings>,
}

impl Ticks {
    /// How long the leader leaves a trigger's tick to the agents.
    pub fn grace(&self, needs_server: bool) -> Duration {
        if needs_server { Duration::ZERO } else { self.settings.tick_grace }
    }

    /// `None` unless it is one of that function's.
    pub async fn trigger(&self, tenant: &Tenant, name: &str, function: &str) -> Result<Option<TimeTrigger>> {
        if !api::is_valid_name(name) {
            return Ok(None);
        }
        let found = self.cluster.of::<TimeTrigger>(tenant.namespace()).get::<TimeTrigger>(name).await?;
        Ok(found.filter(|found| lifecycle::is_visible(&found.metadata) && found.spec.functionref.name == function))
    }

    /// Grants the ticks that are due, as one call with this timeout. History is told of those that are lost.
    pub async fn claim(
        &self,
        listener: &dyn Listener,
        tenant: &Tenant,
        trigger: &TimeTrigger,
        claimant: Claimant,
        timeout: Duration,
    ) -> Result<Claim> {
        let start = started_at(&trigger.metadata);
        let decide = |state: &mut TickState| {
            let (now, mut lost) = (Utc::now(), Vec::new());
            let (at, due_by) = match claimant {
                Claimant::Agent => (now, now + CLOCK_SKEW),
                Claimant::LateAgent(began) => (began, began + CLOCK_SKEW),
                Claimant::Leader => (now, now - self.grace(needs_server(trigger))),
            };
            if state.running_until.take_if(|until| *until < at).is_some() {
                lost.push(ticks::interrupted("the function's pod, or the server,"));
            }
            let unhandled = |state: &TickState| ticks::after(ticks::cron_of(trigger), start, state.handled_until, 2);
            if let Some((cause, limit)) = ticks::too_late(unhandled(state), at) {
                lost.push(cause);
                state.handled_until = limit;
            }
            let (before, due) = (state.handled_until, unhandled(state).first().copied().filter(|tick| *tick <= due_by));
            let is_granted =
                matches!(claimant, Claimant::LateAgent(_)) || due.is_some() && state.running_until.is_none();
            if is_granted {
                state.handled_until = before.max(due.unwrap_or(at)).max(at);
                state.running_until = Some(deadline(timeout));
            }
            (is_granted.then_some(before), lost)
        };
        let seen_at = if let Claimant::LateAgent(began) = claimant { began } else { Utc::now() };
        let (state, (granted, lost)) = self.change(tenant, trigger, seen_at, decide).await?;
        for cause in lost {
            listener.missed(tenant, api::name(&trigger.metadata), cause).await.ok();
        }
        Ok(Claim { granted, state })
    }

    /// Keeps a granted tick from counting as lost, however long its retries take. It never returns.
    pub async fn renew<T>(&self, tenant: &Tenant, trigger: &TimeTrigger, timeout: Duration) -> T {
        loop {
            tokio::time::sleep(RENEW_INTERVAL).await;
            let renew = |state: &mut TickState| state.running_until = state.running_until.and(Some(deadline(timeout)));
            self.change(tenant, trigger, Utc::now(), renew).await.ok();
        }
    }

    /// The granted call has ended; or it was not made, and the ticks after `unhandled_after` are due again.
    pub async fn release(
        &self,
        tenant: &Tenant,
        trigger: &TimeTrigger,
        unhandled_after: Option<DateTime<Utc>>,
    ) -> Result<()> {
        let release = |state: &mut TickState| {
            *state = TickState { handled_until: unhandled_after.unwrap_or(state.handled_until), running_until: None };
        };
        self.change(tenant, trigger, Utc::now(), release).await.map(drop)
    }

    /// For ticks that ran, or will, where nothing claims them.
    pub async fn skip_past(&self, tenant: &Tenant, trigger: &TimeTrigger) -> Result<()> {
        self.change(tenant, trigger, Utc::now(), |state| state.handled_until = Utc::now()).await.map(drop)
    }

    /// A trigger that has no state may have run without the agent, so only the ticks just before `seen_at` are open.
    async fn change<T>(
        &self,
        tenant: &Tenant,
        trigger: &TimeTrigger,
        seen_at: DateTime<Utc>,
        edit: impl Fn(&mut TickState) -> T,
    ) -> Result<(TickState, T)> {
        let (store, start) = (self.cluster.of::<ConfigMap>(tenant.namespace()), started_at(&trigger.metadata));
        let name = format!("ticks-{}", trigger.metadata.uid.as_deref().unwrap_or_default());
        let attempt = || async {
            let found = store.meta(&name).await?;
            let stored = found.as_ref().and_then(|meta| {
                Some(TickState { handled_until: HANDLED_UNTIL.parse(meta)?, running_until: RUNNING_UNTIL.parse(meta) })
            });
            let grace = TimeDelta::from_std(self.settings.tick_grace).unwrap_or_default().min(TimeDelta::minutes(30));
            let mut state = stored.unwrap_or(TickState { handled_until: seen_at - grace, running_until: None });
            state.handled_until = state.handled_until.max(start);
            let outcome = edit(&mut state);
            if stored != Some(state) {
                let mut metadata = annotations::managed(tenant.namespace(), &name, None);
                annotations::set_label(&mut metadata, ROLE, "ticks");
                metadata.owner_references = Some(vec![api::owner::<TimeTrigger>(&trigger.metadata)]);
                HANDLED_UNTIL.set_time(&mut metadata, Some(state.handled_until));
                RUNNING_UNTIL.set_time(&mut metadata, state.running_until);
                metadata.resource_version = found.as_ref().and_then(|found| found.resource_version.clone());
                let object = ConfigMap { metadata, ..ConfigMap::default() };
                match found {
                    Some(_) => drop(store.replace(&object).await?),
                    None => drop(store.create(&object).await?),
                }
            }
            Ok((state, outcome))
        };
        let lost_race = |error: &Error| error.code == Code::Conflict;
        attempt.retry(retry::backoff(Duration::from_secs(3))).when(lost_race).await
    }
}
