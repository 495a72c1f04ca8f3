//! One worker process: blank at first, then loaded with a function whose calls it answers one at a time.

use std::io::{self, PipeReader};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use serde_json::value::RawValue;
use tokio::runtime::{self, Handle};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::channel::{Channel, Fault};
use super::output::{Keep, Output};
use super::sandbox::Process;
use crate::engine::frame::{self, Answer};
use crate::engine::{Call, Outcome, Run, Target};
use crate::error::{Error, Result};
use crate::metrics::METRICS;

/// Far more than an interpreter needs, even on a busy machine.
const START_TIME: Duration = Duration::from_secs(60);
/// A call that takes longer is in no hurry, and may be spinning. Loading is allowed more.
const QUICK_CALL: Duration = Duration::from_millis(100);
const QUICK_COLD_CALL: Duration = Duration::from_secs(1);
/// What runtimes say, in lower case, when they are refused memory.
const OUT_OF_MEMORY: [&str; 5] = ["out of memory", "allocate memory", "allocation failed", "bad_alloc", "memoryerror"];

pub struct Worker {
    process: Process,
    channel: Channel,
    output: Output,
    /// The runtime that listens to it.
    home: runtime::Id,
    /// Whether it has said that it is ready.
    greeted: bool,
    /// The frame that goes ahead of its first call.
    load: Option<Vec<u8>>,
    /// False during a call, so that one that is abandoned or goes wrong is the worker's last.
    reusable: bool,
    counted: Counted,
}

impl Worker {
    pub fn new(process: Process, channel: Channel, output: PipeReader) -> io::Result<Self> {
        Ok(Self {
            process,
            channel,
            output: Output::new(output, Keep::Start)?,
            home: Handle::current().id(),
            greeted: false,
            load: None,
            reusable: true,
            counted: Counted::among("blank"),
        })
    }

    pub fn home(&self) -> runtime::Id {
        self.home
    }

    pub fn is_reusable(&self) -> bool {
        self.reusable
    }

    pub fn has_ended(&self) -> bool {
        self.process.status().is_some()
    }

    /// Waits for an interpreter to start. None of a user's code has run yet, so a failure is ours.
    pub async fn wait_until_ready(&mut self) -> Result<()> {
        self.greeted = matches!(timeout(START_TIME, self.channel.receive(0)).await, Ok(Ok(_)));
        if self.greeted {
            return Ok(());
        }
        let (status, printed) = (self.status().await, frame::cap_logs(&self.output.take()));
        Err(Error::internal(format!("a worker did not start (exit status {status:?}): {printed}")))
    }

    /// Gives it its function. `root` is where it sees the files.
    pub fn assign(&mut self, config: &RawValue, root: &str) {
        #[derive(serde::Serialize)]
        struct Load<'a> {
            load: &'a RawValue,
            root: &'a str,
        }
        frame::put_head(self.load.insert(Vec::new()), &Load { load: config, root }, 0);
        self.counted = Counted::among("assigned");
    }

    /// `None` if the worker turns out to have ended since its last call, so that nothing ran.
    pub async fn call(&mut self, target: &Target, call: &Call) -> Result<Option<Run>> {
        self.reusable = false;
        self.move_here()?;
        let cold = self.load.is_some();
        let mut head = self.load.take().unwrap_or_else(|| Vec::with_capacity(1024));
        frame::put_call_head(&mut head, target, call);

        let exchange = async {
            if !std::mem::replace(&mut self.greeted, true) {
                self.channel.receive(0).await?;
            }
            self.channel.send(&head, &call.body).await?;
            let frame = self.channel.receive(call.max_response_bytes).await?;
            Answer::decode(frame, call.max_response_bytes).map_err(Fault::Bad)
        };
        let answer = tokio::select! {
            biased;
            answer = exchange => Some(answer),
            () = time_out(&self.process, target.timeout, cold) => None,
            never = self.output.follow() => match never {},
        };

        let status = match answer {
            Some(Err(Fault::Unread)) if !cold => return Ok(None),
            Some(Err(Fault::Unread | Fault::Closed)) => self.status().await,
            _ => None,
        };
        let logs = frame::cap_logs(&self.output.take());
        let outcome = match answer {
            None => Outcome::TimedOut,
            Some(Ok(answer)) => self.accept(answer, target),
            Some(Err(Fault::Unread | Fault::Closed)) => frame::failed(self.cause_of_death(status, &logs, target)),
            Some(Err(Fault::Bad(frame))) => frame.into(),
            Some(Err(Fault::Ours(error))) => return Err(error.into()),
        };
        Ok(Some(Run { outcome, logs, cold }))
    }

    fn move_here(&mut self) -> io::Result<()> {
        let here = Handle::current().id();
        if self.home != here {
            self.channel.move_here()?;
            self.output.move_here()?;
            self.home = here;
        }
        Ok(())
    }

    fn accept(&mut self, answer: Answer, target: &Target) -> Outcome {
        self.reusable = !answer.fatal;
        match answer.into_outcome() {
            // Only an adapter may say this: believed here, it would have the call run twice.
            Outcome::Stale => frame::BadFrame::Malformed.into(),
            Outcome::Failed(mut failure) if speaks_of_memory(&failure.message) => {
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

    fn cause_of_death(&self, status: Option<i32>, logs: &str, target: &Target) -> String {
        let limit = target.memory_mb;
        // Go's collector can crash when it is refused memory. Go then names the signal, and exits as usual.
        let go_crashed = logs.lines().any(|line| line.starts_with("SIGSEGV: "));
        match if go_crashed { Some(128 + libc::SIGSEGV) } else { status } {
            _ if self.process.was_killed_for_memory() || (status != Some(0) && speaks_of_memory(logs)) => {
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

/// On the way, a long call loses its priority, so that the quick calls of other functions go ahead of it.
async fn time_out(process: &Process, timeout: Duration, cold: bool) {
    let start = Instant::now();
    sleep_until(start + timeout.min(if cold { QUICK_COLD_CALL } else { QUICK_CALL })).await;
    process.lower_priority();
    sleep_until(start + timeout).await;
}

fn speaks_of_memory(text: &str) -> bool {
    let text = text.to_lowercase();
    OUT_OF_MEMORY.iter().any(|words| text.contains(words))
}

/// One in the `workers` metric.
struct Counted(Gauge);

impl Counted {
    fn among(state: &'static str) -> Self {
        let gauge = METRICS.workers.get_or_create(&[("state", state)]).clone();
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
