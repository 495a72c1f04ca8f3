//! Temporary folders for jobs. Any that a crash leaves are removed at the next start.

use std::ffi::OsStr;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};

use crate::background::FOLDER_REMOVER;

const MAX_SOCKET_PATH: usize = 100;

/// The parent of all temporary folders.
#[derive(Clone)]
pub struct Folders(PathBuf);

impl Folders {
    /// Takes over `root`, and removes in the background whatever an earlier server left there.
    pub fn open(root: &Path) -> io::Result<Self> {
        fs::create_dir_all(root)?;
        fs::set_permissions(root, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(root)? {
            let path = entry?.path();
            // At once, since `link` may make it again.
            if path.is_symlink() { fs::remove_file(path)? } else { drop(Folder::temporary(path)) }
        }
        Ok(Self(root.canonicalize()?))
    }

    pub fn make(&self) -> io::Result<Arc<Folder>> {
        // Short, since a worker may put a Unix socket below it.
        let folder = Folder::temporary(self.0.join(&uuid::Uuid::new_v4().simple().to_string()[..16]));
        fs::create_dir(folder.path())?;
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755))?;
        Ok(Arc::new(folder))
    }

    /// Puts a link beside the folders, unless it is there.
    pub fn link(&self, name: &str, target: &Path) -> io::Result<()> {
        match std::os::unix::fs::symlink(target, self.0.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made,
        }
    }

    /// A folder of files that a sandbox's user can read.
    pub fn make_with(&self, files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> io::Result<Arc<Folder>> {
        let folder = self.make()?;
        for (name, text) in files {
            fs::write(folder.path().join(name), text)?;
        }
        make_world_readable(folder.path())?;
        Ok(folder)
    }
}

/// Removed when dropped, unless it is [`Folder::lasting`].
pub struct Folder {
    path: PathBuf,
    is_lasting: bool,
}

impl Folder {
    fn temporary(path: PathBuf) -> Self {
        Self { path, is_lasting: false }
    }

    /// One that exists and is to stay. Its handles only count its users.
    pub fn lasting(path: PathBuf) -> Arc<Self> {
        Arc::new(Self { path, is_lasting: true })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_lasting {
            return;
        }
        let path = std::mem::take(&mut self.path);
        FOLDER_REMOVER.submit(move || {
            if let Err(error) = remove(&path) {
                tracing::warn!(path = %path.display(), %error, "a folder cannot be removed");
            }
        });
    }
}

/// A build can leave folders that are locked, or nested deeply enough to overflow the stack of `remove_dir_all`.
fn remove(path: &Path) -> io::Result<()> {
    let is_ordinary = walk(path, |_, _| Ok(())).is_ok();
    if (is_ordinary && fs::remove_dir_all(path).is_ok()) || !path.exists() {
        return Ok(());
    }
    Command::new("chmod").args(["-R", "u+rwX"]).arg(path).stderr(Stdio::null()).status()?;
    let status = Command::new("rm").arg("-rf").arg(path).stderr(Stdio::null()).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("rm: {status}"))) }
}

/// Visits `root` and all below it, following no link. Entries that vanish meanwhile are skipped.
pub fn walk(root: &Path, mut visit: impl FnMut(&Path, &Metadata) -> io::Result<()>) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let visited = fs::symlink_metadata(&path).and_then(|metadata| {
            visit(&path, &metadata)?;
            if metadata.is_dir() {
                for entry in fs::read_dir(&path)? {
                    pending.push(entry?.path());
                }
            }
            Ok(())
        });
        match visited {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {}
            other => other?,
        }
    }
    Ok(())
}

/// Undoes a strict umask, since a root server's sandboxes run as another user.
pub fn make_world_readable(root: &Path) -> io::Result<()> {
    walk(root, |path, metadata| {
        let mode = metadata.mode() | if metadata.mode() & 0o100 == 0 { 0o044 } else { 0o055 };
        if mode == metadata.mode() { Ok(()) } else { fs::set_permissions(path, Permissions::from_mode(mode)) }
    })
}

/// Gives `to`, which exists, the files of `from` as hard links.
pub fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    walk(from, |path, metadata| {
        let copy = to.join(path.strip_prefix(from).expect("the walk starts there"));
        if metadata.is_dir() {
            fs::create_dir_all(copy)
        } else if metadata.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(path)?, copy)
        } else {
            fs::hard_link(path, copy)
        }
    })
}

/// In bytes. An empty file counts as a block, so that this bounds their number too.
pub fn disk_usage(root: &Path) -> io::Result<u64> {
    let mut total = 0;
    walk(root, |_, metadata| {
        total += (metadata.blocks() * 512).max(4096);
        Ok(())
    })?;
    Ok(total)
}

/// A folder for Unix sockets, which only this user may enter.
pub struct SocketFolder {
    folder: Arc<Folder>,
    handle: std::os::fd::OwnedFd,
}

impl SocketFolder {
    pub fn new(folders: &Folders) -> io::Result<Self> {
        let folder = folders.make()?;
        fs::set_permissions(folder.path(), Permissions::from_mode(0o700))?;
        // A worker sees the path too, among its own descriptors. Python 3.13 looks it up, and accepts only that it is absent.
        // So the number is one that a worker hardly reaches: the last that it may have, or as high as a cheap table goes.
        let unused_by_workers = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1024) as i32 - 1;
        let handle = rustix::io::fcntl_dupfd_cloexec(fs::File::open(folder.path())?, unused_by_workers)?;
        Ok(Self { handle, folder })
    }

    /// A socket's path holds only about 100 bytes, which the folder's real one may exceed.
    pub fn short_path(&self) -> PathBuf {
        let by_handle = format!("/proc/self/fd/{}", self.handle.as_raw_fd());
        if cfg!(target_os = "linux") { by_handle.into() } else { self.folder.path().into() }
    }

    /// A socket's real path, for mounting it.
    pub fn path_of(&self, name: &OsStr) -> PathBuf {
        self.folder.path().join(name)
    }

    /// By which another process of this user, outside any sandbox, can connect to it.
    pub fn address_of(&self, name: &OsStr) -> PathBuf {
        let real = self.path_of(name);
        if real.as_os_str().len() <= MAX_SOCKET_PATH || !cfg!(target_os = "linux") {
            return real;
        }
        Path::new(&format!("/proc/{}/fd/{}", std::process::id(), self.handle.as_raw_fd())).join(name)
    }
}
