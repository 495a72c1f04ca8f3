//! The task that each worker has: it reads the worker's output, and keeps its calls' deadlines.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::calls::{Calls, Drained};

/// One timer for a worker is cheaper than one for each call, and also runs while a slow reader leaves its body unpolled.
const TICK: Duration = Duration::from_millis(50);
/// A tick this late means that the server was paused, and answers may have been waiting since.
const PAUSE: Duration = Duration::from_secs(1);
/// A pause after so many reads, so that endless printing costs the server little.
const THROTTLE: Duration = Duration::from_millis(1);
const READS_BETWEEN_PAUSES: u32 = 8;

pub fn spawn(calls: Arc<Calls>) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::select! {
            () = read(&calls) => { calls.process.wait_briefly().await; }
            () = keep_deadlines(&calls) => {}
        }
        calls.exited();
        calls.process.kill();
        // A slow reader may still hold a call.
        while calls.check_deadlines(Instant::now()) {
            sleep(TICK).await;
        }
    }))
}

/// Until the pipe closes.
async fn read(calls: &Calls) {
    let mut reads = 0;
    while calls.output.readable().await.is_ok() {
        let read = calls.output.try_io(|| match calls.read_output() {
            Drained::All => Err(ErrorKind::WouldBlock.into()),
            drained => Ok(drained),
        });
        if matches!(read, Ok(Drained::End)) {
            break;
        }
        reads = (reads + 1) % READS_BETWEEN_PAUSES;
        if reads == 0 {
            sleep(THROTTLE).await;
        }
    }
}

/// Until the process has exited.
async fn keep_deadlines(calls: &Calls) {
    while calls.process.status().is_none() {
        if !calls.check_deadlines(Instant::now()) {
            calls.first_call.notified().await;
        }
        let before = Instant::now();
        sleep(TICK).await;
        if before.elapsed() > PAUSE {
            sleep(PAUSE).await;
        }
    }
}
