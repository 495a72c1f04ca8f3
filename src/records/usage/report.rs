//! Sums of the stored usage.

use std::str::FromStr;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use utoipa::ToSchema;

use crate::auth::Tenant;
use crate::error::{Error, Result, quoted};
use crate::records::{Records, metering::Period};
use crate::sql::{Arg, args, time};

/// Enough for 10,000 tenants by day.
const MAX_ROWS: u32 = 320_000;

/// Whose usage or audit is read.
#[derive(Clone, Copy)]
pub enum Reader<'a> {
    /// Not that of a deleted tenant that had the same namespace.
    Owner(&'a Tenant),
    /// One namespace's, or all.
    Operator(Option<&'a str>),
}

impl Reader<'_> {
    /// A condition on `namespace` and `closed_at`, with its value for `$1`.
    pub(in crate::records) fn condition(self) -> (&'static str, Arg) {
        match self {
            Self::Owner(tenant) => ("namespace = $1 AND closed_at = 0", tenant.into()),
            Self::Operator(Some(namespace)) => ("namespace = $1", namespace.into()),
            Self::Operator(None) => ("$1 = ''", "".into()),
        }
    }
}

/// What a tenant's usage is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    Function,
    Day,
    Hour,
}

/// The start of an hour, written as a date in UTC or as an RFC 3339 time.
#[derive(Clone, Copy, Serialize)]
pub struct Moment(DateTime<Utc>);

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc());
        let invalid = |why| Error::invalid(format!("{} {why}", quoted(text)));
        match midnight().or_else(|| DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc())) {
            Some(time) if !(1970..3000).contains(&time.year()) => Err(invalid("is not in a year from 1970 to 2999")),
            Some(time) if Period::Hour.start_of(time) == time => Ok(Self(time)),
            Some(_) => Err(invalid("begins no hour of UTC, and usage is kept by the hour")),
            None => Err(invalid("is neither a date such as 2026-12-01 nor a time such as 2026-12-01T09:00:00Z")),
        }
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct UsageQuery {
    /// By default, the start of this month.
    pub from: Option<Moment>,
    /// By default, the end of this month.
    pub to: Option<Moment>,
    pub by: Option<Grouping>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UsageReport {
    pub from: DateTime<Utc>,
    /// The first moment that is not included.
    pub to: DateTime<Utc>,
    pub total: UsageAmounts,
    /// One for each tenant, or with `by` for each of its functions, days or hours, that used anything.
    pub rows: Vec<UsageRow>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    pub namespace: String,
    /// With `by=function`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// With `by=day` or `by=hour`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<DateTime<Utc>>,
    #[serde(flatten)]
    pub amounts: UsageAmounts,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct UsageAmounts {
    pub calls: u64,
    /// Those of the calls that failed.
    pub failures: u64,
    pub call_seconds: f64,
    /// `memory_mb` / 1024, times the seconds in which a process had at least one call.
    pub gb_seconds: f64,
    /// The bodies of answers to callers.
    pub bytes_sent: u64,
    pub build_seconds: f64,
}

impl UsageAmounts {
    /// From the columns' sums, in their order.
    fn of([calls, failures, call_micros, mb_millis, bytes_sent, build_micros]: [f64; 6]) -> Self {
        Self {
            calls: calls as u64,
            failures: failures as u64,
            call_seconds: call_micros / 1e6,
            gb_seconds: (mb_millis / 1.024).round() / 1e6,
            bytes_sent: bytes_sent as u64,
            build_seconds: build_micros / 1e6,
        }
    }
}

/// A sum of floats cannot overflow, and is exact up to 2^53.
type Row = (String, String, i64, f64, f64, f64, f64, f64, f64);

impl Records {
    pub async fn usage(&self, reader: Reader<'_>, UsageQuery { from, to, by }: UsageQuery) -> Result<UsageReport> {
        let now = Utc::now();
        let (from, to) =
            (from.map_or(Period::Month.start_of(now), |it| it.0), to.map_or(Period::Month.end_of(now), |it| it.0));
        if from >= to {
            return Err(Error::invalid(format!("from, {}, must be before to, {}", shown(from), shown(to))));
        }
        let (longest, function, start) = match by {
            None => (Period::Month, "''", "0"),
            Some(Grouping::Function) => (Period::Month, "function_name", "0"),
            Some(Grouping::Day) => (Period::Day, "''", "starts_at - starts_at % 86400000000"),
            Some(Grouping::Hour) => (Period::Hour, "''", "starts_at"),
        };
        let (whose, namespace) = reader.condition();
        let counts = ["calls", "failures", "call_micros", "mb_millis", "bytes_sent", "build_micros"];
        let part = |(period, from, to): (Period, DateTime<Utc>, DateTime<Utc>)| {
            let (period, from, to) = (period.as_str(), from.timestamp_micros(), to.timestamp_micros());
            format!(
                "SELECT namespace, {function} AS function_name, {start} AS start_at, {} FROM usage_counts
                 WHERE {whose} AND period = '{period}' AND starts_at >= {from} AND starts_at < {to}",
                counts.join(", ")
            )
        };
        let sql = format!(
            "SELECT namespace, function_name, start_at, {} FROM ({}) AS parts GROUP BY 1, 2, 3 ORDER BY 1, 2, 3 LIMIT $2",
            counts.map(|column| format!("SUM(CAST({column} AS DOUBLE PRECISION))")).join(", "),
            longest.cover(from, to).into_iter().map(part).collect::<Vec<_>>().join(" UNION ALL "),
        );
        // With a full disk, what is stored can still be read.
        self.flush_usage().await.ok();
        let values = [namespace].into_iter().chain(args![MAX_ROWS + 1]).collect();
        let found: Vec<Row> = self.0.database.all(AssertSqlSafe(sql), values).await?;
        if found.len() > MAX_ROWS as usize {
            return Err(Error::invalid(format!(
                "the report has over {MAX_ROWS} rows; ask for less time, or for one tenant"
            )));
        }
        let mut total = [0.0; 6];
        let row = |(namespace, function, start, a, b, c, d, e, f): Row| {
            let sums = [a, b, c, d, e, f];
            total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
            let (function, start) = (Some(function).filter(|name| !name.is_empty()), (start > 0).then(|| time(start)));
            UsageRow { namespace, function, start, amounts: UsageAmounts::of(sums) }
        };
        let rows = found.into_iter().map(row).collect();
        Ok(UsageReport { from, to, total: UsageAmounts::of(total), rows })
    }
}

fn shown(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

impl UsageReport {
    /// The rows, under a line of titles. `by` is what the report was asked for with.
    pub fn to_csv(&self, by: Option<Grouping>) -> Result<Vec<u8>> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        let group = by.map(|by| if by == Grouping::Function { "function" } else { "start" });
        let amounts = ["calls", "failures", "call_seconds", "gb_seconds", "bytes_sent", "build_seconds"];
        csv.write_record(["namespace"].into_iter().chain(group).chain(amounts)).map_err(Error::internal)?;
        for row in &self.rows {
            let cells = [row.namespace.clone()].into_iter().chain(row.group()).chain(row.amounts.cells());
            csv.write_record(cells).map_err(Error::internal)?;
        }
        csv.into_inner().map_err(Error::internal)
    }
}

impl UsageRow {
    /// Its function or its start, if it has one.
    pub fn group(&self) -> Option<String> {
        self.function.clone().or(self.start.map(shown))
    }
}

impl UsageAmounts {
    /// In the order of the fields.
    pub fn cells(&self) -> [String; 6] {
        let Self { calls, failures, call_seconds, gb_seconds, bytes_sent, build_seconds } = self;
        [calls as &dyn ToString, failures, call_seconds, gb_seconds, bytes_sent, build_seconds].map(ToString::to_string)
    }
}
