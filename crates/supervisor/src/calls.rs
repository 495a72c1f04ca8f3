//! A worker's running calls: whose each line of output is, and when each call is over.
//!
//! A call is over when its caller's side has let go of it and the worker has said that it is done, or at its deadline.

use std::io::{Write, stdout};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use fission_console_model::error::Error;
use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::Notify;
use uuid::Uuid;

use crate::connection::{Reusable, Socket};
use crate::events::{Event, Kind, Parser};
use crate::lineage::Lineage;
use crate::load_failure::LoadFailure;
use crate::log::Log;
use crate::message::Call;
use crate::observer::{LateOutput, Observer};
use crate::php_sessions;
use crate::process::Process;
use crate::progress::{Progress, TRACE_LIMIT, failure, timed_out};
use crate::settings::Settings;

const READ_SIZE: usize = 64 * 1024;
/// A process can enlarge its pipe to a megabyte.
const READS_OF_A_FULL_PIPE: usize = 16;
/// How long after its timeout a handler that shares its process has to stop.
const STOP_GRACE: Duration = Duration::from_secs(1);
/// A worker that ends no call for this long may be spinning, so the quick calls of others go ahead of it.
const QUICK_CALL: Duration = Duration::from_millis(100);
/// Traces that await their `error` event.
const MAX_TRACES: usize = 16;

/// Whatever counts a call as running. It is dropped when the call is over, which may be after its response.
pub type Permit = Box<dyn Send>;

pub(crate) struct Calls {
    pub process: Box<dyn Process>,
    pub output: Receiver,
    pub settings: Settings,
    /// Set once it has loaded.
    pub observer: OnceLock<Box<dyn Observer>>,
    /// For the monitor, which sleeps while no call runs.
    pub first_call: Notify,
    pub load_ended: Notify,
    is_retired: AtomicBool,
    table: Mutex<Table>,
    parser: Mutex<Parser>,
}

#[derive(Default)]
struct Table {
    running: HashMap<Uuid, Entry>,
    load: Option<Result<(), Error>>,
    /// What was printed before the first call, until that takes it.
    startup_log: Option<Log>,
    traces: HashMap<Option<Uuid>, Vec<u8>>,
    /// The texts of `session` events, until a line is whole.
    session_line: BytesMut,
    exit: Option<Error>,
    /// When a call last began on an idle worker, or ended.
    last_progress: Option<Instant>,
    has_low_priority: bool,
    monitor_sleeps: bool,
}

struct Entry {
    progress: Arc<Progress>,
    lineage: Lineage,
    deadline: Instant,
    /// To wake the caller's side, and tell the worker, when the call is cut.
    socket: Option<Arc<Socket>>,
    /// Held until the call is over, since a server may read no request there while this one's handler goes on.
    reusable: Option<Reusable>,
    is_held: bool,
    is_done: bool,
    /// By its event, which shows that the worker is alive.
    has_said_done: bool,
    is_cut: bool,
    _permit: Permit,
}

/// What is done once the table is unlocked, since it calls other parts.
#[derive(Default)]
struct Effects {
    ended: Vec<Entry>,
    late: Vec<(Option<Uuid>, Log, Option<String>)>,
    retires: bool,
}

/// How much one read of the pipe found.
#[derive(Clone, Copy, PartialEq)]
pub enum Drained {
    All,
    Some,
    End,
}

