//! The periods that usage is summed by, in UTC.

use chrono::{DateTime, Datelike, Months, NaiveTime, TimeDelta, Timelike, Utc};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Period {
    Hour,
    Day,
    Month,
}

/// Whole periods of one kind, up to but not including the second time.
pub type Range = (Period, DateTime<Utc>, DateTime<Utc>);

impl Period {
    pub const ALL: [Self; 3] = [Self::Hour, Self::Day, Self::Month];

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn start_of(self, time: DateTime<Utc>) -> DateTime<Utc> {
        let hours = if self == Self::Hour { time.hour() } else { 0 };
        let start = time.date_naive().and_time(NaiveTime::MIN).and_utc() + TimeDelta::hours(hours.into());
        if self == Self::Month { start - TimeDelta::days(start.day0().into()) } else { start }
    }

    pub fn end_of(self, time: DateTime<Utc>) -> DateTime<Utc> {
        match self {
            Self::Hour => self.start_of(time) + TimeDelta::hours(1),
            Self::Day => self.start_of(time) + TimeDelta::days(1),
            Self::Month => self.start_of(time) + Months::new(1),
        }
    }

    /// Divides whole hours into as few periods as it can, none longer than this.
    pub fn cover(self, from: DateTime<Utc>, to: DateTime<Utc>) -> Vec<Range> {
        let shorter = match self {
            _ if from >= to => return Vec::new(),
            Self::Hour => return vec![(self, from, to)],
            Self::Day => Self::Hour,
            Self::Month => Self::Day,
        };
        let (first, end) = (if self.start_of(from) == from { from } else { self.end_of(from) }, self.start_of(to));
        if first >= end {
            return shorter.cover(from, to);
        }
        [shorter.cover(from, first), vec![(self, first, end)], shorter.cover(end, to)].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::Period::*;

    #[test]
    fn a_range_is_covered_once_by_the_longest_periods() {
        let at = |text: &str| format!("{text}:00:00Z").parse().unwrap();
        let times =
            ["2026-11-29T22", "2026-11-30T00", "2026-12-01T00", "2027-03-01T00", "2027-03-03T00", "2027-03-03T05"];
        let ranges: Vec<_> =
            (0..5).map(|n| ([Hour, Day, Month, Day, Hour][n], at(times[n]), at(times[n + 1]))).collect();
        assert_eq!(Month.cover(at(times[0]), at(times[5])), ranges);
        assert_eq!(Day.cover(at(times[2]), at(times[3])), [(Day, at(times[2]), at(times[3]))]);
        assert_eq!(Month.cover(at("2026-12-01T01"), at("2026-12-02T03")).len(), 1);
    }
}
