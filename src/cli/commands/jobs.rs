//! `jobs`.

use anyhow::Result;
use chrono::{DateTime, Utc};
use reqwest::Method;
use serde::Serialize;
use serde_json::{json, value::RawValue};

use crate::cli::client::{Api, Event, object_path};
use crate::cli::input;
use crate::cli::output::{self, Format, or_dash, relative, when};
use crate::records::{Attempt, Job, Phase};

const JOBS: &str = "/v1/jobs";
/// The most that the API gives.
const PAGE_SIZE: usize = 1000;
const DEFAULT_LIMIT: usize = 50;

#[derive(clap::Args)]
pub struct Jobs {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start a job, and print its name
    Start(Start),
    /// List jobs, newest first (the default)
    #[command(visible_alias = "ls")]
    List(List),
    /// Show a job, with its event and its result
    #[command(visible_alias = "get")]
    Show(NameArg),
    /// Show what each of its attempts printed
    Logs(NameArg),
    /// Run a failed job again
    Retry(NameArg),
    /// Delete a job, and cancel it if it has not finished
    #[command(visible_alias = "rm")]
    Delete(NameArg),
}

#[derive(clap::Args)]
struct NameArg {
    /// The job
    name: String,
}

#[derive(clap::Args)]
struct Start {
    /// The function
    function: String,
    /// JSON such as '{"id": 7}', @FILE, or @- for standard input [default: {}]
    event: Option<String>,
    /// Wait this long first, such as 30s, 10m or 2d
    #[arg(long, conflicts_with = "at")]
    delay: Option<String>,
    /// Wait until this time, such as '2026-12-01 09:00' in your time zone, or 2026-12-01T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = input::time)]
    at: Option<DateTime<Utc>>,
    /// How many more attempts may follow one that fails
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    retries: u32,
    /// The job's name [default: the function's, with a random ending]
    #[arg(long, short)]
    name: Option<String>,
}

#[derive(Serialize)]
struct NewJob {
    function: String,
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<Event>,
    delay: Option<String>,
    run_at: Option<DateTime<Utc>>,
    retries: u32,
}

#[derive(clap::Args)]
struct List {
    /// Only this function's
    #[arg(long)]
    function: Option<String>,
    /// Only those in this phase
    #[arg(long, ignore_case = true, value_parser = ["pending", "running", "succeeded", "failed"])]
    phase: Option<String>,
    /// How many to show
    #[arg(long, short = 'n', default_value_t = DEFAULT_LIMIT)]
    limit: usize,
}

impl Jobs {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        match self.action.unwrap_or(Action::List(List { function: None, phase: None, limit: DEFAULT_LIMIT })) {
            Action::Start(Start { function, event, delay, at, retries, name }) => {
                let event = event.as_deref().map(Event::read).transpose()?;
                let fields = NewJob { function, name, event, delay, run_at: at, retries };
                format.show(&api.write(Method::POST, JOBS, &fields).await?, queued);
            }
            Action::List(filter) => format.show(&filter.read(api).await?, |jobs| list(jobs)),
            Action::Show(NameArg { name }) => format.show(&api.get(&object_path(JOBS, &name, "")).await?, describe),
            Action::Logs(NameArg { name }) => {
                let attempts: Vec<Attempt> = api.get(&object_path(JOBS, &name, "/logs")).await?;
                format.show(&attempts, |attempts| print_logs(attempts));
            }
            Action::Retry(NameArg { name }) => {
                format.show(&api.call(Method::POST, &object_path(JOBS, &name, "/retry")).await?, queued);
            }
            Action::Delete(NameArg { name }) => {
                api.delete(&object_path(JOBS, &name, "")).await?;
                format
                    .show(&json!({"name": name, "deleted": true}), |_| output::note(format!("Deleted the job {name}")));
            }
        }
        Ok(())
    }
}

impl List {
    async fn read(&self, api: &Api) -> Result<Vec<Job>> {
        let mut jobs: Vec<Job> = Vec::new();
        while let limit @ 1.. = PAGE_SIZE.min(self.limit.saturating_sub(jobs.len())) {
            let before = jobs.last().map(|job| job.id);
            let query = json!({"function": self.function, "phase": self.phase, "limit": limit, "before": before});
            let page: Vec<Job> = api.query(JOBS, &[&query]).await?;
            let is_last = page.len() < limit;
            jobs.extend(page);
            if is_last {
                break;
            }
        }
        Ok(jobs)
    }
}

/// When it is to start, if that is still to come.
fn due(job: &Job) -> Option<DateTime<Utc>> {
    job.run_at.filter(|time| job.phase == Phase::Pending && *time > Utc::now())
}

fn queued(job: &Job) {
    let time = due(job).map(|time| format!(" for {}", when(time))).unwrap_or_default();
    output::note(format!("Queued{time}. See: fission-console jobs show {}", job.name));
    output::print(&job.name);
}

fn list(jobs: &[Job]) {
    if jobs.is_empty() {
        return output::note("No such jobs. `fission-console jobs start FUNCTION` starts one.");
    }
    let rows = jobs.iter().map(|job| {
        [
            job.name.clone(),
            job.function.clone(),
            format!("{:?}", job.phase),
            job.attempts.to_string(),
            relative(job.created_at),
            or_dash(due(job).map(relative)),
            or_dash(job.error.as_deref().map(|error| console::truncate_str(error, 80, "…"))),
        ]
    });
    output::titled_table(["NAME", "FUNCTION", "PHASE", "ATTEMPTS", "MADE", "DUE", "ERROR"], rows);
}

fn print_logs(attempts: &[Attempt]) {
    if attempts.is_empty() {
        output::note("No attempt has ended yet.");
    }
    for Attempt { attempt, started_at, status, error, logs, .. } in attempts {
        let error = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        output::print(format!("Attempt {attempt}, {}, status {status}{error}", when(*started_at)));
        logs.lines().for_each(|line| output::print(format!("    {line}")));
    }
}

fn describe(job: &Job) {
    let time = |time: Option<DateTime<Utc>>| time.map(when).unwrap_or_default();
    let text = |json: Option<&RawValue>| json.map(ToString::to_string).unwrap_or_default();
    output::fields([
        ("Name", job.name.clone()),
        ("Function", job.function.clone()),
        ("Failure of", job.failure_of.clone().unwrap_or_default()),
        ("Phase", format!("{:?}", job.phase)),
        ("Attempts", job.attempts.to_string()),
        ("Retries", job.retries.to_string()),
        ("Made", when(job.created_at)),
        ("Due", time(job.run_at)),
        ("Started", time(job.started_at)),
        ("Finished", time(job.finished_at)),
        ("Call", job.invocation_id.map(|id| id.to_string()).unwrap_or_default()),
        ("Error", job.error.clone().unwrap_or_default()),
        ("Event", text(job.event.as_deref())),
        ("Result", text(job.result.as_deref())),
    ]);
}