impl Calls {
    pub fn new(process: Box<dyn Process>, output: Receiver, mark: &str, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            process,
            output,
            settings,
            observer: OnceLock::new(),
            first_call: Notify::new(),
            load_ended: Notify::new(),
            is_retired: false.into(),
            table: Mutex::new(Table { startup_log: Some(Log::default()), ..Table::default() }),
            parser: Mutex::new(Parser::new(mark)),
        })
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Relaxed)
    }

    pub fn retire(&self) {
        self.update(|_, effects| effects.retires = true);
    }

    /// `None` while it is loading.
    pub fn load_result(&self) -> Option<Result<(), Error>> {
        self.table.lock().load.clone()
    }

    pub fn load_failure(&self, error: Error) -> LoadFailure {
        LoadFailure { error, log: self.table.lock().startup_log.take().unwrap_or_default() }
    }

    /// Starts the call's clock. The flag says whether it is the worker's first.
    pub fn begin(self: &Arc<Self>, call: &Call, lineage: Lineage, permit: Permit) -> (Arc<CallGuard>, bool) {
        let (now, progress) = (Instant::now(), call.progress.clone());
        let mut table = self.table.lock();
        let startup_log = table.startup_log.take();
        if let Some(log) = &startup_log {
            let mut report = progress.lock();
            (report.cold, report.loaded) = (true, Some(now));
            report.log.append(log);
        }
        if table.running.is_empty() {
            table.last_progress = Some(now);
        }
        if std::mem::take(&mut table.monitor_sleeps) {
            self.first_call.notify_one();
        }
        let entry = Entry {
            progress: progress.clone(),
            lineage,
            deadline: now + self.settings.timeout,
            socket: None,
            reusable: None,
            is_held: true,
            is_done: false,
            has_said_done: false,
            is_cut: false,
            _permit: permit,
        };
        let replaced = table.running.insert(call.id, entry);
        drop(table);
        drop(replaced);
        (
            Arc::new(CallGuard { calls: self.clone(), id: call.id, progress, is_answered: false.into() }),
            startup_log.is_some(),
        )
    }

    /// The call that a request belongs to: the one that it names, or else the only one that runs. If that is not
    /// running, the request counts as the deepest call's, so that recursion cannot pass its limit.
    pub fn lineage(&self, named: Option<Uuid>) -> (Option<Uuid>, Lineage) {
        let running = &self.table.lock().running;
        let call = named.or_else(|| running.keys().next().copied().filter(|_| running.len() == 1));
        if let Some(entry) = call.and_then(|id| running.get(&id)) {
            return (call, entry.lineage.clone());
        }
        let deepest = running.values().map(|entry| &entry.lineage.callers).max_by_key(|callers| callers.len());
        (call, Lineage { callers: deepest.cloned().unwrap_or_default(), ..Lineage::default() })
    }

    /// Reads once, without waiting.
    pub fn read_output(&self) -> Drained {
        let mut effects = Effects::default();
        let mut parser = self.parser.lock();
        let drained = match rustix::io::read(&self.output, &mut [MaybeUninit::uninit(); READ_SIZE]) {
            Err(Errno::AGAIN) => Drained::All,
            Ok(([], _)) | Err(_) => Drained::End,
            Ok((read, _)) => {
                let mut table = self.table.lock();
                parser.feed(read, |event| self.handle(&mut table, event, &mut effects));
                if read.len() < READ_SIZE { Drained::All } else { Drained::Some }
            }
        };
        // Under the parser's lock, so that lines reach history in their order.
        self.report_late(&mut effects);
        drop(parser);
        self.apply(effects);
        drained
    }

    /// Reads all that has been printed so far.
    pub fn drain_output(&self) {
        (0..READS_OF_A_FULL_PIPE).any(|_| self.read_output() != Drained::Some);
    }

    fn handle(&self, table: &mut Table, Event { kind, call, text }: Event, effects: &mut Effects) {
        match kind {
            Kind::Log if self.settings.echoes_output => _ = stdout().write_all(text).and_then(|()| stdout().flush()),
            Kind::Log => table.log(call, text, effects),
            Kind::Trace if table.traces.len() >= MAX_TRACES && !table.traces.contains_key(&call) => {}
            Kind::Trace => {
                let trace = table.traces.entry(call).or_default();
                trace.extend(text.iter().take((TRACE_LIMIT + 1).saturating_sub(trace.len())));
            }
            Kind::Error => {
                let trace = table.traces.remove(&call).unwrap_or_default();
                let error = failure(&String::from_utf8_lossy(text), &String::from_utf8_lossy(&trace));
                if table.load.is_none() {
                    self.end_load(table, Err(error));
                } else {
                    table.fail(call, error, effects);
                }
            }
            Kind::Loaded => self.end_load(table, Ok(())),
            Kind::Done => self.change(table, call.unwrap_or_default(), effects, |entry| {
                (entry.is_done, entry.has_said_done) = (true, true)
            }),
            Kind::Retire => effects.retires = true,
            Kind::Session => {
                if let Some(sessions) = &self.settings.sessions {
                    table.session_line.extend_from_slice(text);
                    sessions.apply(&mut table.session_line);
                } else if let Some(entry) = table.running.values().next() {
                    // PHP takes one call at a time.
                    let changes = &mut entry.progress.lock().session_changes;
                    if changes.len() as u64 <= php_sessions::CAPACITY {
                        changes.extend_from_slice(text);
                    }
                }
            }
        }
    }

    fn end_load(&self, table: &mut Table, result: Result<(), Error>) {
        table.load.get_or_insert(result);
        self.load_ended.notify_one();
    }

    /// Changes a call, and ends it if it is then over.
    fn change(&self, table: &mut Table, id: Uuid, effects: &mut Effects, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = table.running.get_mut(&id) else { return };
        change(entry);
        if (entry.is_done || table.exit.is_some()) && (!entry.is_held || entry.is_cut) {
            effects.ended.extend(table.running.remove(&id));
            table.last_progress = Some(Instant::now());
            if std::mem::take(&mut table.has_low_priority) {
                self.process.set_low_priority(false);
            }
        }
    }

    /// Cuts the calls that are past their timeout. False if no call runs, and the next one will wake the monitor.
    pub fn check_deadlines(&self, now: Instant) -> bool {
        self.update(|table, effects| {
            let due = table.running.iter().filter(|(_, entry)| entry.deadline <= now).map(|(id, _)| *id);
            for id in due.collect::<Vec<_>>() {
                if !table.running[&id].is_cut {
                    table.fail(Some(id), timed_out(self.settings.timeout), effects);
                }
                self.cut(table, id, now, effects);
            }
            let is_stuck = table.last_progress.is_some_and(|last| now.saturating_duration_since(last) >= QUICK_CALL);
            if is_stuck && !table.running.is_empty() && !std::mem::replace(&mut table.has_low_priority, true) {
                self.process.set_low_priority(true);
            }
            // Not at once: waking it for each of many quick calls would cost more than its ticks.
            table.monitor_sleeps = table.running.is_empty() && (is_stuck || table.last_progress.is_none());
            !table.monitor_sleeps
        })
    }

    /// Closes a call's connection. If its handler cannot be given time to stop, or has had it, the worker is retired.
    fn cut(&self, table: &mut Table, id: Uuid, now: Instant, effects: &mut Effects) {
        let mut retires = false;
        self.change(table, id, effects, |entry| {
            retires = !entry.is_done && (entry.is_cut || self.settings.concurrency == 1);
            (entry.is_cut, entry.is_done, entry.deadline) = (true, entry.is_done || retires, now + STOP_GRACE);
            entry.socket.take().inspect(|socket| socket.close());
        });
        effects.retires |= retires;
    }

    /// The process has ended, and so have its calls. Those that are reading an answer find out for themselves.
    pub fn exited(&self) {
        self.drain_output();
        let error = self.process.exit_error(self.settings.memory_mb);
        self.update(|table, effects| {
            self.end_load(table, Err(error.clone()));
            table.exit = Some(error.clone());
            effects.retires = true;
            for id in table.running.keys().copied().collect::<Vec<_>>() {
                let entry = &table.running[&id];
                if !entry.is_held && !entry.is_done && !entry.is_cut {
                    table.fail(Some(id), error.clone(), effects);
                }
                // A child may have kept the other end open.
                self.change(table, id, effects, |entry| _ = entry.socket.as_ref().inspect(|socket| socket.close()));
            }
        });
    }

    fn update<T>(&self, change: impl FnOnce(&mut Table, &mut Effects) -> T) -> T {
        let mut effects = Effects::default();
        let result = change(&mut self.table.lock(), &mut effects);
        self.report_late(&mut effects);
        self.apply(effects);
        result
    }

    fn report_late(&self, effects: &mut Effects) {
        let Some(observer) = self.observer.get() else { return };
        for (call, log, error) in effects.late.drain(..) {
            observer.late_output(LateOutput { call, logs: log.text(), error });
        }
    }

    /// Retires before it gives permits back, so that no call gets a worker that is about to be killed.
    fn apply(&self, effects: Effects) {
        if effects.retires
            && !self.is_retired.swap(true, Relaxed)
            && let Some(observer) = self.observer.get()
        {
            observer.retired();
        }
        drop(effects.ended);
    }
}

