//! Threads that live as long as the server, each doing its chores in order.

use std::sync::{LazyLock, mpsc};

/// A sandbox dies with the thread that started it, so none may be started from a pool's thread.
pub static SPAWNER: LazyLock<Chores> = LazyLock::new(|| Chores::start("spawner"));
/// Collects killed processes.
pub static UNDERTAKER: LazyLock<Chores> = LazyLock::new(|| Chores::start("undertaker"));
/// Removes folders, which can take seconds.
pub static SWEEPER: LazyLock<Chores> = LazyLock::new(|| Chores::start("sweeper"));

type Chore = Box<dyn FnOnce() + Send>;

pub struct Chores(mpsc::Sender<Chore>);

impl Chores {
    fn start(name: &str) -> Self {
        let (sender, chores) = mpsc::channel::<Chore>();
        let thread = std::thread::Builder::new().name(name.into());
        thread.spawn(|| chores.into_iter().for_each(|chore| chore())).expect("the server can start a thread");
        Self(sender)
    }

    pub fn add(&self, chore: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(chore)).expect("the thread never ends");
    }

    /// Blocks until the chore is done.
    pub fn wait_for<T: Send + 'static>(&self, chore: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, result) = mpsc::channel();
        self.add(move || drop(sender.send(chore())));
        result.recv().expect("the thread never ends")
    }
}
