//! Writing the normalized zip: no folder entries, no dates, two modes and links. The output is reproducible.

use std::io::{self, Read};

use fission_console_model::error::{Error, Result};
use zip::read::ZipFile;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::blob::{Blob, BlobReader, BlobWriter};
use crate::limits::ArchiveLimits;
use crate::unzip::Kind;

/// Below this size, setting up the compressor costs more than it saves.
const COMPRESS_FROM: u64 = 1024;
/// Nearly as small as the default level, in half the time.
const LEVEL: i64 = 3;

pub struct Packer {
    zip: ZipWriter<BlobWriter>,
    limit: u64,
    unpacked: u64,
}

impl Packer {
    /// `limit` is for the bytes given to [`Self::add`], in all.
    pub fn new(limit: u64) -> Self {
        Self { zip: ZipWriter::new(BlobWriter::default()), limit, unpacked: 0 }
    }

    /// How many more bytes [`Self::add`] takes.
    pub fn remaining(&self) -> u64 {
        self.limit - self.unpacked
    }

    pub fn add(&mut self, name: &str, kind: Kind, expected_size: u64, contents: impl Read) -> Result<()> {
        let options = SimpleFileOptions::DEFAULT.unix_permissions(kind.permissions());
        let options = match expected_size {
            ..COMPRESS_FROM => options.compression_method(CompressionMethod::Stored),
            _ => options.compression_method(CompressionMethod::Deflated).compression_level(Some(LEVEL)),
        };
        self.zip.start_file(name, options).map_err(write_error)?;
        let remaining = self.remaining();
        let size = io::copy(&mut contents.take(remaining.saturating_add(1)), &mut self.zip)?;
        if size > remaining {
            return Err(ArchiveLimits::too_large_unpacked(self.limit));
        }
        self.unpacked += size;
        Ok(())
    }

    pub fn add_link(&mut self, name: &str, target: &str) -> Result<()> {
        self.zip.add_symlink(name, target, SimpleFileOptions::DEFAULT).map_err(write_error)
    }

    /// Adds a file of another zip without recompressing it.
    pub fn copy(&mut self, name: &str, raw: ZipFile<'_, BlobReader>) -> Result<()> {
        self.zip.raw_copy_file_rename(raw, name).map_err(write_error)
    }

    pub fn finish(self) -> Result<Blob> {
        Ok(self.zip.finish().map_err(write_error)?.finish()?)
    }
}

fn write_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => error.into(),
        other => Error::internal(other),
    }
}