impl Table {
    fn log(&mut self, call: Option<Uuid>, text: &[u8], effects: &mut Effects) {
        if let Some(log) = &mut self.startup_log {
            return log.push(text);
        }
        let call = call.or_else(|| self.running.keys().next().copied().filter(|_| self.running.len() == 1));
        match call.and_then(|id| self.running.get(&id)).map(|entry| entry.progress.lock()) {
            Some(mut report) if !report.is_recorded => report.log.push(text),
            _ => effects.late(call).1.push(text),
        }
    }

    fn fail(&mut self, call: Option<Uuid>, error: Error, effects: &mut Effects) {
        if let Some(entry) = call.and_then(|id| self.running.get(&id)) {
            let mut report = entry.progress.lock();
            if !report.is_recorded && report.error.is_none() {
                report.error = Some(error);
                return;
            }
        }
        let trace = error.log().trim_end();
        self.log(call, format!("{}\n", if trace.is_empty() { &error.message } else { trace }).as_bytes(), effects);
        if let Some((_, _, late_error)) = effects.late.last_mut().filter(|(id, ..)| call.is_some() && *id == call) {
            late_error.get_or_insert(error.message);
        }
    }
}

impl Effects {
    fn late(&mut self, call: Option<Uuid>) -> &mut (Option<Uuid>, Log, Option<String>) {
        if self.late.last().is_none_or(|(last, ..)| *last != call) {
            self.late.push((call, Log::default(), None));
        }
        self.late.last_mut().expect("one was just added")
    }
}

