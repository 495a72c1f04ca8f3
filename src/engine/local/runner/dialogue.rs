//! What is said to a worker and expected of it, in the order of `docs/worker-protocol.md`.

use std::io;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use super::channel::{Channel, Fault};
use super::pool::Batch;
use crate::engine::frame::{self, Answer, BadFrame};
use crate::engine::{Call, Target};

/// After a batch that was cut short, so that a function that does so often loses little by it.
const PAUSE_IN_BATCHES: Duration = Duration::from_millis(100);

pub struct Dialogue {
    channel: Channel,
    /// Whether it has said that it is ready.
    greeted: bool,
    /// The frame that goes ahead of its first call.
    load: Option<Vec<u8>>,
    /// Whether it has yet to say that it dropped the calls that we took back from it.
    owes_notice: bool,
    no_batch_until: Instant,
}

impl Dialogue {
    pub fn new(channel: Channel) -> Self {
        Self { channel, greeted: false, load: None, owes_notice: false, no_batch_until: Instant::now() }
    }

    pub fn move_here(&mut self) -> io::Result<()> {
        self.channel.move_here()
    }

    pub async fn await_greeting(&mut self) -> Result<(), Fault> {
        if !self.greeted {
            self.channel.receive(0).await?;
            self.greeted = true;
        }
        Ok(())
    }

    pub fn assign(&mut self, config: &RawValue, root: &str) {
        #[derive(serde::Serialize)]
        struct Load<'a> {
            load: &'a RawValue,
            root: &'a str,
        }
        frame::put_head(self.load.insert(Vec::new()), &Load { load: config, root }, 0);
    }

    /// Whether the next call has to load the function.
    pub fn is_cold(&self) -> bool {
        self.load.is_some()
    }

    pub fn takes_batch(&self, now: Instant) -> bool {
        !self.is_cold() && !self.owes_notice && now >= self.no_batch_until
    }

    /// `None` if the worker dropped this call from its batch.
    pub async fn exchange(&mut self, target: &Target, call: &Call, batch: &mut Batch) -> Result<Option<Answer>, Fault> {
        let follows = batch.is_sent();
        if !follows {
            self.send(target, call, batch).await?;
        }
        if batch.calls_behind() > 0 && self.channel.is_silent_until(batch.closes()).await? {
            batch.requeue_behind();
            self.owes_notice = true;
        }
        let frame = self.channel.receive(call.max_response_bytes).await?;
        let is_dropped = follows && frame[..] == frame::BATCH_DROPPED;
        if is_dropped || self.owes_notice {
            self.no_batch_until = Instant::now() + PAUSE_IN_BATCHES;
        }
        if is_dropped {
            self.owes_notice = false;
            return Ok(None);
        }
        if self.channel.has_more() && batch.calls_behind() == 0 && !self.owes_notice {
            return Err(Fault::Bad(BadFrame::Malformed));
        }
        Answer::decode(frame, call.max_response_bytes).map(Some).map_err(Fault::Bad)
    }

    async fn send(&mut self, target: &Target, call: &Call, batch: &mut Batch) -> Result<(), Fault> {
        self.await_greeting().await?;
        if let Some(calls) = batch.take_frame() {
            return self.channel.send(&calls, &[]).await;
        }
        let mut head = self.load.take().unwrap_or_else(|| Vec::with_capacity(1024));
        frame::put_call_head(&mut head, target, call);
        self.channel.send(&head, &call.body).await?;
        if std::mem::take(&mut self.owes_notice) {
            self.channel.receive(0).await?;
        }
        Ok(())
    }
}
