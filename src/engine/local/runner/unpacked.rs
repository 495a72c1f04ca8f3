//! Unpacked code and dependencies, by tenant and digest. They outlive workers, changes of settings and restarts.
//!
//! An entry is the folder `<namespace>/<digest>`. The file `<digest>.size` beside it is written once the folder would
//! survive a power cut, and its time says when the entry was last used.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::code::Bundle;
use crate::error::{Error, Result, size};
use crate::sandbox::folders::{Folder, Folders};

const IDLE_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
/// Beside the tenants' folders: what is being unpacked or removed.
const SCRATCH: &str = "scratch";

pub struct Unpacked {
    root: PathBuf,
    scratch: Folders,
    tenant_limit: u64,
    limit: u64,
    /// By namespace and digest.
    entries: Mutex<HashMap<(String, String), Entry>>,
    /// By namespace. A tenant unpacks one at a time, so that its limit holds and nothing is unpacked twice.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

struct Entry {
    folder: Arc<Folder>,
    size: u64,
    used_at: SystemTime,
    /// The functions that have asked for it since the server's start.
    functions: HashSet<String>,
    /// It goes as soon as no worker uses it.
    is_abandoned: bool,
}

impl Entry {
    fn new(folder: Arc<Folder>, size: u64, used_at: SystemTime) -> Self {
        Self { folder, size, used_at, functions: HashSet::new(), is_abandoned: false }
    }

    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.folder) > 1
    }
}

impl Unpacked {
    pub fn open(root: &Path, tenant_limit: u64, limit: u64) -> io::Result<Arc<Self>> {
        let scratch = Folders::open(&root.join(SCRATCH))?;
        fs::set_permissions(root, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let (root, entries, turns) = (root.canonicalize()?, Mutex::default(), Mutex::default());
        let cache = Self { root, scratch, tenant_limit, limit, entries, turns };
        for tenant in cache.root.read_dir()?.flatten().filter(|tenant| tenant.file_name() != SCRATCH) {
            for found in tenant.path().read_dir()?.flatten().filter(|found| found.path().is_dir()) {
                let key = (tenant.file_name().display().to_string(), found.file_name().display().to_string());
                match read_entry(found.path()) {
                    Some(entry) => drop(cache.entries.lock().insert(key, entry)),
                    None => cache.remove(&found.path()),
                }
            }
        }
        Ok(Arc::new(cache))
    }

    /// The folder with the files of that digest. `files` is awaited only if they have to be unpacked.
    pub async fn folder(
        self: &Arc<Self>,
        namespace: &str,
        function: &str,
        digest: &str,
        files: impl Future<Output = Result<Bundle>>,
    ) -> Result<Arc<Folder>> {
        let key = (namespace.to_owned(), digest.to_owned());
        let folder = self.find_or_add(key.clone(), files).await?;
        if let Some(entry) = self.entries.lock().get_mut(&key) {
            entry.functions.insert(function.into());
            entry.is_abandoned = false;
        }
        Ok(folder)
    }

    async fn find_or_add(
        self: &Arc<Self>,
        key: (String, String),
        files: impl Future<Output = Result<Bundle>>,
    ) -> Result<Arc<Folder>> {
        if let Some(folder) = self.find(&key) {
            return Ok(folder);
        }
        let turn = self.turns.lock().entry(key.0.clone()).or_default().clone();
        let turn = turn.lock_owned().await;
        if let Some(folder) = self.find(&key) {
            return Ok(folder);
        }
        let (cache, files) = (self.clone(), files.await?);
        spawn_blocking(move || {
            let _turn = turn;
            cache.add(key, &files)
        })
        .await?
    }

    fn find(&self, key: &(String, String)) -> Option<Arc<Folder>> {
        let mut entries = self.entries.lock();
        let entry = entries.get_mut(key)?;
        entry.used_at = SystemTime::now();
        // Only the order of eviction after a restart depends on it.
        File::open(size_file(entry.folder.path())).and_then(|file| file.set_modified(entry.used_at)).ok();
        Some(entry.folder.clone())
    }

    fn add(self: &Arc<Self>, key: (String, String), files: &Bundle) -> Result<Arc<Folder>> {
        let (namespace, needed) = (key.0.as_str(), files.disk_size());
        if !self.evict_to(self.tenant_limit.checked_sub(needed), |owner| owner == namespace) {
            return Err(Error::quota("unpacked bytes", size(self.tenant_limit)));
        }
        self.evict_to(Some(self.limit.saturating_sub(needed)), |_| true);

        let (partial, path) = (self.scratch.make()?, self.root.join(namespace).join(&key.1));
        files.unpack(partial.path())?;
        fs::create_dir_all(self.root.join(namespace))?;
        fs::rename(partial.path(), &path)?;
        let folder = Folder::lasting(path);
        self.entries.lock().insert(key, Entry::new(folder.clone(), needed, SystemTime::now()));
        // Meanwhile it counts as in use. If this fails, the next start removes it.
        let unsynced = folder.clone();
        std::thread::spawn(move || {
            sync_tree(unsynced.path()).and_then(|()| fs::write(size_file(unsynced.path()), needed.to_string()))
        });
        Ok(folder)
    }

    /// Removes the entries of those namespaces that were used longest ago, until the rest take at most `room`. False if
    /// those that are in use take more.
    fn evict_to(&self, room: Option<u64>, is_counted: impl Fn(&str) -> bool) -> bool {
        let Some(room) = room else { return false };
        let mut entries = self.entries.lock();
        let mut counted: Vec<_> = entries.iter().filter(|((namespace, _), _)| is_counted(namespace)).collect();
        let mut total: u64 = counted.iter().map(|(_, entry)| entry.size).sum();
        counted.retain(|(_, entry)| !entry.is_in_use());
        counted.sort_by_key(|(_, entry)| entry.used_at);
        for key in counted.into_iter().map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            if total > room
                && let Some(entry) = entries.remove(&key)
            {
                total -= entry.size;
                self.remove(entry.folder.path());
            }
        }
        total <= room
    }

