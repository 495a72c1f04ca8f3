//! Limits on the size of an archive.

use fission_console_model::error::{Code, Error, Result};

use crate::blob::Blob;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct ArchiveLimits {
    pub packed: u64,
    pub unpacked: u64,
    pub entries: usize,
}

impl ArchiveLimits {
    /// For what is already stored: far above any upload, since it may hold installed dependencies.
    pub(crate) const STORED: Self = Self { packed: 2 << 30, unpacked: 2 << 30, entries: 200_000 };

    pub(crate) fn check_packed(&self, blob: &Blob) -> Result<()> {
        if blob.size() > self.packed { Err(Error::too_large("the archive", self.packed)) } else { Ok(()) }
    }

    pub(crate) fn too_large_unpacked(limit: u64) -> Error {
        Error::too_large("the archive, unpacked,", limit)
    }

    pub(crate) fn too_many(limit: usize) -> Error {
        Error::new(Code::TooLarge, format!("the archive is over the limit of {limit} entries"))
    }
}
