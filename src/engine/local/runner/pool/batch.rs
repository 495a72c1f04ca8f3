//! Queued calls that go to a worker in one write. Waking a worker costs more than a trivial call does, so a busy
//! function of such calls is given several at a time. It still runs and answers them one by one, and each call takes
//! the worker in turn, to read its own answer and its own log.
//!
//! No call runs twice, and none is held up for long by a slow one ahead of it: the worker starts a call only within
//! [`WINDOW`] of its last answer before the batch. So once that has passed, those behind a running call will never
//! start, and can go back to the queue.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::group::{Grant, Turn};
use crate::engine::frame;
use crate::error::{Code, Error};

/// Part of the worker protocol.
const WINDOW: Duration = Duration::from_millis(10);
/// For workers' clocks, which round.
const MARGIN: Duration = Duration::from_millis(1);
pub const MOST_CALLS: usize = 16;
/// Large calls gain nothing from being sent together.
pub const LARGEST_BODY: usize = 4096;

/// One call's view of its batch. A call that goes alone is a batch of one.
pub struct Batch {
    stage: Stage,
    /// Those whose answers come after this call's.
    behind: VecDeque<Grant>,
    size: u32,
    /// After the worker's last answer.
    formed: Instant,
}

enum Stage {
    Alone,
    Unsent(Vec<u8>),
    Sent,
}

impl Batch {
    pub fn of_one(now: Instant) -> Self {
        Self { stage: Stage::Alone, behind: VecDeque::new(), size: 1, formed: now }
    }

    /// From the first call's frame, and the frames and grants of the others.
    pub fn new(first: &[u8], others: Vec<(Vec<u8>, Grant)>, now: Instant) -> Self {
        let frame = frame::encode_batch([first].into_iter().chain(others.iter().map(|(frame, _)| &frame[..])));
        let behind: VecDeque<_> = others.into_iter().map(|(_, grant)| grant).collect();
        Self { stage: Stage::Unsent(frame), size: behind.len() as u32 + 1, behind, formed: now }
    }

    /// Whether the worker has been sent this call.
    pub fn is_sent(&self) -> bool {
        matches!(self.stage, Stage::Sent)
    }

    /// The frame of the whole batch, for the first of several calls to send.
    pub fn take_frame(&mut self) -> Option<Vec<u8>> {
        let Stage::Unsent(frame) = &mut self.stage else { return None };
        let frame = std::mem::take(frame);
        self.stage = Stage::Sent;
        Some(frame)
    }

    pub fn calls_behind(&self) -> usize {
        self.behind.len()
    }

    /// From then on, the worker starts none of them.
    pub fn closes(&self) -> Instant {
        self.formed + WINDOW + MARGIN
    }

    /// Sends those behind back to the queue. The caller knows that none of them will start.
    pub fn requeue_behind(&mut self) {
        self.behind.drain(..).for_each(|grant| drop(grant.send(Turn::Again)));
    }

    pub(super) fn next(&mut self) -> Option<Grant> {
        self.behind.pop_front()
    }

    /// No more answers will be read, so any calls still behind fail. Returns the time that each took.
    pub(super) fn finish(&mut self) -> Duration {
        let each = self.formed.elapsed() / self.size;
        *self = Self::of_one(self.formed);
        each
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if !self.is_sent() {
            return self.requeue_behind();
        }
        // They may have run, so they cannot be tried again.
        for grant in self.behind.drain(..) {
            let message = "the function's process was stopped, over another call, before its answer was read";
            let _ = grant.send(Turn::Failed(Error::new(Code::FunctionError, message)));
        }
    }
}
