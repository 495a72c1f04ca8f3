//! Bundles to and from folders on disk.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fission_console_model::error::Result;

use crate::bundle::Bundle;
use crate::error::{invalid_archive, invalid_entry};
use crate::limits::ArchiveLimits;
use crate::links;
use crate::listed_links::Packed;
use crate::names;
use crate::pack::Packer;
use crate::unzip::Kind;

impl Bundle {
    /// Packs a folder that untrusted code wrote and no longer writes, and saw as `seen_as`. Special files are left out.
    pub fn from_dir(root: &Path, seen_as: &str, limits: &ArchiveLimits) -> Result<Packed> {
        Self::from_paths(files_and_links(root, limits.entries)?, seen_as, limits)
    }

    /// Packs files and links, each under the name beside its path. An absolute link is kept if it leads into `root`.
    pub fn from_paths(files: Vec<(String, PathBuf)>, root: &str, limits: &ArchiveLimits) -> Result<Packed> {
        let mut normalized = Vec::new();
        for (name, path) in files {
            normalized.extend(names::normalize(&name)?.map(|name| (name, path)));
        }
        normalized.sort_unstable();
        let (names, paths): (Vec<_>, Vec<_>) = normalized.into_iter().unzip();
        names::check_tree(&names, limits.entries)?;
        let (mut packer, mut dropped_links) = (Packer::new(limits.unpacked), Vec::new());
        for (name, path) in names.into_iter().zip(paths) {
            if let Ok(target) = fs::read_link(&path) {
                match target.to_str().and_then(|target| links::from_build(&name, target, root)) {
                    Some(target) => packer.add_link(&name, &target)?,
                    None => dropped_links.push(name),
                }
                continue;
            }
            let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
            let metadata = file.metadata()?;
            packer.add(&name, Kind::of_file(metadata.permissions().mode()), metadata.len(), file)?;
        }
        let files = Self::open(packer.finish()?)?;
        limits.check_packed(files.blob())?;
        Ok(Packed { files, dropped_links })
    }

    /// Writes the files under `root`, which is made if need be. Everyone may read them, whatever the umask.
    pub fn unpack(&self, root: &Path) -> Result<()> {
        for folder in self.names().iter().flat_map(|name| names::parents(name)).chain([""]).collect::<BTreeSet<_>>() {
            let folder = root.join(folder);
            fs::create_dir_all(&folder)?;
            fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        }
        self.for_each(|name, member, contents| {
            if member.kind == Kind::Link {
                return Ok(symlink(links::normalize(name, &io::read_to_string(contents)?)?, root.join(name))?);
            }
            let mut options = File::options();
            options.write(true).create(true).truncate(true).custom_flags(libc::O_NOFOLLOW);
            let mut file = options.open(root.join(name))?;
            io::copy(contents, &mut file)?;
            Ok(file.set_permissions(Permissions::from_mode(member.kind.permissions()))?)
        })
    }
}

/// The normalized name and the path of each.
fn files_and_links(root: &Path, limit: usize) -> Result<Vec<(String, PathBuf)>> {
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
            } else if kind.is_file() || kind.is_symlink() {
                files.push((name, entry.path()));
            }
            if files.len().max(folders) > limit {
                return Err(ArchiveLimits::too_many(limit));
            }
        }
    }
    Ok(files)
}
