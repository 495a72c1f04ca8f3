//! Workers started ahead, so that a function's first call only has to load its code.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::context::RunnerContext;
use super::process::{self, Files, Started, WorkerCount, WorkerSpec};
use crate::error::Result;
use crate::sandbox::folders::Folder;

/// Only the most recently used specs have workers started ahead.
const MAX_SPECS: usize = 8;
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);
/// Lets the deploy that took a worker and its first call finish before the replacement competes for the processor.
const REFILL_DELAY: Duration = Duration::from_millis(10);

/// With the empty folder that it sees as the function's.
type Prewarmed = (Started, Arc<Folder>);

pub struct PrewarmedWorkers {
    context: Arc<RunnerContext>,
    queues: Mutex<HashMap<WorkerSpec, Queue>>,
}

struct Queue {
    /// The oldest first: the newest may still be starting.
    workers: VecDeque<(Prewarmed, WorkerCount)>,
    refilling: bool,
    last_used: Instant,
}

impl PrewarmedWorkers {
    pub fn new(context: Arc<RunnerContext>) -> Arc<Self> {
        Arc::new(Self { context, queues: Mutex::default() })
    }

    /// A prewarmed one, or else a new one.
    pub async fn take(&self, spec: WorkerSpec) -> Result<Prewarmed> {
        let prewarmed = self.with_queue(spec, |queue| {
            queue.workers.retain(|(((worker, _), _), _)| worker.process.status().is_none());
            queue.workers.pop_front()
        });
        match prewarmed {
            Some((prewarmed, _)) => Ok(prewarmed),
            None => self.start(spec).await,
        }
    }

    /// Replaces those that were taken, in the background.
    pub fn refill(self: &Arc<Self>, spec: WorkerSpec) {
        if !self.with_queue(spec, |queue| std::mem::replace(&mut queue.refilling, true)) {
            tokio::spawn(self.clone().fill(spec));
        }
    }

    pub fn expire(&self) {
        self.queues.lock().retain(|_, queue| queue.last_used.elapsed() < IDLE_TIMEOUT);
    }

    async fn start(&self, spec: WorkerSpec) -> Result<Prewarmed> {
        let folder = self.context.folders.make()?;
        Ok((process::start(&self.context, spec, Files { code: folder.clone(), layer: None }, None).await?, folder))
    }

    fn with_queue<T>(&self, spec: WorkerSpec, act: impl FnOnce(&mut Queue) -> T) -> T {
        let (mut queues, now) = (self.queues.lock(), Instant::now());
        if queues.len() >= MAX_SPECS && !queues.contains_key(&spec) {
            let oldest = queues.values().map(|queue| queue.last_used).min();
            queues.retain(|_, queue| Some(queue.last_used) != oldest);
        }
        let queue = queues.entry(spec).or_insert(Queue { workers: VecDeque::new(), refilling: false, last_used: now });
        queue.last_used = now;
        act(queue)
    }

    async fn fill(self: Arc<Self>, spec: WorkerSpec) {
        tokio::time::sleep(REFILL_DELAY).await;
        let mut started = None;
        loop {
            {
                let mut queues = self.queues.lock();
                let Some(queue) = queues.get_mut(&spec) else { return };
                let failed = matches!(started, Some(Err(_)));
                queue.workers.extend(started.and_then(Result::ok).map(|worker| (worker, WorkerCount::new("blank"))));
                if failed || queue.workers.len() >= usize::from(self.context.settings.blank_workers) {
                    queue.refilling = false;
                    return;
                }
            }
            started = Some(self.start(spec).await);
        }
    }
}
