//! Bundles to and from folders on disk.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fission_console_model::error::Result;

use crate::bundle::Bundle;
use crate::error::{invalid_archive, invalid_entry};
use crate::limits::ArchiveLimits;
use crate::names;
use crate::pack::{Packer, mode};

impl Bundle {
    /// Packs a folder that untrusted code wrote and no longer writes. Links and special files are left out.
    pub fn from_dir(root: &Path, limits: &ArchiveLimits) -> Result<Self> {
        Self::from_paths(regular_files(root, limits.entries)?, limits)
    }

    /// Packs regular files, each under the name beside its path.
    pub fn from_paths(files: Vec<(String, PathBuf)>, limits: &ArchiveLimits) -> Result<Self> {
        let mut normalized = Vec::new();
        for (name, path) in files {
            normalized.extend(names::normalize(&name)?.map(|name| (name, path)));
        }
        normalized.sort_unstable();
        let (names, paths): (Vec<_>, Vec<_>) = normalized.into_iter().unzip();
        names::check_tree(&names, limits.entries)?;
        let mut packer = Packer::new(limits.unpacked);
        for (name, path) in names.iter().zip(paths) {
            let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
            let metadata = file.metadata()?;
            packer.add(name, metadata.permissions().mode() & 0o111 != 0, metadata.len(), file)?;
        }
        let bundle = Self::open(packer.finish()?)?;
        limits.check_packed(bundle.blob())?;
        Ok(bundle)
    }

    /// Writes the files under `root`, which is made if need be. Everyone may read them, whatever the umask.
    pub fn unpack(&self, root: &Path) -> Result<()> {
        for folder in self.names().iter().flat_map(|name| names::parents(name)).chain([""]).collect::<BTreeSet<_>>() {
            let folder = root.join(folder);
            fs::create_dir_all(&folder)?;
            fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        }
        self.for_each(|name, member, contents| {
            let mut options = File::options();
            options.write(true).create(true).truncate(true).custom_flags(libc::O_NOFOLLOW);
            let mut file = options.open(root.join(name))?;
            io::copy(contents, &mut file)?;
            Ok(file.set_permissions(Permissions::from_mode(mode(member.executable)))?)
        })
    }
}

/// The normalized name and the path of each regular file.
fn regular_files(root: &Path, limit: usize) -> Result<Vec<(String, PathBuf)>> {
    if !fs::symlink_metadata(root)?.is_dir() {
        return Err(invalid_archive("what was to be packed is not a folder"));
    }
    let (mut files, mut folders) = (Vec::new(), 0);
    let mut pending = vec![(String::from("."), root.to_owned())];
    while let Some((folder, path)) = pending.pop() {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let raw_name = format!("{folder}/{}", entry.file_name().to_string_lossy());
            if entry.file_name().to_str().is_none() {
                return Err(invalid_entry(&raw_name, "has a name that is not UTF-8"));
            }
            let Some(name) = names::normalize(&raw_name)? else { continue };
            let kind = entry.file_type()?;
            if kind.is_dir() {
                folders += 1;
                pending.push((name, entry.path()));
            } else if kind.is_file() {
                files.push((name, entry.path()));
            }
            if files.len().max(folders) > limit {
                return Err(ArchiveLimits::too_many(limit));
            }
        }
    }
    Ok(files)
}
