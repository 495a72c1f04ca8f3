//! Users' code: archives, entrypoints and manifests.
//!
//! Every source (an upload, inline code, a build's folder) becomes a [`Bundle`], [`entrypoint`] finds the
//! function in it, and [`project`] the build that it needs. Everything but [`Blob::collect`] blocks.
//!
//! It knows nothing of HTTP or engines.

mod blob;
mod bundle;
mod code_page;
mod entry_count;
pub mod entrypoint;
mod error;
mod folder;
mod limits;
mod links;
mod listed_links;
mod lzma;
mod names;
mod native;
mod pack;
pub mod project;
mod tarball;
pub mod text;
mod unzip;

pub use blob::{Blob, BlobReader, BlobWriter, sha256};
pub use bundle::Bundle;
pub use code_page::CodePage;
pub use limits::ArchiveLimits;
pub use listed_links::Packed;
pub use native::Libc;
pub use tarball::Tarball;
pub use unzip::is_zip;

#[cfg(test)]
mod raw_zip;
#[cfg(test)]
mod tests;
