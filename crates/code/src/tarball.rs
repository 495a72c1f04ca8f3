//! Bundles to and from tar.gz, the form of stored source and of an image's layers.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};

use fission_console_model::error::Result;
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};
use sha2::{Digest, Sha256};
use tar::EntryType;

use crate::blob::{Blob, BlobWriter};
use crate::bundle::Bundle;
use crate::limits::ArchiveLimits;
use crate::names;
use crate::pack::Packer;
use crate::unzip::Kind;

/// Writes a tar.gz. The same calls give the same bytes.
pub struct Tarball {
    tar: tar::Builder<BufWriter<Hashed<GzEncoder<BlobWriter>>>>,
    /// Of every entry, in seconds since 1970.
    modified: u64,
    folders: HashSet<String>,
}

impl Tarball {
    pub fn new(modified: u64) -> Self {
        let gzip = GzEncoder::new(BlobWriter::default(), Compression::new(3));
        Self { tar: tar::Builder::new(BufWriter::new(Hashed(gzip, Sha256::new()))), modified, folders: HashSet::new() }
    }

    /// `prefix` is empty, or ends in `/`.
    pub fn add(&mut self, prefix: &str, files: &Bundle) -> Result<()> {
        files.for_each(|name, member, contents| {
            let path = format!("{prefix}{name}");
            // Without an entry, a folder's mode is up to whoever unpacks it.
            for (end, _) in path.match_indices('/') {
                if self.folders.insert(path[..end].into()) {
                    let mut header = self.header(EntryType::Directory, 0o755, 0);
                    self.tar.append_data(&mut header, &path[..=end], io::empty())?;
                }
            }
            let mode = member.kind.permissions();
            if member.kind == Kind::Link {
                let mut header = self.header(EntryType::Symlink, mode, 0);
                return Ok(self.tar.append_link(&mut header, path, io::read_to_string(contents)?)?);
            }
            let mut header = self.header(EntryType::Regular, mode, member.size);
            Ok(self.tar.append_data(&mut header, path, contents)?)
        })
    }

    /// The tar.gz, and in hex the SHA-256 of the tar in it.
    pub fn finish(self) -> Result<(Blob, String)> {
        let Hashed(gzip, digest) = self.tar.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok((gzip.finish()?.finish()?, hex::encode(digest.finalize())))
    }

    fn header(&self, kind: EntryType, mode: u32, size: u64) -> tar::Header {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.modified);
        header
    }
}

struct Hashed<W>(W, Sha256);

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Bundle {
    /// Reads the files that [`Tarball::add`] wrote with this prefix.
    pub fn from_tar_gz(blob: &Blob, prefix: &str) -> Result<Self> {
        let mut tar = tar::Archive::new(GzDecoder::new(blob.reader()));
        let mut packer = Packer::new(ArchiveLimits::STORED.unpacked);
        for entry in tar.entries()? {
            let entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let Some(path) = path.strip_prefix(prefix).filter(|_| !entry.header().entry_type().is_dir()) else {
                continue;
            };
            let Some(name) = names::normalize(path)? else { continue };
            match entry.header().entry_type() {
                EntryType::Regular => packer.add(&name, Kind::of_file(entry.header().mode()?), entry.size(), entry)?,
                EntryType::Symlink => {
                    packer.add_link(&name, &String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()))?;
                }
                _ => {}
            }
        }
        // The checksum comes last, after where tar stops reading.
        io::copy(&mut tar.into_inner(), &mut io::sink())?;
        Self::open(packer.finish()?)
    }
}
