//! `logs --follow`: asks which entries have changed, reads those, and prints the lines that it has not yet shown.
//!
//! It keeps its own place in each entry, so it does not matter which replica answers, or in which order calls are stored.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use moka::{policy::EvictionPolicy, sync::Cache};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{PAGE_SIZE, heading, print_text};
use crate::cli::client::{Api, function_path, has_code};
use crate::cli::output::{self, Format};
use crate::error::Code;
use crate::records::{Invocation, LogChange, LogChanges};
use crate::supervisor::Log;

const POLL: Duration = Duration::from_millis(250);
/// Each request goes back over so many answers, for the calls that another replica stores late.
const OVERLAP: usize = 120;
/// And this much further, for the replicas' clocks.
const SKEW: TimeDelta = TimeDelta::seconds(10);
/// Entries whose place is kept: far more than one answer lists.
const REMEMBERED: u64 = 100_000;
/// Errors after which it does not try again.
const FINAL: [Code; 3] = [Code::NotFound, Code::Unauthorized, Code::Forbidden];

pub struct Follower<'a> {
    api: &'a Api,
    name: &'a str,
    filter: &'a Value,
    format: Format,
    shown: Cache<Uuid, Shown>,
    /// The server's times in its latest answers.
    times: VecDeque<DateTime<Utc>>,
    /// The entry whose heading was printed last.
    current: Option<Uuid>,
    /// Whether calls may have left history before they were read.
    has_gap: bool,
}

#[derive(Clone, Default)]
struct Shown {
    revision: String,
    place: Place,
    has_ended: bool,
    has_error: bool,
}

/// In a log: after so many whole lines, and so many bytes of the next.
#[derive(Clone, Copy, Default, PartialEq)]
struct Place {
    line: u64,
    column: usize,
}

impl<'a> Follower<'a> {
    pub fn new(api: &'a Api, name: &'a str, filter: &'a Value, format: Format) -> Self {
        let shown = Cache::builder().max_capacity(REMEMBERED).eviction_policy(EvictionPolicy::lru()).build();
        Self { api, name, filter, format, shown, times: VecDeque::new(), current: None, has_gap: false }
    }

    /// Starts with the last `limit` calls that have ended, and as many that run. Survives a restart of the server.
    pub async fn run(mut self, limit: usize) -> Result<()> {
        let (mut running, mut ended): (Vec<_>, Vec<_>) = self.changes().await?.into_iter().partition(|it| it.running);
        let older = [running.split_off(limit.min(running.len())), ended.split_off(limit.min(ended.len()))];
        for LogChange { id, revision, running } in older.into_iter().flatten() {
            self.shown.insert(id, Shown { revision, has_ended: !running, ..Shown::default() });
        }
        running.extend(ended);
        self.show(running, true).await?;
        output::note(format!("Following {}; Ctrl+C stops.", self.name));
        let mut reachable = true;
        loop {
            tokio::time::sleep(POLL).await;
            let polled = self.poll().await;
            match &polled {
                Ok(()) => reachable = true,
                Err(error) if FINAL.iter().any(|code| has_code(*code, error)) => return polled,
                Err(error) if std::mem::take(&mut reachable) => output::warn(format!("{error:#}\nStill trying.")),
                Err(_) => {}
            }
        }
    }

    async fn poll(&mut self) -> Result<()> {
        let changes = self.changes().await?;
        self.show(changes, false).await?;
        if std::mem::take(&mut self.has_gap) {
            output::warn("calls end faster than history keeps them, so some may not be shown");
        }
        Ok(())
    }

    /// Those that are new to us, the newest first.
    async fn changes(&mut self) -> Result<Vec<LogChange>> {
        let since = json!({"changed_since": self.times.front().map(|time| *time - SKEW)});
        let path = function_path(self.name, "/logs/changes");
        let LogChanges { time, mut entries, complete_since } = self.api.query(&path, &[&since, self.filter]).await?;
        self.has_gap |= self.times.back().is_some_and(|previous| Some(*previous) < complete_since);
        self.times.push_back(time);
        if self.times.len() > OVERLAP {
            self.times.pop_front();
        }
        entries.retain(|change| self.shown.get(&change.id).is_none_or(|shown| shown.revision != change.revision));
        Ok(entries)
    }

