//! Users' files: archives as they arrive, and as we keep them.
//!
//! Whatever comes in (an upload, inline code, a build's folder) becomes a [`Bundle`], and [`entrypoint`] finds the
//! function in it. Nothing here knows of HTTP, and everything but [`Blob::collect`] blocks.

mod blob;
mod bundle;
mod code_page;
pub mod entrypoint;
mod folder;
mod lzma;
mod names;
mod pack;
mod tarball;
mod unzip;

pub use blob::{Blob, BlobReader, BlobWriter, sha256};
pub use bundle::{ArchiveLimits, Bundle};
pub use code_page::CodePage;
pub use unzip::is_zip;

use fission_console_model::error::{Code, Error, quoted};

fn bad_archive(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidArchive, message)
}

fn bad_entry(name: &str, fault: &str) -> Error {
    // A name from Windows is shown as its owner knows it, without doubled backslashes.
    bad_archive(format!("the archive's entry {} {fault}", quoted(name).replace(r"\\", r"\")))
}

#[cfg(test)]
mod raw_zip;
#[cfg(test)]
mod tests;
