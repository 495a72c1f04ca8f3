//! The operator's bounds on sizes, times and counts.

use std::{num::NonZeroU32, time::Duration};

use crate::code;
use crate::engine::QueueLimits;
use crate::error::{Error, Result, size};
use crate::model::{FunctionChanges, Quotas, Resource, input::within, parse_size};

/// The most that the console API takes as text.
pub const MAX_CODE: u64 = 1 << 20;
const MAX_DESCRIPTION: usize = 1000;
const MAX_MESSAGE: usize = 1000;
const MAX_PROJECT: usize = 5000;
const MIN_MEMORY_MB: u32 = 32;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "service-limits")]
#[command(next_help_heading = "Limits")]
pub struct ServiceLimits {
    /// The largest body of a request, and of an answer that is collected: for invoke, jobs and schedules
    #[arg(long, env = "CONSOLE_MAX_BODY", default_value = "32Mi", value_parser = parse_size)]
    pub max_body: u64,
    /// The largest zip that the console API takes
    #[arg(long, env = "CONSOLE_MAX_ARCHIVE", default_value = "100Ki", value_parser = parse_size)]
    pub max_archive: u64,
    /// The most that such a zip may unpack to
    #[arg(long, env = "CONSOLE_MAX_ARCHIVE_UNPACKED", default_value = "100Ki", value_parser = parse_size)]
    pub max_archive_unpacked: u64,
    /// The largest zip that /v1 takes
    #[arg(long, env = "CONSOLE_MAX_UPLOAD", default_value = "32Mi", value_parser = parse_size)]
    pub max_upload: u64,
    /// The most that such a zip may unpack to
    #[arg(long, env = "CONSOLE_MAX_UPLOAD_UNPACKED", default_value = "250Mi", value_parser = parse_size)]
    pub max_upload_unpacked: u64,
    /// The most entries in any zip
    #[arg(long, env = "CONSOLE_MAX_ARCHIVE_ENTRIES", default_value_t = 20_000)]
    pub max_archive_entries: usize,
    /// The code page of a zip's file names that are not UTF-8, such as cp437, cp1251 or gbk
    #[arg(long, env = "CONSOLE_ZIP_CODE_PAGE", default_value = code::CodePage::DEFAULT)]
    pub zip_code_page: code::CodePage,
    /// The longest timeout that a function may have, in seconds
    #[arg(long, env = "CONSOLE_MAX_TIMEOUT", default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_timeout: u32,
    /// The most memory that a function may have, in MB
    #[arg(long, env = "CONSOLE_MAX_MEMORY_MB", default_value_t = 2048, value_parser = clap::value_parser!(u32).range(i64::from(MIN_MEMORY_MB)..))]
    pub max_memory_mb: u32,
    /// The most calls of one tenant that wait for their turn; more get 429
    #[arg(long, env = "CONSOLE_MAX_QUEUE", default_value_t = 256)]
    pub max_queue: usize,
    /// How long a call waits for its turn before it gets 429
    #[arg(long, env = "CONSOLE_MAX_QUEUE_WAIT", default_value = "2m", value_parser = humantime::parse_duration)]
    pub max_queue_wait: Duration,
    /// The most jobs of one tenant that run at a time; the others wait
    #[arg(long, env = "CONSOLE_MAX_RUNNING_JOBS", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_running_jobs: u32,
    /// The most jobs of all tenants that one replica runs at a time
    #[arg(long, env = "CONSOLE_REPLICA_JOBS", default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..))]
    pub replica_jobs: u32,
    /// The largest event of a job
    #[arg(long, env = "CONSOLE_MAX_JOB_EVENT", default_value = "256Ki", value_parser = parse_size)]
    pub max_job_event: u64,
    /// The most builds of one tenant that run or wait; more get 429
    #[arg(long, env = "CONSOLE_MAX_WAITING_BUILDS", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    pub max_waiting_builds: u32,
    /// The most /v1 uploads of all tenants that one replica builds and activates at a time
    #[arg(long, env = "CONSOLE_REPLICA_UPLOADS", default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..))]
    pub replica_uploads: u32,
    /// The most changes that one tenant makes in a day, on each replica; more get 429. It bounds the audit's size
    #[arg(long, env = "CONSOLE_MAX_DAILY_CHANGES", default_value = "50000")]
    pub max_daily_changes: NonZeroU32,
    /// Delete a demo tenant, with all it has, once its login has gone unused for this long, such as 14d
    #[arg(long, env = "CONSOLE_DEMO_TENANT_IDLE", value_parser = humantime::parse_duration)]
    pub demo_tenant_idle: Option<Duration>,
    #[command(flatten)]
    pub quotas: Quotas,
}

impl ServiceLimits {
    /// For the console API.
    pub fn archive(&self) -> code::ArchiveLimits {
        code::ArchiveLimits {
            packed: self.max_archive,
            unpacked: self.max_archive_unpacked,
            entries: self.max_archive_entries,
        }
    }

    /// For `/v1`.
    pub fn upload(&self) -> code::ArchiveLimits {
        code::ArchiveLimits {
            packed: self.max_upload,
            unpacked: self.max_upload_unpacked,
            entries: self.max_archive_entries,
        }
    }

    pub fn queue(&self) -> QueueLimits {
        QueueLimits { length: self.max_queue, wait: self.max_queue_wait }
    }

    /// An API's default timeout, lowered where the operator allows less.
    pub fn default_timeout(&self, usual: u32) -> u32 {
        usual.min(self.max_timeout)
    }

    pub(super) fn check_changes(&self, changes: &FunctionChanges, quotas: Quotas) -> Result<()> {
        within("timeout", changes.timeout, 1..=self.max_timeout, " seconds")?;
        within("memory_mb", changes.memory_mb, MIN_MEMORY_MB..=self.max_memory_mb, " MB")?;
        if changes.memory_mb.is_some_and(|mb| u64::from(mb) << 20 > quotas.limit(Resource::LimitsMemory)) {
            return Err(quotas.exceeded(Resource::LimitsMemory));
        }
        for (field, text, most) in [
            ("description", &changes.description, MAX_DESCRIPTION),
            ("message", &changes.message, MAX_MESSAGE),
            ("project", &changes.project, MAX_PROJECT),
        ] {
            if text.as_ref().is_some_and(|text| text.chars().count() > most) {
                return Err(Error::invalid(format!("{field} is longer than {most} characters")).of_field(field));
            }
        }
        changes.entrypoint.as_deref().map_or(Ok(()), code::entrypoint::check_entrypoint)
    }
}

pub(super) fn check_code(code: &str) -> Result<()> {
    if code::text::decode(code.as_bytes()).trim().is_empty() {
        return Err(Error::invalid("code is required, and may not be blank"));
    }
    if code.len() as u64 > MAX_CODE {
        return Err(Error::invalid(format!("code is over the limit of {}", size(MAX_CODE))));
    }
    Ok(())
}
