//! The flags and the output of usage and audit, for an owner and for the operator.

use anyhow::{Result, ensure};

use super::output::{self, Format};
use crate::records::{AuditEntry, Change, Grouping, Moment, Page, UsageQuery, UsageReport};

/// The most that the API gives.
const PAGE_SIZE: u32 = 1000;

#[derive(clap::Args)]
pub struct UsageFlags {
    /// A date in UTC, or a time on the hour [default: the start of this month]
    #[arg(long, value_name = "DATE")]
    from: Option<Moment>,
    /// The first that is left out [default: the end of this month]
    #[arg(long, value_name = "DATE")]
    to: Option<Moment>,
    /// A row for each of these
    #[arg(long)]
    by: Option<Grouping>,
    /// Print CSV
    #[arg(long)]
    csv: bool,
}

impl UsageFlags {
    pub fn query(&self) -> UsageQuery {
        UsageQuery { from: self.from, to: self.to, by: self.by }
    }

    pub fn show(&self, format: Format, report: &UsageReport) -> Result<()> {
        ensure!(!(self.csv && format.json), "give --csv or --json, not both");
        if self.csv {
            output::print_bytes(&report.to_csv(self.by)?);
            return Ok(());
        }
        format.show(report, |report| {
            let row = |whose: String, [a, b, c, d, e, f]: [String; 6]| [whose, a, b, c, d, e, f];
            let rows = report
                .rows
                .iter()
                .map(|it| row(format!("{} {}", it.namespace, it.group().unwrap_or_default()), it.amounts.cells()));
            let titles = ["", "CALLS", "FAILURES", "CALL SECONDS", "GB-SECONDS", "BYTES SENT", "BUILD SECONDS"];
            output::titled_table(titles, rows.chain([row("total".into(), report.total.cells())]));
        });
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct AuditFlags {
    /// Only the changes to objects of this name
    #[arg(long)]
    name: Option<String>,
    /// How many entries to show
    #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

impl AuditFlags {
    /// `read` gives a page, for a name.
    pub async fn show(
        &self,
        format: Format,
        read: impl AsyncFn(Option<&str>, Page) -> Result<Vec<AuditEntry>>,
    ) -> Result<()> {
        let mut entries: Vec<AuditEntry> = Vec::new();
        while let limit @ 1.. = PAGE_SIZE.min(self.limit.saturating_sub(entries.len() as u32)) {
            let page =
                read(self.name.as_deref(), Page { limit, before: entries.last().map(|last| last.id.to_string()) })
                    .await?;
            let is_last = page.len() < limit as usize;
            entries.extend(page);
            if is_last {
                break;
            }
        }
        format.show(&entries, |entries| {
            let row = |entry: &AuditEntry| {
                let Change { action, object, name, fields } = &entry.change;
                let note = if entry.confirmed { "" } else { " (unconfirmed)" };
                let what = format!("{} {} {name}{note}", <&str>::from(action), <&str>::from(object));
                let (when, address) = (output::local_time(entry.at), output::or_dash(entry.address));
                [when, entry.namespace.clone(), entry.actor.clone(), address, what, fields.join(", ")]
            };
            output::titled_table(["WHEN", "NAMESPACE", "WHO", "FROM", "WHAT", "FIELDS"], entries.iter().map(row));
        });
        Ok(())
    }
}
