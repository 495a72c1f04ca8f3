//! The summary that `export` and `import` print.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::cli::output::{self, Format};

/// One function's failure does not stop the others, so each has its outcome.
#[derive(Default, Serialize)]
pub struct Outcomes {
    done: Vec<String>,
    pub skipped: Vec<String>,
    /// The server has these as they were exported.
    pub unchanged: Vec<String>,
    /// These are left alone. Each has the names of what differs.
    pub differing: BTreeMap<String, Vec<String>>,
    /// An export has no values for these.
    pub missing_secrets: BTreeMap<String, Vec<String>>,
    failed: BTreeMap<String, String>,
}

impl Outcomes {
    pub fn record(&mut self, name: &str, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.done.push(name.into()),
            Err(error) => {
                self.failed.insert(name.into(), format!("{error:#}"));
                output::report(&error.context(name.to_owned()));
            }
        }
    }

    pub fn report(&self, format: Format, verb: &str, place: &str) -> Result<()> {
        format.show(self, |_| {
            output::print(format!("{verb} {} {place}", output::count(self.done.len(), "function")));
            if !self.unchanged.is_empty() {
                output::print(format!("There already: {}", self.unchanged.join(", ")));
            }
            for (name, differences) in &self.differing {
                output::print(format!("Left alone: {name}, which differs in {}", differences.join(", ")));
            }
            if !self.missing_secrets.is_empty() {
                output::print("An export has no values of secrets. Set these again:");
            }
            for (name, secrets) in &self.missing_secrets {
                secrets
                    .iter()
                    .for_each(|secret| output::print(format!("  fission-console secrets set {name} {secret}")));
            }
        });
        ensure!(
            self.failed.is_empty(),
            "{} failed, and the rest are done",
            output::count(self.failed.len(), "function")
        );
        ensure!(
            self.differing.is_empty(),
            "not imported, since the server has something else: {}. To replace that, give --overwrite",
            self.differing.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
        );
        Ok(())
    }
}