    pub fn expire(&self) {
        let now = SystemTime::now();
        self.entries.lock().retain(|_, entry| {
            if entry.is_in_use() {
                entry.used_at = now;
                return true;
            }
            let is_kept = !entry.is_abandoned && now.duration_since(entry.used_at).unwrap_or_default() < IDLE_TIMEOUT;
            if !is_kept {
                self.remove(entry.folder.path());
            }
            is_kept
        });
        self.turns.lock().retain(|_, turn| Arc::strong_count(turn) > 1);
    }

    /// Gives up all that may be a deleted function's alone, which includes what none has asked for since the start.
    pub fn remove_function(&self, namespace: &str, function: &str) {
        for (_, entry) in self.entries.lock().iter_mut().filter(|((owner, _), _)| owner == namespace) {
            entry.functions.remove(function);
            entry.is_abandoned = entry.functions.is_empty();
        }
    }

    pub fn remove_tenant(&self, namespace: &str) {
        self.entries.lock().retain(|(owner, _), _| owner != namespace);
        self.remove(&self.root.join(namespace));
    }

    /// Moves it into a temporary folder, which is removed in the background.
    fn remove(&self, path: &Path) {
        fs::remove_file(size_file(path)).ok();
        let moved = self.scratch.make().and_then(|bin| fs::rename(path, bin.path()));
        if let Err(error) = moved
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!(path = %path.display(), %error, "unpacked code cannot be removed");
        }
    }
}

fn size_file(folder: &Path) -> PathBuf {
    folder.with_extension("size")
}

fn read_entry(path: PathBuf) -> Option<Entry> {
    let file = size_file(&path);
    let (size, used_at) = (fs::read_to_string(&file).ok()?.parse().ok()?, file.metadata().ok()?.modified().ok()?);
    Some(Entry::new(Folder::lasting(path), size, used_at))
}

fn sync_tree(root: &Path) -> io::Result<()> {
    // One call for the whole disk is far quicker than one for each of thousands of files.
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(File::open(root)?)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Code;

    /// Each takes 8 KB.
    async fn get(cache: &Arc<Unpacked>, namespace: &str, digest: &str) -> Result<Arc<Folder>> {
        let folder = cache.folder(namespace, "f", digest, async { Bundle::from_files([("file", [1; 5000])]) }).await?;
        while !size_file(folder.path()).exists() || Arc::strong_count(&folder) > 2 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(folder)
    }

    fn kept(cache: &Unpacked) -> Vec<String> {
        let mut kept: Vec<_> =
            cache.entries.lock().keys().map(|(namespace, digest)| format!("{namespace}/{digest}")).collect();
        kept.sort();
        kept
    }

    #[tokio::test]
    async fn what_is_unused_makes_room_and_the_rest_outlives_a_restart() {
        let root = tempfile::tempdir().unwrap();
        let open = || Unpacked::open(root.path(), 16 << 10, 24 << 10).unwrap();
        let cache = open();
        let (first, second) = (get(&cache, "a", "1").await.unwrap(), get(&cache, "a", "2").await.unwrap());
        assert_eq!(get(&cache, "a", "3").await.err().unwrap().code, Code::QuotaExceeded);
        drop(second);
        for (namespace, digest) in [("a", "3"), ("b", "1"), ("c", "1")] {
            get(&cache, namespace, digest).await.unwrap();
        }
        assert_eq!(kept(&cache), ["a/1", "b/1", "c/1"]);
        assert!(first.path().join("file").exists() && !root.path().join("a/2").exists());

        // As a power cut leaves it.
        fs::remove_file(root.path().join("b/1.size")).unwrap();
        let cache = open();
        assert_eq!(kept(&cache), ["a/1", "c/1"]);
        assert!(cache.folder("a", "f", "1", async { unreachable!("it is unpacked") }).await.is_ok());
    }
}
