//! One server to a data folder.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, bail};

/// Held until it is dropped or the process ends, however it ends.
#[must_use = "the folder is unlocked when this is dropped"]
#[derive(Debug)]
pub struct DataDirLock {
    _file: File,
}

/// Makes the folder, for its owner alone, if it is not there.
pub fn lock_data_dir(data_dir: &Path) -> anyhow::Result<DataDirLock> {
    let unusable = || format!("cannot use the data folder {}; choose another with --data-dir", data_dir.display());
    DirBuilder::new().recursive(true).mode(0o700).create(data_dir).with_context(unusable)?;
    let path = data_dir.join("lock");
    let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(&path).with_context(unusable)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::Error(error)) => return Err(error).with_context(unusable),
        Err(TryLockError::WouldBlock) => bail!(
            "the data folder {} is in use by another server (process {}); stop it, or choose another with --data-dir",
            data_dir.display(),
            std::fs::read_to_string(&path).unwrap_or_default().trim(),
        ),
    }
    // Only a hint for the message above, so a full disk must not stop the start.
    file.set_len(0).and_then(|()| writeln!(file, "{}", std::process::id())).ok();
    Ok(DataDirLock { _file: file })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_second_server_is_told_who_has_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let _first = super::lock_data_dir(folder.path()).unwrap();
        let refusal = super::lock_data_dir(folder.path()).unwrap_err().to_string();
        assert!(refusal.contains(&format!("in use by another server (process {})", std::process::id())), "{refusal}");
    }
}