    /// `all` includes the running calls that have printed nothing new.
    async fn show(&mut self, mut changes: Vec<LogChange>, all: bool) -> Result<()> {
        changes.reverse();
        for changes in changes.chunks(PAGE_SIZE) {
            let ids = json!({"ids": changes.iter().map(|change| change.id.to_string()).collect::<Vec<_>>().join(",")});
            let mut calls: Vec<Invocation> =
                self.api.query(&function_path(self.name, "/logs/entries"), &[&ids]).await?;
            for change in changes {
                match calls.iter().position(|call| call.id == change.id) {
                    Some(at) => self.show_call(calls.swap_remove(at), change.revision.clone(), all),
                    // One that runs on another replica is missing too, and is asked for again.
                    None => self.has_gap |= !change.running,
                }
            }
        }
        Ok(())
    }

    fn show_call(&mut self, mut call: Invocation, revision: String, always: bool) {
        let before = self.shown.get(&call.id).unwrap_or_default();
        let (lines, place) = unseen(call.logs.as_deref().unwrap_or_default(), before.place, call.running);
        let (has_ended, has_error) = (!call.running, call.error.is_some());
        self.shown.insert(call.id, Shown { revision, place, has_ended, has_error });
        let is_new_state = (has_ended, has_error) != (before.has_ended, before.has_error);
        if lines.is_empty() && !is_new_state && !always {
            return;
        }
        call.logs = Some(lines);
        if self.format.json {
            return output::print(json!(call).to_string());
        }
        if self.current.replace(call.id) != Some(call.id) || is_new_state {
            output::print(heading(&call));
        }
        print_text(call.logs.as_deref(), call.error.as_deref().filter(|_| !before.has_error));
    }
}

/// What follows `from` in a log, and the place after that. A running call's unfinished line waits.
fn unseen(log: &str, from: Place, is_running: bool) -> (String, Place) {
    let (start, cut, end) = Log::split_cut(log).unwrap_or(("", 0, log));
    let end = if is_running { &end[..end.rfind('\n').map_or(0, |at| at + 1)] } else { end };
    let count = |text: &str| text.matches('\n').count() as u64;
    let first_of_end = count(start).saturating_add(cut);
    let last_line = end.rsplit('\n').next().unwrap_or_default();
    let to = Place { line: first_of_end.saturating_add(count(end)), column: last_line.len() };
    let after = |text: &str, lines: u64| {
        let rest: String = text.split_inclusive('\n').skip(lines as usize).collect();
        let rest = rest.get(from.column..).unwrap_or(&rest);
        // The part of a line that was shown got its line break then.
        rest.strip_prefix('\n').filter(|_| from.column > 0).unwrap_or(rest).to_owned()
    };
    let text = if (to.line, to.column) <= (from.line, from.column) {
        return (String::new(), from);
    } else if start.is_empty() || from.line > first_of_end {
        after(end, from.line - first_of_end)
    } else {
        let (start, notice) = (after(start, from.line), Log::cut_notice(first_of_end - from.line.max(count(start))));
        [&*start, if start.is_empty() { notice.trim_start() } else { &notice }, end].concat()
    };
    (text, to)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(lines: std::ops::Range<u32>) -> String {
        lines.map(|line| format!("line {line:04}\n")).collect()
    }

    #[test]
    fn a_line_is_shown_once_and_only_an_ended_call_shows_an_unfinished_one() {
        let mut place = Place::default();
        for (log, is_running, expected) in [
            ("a\na", true, "a\n"),
            ("a\na\nb", true, "a\n"),
            ("a\na\nb", false, "b"),
            ("a\na\nb", false, ""),
            ("a\na\nb\nlate", false, "late"),
            ("a\na\nb\nlater\n", false, "r\n"),
        ] {
            let text;
            (text, place) = unseen(log, place, is_running);
            assert_eq!(text, expected);
        }
    }

    #[test]
    fn a_follower_that_falls_behind_a_cut_log_is_told_how_many_lines_it_missed() {
        let log = Log::from(&*numbered(0..9000)).text();
        assert_eq!(unseen(&log, Place::default(), false).0, log);
        assert_eq!(unseen(&log, Place { line: 8000, column: 0 }, true).0, numbered(8000..9000));
        let (text, place) = unseen(&log, Place { line: 5000, column: 0 }, true);
        assert_eq!(text, format!("{}ne 5723\n{}", Log::cut_notice(723).trim_start(), numbered(5724..9000)));
        assert_eq!(place.line, 9000);
    }
}
