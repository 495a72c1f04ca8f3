//! The rules for ticks that are late or lost, which both engines' timers follow.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use fission_crds::TimeTrigger;

use crate::error::{Code, Error};
use crate::model::Schedule;
use crate::translate::annotations::SERVER_CRON;

/// A tick that is later than this is reported, and not fired.
const MAX_DELAY: TimeDelta = TimeDelta::hours(1);

/// What the trigger fires by, whether Fission's timer or only the server does that.
pub fn cron_of(trigger: &TimeTrigger) -> &str {
    SERVER_CRON.get(&trigger.metadata).unwrap_or(&trigger.spec.cron)
}

/// The first `count` ticks after `time`, of a schedule that began at `start`. A cron that cannot be read has none.
pub fn after(cron: &str, start: DateTime<Utc>, time: DateTime<Utc>, count: usize) -> Vec<DateTime<Utc>> {
    cron.parse::<Schedule>().map(|schedule| schedule.ticks(start, time).take(count).collect()).unwrap_or_default()
}

/// If some of the unhandled `ticks` are too late: what history is told, and the time up to which that handles them.
pub fn too_late(ticks: impl IntoIterator<Item = DateTime<Utc>>, now: DateTime<Utc>) -> Option<(Error, DateTime<Utc>)> {
    let limit = now - MAX_DELAY;
    let mut late = ticks.into_iter().take_while(|tick| *tick <= limit);
    let [first, until] = [late.next()?, limit].map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true));
    let which = match late.next() {
        None => format!("the tick at {first} was"),
        Some(_) => format!("the ticks from {first} until {until} were"),
    };
    Some((Error::new(Code::MissedTick, format!("{which} missed by over an hour: the server was down")), limit))
}

/// For a call that began and never ended, because `what` stopped.
pub fn interrupted(what: &str) -> Error {
    Error::new(Code::MissedTick, format!("{what} stopped during this call, which is not repeated"))
}
