//! One worker process: unassigned at first, then loaded with a function whose calls it answers one at a time.

use std::io::{self, PipeReader};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use serde_json::value::RawValue;
use tokio::runtime::{self, Handle};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::channel::{Channel, ChannelError};
use super::log_buffer::Keep;
use super::output::Output;
use super::pool::Batch;
use super::protocol::Protocol;
use crate::engine::frame::{self, Answer};
use crate::engine::{Call, Outcome, Run, Target};
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::sandbox::Process;

/// Far more than an interpreter needs, even on a busy machine.
const START_TIMEOUT: Duration = Duration::from_secs(60);
/// A call that takes longer loses its priority, since it may be spinning. Loading is allowed more.
const QUICK_CALL: Duration = Duration::from_millis(100);
const QUICK_COLD_CALL: Duration = Duration::from_secs(1);
const PAUSE_GRACE: Duration = Duration::from_secs(1);
/// What runtimes say, in lower case, when they are refused memory.
const OUT_OF_MEMORY: [&str; 5] = ["out of memory", "allocate memory", "allocation failed", "bad_alloc", "memoryerror"];

pub struct Worker {
    process: Process,
    protocol: Protocol,
    output: Output,
    /// The runtime that listens to it.
    home: runtime::Id,
    /// False during a call, so that one that is cancelled or fails is the worker's last.
    reusable: bool,
    gauge: GaugeGuard,
}

impl Worker {
    pub fn new(process: Process, channel: Channel, output: PipeReader) -> io::Result<Self> {
        Ok(Self {
            process,
            protocol: Protocol::new(channel),
            output: Output::new(output, Keep::Start)?,
            home: Handle::current().id(),
            reusable: true,
            gauge: GaugeGuard::new("blank"),
        })
    }

    pub fn home(&self) -> runtime::Id {
        self.home
    }

    pub fn is_reusable(&self) -> bool {
        self.reusable
    }

    pub fn takes_batch(&self, now: std::time::Instant) -> bool {
        self.protocol.takes_batch(now)
    }

    pub fn has_ended(&self) -> bool {
        self.process.status().is_some()
    }

    /// Waits for an interpreter to start. None of a user's code has run yet, so a failure is ours.
    pub async fn wait_until_ready(&mut self) -> Result<()> {
        if matches!(timeout(START_TIMEOUT, self.protocol.await_ready()).await, Ok(Ok(()))) {
            return Ok(());
        }
        let (status, logs) = (self.status().await, frame::cap_logs(&self.output.take()));
        Err(Error::internal(format!("a worker did not start (exit status {status:?}): {logs}")))
    }

    /// Gives it its function. `root` is where it sees the files.
    pub fn assign(&mut self, config: &RawValue, root: &str) {
        self.protocol.assign(config, root);
        self.gauge = GaugeGuard::new("assigned");
    }

    /// `None` if nothing ran: the worker had ended since its last call, or dropped this one from its batch.
    pub async fn call(&mut self, target: &Target, call: &Call, batch: &mut Batch) -> Result<Option<Run>> {
        self.reusable = false;
        self.register_with_current_runtime()?;
        let (cold, follows) = (self.protocol.is_cold(), batch.is_sent());
        if !follows {
            self.output.expect_calls(1 + batch.calls_behind());
        }
        let end = tokio::select! {
            biased;
            answer = self.protocol.exchange(target, call, batch) => CallEnd::from(answer),
            () = time_out(&self.process, target.timeout, cold) => CallEnd::TimedOut,
            never = self.output.read_forever() => match never {},
        };
        if end.starts_no_more_calls() {
            batch.requeue_behind();
        }

        let has_begun = !follows || self.output.next_call();
        let outcome = match end {
            CallEnd::Answered(answer) => self.accept(answer, target),
            CallEnd::Dropped => {
                self.reusable = true;
                return Ok(None);
            }
            CallEnd::Failed(ChannelError::Bad(frame)) => frame.into(),
            CallEnd::Failed(ChannelError::Io(error)) => return Err(error.into()),
            CallEnd::Failed(ChannelError::Unread) if !cold && !follows => return Ok(None),
            _ if !has_begun => return Ok(None),
            CallEnd::TimedOut => Outcome::TimedOut,
            CallEnd::Failed(ChannelError::Unread | ChannelError::Closed) => {
                let (status, logs) = (self.status().await, frame::cap_logs(&self.output.take()));
                let outcome = frame::failed(self.exit_reason(status, &logs, target));
                return Ok(Some(Run { outcome, logs, cold }));
            }
        };
        Ok(Some(Run { outcome, logs: frame::cap_logs(&self.output.take()), cold }))
    }

