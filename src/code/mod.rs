//! Users' files: archives as they arrive, and as we keep them.

mod blob;

pub use blob::{Blob, BlobWriter};

/// A checked set of files, held as a tidy zip.
#[derive(Clone, Debug)]
pub struct Bundle(Blob);

impl Bundle {
    pub fn blob(&self) -> &Blob {
        &self.0
    }
}
