//! `schedule`: the API's time triggers.

use anyhow::Result;
use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::invoke;
use crate::cli::client::schedules::{self, change};
use crate::cli::client::{Api, Event, timer_path};
use crate::cli::output::{self, Format, local_time, or_dash, relative};
use crate::wire::{Timer, TimerDeleted};

#[derive(clap::Args)]
pub struct Schedule {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Schedule a function, or change its schedule
    Set {
        /// The function
        function: String,
        /// In quotes, and in UTC: '0 1 * * *', '@hourly', '@every 30s', 'CRON_TZ=Europe/Moscow 0 9 * * MON'
        cron: String,
        /// The schedule's name, for a function that has several [default: the function's]
        #[arg(long, short)]
        name: Option<String>,
        /// The HTTP method that the function sees [at first: POST]
        #[arg(long)]
        method: Option<String>,
        /// The path that the function sees
        #[arg(long)]
        subpath: Option<String>,
        /// The JSON that the function gets: text, @FILE, or @- for standard input. null removes it
        #[arg(long, value_name = "JSON")]
        event: Option<String>,
        /// How many more attempts may follow a call that fails [at first: 0]
        #[arg(long, value_name = "COUNT")]
        retries: Option<u32>,
    },
    /// List schedules with their last and next runs (the default)
    #[command(visible_alias = "ls")]
    List,
    /// Stop a schedule from firing, and keep it
    Pause(NameArg),
    /// Let a paused schedule fire again
    Resume(NameArg),
    /// Make a schedule's call now
    Run(NameArg),
    /// Delete a schedule
    #[command(visible_alias = "rm")]
    Delete(NameArg),
}

#[derive(clap::Args)]
struct NameArg {
    /// The schedule, which has its function's name unless it was given another
    name: String,
}

/// What is `None` stays as it is.
#[derive(Serialize)]
struct Fields {
    cron: String,
    method: Option<String>,
    subpath: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<Event>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retries: Option<u32>,
}

impl Schedule {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        match self.action.unwrap_or(Action::List) {
            Action::Set { function, cron, name, method, subpath, event, retries } => {
                let name = name.as_ref().unwrap_or(&function);
                let fields =
                    Fields { cron, method, subpath, event: event.as_deref().map(Event::read).transpose()?, retries };
                format.show(&schedules::set(api, name, &function, &fields).await?, describe);
            }
            Action::List => format.show(&api.timers().await?, |timers| list(timers)),
            Action::Pause(NameArg { name }) => {
                format.show(&change(api, &name, &json!({"enabled": false})).await?, describe)
            }
            Action::Resume(NameArg { name }) => {
                format.show(&change(api, &name, &json!({"enabled": true})).await?, describe)
            }
            Action::Run(NameArg { name }) => {
                invoke::show(&api.call(Method::POST, &timer_path(&name, "/run")).await?, format)?
            }
            Action::Delete(NameArg { name }) => {
                let deleted: TimerDeleted = api.call(Method::DELETE, &timer_path(&name, "")).await?;
                format.show(&deleted, |_| output::note(format!("Deleted the schedule {name}")));
            }
        }
        Ok(())
    }
}

fn describe(timer: &Timer) {
    let Timer { name, function, cron, next_runs, .. } = timer;
    if !timer.enabled {
        return output::print(format!(
            "The schedule {name} is paused; `fission-console schedule resume {name}` resumes it."
        ));
    }
    let event = timer.event.as_ref().map(|event| format!(" with {event}")).unwrap_or_default();
    let retries = if timer.retries > 0 { format!(", up to {} times", timer.retries + 1) } else { String::new() };
    output::print(format!(
        "The schedule {name} calls {function} at \"{cron}\"{event}{retries}. Next, in your time zone:"
    ));
    output::table(next_runs.iter().take(3).map(|time| [String::new(), local_time(*time), relative(*time)]));
}

fn list(timers: &[Timer]) {
    if timers.is_empty() {
        return output::note("No schedules yet. Try: fission-console schedule set FUNCTION '0 1 * * *'");
    }
    let rows = timers.iter().map(|timer| {
        let last = timer.last_run.as_ref().map(|run| format!("{}, status {}", relative(run.started_at), run.status));
        let next = timer.next_runs.first().copied().map(output::when);
        let next = if timer.enabled { or_dash(next) } else { "paused".into() };
        [timer.name.clone(), timer.function.clone(), timer.cron.clone(), or_dash(last), next]
    });
    output::titled_table(["NAME", "FUNCTION", "CRON", "LAST RUN", "NEXT RUN"], rows);
}
