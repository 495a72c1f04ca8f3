//! `logs`: each call with what it printed, and the workers' own output. The oldest come first, and running calls last.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use uuid::Uuid;

use crate::cli::client::{Api, function_path, has_code};
use crate::cli::output::{self, Format};
use crate::error::Code;
use crate::records::{CallSource, Invocation};

const FOLLOW_POLL: Duration = Duration::from_millis(500);
/// Calls in one request.
const PAGE_SIZE: usize = 100;

#[derive(clap::Args)]
pub struct Logs {
    /// The function
    name: String,
    /// How many of the latest calls to show, and of those that are running
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: usize,
    /// Go on showing calls as they end. With --json, each is one line
    #[arg(long, short)]
    follow: bool,
    /// Show only what workers printed outside their calls
    #[arg(long)]
    worker: bool,
}

impl Logs {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        // At least one, since following starts after the latest.
        let (running, ended) = self.latest(api, self.limit.max(1)).await?;
        let (last, is_empty) = (ended.first().map(|call| call.id), running.is_empty() && ended.is_empty());
        let mut calls: Vec<_> = running.iter().take(self.limit).chain(ended.iter().take(self.limit)).collect();
        calls.reverse();
        if self.follow {
            calls.iter().for_each(|call| print_followed(call, format));
            return self.follow(api, last, format).await;
        }
        format.show(&calls, |calls| calls.iter().copied().for_each(print));
        if is_empty && self.worker {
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
            let mut page = self.page(api, wanted, "before", ended.last().map(|call| call.id)).await?;
            running.extend(page.extract_if(.., |call| call.running));
            let is_last = page.len() < wanted;
            ended.extend(page);
            if is_last {
                break;
            }
        }
        Ok((running, ended))
    }

    /// Survives a restart of the server.
    async fn follow(&self, api: &Api, mut last: Option<Uuid>, format: Format) -> Result<()> {
        output::note(format!("Following {}; Ctrl+C stops.", self.name));
        let mut reachable = true;
        loop {
            match self.page(api, PAGE_SIZE, "after", Some(last.unwrap_or(FIRST_ID))).await {
                Ok(calls) => {
                    calls.iter().rev().for_each(|call| print_followed(call, format));
                    (last, reachable) = (calls.first().map(|call| call.id).or(last), true);
                    if calls.len() == PAGE_SIZE {
                        continue;
                    }
                }
                Err(error) if has_code(Code::NotFound, &error) || has_code(Code::Unauthorized, &error) => {
                    return Err(error);
                }
                Err(error) if std::mem::take(&mut reachable) => output::warn(format!("{error:#}\nStill trying.")),
                Err(_) => {}
            }
            tokio::time::sleep(FOLLOW_POLL).await;
        }
    }

    async fn page(&self, api: &Api, limit: usize, side: &str, of: Option<Uuid>) -> Result<Vec<Invocation>> {
        let cursor = of.map(|id| format!("&{side}={id}")).unwrap_or_default();
        let source = if self.worker { "&source=worker" } else { "" };
        api.get(&function_path(&self.name, &format!("/logs?limit={limit}{cursor}{source}"))).await
    }
}

/// A call's id holds its time, and this one's is 1970.
const FIRST_ID: Uuid = uuid::uuid!("00000000-0000-7000-8000-000000000000");

fn print_followed(call: &Invocation, format: Format) {
    if format.json { output::print(json!(call).to_string()) } else { print(call) }
}

fn print(call: &Invocation) {
    output::print(heading(call));
    let error = call.error.as_ref().map(|error| format!("error: {error}"));
    // Indented, so that nothing a function prints can be mistaken for another call.
    for line in [&call.logs, &error].into_iter().flatten().flat_map(|text| text.lines()) {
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