    fn register_with_current_runtime(&mut self) -> io::Result<()> {
        let here = Handle::current().id();
        if self.home != here {
            self.protocol.register_with_current_runtime()?;
            self.output.register_with_current_runtime()?;
            self.home = here;
        }
        Ok(())
    }

    fn accept(&mut self, answer: Answer, target: &Target) -> Outcome {
        self.reusable = !answer.fatal;
        match answer.into_outcome() {
            // Only an adapter may say this: believed here, it would have the call run twice.
            Outcome::Stale => frame::BadFrame::Malformed.into(),
            Outcome::Failed(mut failure) if mentions_out_of_memory(&failure.message) => {
                failure.message += &format!("; the memory limit is {} MB", target.memory_mb);
                Outcome::Failed(failure)
            }
            outcome => outcome,
        }
    }

    /// The socket closes a moment before the process is seen to end.
    async fn status(&self) -> Option<i32> {
        for pause in (0..11).map(|step| Duration::from_millis(1 << step)) {
            match self.process.status() {
                None => sleep(pause).await,
                status => return status,
            }
        }
        None
    }

    fn exit_reason(&self, status: Option<i32>, logs: &str, target: &Target) -> String {
        let limit = target.memory_mb;
        // Go's collector can crash when it is refused memory. Go then names the signal, and exits as usual.
        let go_crashed = logs.lines().any(|line| line.starts_with("SIGSEGV: "));
        match if go_crashed { Some(128 + libc::SIGSEGV) } else { status } {
            _ if self.process.was_killed_for_memory() || (status != Some(0) && mentions_out_of_memory(logs)) => {
                format!("the function ran out of memory: its limit is {limit} MB")
            }
            Some(status @ 129..=159) => format!(
                "the function's process crashed with signal {}, perhaps out of memory: its limit is {limit} MB",
                status - 128
            ),
            Some(status) => format!("the function's process exited with status {status} before it answered"),
            None => "the function's process closed its connection to the server".into(),
        }
    }
}

/// How the wait for an answer ended.
enum CallEnd {
    Answered(Answer),
    Dropped,
    TimedOut,
    Failed(ChannelError),
}

impl From<Result<Option<Answer>, ChannelError>> for CallEnd {
    fn from(exchange: Result<Option<Answer>, ChannelError>) -> Self {
        exchange.map_or_else(Self::Failed, |answer| answer.map_or(Self::Dropped, Self::Answered))
    }
}

impl CallEnd {
    fn starts_no_more_calls(&self) -> bool {
        match self {
            Self::Answered(answer) => answer.fatal,
            Self::Dropped | Self::TimedOut | Self::Failed(ChannelError::Unread | ChannelError::Closed) => true,
            // It is still running, and may have gone on to the next.
            Self::Failed(ChannelError::Bad(_) | ChannelError::Io(_)) => false,
        }
    }
}

/// On the way, a long call loses its priority, so that the quick calls of other functions go ahead of it.
async fn time_out(process: &Process, timeout: Duration, cold: bool) {
    let start = Instant::now();
    sleep_until(start + timeout.min(if cold { QUICK_COLD_CALL } else { QUICK_CALL })).await;
    process.lower_priority();
    sleep_until(start + timeout).await;
    // This late, the server was paused, and an answer may have been waiting since.
    if start.elapsed() > timeout + PAUSE_GRACE {
        sleep(PAUSE_GRACE).await;
    }
}

fn mentions_out_of_memory(text: &str) -> bool {
    let text = text.to_lowercase();
    OUT_OF_MEMORY.iter().any(|words| text.contains(words))
}

/// Counts one worker in the `workers` metric until it is dropped.
struct GaugeGuard(Gauge);

impl GaugeGuard {
    fn new(state: &'static str) -> Self {
        let gauge = METRICS.workers.get_or_create(&[("state", state)]).clone();
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.0.dec();
    }
}
