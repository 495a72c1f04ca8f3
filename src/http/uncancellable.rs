//! Lets a request's handler finish when its client goes away, so that no change or call stops halfway.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::{CatchUnwind, FutureExt};

use crate::error::{Error, Result};

/// Runs in its connection's task, and gets a task of its own only if it is dropped unfinished. A panic is an error.
pub struct Uncancellable<F: Future + 'static>(Option<Pin<Box<CatchUnwind<AssertUnwindSafe<F>>>>>);

impl<F: Future> Uncancellable<F> {
    pub fn new(future: F) -> Self {
        Self(Some(Box::pin(AssertUnwindSafe(future).catch_unwind())))
    }
}

impl<F: Future> Future for Uncancellable<F> {
    type Output = Result<F::Output>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let output = ready!(self.0.as_mut().expect("it is not polled after its end").poll_unpin(context));
        self.0 = None;
        Poll::Ready(output.map_err(|_| Error::internal("a request's handler panicked")))
    }
}

impl<F: Future> Drop for Uncancellable<F> {
    fn drop(&mut self) {
        self.0.take().map(actix_web::rt::spawn);
    }
}
