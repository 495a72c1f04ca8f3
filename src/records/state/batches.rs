//! Runs each tenant's requests in batches: those that arrive while one batch runs make up the next.
//!
//! A batch begins after all its requests have arrived, so a read sees every write that was answered before it.

use std::collections::{VecDeque, hash_map::Entry};
use std::{panic::AssertUnwindSafe, sync::Arc};

use foldhash::HashMap;
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::oneshot};

use crate::auth::Tenant;
use crate::error::{Code, Detail, Error, Result};
use crate::records::Records;

const MAX_WAITING: usize = 4096;

pub(super) trait Request: Sized + Send + Sync + 'static {
    type Answer: Send;

    /// A batch takes requests until their weights add up to this.
    const BATCH_WEIGHT: usize;

    fn weight(&self) -> usize;

    /// Gives an answer for each request, in their order.
    fn run<'a>(records: &'a Records, tenant: &'a Tenant, batch: &'a [Self]) -> BoxFuture<'a, Answers<Self>>;
}

pub(super) type Answers<R> = Result<Vec<Result<<R as Request>::Answer>>>;
type Reply<R> = oneshot::Sender<Result<<R as Request>::Answer>>;
type Queue<R> = VecDeque<(R, Reply<R>)>;

pub(super) struct Batches<R: Request> {
    records: Records,
    /// A tenant is here for as long as a task runs its batches.
    waiting: Mutex<HashMap<Tenant, Queue<R>>>,
    /// The server's own, since a connection's thread may stop while others wait for the batch.
    runtime: Handle,
}

impl<R: Request> Batches<R> {
    pub fn new(records: &Records) -> Arc<Self> {
        Arc::new(Self { records: records.clone(), waiting: Mutex::default(), runtime: Handle::current() })
    }

    /// The request runs even if this future is dropped.
    pub async fn submit(self: &Arc<Self>, tenant: &Tenant, request: R) -> Result<R::Answer> {
        let (reply, answer) = oneshot::channel();
        if self.push(tenant, request, reply)? {
            self.runtime.spawn(run_batches(self.clone(), tenant.clone()));
        }
        answer.await.map_err(|_| Error::draining())?
    }

    /// Returns whether the tenant needs a task.
    fn push(&self, tenant: &Tenant, request: R, reply: Reply<R>) -> Result<bool> {
        let mut waiting = self.waiting.lock();
        let entry = waiting.entry(tenant.clone());
        let is_first = matches!(entry, Entry::Vacant(_));
        let queue = entry.or_default();
        if queue.len() >= MAX_WAITING {
            let message = format!("too many requests for state are waiting: the limit is {MAX_WAITING}");
            return Err(Error::new(Code::QueueFull, message).with(Detail::RetryAfter(1)));
        }
        queue.push_back((request, reply));
        Ok(is_first)
    }

    /// After `None` the task must end.
    fn next_batch(&self, tenant: &Tenant) -> Option<(Vec<R>, Vec<Reply<R>>)> {
        let mut waiting = self.waiting.lock();
        let queue = waiting.get_mut(tenant)?;
        if queue.is_empty() {
            waiting.remove(tenant);
            return None;
        }
        let mut weight = 0;
        let fitting = queue.iter().take_while(|(request, _)| {
            let has_room = weight < R::BATCH_WEIGHT;
            weight += request.weight();
            has_room
        });
        let count = fitting.count();
        Some(queue.drain(..count).unzip())
    }

    fn take_waiting(&self, tenant: &Tenant) -> Vec<Reply<R>> {
        let queue = self.waiting.lock().get_mut(tenant).map(std::mem::take).unwrap_or_default();
        queue.into_iter().map(|(_, reply)| reply).collect()
    }
}

async fn run_batches<R: Request>(batches: Arc<Batches<R>>, tenant: Tenant) {
    while let Some((batch, mut replies)) = batches.next_batch(&tenant) {
        let answers = AssertUnwindSafe(R::run(&batches.records, &tenant, &batch)).catch_unwind().await;
        match answers.unwrap_or_else(|_| Err(Error::internal("a batch of state panicked"))) {
            Ok(answers) => replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(answer))),
            Err(error) => {
                // Or each later batch would wait out a timeout of its own.
                if error.code == Code::Unreachable {
                    replies.extend(batches.take_waiting(&tenant));
                }
                replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
            }
        }
    }
}
