//! The instants at which a zone's clocks show a time that a cron expression names.

use std::sync::Arc;

use chrono::{DateTime, FixedOffset, TimeDelta, Utc};

use super::zone::Zone;

pub const ONE_SECOND: TimeDelta = TimeDelta::seconds(1);

#[derive(Clone, Debug)]
pub struct Calendar {
    pub zone: Zone,
    /// Any of them may match.
    pub patterns: Arc<[cron::Schedule]>,
    /// Whether the times that the clocks skip make one tick, at the change.
    pub fires_for_skipped: bool,
    /// Whether a time that the clocks repeat makes a tick both times.
    pub fires_for_repeated: bool,
}

impl Calendar {
    /// Searches one period of constant offset at a time.
    pub fn next_after(&self, mut after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        loop {
            let from = after.checked_add_signed(ONE_SECOND)?;
            let offset = self.zone.offset(from)?;
            if let Some((change, before)) = self.zone.change_up_to(from) {
                let forward = TimeDelta::seconds((offset.local_minus_utc() - before.local_minus_utc()).into());
                let skips_a_tick = || self.first_match(after, before).is_some_and(|tick| tick < change + forward);
                if self.fires_for_skipped && change == from && skips_a_tick() {
                    return Some(change);
                }
                if !self.fires_for_repeated {
                    after = after.max(change - forward - ONE_SECOND);
                }
            }
            let tick = self.first_match(after, offset)?;
            match self.zone.change_after(from) {
                Some(change) if change <= tick => after = change - ONE_SECOND,
                _ => return Some(tick),
            }
        }
    }

    fn first_match(&self, after: DateTime<Utc>, offset: FixedOffset) -> Option<DateTime<Utc>> {
        let local = after.with_timezone(&offset);
        Some(self.patterns.iter().filter_map(|pattern| pattern.after(&local).next()).min()?.to_utc())
    }
}
