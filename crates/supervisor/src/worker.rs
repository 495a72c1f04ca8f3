//! One worker: started with no function, loaded with one, called, and stopped.

use std::io::PipeReader;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fission_console_model::error::{Code, Error, Result};
use fission_console_model::{Cause, HandlerStyle, Language};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixStream, unix::pipe::Receiver};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::body::Body;
use crate::calls::{Calls, Permit};
use crate::connection::Connections;
use crate::lineage::Lineage;
use crate::load_failure::LoadFailure;
use crate::message::{Call, Response};
use crate::observer::Observer;
use crate::process::Process;
use crate::settings::Settings;
use crate::sockets::Sockets;
use crate::{exchange, fastcgi, monitor, vendor};

/// Loading may take as long as a call, and at least this: imports can take longer than a short timeout.
const MIN_LOAD_TIME: Duration = Duration::from_secs(20);

/// A process that has no function yet.
pub struct UnloadedWorker {
    pub process: Box<dyn Process>,
    /// Its standard output and error.
    pub output: PipeReader,
    pub sockets: Sockets,
    /// Where it sees the function's files, and its own.
    pub root: String,
    pub programs: String,
}

/// Dropping it kills its process.
pub struct Worker {
    calls: Arc<Calls>,
    connections: Arc<Connections>,
    control: Mutex<Option<UnixStream>>,
    /// For PHP, whose every request carries it.
    fastcgi: Option<fastcgi::Plan>,
    style: HandlerStyle,
    _monitor: AbortOnDropHandle<()>,
    _keeps_socket: watch::Sender<Weak<Calls>>,
}

/// All that the supervisor itself reads of a configuration.
#[derive(serde::Deserialize)]
struct Styled {
    handler_style: HandlerStyle,
}

impl UnloadedWorker {
    /// `config` is the JSON of the protocol's configuration.
    pub async fn load(self, config: &str, settings: Settings) -> Result<Worker, LoadFailure> {
        let Self { process, output, sockets: Sockets { address, control, mark, calls: for_socket }, root, programs } =
            self;
        let output = Receiver::from_owned_fd(output.into())?;
        control.set_nonblocking(true)?;
        let mut control = UnixStream::from_std(control)?;
        let line =
            format!(r#"{{"root":{},"memory_mb":{},"config":{config}}}"#, serde_json::json!(root), settings.memory_mb);
        let calls = Calls::new(process, output, &mark, settings.clone());
        for_socket.send_replace(Arc::downgrade(&calls));
        let mut worker = Worker {
            connections: Arc::new(Connections::new(address)),
            control: Mutex::default(),
            fastcgi: None,
            style: serde_json::from_str::<Styled>(config).map_err(Error::internal)?.handler_style,
            _monitor: monitor::spawn(calls.clone()),
            _keeps_socket: for_socket,
            calls,
        };
        let limit = settings.timeout.max(MIN_LOAD_TIME);
        let loaded =
            tokio::time::timeout(limit, worker.load(&mut control, line, &programs)).await.unwrap_or_else(|_| {
                let message = format!("{}: it did not load in {} s", Cause::Timeout, limit.as_secs());
                Err(Error::new(Code::Timeout, message))
            });
        *worker.control.lock() = Some(control);
        worker.calls.drain_output();
        loaded.map_err(|error| worker.calls.load_failure(error))?;
        Ok(worker)
    }
}

impl Worker {
    async fn load(&mut self, control: &mut UnixStream, line: String, programs: &str) -> Result<()> {
        let is_php = self.calls.settings.language == Language::Php;
        // If this fails, an event says why, or the process has ended and the monitor finds out.
        if is_php {
            self.fastcgi = fastcgi::load(&self.connections, programs, &line).await;
            self.calls.drain_output();
        } else {
            let _ = control.write_all((line + "\n").as_bytes()).await;
        }
        loop {
            match self.calls.load_result() {
                Some(Ok(())) if is_php && self.fastcgi.is_none() => {
                    return Err(crate::progress::failure("the function failed after it had loaded: see its log", ""));
                }
                Some(result) => return result,
                None => self.calls.load_ended.notified().await,
            }
        }
    }

    /// Only the first observer counts.
    pub fn observe(&self, observer: Box<dyn Observer>) {
        let _ = self.calls.observer.set(observer);
    }

    pub fn is_retired(&self) -> bool {
        self.calls.is_retired()
    }

    /// For one that retired before its first call.
    pub fn exit_failure(&self) -> LoadFailure {
        self.calls.load_failure(self.calls.process.exit_error(self.calls.settings.memory_mb))
    }

    /// Returns with the response's head. `None` if the worker had ended since its last call, and nothing ran.
    pub async fn call(&self, call: &mut Call, permit: Permit) -> Result<Option<Response<Body>>> {
        let lineage = Lineage::of(call);
        let mut with_event = vendor::with_event(self.style, call).map(Box::new);
        let call = with_event.as_deref_mut().unwrap_or(call);
        let (guard, is_first) = self.calls.begin(call, lineage, permit);
        let response = match &self.fastcgi {
            Some(plan) => Box::pin(fastcgi::call(&self.connections, plan, &guard, call)).await?,
            None => exchange::call(&self.connections, &guard, call).await?,
        };
        if response.is_none() {
            self.calls.retire();
            guard.done();
            // The next worker would do the same.
            if is_first {
                return Err(Box::pin(guard.broken()).await);
            }
        }
        Ok(response)
    }

    /// Its running calls fail.
    pub fn kill(&self) {
        self.calls.process.kill();
    }

    /// Gives the function two seconds for its shutdown hooks. No call may be running.
    pub async fn stop(&self) {
        self.connections.close_idle();
        self.control.lock().take();
        if self.fastcgi.is_none() {
            self.calls.process.wait_briefly().await;
        }
        self.calls.drain_output();
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}
