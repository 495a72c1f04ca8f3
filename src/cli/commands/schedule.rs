//! `schedule`: the API's time triggers.

use anyhow::{Result, bail};
use reqwest::Method;
use serde_json::{Value, json};

use super::invoke;
use crate::cli::client::{Api, timer_path};
use crate::cli::output::{self, Format, local_time, or_dash, relative};
use crate::wire::{Timer, TimerDeleted, TimerUpdated};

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

impl Schedule {
    pub async fn run(self, api: &Api, format: Format) -> Result<()> {
        match self.action.unwrap_or(Action::List) {
            Action::Set { function, cron, name, method, subpath } => {
                let name = name.as_ref().unwrap_or(&function);
                let fields = json!({"functionName": function, "cron": cron, "method": method, "subpath": subpath});
                format.show(&set(api, name, fields).await?, describe);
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

/// Creates or updates a schedule, but never takes another function's.
pub async fn set(api: &Api, name: &str, mut fields: Value) -> Result<Timer> {
    match api.find::<Timer>(&timer_path(name, "")).await? {
        Some(timer) if fields["functionName"] == timer.function => change(api, name, &fields).await,
        Some(timer) => bail!("the schedule {name} belongs to the function {}; it needs another name", timer.function),
        None => {
            fields["name"] = name.into();
            api.write(Method::POST, "/console/api/timetriggers", &fields).await
        }
    }
}

async fn change(api: &Api, name: &str, fields: &Value) -> Result<Timer> {
    Ok(api.write::<TimerUpdated>(Method::PUT, &timer_path(name, ""), fields).await?.trigger)
}

fn describe(timer: &Timer) {
    let Timer { name, function, cron, next_runs, .. } = timer;
    if !timer.enabled {
        return output::print(format!(
            "The schedule {name} is paused; `fission-console schedule resume {name}` resumes it."
        ));
    }
    output::print(format!("The schedule {name} calls {function} at \"{cron}\". Next, in your time zone:"));
    output::table(next_runs.iter().take(3).map(|time| [String::new(), local_time(*time), relative(*time)]));
}

fn list(timers: &[Timer]) {
    if timers.is_empty() {
        return output::note("No schedules yet. Try: fission-console schedule set FUNCTION '0 1 * * *'");
    }
    let rows = timers.iter().map(|timer| {
        let last = timer.last_run.as_ref().map(|run| format!("{}, status {}", relative(run.started_at), run.status));
        let next = timer.next_runs.first().map(|time| format!("{} ({})", local_time(*time), relative(*time)));
        let next = if timer.enabled { or_dash(next) } else { "paused".into() };
        [timer.name.clone(), timer.function.clone(), timer.cron.clone(), or_dash(last), next]
    });
    output::titled_table(["NAME", "FUNCTION", "CRON", "LAST RUN", "NEXT RUN"], rows);
}
