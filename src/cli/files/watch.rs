//! Notices saved files. It polls, which also works on network and container mounts.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

const POLL: Duration = Duration::from_millis(100);
/// How long a save waits for other files to stop changing. One, such as a log, may never stop.
const MAX_DELAY: Duration = Duration::from_secs(2);

/// Each one's path, size and time of change.
type States = BTreeSet<(PathBuf, u64, SystemTime)>;

#[derive(Clone, Default, PartialEq)]
pub struct Watched {
    /// With the files below them that a deploy would send.
    pub code: Vec<PathBuf>,
    /// Files or folders, without what is below them.
    pub others: Vec<PathBuf>,
}

pub struct Watch {
    watched: Watched,
    seen: States,
}

impl Watch {
    /// Make it before the files are read, so that a save meanwhile is not missed.
    pub fn new(watched: Watched) -> Self {
        Self { seen: watched.states(), watched }
    }

    /// Goes on with other paths. A change to one that it had before still counts.
    pub fn set(&mut self, watched: Watched) {
        if watched != self.watched {
            let (before, after) = (self.watched.states(), watched.states());
            let is_pending = |path: &PathBuf| before.symmetric_difference(&self.seen).any(|state| state.0 == *path);
            self.seen = after.into_iter().filter(|state| !is_pending(&state.0)).collect();
            self.watched = watched;
        }
    }

    /// Waits until a file differs and has stopped changing, and returns it.
    pub async fn changed(&mut self) -> PathBuf {
        let (mut previous, mut first_saved) = (self.seen.clone(), None);
        loop {
            let started = Instant::now();
            let now = self.watched.states();
            let changing: BTreeSet<_> = now.symmetric_difference(&previous).map(|(path, ..)| path).collect();
            let saved = now.symmetric_difference(&self.seen).find(|(path, ..)| !changing.contains(path)).cloned();
            first_saved = saved.as_ref().and(first_saved.or(Some(started)));
            if let Some((path, ..)) = saved
                && (changing.is_empty() || first_saved.is_some_and(|at| at.elapsed() >= MAX_DELAY))
            {
                self.seen = now;
                return path;
            }
            previous = now;
            // A large folder is polled less often, so that watching stays cheap.
            tokio::time::sleep(POLL.max(started.elapsed() * 10)).await;
        }
    }
}

impl Watched {
    fn states(&self) -> States {
        let walked = self.code.iter().filter_map(|path| super::walk(&path.canonicalize().ok()?).ok()).flatten();
        let state = |path: PathBuf| {
            let metadata = path.metadata().ok()?;
            Some((path, metadata.len(), metadata.modified().ok()?))
        };
        walked.filter(|path| path.is_file()).chain(self.others.iter().cloned()).filter_map(state).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_save_counts_while_another_file_keeps_changing() {
        let folder = tempfile::tempdir().unwrap();
        let (code, log) = (folder.path().join("app.py"), folder.path().join("out.log"));
        let mut watch = Watch::new(Watched { others: vec![code.clone(), log.clone()], ..Watched::default() });
        std::fs::write(&code, "saved").unwrap();
        let write = async {
            for size in 1..6000 {
                std::fs::write(&log, vec![b'x'; size]).unwrap();
                tokio::time::sleep(POLL / 10).await;
            }
        };
        tokio::select! {
            biased;
            () = write => panic!("the save was not noticed"),
            changed = watch.changed() => assert_eq!(changed, code),
        }
    }
}
