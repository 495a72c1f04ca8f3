//! What Fission has no object for: versions, history, jobs, usage and the audit. They live in SQL and an object store, the same on
//! both engines. Everything is found by its tenant and its function's id. `docs/storage.md` describes the formats.

mod audit;
mod background;
mod backlog;
mod bucket;
mod budget;
mod build_logs;
mod built;
mod call_record;
mod contexts;
mod deletion;
mod files;
mod functions;
mod history;
mod history_writer;
mod holds;
mod images;
mod jobs;
mod late_backlog;
mod late_writer;
mod output;
mod page;
mod pauses;
mod rebuilds;
mod retention;
mod settings;
mod store;
mod tasks;
#[cfg(test)]
mod tests;
mod transfer;
mod uploads;
mod usage;
mod versions;

pub use audit::{Action, AuditEntry, Change, Subject};
pub use built::{Built, BuiltFor};
pub use call_record::{CallRecord, CallSource, Invocation, LastRun};
pub use contexts::Layout;
pub use holds::Hold;
pub use jobs::{Job, JobPayload, Phase};
pub use late_backlog::LateOutput;
pub use page::Page;
pub use rebuilds::{RebuildFailure, RebuildPayload, Urgency};
pub use retention::StoredVersion;
pub use settings::{RecordsSettings, S3Access};
pub use store::{Records, Usage};
pub use tasks::{Task, TaskPayload};
pub use transfer::Moved;
pub use uploads::{BuildPayload, too_many_builds};
pub use usage::{Consumer, Counts, Grouping, Moment, Reader, UsageQuery, UsageReport};
pub use versions::{NewVersion, Version, VersionStatus};
