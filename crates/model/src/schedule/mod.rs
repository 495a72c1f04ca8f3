//! When a time trigger fires.
//!
//! The same text must fire at the same instants here and in Fission's timer, so the grammar is that of Fission's cron
//! library (robfig/cron 3), plus 7 for Sunday. The `cron` crate has a dialect of its own: it is given plain lists.

mod calendar;
mod field;
mod zone;

use std::str::FromStr;
use std::sync::LazyLock;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use regex::Regex;

pub use zone::{BUNDLED_ZONES_VERSION, set_zone_source};

use crate::error::{Error, quoted};
use calendar::{Calendar, ONE_SECOND};
use field::{DAY, HOUR, MINUTE, MONTH, SECOND, WEEKDAY};
use zone::Zone;

const MAX_LENGTH: usize = 1000;
const MAX_INTERVAL: TimeDelta = TimeDelta::days(3650);

/// A cron expression that fires at some time.
#[derive(Clone, Debug)]
pub struct Schedule {
    text: String,
    for_fission: String,
    rule: Rule,
}

#[derive(Clone, Debug)]
enum Rule {
    Every(TimeDelta),
    Calendar(Calendar),
}

impl Schedule {
    /// The 30th of February, which Fission accepts and waits for.
    pub const NEVER: &str = "0 0 30 2 *";

    /// The user's text, trimmed.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The same schedule in the syntax that Fission accepts.
    pub fn for_fission(&self) -> String {
        self.for_fission.clone()
    }

    /// The first tick later than `after`. An `@every` counts from `after` itself.
    pub fn next_after(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let after = after.trunc_subsecs(0);
        match &self.rule {
            Rule::Every(interval) => after.checked_add_signed(*interval),
            Rule::Calendar(calendar) => calendar.next_after(after),
        }
    }

    /// The ticks later than `after`, of a schedule that was set at `start`.
    pub fn ticks(&self, start: DateTime<Utc>, after: DateTime<Utc>) -> impl Iterator<Item = DateTime<Utc>> {
        let since_last_tick = match &self.rule {
            Rule::Every(interval) => (after.timestamp() - start.timestamp()).rem_euclid(interval.num_seconds()),
            Rule::Calendar(_) => 0,
        };
        let first = self.next_after(after - TimeDelta::seconds(since_last_tick));
        std::iter::successors(first, |tick| self.next_after(*tick))
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} bytes"));
        }
        let mut words: Vec<&str> = text.split_whitespace().collect();
        let named_zone = words.first().and_then(|word| word.strip_prefix("CRON_TZ=").or(word.strip_prefix("TZ=")));
        let zone = named_zone.map_or(Ok(Zone::UTC), |name| {
            Zone::named(name)
                .ok_or_else(|| format!("the time zone {} is unknown; write one like Europe/Moscow", quoted(name)))
        })?;
        let (rule, weekdays) = match &words[usize::from(named_zone.is_some())..] {
            ["@every", interval @ ..] => (Rule::Every(parse_interval(&interval.join(" "))?), None),
            [descriptor] if descriptor.starts_with('@') => parse_calendar(zone, &fields_of(descriptor)?)?,
            fields => parse_calendar(zone, fields)?,
        };
        if let (Some(weekdays), Some(last)) = (&weekdays, words.last_mut()) {
            *last = weekdays;
        }
        Ok(Self { text: text.into(), for_fission: words.join(" "), rule })
    }
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        Self::parse(text)
            .map_err(|reason| Error::invalid(format!("invalid cron expression {}: {reason}", quoted(text))))
    }
}

fn fields_of(descriptor: &str) -> Result<[&'static str; 5], String> {
    match descriptor {
        "@yearly" | "@annually" => Ok(["0", "0", "1", "1", "*"]),
        "@monthly" => Ok(["0", "0", "1", "*", "*"]),
        "@weekly" => Ok(["0", "0", "*", "*", "0"]),
        "@daily" | "@midnight" => Ok(["0", "0", "*", "*", "*"]),
        "@hourly" => Ok(["0", "*", "*", "*", "*"]),
        _ => Err("use @hourly, @daily, @midnight, @weekly, @monthly, @yearly, @annually or @every".into()),
    }
}

/// A Go duration, cut to whole seconds and raised to one.
fn parse_interval(text: &str) -> Result<TimeDelta, String> {
    static GO_DURATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+$").expect("the pattern is fixed"));
    let interval = humantime::parse_duration(text).ok().filter(|_| GO_DURATION.is_match(text));
    let interval = interval.ok_or_else(|| format!("the interval {} is not like 30s, 5m or 1h30m", quoted(text)))?;
    let interval = TimeDelta::from_std(interval).ok().filter(|interval| *interval <= MAX_INTERVAL);
    let interval = interval.ok_or_else(|| format!("the interval {} is over ten years", quoted(text)))?;
    Ok(TimeDelta::seconds(interval.num_seconds()).max(ONE_SECOND))
}

/// The rule, and the weekday field rewritten if Fission would refuse it as it is.
fn parse_calendar(zone: Zone, fields: &[&str]) -> Result<(Rule, Option<String>), String> {
    let [second, minute, hour, day, month, weekday] = match *fields {
        [minute, hour, day, month, weekday] => ["0", minute, hour, day, month, weekday],
        _ => fields.try_into().map_err(|_| {
            let expected = "minute, hour, day of month, month, day of week";
            format!("it needs 5 fields ({expected}), or 6 with seconds first, and has {}", fields.len())
        })?,
    };
    let (seconds, minutes, hours) = (SECOND.parse(second)?, MINUTE.parse(minute)?, HOUR.parse(hour)?);
    let time = [&seconds, &minutes, &hours].map(|values| values.list(0)).join(" ");
    let (days, months, weekdays) = (DAY.parse(day)?, MONTH.parse(month)?.list(0), WEEKDAY.parse(weekday)?);

    // The crate counts weekdays from 1, and needs both day fields to match where cron needs either.
    let (by_date, by_weekday) = (days.list(0), weekdays.list(1));
    let day_fields = if days.unrestricted || weekdays.unrestricted {
        vec![(&*by_date, &*by_weekday)]
    } else {
        vec![(&*by_date, "*"), ("*", &*by_weekday)]
    };
    let patterns = day_fields.into_iter().map(|(days, weekdays)| format!("{time} {days} {months} {weekdays}").parse());
    let patterns = patterns.collect::<Result<_, cron::error::Error>>().map_err(|e| e.to_string())?;
    // A schedule for every hour, or for every few minutes, keeps its interval when the clocks change.
    let (every_hour, by_minutes) = (hours.set.len() == 24, minutes.set.len() == 60 || minute.starts_with(['*', '?']));
    let (fires_for_skipped, fires_for_repeated) = (!every_hour, every_hour || by_minutes);
    let in_utc = Calendar { zone: Zone::UTC, patterns, fires_for_skipped, fires_for_repeated };
    if in_utc.next_after(DateTime::UNIX_EPOCH).is_none() {
        return Err(format!("it never fires: month {} has no day {}", quoted(month), quoted(day)));
    }
    let rewritten = weekdays.uses_sunday_7.then(|| if weekdays.unrestricted { "*".into() } else { weekdays.list(0) });
    Ok((Rule::Calendar(Calendar { zone, ..in_utc }), rewritten))
}

#[cfg(test)]
mod tests;
