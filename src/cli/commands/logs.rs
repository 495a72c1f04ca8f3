//! `logs`: each call with what it printed, oldest first.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use uuid::Uuid;

use crate::cli::client::{Api, function_path, has_code};
use crate::cli::output::{self, Format};
use crate::error::Code;
use crate::records::Invocation;

const FOLLOW_POLL: Duration = Duration::from_millis(500);
/// Calls in one request.
const PAGE_SIZE: usize = 100;

#[derive(clap::Args)]
pub struct Logs {
    /// The function
    name: String,
    /// How many of the latest calls to show
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: usize,
    /// Go on showing calls as they end. With --json, each is one line
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        // At least one, since following starts after the latest.
        let mut calls = self.latest(api, self.limit.max(1)).await?;
        let last = calls.first().map(|call| call.id);
        calls.truncate(self.limit);
        calls.reverse();
        if self.follow {
            calls.iter().for_each(|call| print_followed(call, format));
            return self.follow(api, last, format).await;
        }
        format.show(&calls, |calls| calls.iter().for_each(print));
        if last.is_none() {
            output::note(format!("No calls yet. Try: fission-console invoke {}", self.name));
        }
        Ok(())
    }

    /// Newest first.
    async fn latest(&self, api: &Api, count: usize) -> Result<Vec<Invocation>> {
        let mut calls: Vec<Invocation> = Vec::new();
        while calls.len() < count {
            let wanted = PAGE_SIZE.min(count - calls.len());
            let page = self.page(api, wanted, "before", calls.last().map(|call| call.id)).await?;
            let is_last = page.len() < wanted;
            calls.extend(page);
            if is_last {
                break;
            }
        }
        Ok(calls)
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
        api.get(&function_path(&self.name, &format!("/logs?limit={limit}{cursor}"))).await
    }
}

/// A call's id holds its time, and this one's is 1970.
const FIRST_ID: Uuid = uuid::uuid!("00000000-0000-7000-8000-000000000000");

fn print_followed(call: &Invocation, format: Format) {
    if format.json { output::print(json!(call).to_string()) } else { print(call) }
}

fn print(call: &Invocation) {
    output::print(format!(
        "{}  {}  {:.1} ms  {}  version {}{}  {}",
        output::local_time(call.started_at),
        call.status,
        call.duration_ms,
        json!(call.source).as_str().unwrap_or_default(),
        output::or_dash(call.version.as_ref()),
        if call.cold_start { ", cold" } else { "" },
        call.id,
    ));
    let error = call.error.as_ref().map(|error| format!("error: {error}"));
    // Indented, so that nothing a function prints can be mistaken for another call.
    for line in [&call.logs, &error].into_iter().flatten().flat_map(|text| text.lines()) {
        output::print(format!("    {line}"));
    }
}
