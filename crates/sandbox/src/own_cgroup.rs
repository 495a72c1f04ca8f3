//! Finds the cgroup that this process may divide: it is alone in it, and may write to it.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::{MountInfo, Process};
use rustix::fs::{Access, access, getxattr};

use crate::cgroup::Location;

pub fn find() -> Option<Location> {
    let has_memory = |folder: &PathBuf| {
        fs::read_to_string(folder.join("cgroup.controllers")).is_ok_and(|names| names.contains("memory"))
    };
    match folder(None).filter(has_memory) {
        Some(folder) => Some(Location::V2(folder)),
        None => Some(Location::V1 { memory: folder(Some("memory"))?, cpu: folder(Some("cpu")) }),
    }
}

/// In the tree of that version 1 controller, or else in that of version 2.
fn folder(controller: Option<&str>) -> Option<PathBuf> {
    let process = Process::myself().ok()?;
    let own = process.cgroups().ok()?.into_iter().find(|cgroup| match controller {
        Some(name) => cgroup.controllers.iter().any(|listed| listed == name),
        None => cgroup.hierarchy == 0,
    })?;
    let is_tree = |mount: &MountInfo| match controller {
        Some(name) => mount.fs_type == "cgroup" && mount.super_options.contains_key(name),
        None => mount.fs_type == "cgroup2",
    };
    let below =
        |mount: MountInfo| Some(mount.mount_point.join(Path::new(&own.pathname).strip_prefix(&mount.root).ok()?));
    let folder = process.mountinfo().ok()?.into_iter().filter(is_tree).find_map(below)?;
    let is_alone = fs::read_to_string(folder.join("cgroup.procs")).ok()?.trim() == process.pid.to_string();
    (is_alone && access(&folder, Access::WRITE_OK).is_ok() && !is_kept_by_systemd(&folder)).then_some(folder)
}

/// Root can write to any unit's cgroup, but systemd may undo that unless it has delegated it.
fn is_kept_by_systemd(folder: &Path) -> bool {
    let is_unit = folder.extension().is_some_and(|kind| kind == "service" || kind == "scope");
    is_unit && rustix::process::geteuid().is_root() && getxattr(folder, "trusted.delegate", &mut [0_u8; 8]).is_err()
}
