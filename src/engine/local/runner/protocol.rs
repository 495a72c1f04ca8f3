//! The frames sent to a worker and expected from it, in the order of `docs/worker-protocol.md`.

use std::io;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use super::channel::{Channel, ChannelError};
use super::pool::Batch;
use crate::engine::frame::{self, Answer, BadFrame};
use crate::engine::{Call, Target};

/// After a batch that was cut short, so that a function that does so often loses little by it.
const PAUSE_IN_BATCHES: Duration = Duration::from_millis(100);

pub struct Protocol {
    channel: Channel,
    /// Whether it has said that it is ready.
    is_ready: bool,
    /// The frame that goes ahead of its first call.
    load: Option<Vec<u8>>,
    /// Whether it has yet to say that it dropped the calls that we took back from it.
    awaits_drop_notice: bool,
    no_batch_until: Instant,
}

impl Protocol {
    pub fn new(channel: Channel) -> Self {
        Self { channel, is_ready: false, load: None, awaits_drop_notice: false, no_batch_until: Instant::now() }
    }

    pub fn register_with_current_runtime(&mut self) -> io::Result<()> {
        self.channel.register_with_current_runtime()
    }

    pub async fn await_ready(&mut self) -> Result<(), ChannelError> {
        if !self.is_ready {
            self.channel.receive(0).await?;
            self.is_ready = true;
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
        !self.is_cold() && !self.awaits_drop_notice && now >= self.no_batch_until
    }

    /// `None` if the worker dropped this call from its batch.
    pub async fn exchange(
        &mut self,
        target: &Target,
        call: &Call,
        batch: &mut Batch,
    ) -> Result<Option<Answer>, ChannelError> {
        let follows = batch.is_sent();
        if !follows {
            self.send(target, call, batch).await?;
        }
        if batch.calls_behind() > 0 && self.channel.is_silent_until(batch.closes()).await? {
            batch.requeue_behind();
            self.awaits_drop_notice = true;
        }
        let frame = self.channel.receive(call.max_response_bytes).await?;
        let is_dropped = follows && frame[..] == frame::BATCH_DROPPED;
        if is_dropped || self.awaits_drop_notice {
            self.no_batch_until = Instant::now() + PAUSE_IN_BATCHES;
        }
        if is_dropped {
            self.awaits_drop_notice = false;
            return Ok(None);
        }
        if self.channel.has_more() && batch.calls_behind() == 0 && !self.awaits_drop_notice {
            return Err(ChannelError::Bad(BadFrame::Malformed));
        }
        Answer::decode(frame, call.max_response_bytes).map(Some).map_err(ChannelError::Bad)
    }

    async fn send(&mut self, target: &Target, call: &Call, batch: &mut Batch) -> Result<(), ChannelError> {
        self.await_ready().await?;
        if let Some(calls) = batch.take_frame() {
            return self.channel.send(&calls, &[]).await;
        }
        let mut head = self.load.take().unwrap_or_else(|| Vec::with_capacity(1024));
        frame::put_call_head(&mut head, target, call);
        self.channel.send(&head, &call.body).await?;
        if std::mem::take(&mut self.awaits_drop_notice) {
            self.channel.receive(0).await?;
        }
        Ok(())
    }
}
