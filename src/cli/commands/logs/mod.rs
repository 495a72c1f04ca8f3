//! `logs`: each call with what it printed, and the workers' own output. The oldest come first, and running calls last.

mod follow;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::{Value, json};

use self::follow::Follower;
use crate::cli::client::{Api, function_path};
use crate::cli::input;
use crate::cli::output::{self, Format};
use crate::records::{CallSource, Invocation};

/// Calls in one request.
const PAGE_SIZE: usize = 100;

#[derive(clap::Args)]
pub struct Logs {
    /// The function
    name: String,
    /// How many of the latest calls to show, and of those that are running
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: usize,
    /// Go on showing lines as they are printed. With --json, each line is a call with what is new of its log
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
    /// Show only what workers printed outside their calls
    #[arg(long, conflicts_with_all = ["source", "status"])]
    worker: bool,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args, Default, PartialEq, Serialize)]
struct Filter {
    /// Only calls that ended since then: 15m or 2d ago, or a time such as '2026-12-01 09:00' in your time zone
    #[arg(long, value_name = "TIME", value_parser = input::past_time)]
    since: Option<DateTime<Utc>>,
    /// Only calls that ended before then
    #[arg(long, value_name = "TIME", value_parser = input::past_time)]
    until: Option<DateTime<Utc>>,
    /// failed, ok, a status such as 404, or a class such as 5xx
    #[arg(long)]
    status: Option<String>,
    /// What made the call
    #[arg(long, value_parser = ["invoke", "http", "cron", "job", "worker"])]
    source: Option<String>,
    /// Only what this version ran
    #[arg(long = "version", id = "number", value_name = "VERSION")]
    version: Option<u32>,
}

impl Logs {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        if self.follow {
            return Follower::new(api, &self.name, &self.filters(), format).run(self.limit).await;
        }
        let (running, ended) = self.latest(api, self.limit.max(1)).await?;
        let is_empty = running.is_empty() && ended.is_empty();
        let mut calls: Vec<_> = running.iter().take(self.limit).chain(ended.iter().take(self.limit)).collect();
        calls.reverse();
        format.show(&calls, |calls| calls.iter().copied().for_each(print));
        if is_empty && self.filter != Filter::default() {
            output::note("Nothing in its history matches.");
        } else if is_empty && self.worker {
            output::note("Its workers have printed nothing outside their calls.");
        } else if is_empty {
            output::note(format!("No calls yet. Try: fission-console invoke {}", self.name));
        }
        Ok(())
    }

    /// The running calls and those that have ended, newest first. Only the latter can be a cursor.
    async fn latest(&self, api: &Api, count: usize) -> Result<(Vec<Invocation>, Vec<Invocation>)> {
        let (mut running, mut ended) = (Vec::new(), Vec::<Invocation>::new());
        while ended.len() < count {
            let wanted = PAGE_SIZE.min(count - ended.len());
            let paging = json!({"limit": wanted, "before": ended.last().map(|call| call.id)});
            let mut page: Vec<Invocation> =
                api.query(&function_path(&self.name, "/logs"), &[&paging, &self.filters()]).await?;
            running.extend(page.extract_if(.., |call| call.running));
            let is_last = page.len() < wanted;
            ended.extend(page);
            if is_last {
                break;
            }
        }
        Ok((running, ended))
    }

    fn filters(&self) -> Value {
        let mut filters = json!(self.filter);
        if self.worker {
            filters["source"] = "worker".into();
        }
        filters
    }
}

fn print(call: &Invocation) {
    output::print(heading(call));
    print_text(call.logs.as_deref(), call.error.as_deref());
}

fn print_text(logs: Option<&str>, error: Option<&str>) {
    let error = error.map(|error| format!("error: {error}"));
    // Indented, so that nothing a function prints can be mistaken for another call.
    for line in [logs, error.as_deref()].into_iter().flatten().flat_map(str::lines) {
        output::print(format!("    {line}"));
    }
}

fn heading(call: &Invocation) -> String {
    let (time, version) = (output::local_time(call.started_at), output::or_dash(call.version.as_ref()));
    if call.source == CallSource::Worker {
        return format!("{time}  worker  version {version}");
    }
    let status = match (call.running, call.status) {
        (true, 0) => "running".into(),
        (true, status) => format!("{status}, running"),
        (false, status) => status.to_string(),
    };
    format!(
        "{time}  {status}  {:.1} ms  {}  version {version}{}  {}",
        call.duration_ms,
        json!(call.source).as_str().unwrap_or_default(),
        if call.cold_start { ", cold" } else { "" },
        call.id,
    )
}