/// The caller's side of a running call. Dropping it before the response's head cancels the call.
pub(crate) struct CallGuard {
    pub calls: Arc<Calls>,
    pub progress: Arc<Progress>,
    id: Uuid,
    is_answered: AtomicBool,
}

impl CallGuard {
    /// The connection that a timeout must close.
    pub fn set_socket(&self, socket: Arc<Socket>) {
        self.change(|entry| entry.socket = Some(socket));
    }

    /// The response has ended, and its connection can serve another call.
    pub fn keep(&self, connection: Reusable) {
        self.change(|entry| entry.reusable = Some(connection));
    }

    pub fn answered(&self) {
        self.is_answered.store(true, Relaxed);
    }

    /// As the event `done`.
    pub fn done(&self) {
        self.answered();
        self.change(|entry| entry.is_done = true);
    }

    /// Why the answer broke off: what the worker or the clock said, else what became of the process.
    pub async fn broken(&self) -> Error {
        self.answered();
        self.calls.drain_output();
        let reported = || self.progress.lock().error.clone();
        let is_done = || self.calls.table.lock().running.get(&self.id).is_some_and(|entry| entry.has_said_done);
        self.calls.process.wait_briefly_unless(|| reported().is_some() || is_done()).await;
        match self.calls.process.status() {
            // While this call is held. Later, the exit would be taken for a second failure, and be added to its log.
            Some(_) => self.calls.exited(),
            None => self.calls.drain_output(),
        }
        reported().unwrap_or_else(|| self.progress.fail(self.calls.process.exit_error(self.calls.settings.memory_mb)))
    }

    /// For a response whose head says that the function failed. Its cause has come as an event.
    pub fn failed(&self) -> Error {
        self.calls.drain_output();
        self.progress.fail(failure("the function failed, and did not say why", ""))
    }

    /// Nothing says when a worker that sends such an answer is done with the call, so it takes no more.
    pub fn malformed(&self, why: &str) -> Error {
        self.calls.drain_output();
        self.calls.retire();
        self.done();
        self.progress.fail(failure(why, ""))
    }

    fn change(&self, change: impl FnOnce(&mut Entry)) {
        self.calls.update(|table, effects| self.calls.change(table, self.id, effects, change));
    }
}

impl Drop for CallGuard {
    fn drop(&mut self) {
        self.calls.update(|table, effects| {
            if !self.is_answered.load(Relaxed) && table.running.get(&self.id).is_some_and(|entry| !entry.is_cut) {
                self.calls.cut(table, self.id, Instant::now(), effects);
            }
            self.calls.change(table, self.id, effects, |entry| entry.is_held = false);
        });
    }
}

#[cfg(test)]
mod tests {
    use fission_console_model::Language;

    use super::*;

    struct Crashed;

    impl Process for Crashed {
        fn status(&self) -> Option<i32> {
            Some(3)
        }

        fn was_killed_for_memory(&self) -> bool {
            false
        }

        fn set_low_priority(&self, _: bool) {}

        fn kill(&self) {}
    }

    #[tokio::test]
    async fn an_exit_that_the_caller_sees_before_the_monitor_is_reported_once() {
        let settings = Settings {
            language: Language::Php,
            concurrency: 1,
            timeout: Duration::from_secs(60),
            memory_mb: 128,
            sessions: None,
            echoes_output: false,
        };
        let (_writer, output) = tokio::net::unix::pipe::pipe().unwrap();
        let (calls, call) = (Calls::new(Box::new(Crashed), output, "mark", settings), Call::default());
        let (guard, _) = calls.begin(&call, Lineage::default(), Box::new(()));
        assert!(guard.broken().await.message.contains("exited with status 3"));
        drop(guard);
        calls.exited();
        assert_eq!(call.progress.lock().log.text(), "");
    }
}
