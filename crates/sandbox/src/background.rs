//! Threads that live as long as the program, each running its tasks in order.

use std::sync::{LazyLock, mpsc};

/// A sandbox dies with the thread that started it, so none may be started from a pool's thread.
pub static SPAWNER: LazyLock<BackgroundThread> = LazyLock::new(|| BackgroundThread::start("spawner"));
/// Waits for killed processes.
pub static PROCESS_REAPER: LazyLock<BackgroundThread> = LazyLock::new(|| BackgroundThread::start("process-reaper"));
/// Removing a folder can take seconds.
pub static FOLDER_REMOVER: LazyLock<BackgroundThread> = LazyLock::new(|| BackgroundThread::start("folder-remover"));

type Task = Box<dyn FnOnce() + Send>;

pub struct BackgroundThread(mpsc::Sender<Task>);

impl BackgroundThread {
    fn start(name: &str) -> Self {
        let (sender, tasks) = mpsc::channel::<Task>();
        let thread = std::thread::Builder::new().name(name.into());
        thread.spawn(|| tasks.into_iter().for_each(|task| task())).expect("the server can start a thread");
        Self(sender)
    }

    pub fn submit(&self, task: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(task)).expect("the thread never ends");
    }

    /// Blocks until the task is done.
    pub fn run<T: Send + 'static>(&self, task: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, result) = mpsc::channel();
        self.submit(move || drop(sender.send(task())));
        result.recv().expect("the thread never ends")
    }
}
