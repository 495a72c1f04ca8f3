//! Reading an untrusted zip.

use std::collections::HashSet;
use std::io::{self, Read, Seek, SeekFrom};

use fission_console_model::error::{Error, Result};
use zip::read::{ZipFile, ZipFileEntry, read_zipfile_from_stream_with_options};
use zip::{CompressionMethod, ZipArchive, ZipReadOptions};

use crate::blob::{Blob, BlobReader};
use crate::code_page::{self, CodePage};
use crate::error::{invalid_archive, invalid_entry};
use crate::limits::ArchiveLimits;
use crate::{entry_count, links, lzma, names};

/// The limit is on files, and on folders. macOS adds an entry of its own for each, which is dropped.
const ENTRIES_PER_FILE: u64 = 4;

/// Other archive formats: a signature, its offset, and the name for messages.
const OTHER_FORMATS: [(&[u8], usize, &str); 7] = [
    (b"\x1f\x8b", 0, "tar.gz (gzip)"),
    (b"ustar", 257, "tar"),
    (b"7z\xbc\xaf", 0, "7z"),
    (b"Rar!", 0, "RAR"),
    (b"BZh", 0, "bzip2"),
    (b"\xfd7zXZ", 0, "xz"),
    (b"\x28\xb5\x2f\xfd", 0, "zstd"),
];

/// Whether it begins as a zip does, which is how Fission tells an archive from a single file.
pub fn is_zip(blob: &Blob) -> bool {
    matches!(head(blob)[..], [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

fn head(blob: &Blob) -> Vec<u8> {
    let mut head = Vec::new();
    // What cannot be read matches no signature.
    let _ = blob.reader().take(512).read_to_end(&mut head);
    head
}

/// A file as the zip's directory describes it.
#[derive(Clone, Copy)]
pub struct Member {
    index: usize,
    method: CompressionMethod,
    pub size: u64,
    pub crc32: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Executable,
    /// Its contents are its target.
    Link,
}

impl Kind {
    pub fn of_file(mode: u32) -> Self {
        if mode & 0o111 == 0 { Self::File } else { Self::Executable }
    }

    pub fn permissions(self) -> u32 {
        if self == Self::File { 0o644 } else { 0o755 }
    }
}

/// Cheap to clone; each clone reads on its own.
#[derive(Clone)]
pub struct Zip(ZipArchive<BlobReader>);

impl Zip {
    /// `limit` is that of [`Self::list`].
    pub fn open(blob: &Blob, limit: usize) -> Result<Self> {
        let head = head(blob);
        let has_signature =
            |signature, offset| head.get(offset..).is_some_and(|rest: &[u8]| rest.starts_with(signature));
        let other = OTHER_FORMATS.iter().find(|(signature, offset, _)| has_signature(signature, *offset));
        if let Some((.., format)) = other.filter(|_| !is_zip(blob)) {
            return Err(invalid_archive(format!("the archive is a {format} file, not a zip")));
        }
        let unreadable = |error: &dyn std::fmt::Display| match blob.size() {
            0 => invalid_archive("the archive is an empty file, not a zip"),
            _ if is_zip(blob) => invalid_archive(format!("the zip is damaged or cut short ({error})")),
            _ => invalid_archive("the archive is not a zip file"),
        };
        if entry_count::declared(blob).map_err(|error| unreadable(&error))?.div_ceil(ENTRIES_PER_FILE) > limit as u64 {
            return Err(ArchiveLimits::too_many(limit));
        }
        ZipArchive::new(blob.reader()).map(Self).map_err(|error| unreadable(&error))
    }

    /// The normalized names of its files, sorted, and the member for each.
    pub fn list(&self, limit: usize, code_page: CodePage) -> Result<(Vec<String>, Vec<Member>)> {
        if let Some(name) = self.duplicate_name()? {
            return Err(names::duplicate(&name));
        }
        let entries = || (0..self.0.len()).map(|index| self.0.by_index_data(index).map_err(Error::internal));
        let code_page = entries().flatten().any(|entry| code_page::shows_code_page(&entry)).then_some(code_page);
        let (mut files, mut packed) = (Vec::new(), 0_u64);
        for (index, entry) in entries().enumerate() {
            let entry = entry?;
            let (raw_name, mode) = (code_page::decode_name(&entry, code_page)?, entry.unix_mode().unwrap_or(0));
            let is_folder = raw_name.ends_with(['/', '\\']) || (mode & 0o170_000 == 0o040_000 && entry.size() == 0);
            if is_folder {
                continue;
            }
            let Some(name) = names::normalize(&raw_name)? else { continue };
            check_readable(&entry, &raw_name)?;
            // Entries that share their bytes would let a small zip take hours to inflate.
            packed = packed.saturating_add(entry.compressed_size());
            if packed > self.0.central_directory_start() {
                return Err(invalid_entry(&raw_name, "is damaged: it overlaps another"));
            }
            let kind = if entry.is_symlink() { Kind::Link } else { Kind::of_file(mode) };
            files.push((
                name,
                Member { index, method: entry.compression(), size: entry.size(), crc32: entry.crc32(), kind },
            ));
        }
        files.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let (paths, members): (Vec<_>, _) = files.into_iter().unzip();
        names::check_tree(&paths, limit)?;
        Ok((paths, members))
    }

    /// The zip crate keeps only the last entry of a name, so this reads the central directory itself.
    fn duplicate_name(&self) -> io::Result<Option<String>> {
        if !self.0.has_duplicate_names() {
            return Ok(None);
        }
        let (mut reader, mut names, mut header) = (self.0.clone().into_inner(), HashSet::new(), [0; 46]);
        reader.seek(SeekFrom::Start(self.0.central_directory_start()))?;
        while reader.read_exact(&mut header).is_ok() && header.starts_with(b"PK\x01\x02") {
            let length = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
            let mut name = Vec::new();
            reader.by_ref().take(length(28)).read_to_end(&mut name)?;
            io::copy(&mut reader.by_ref().take(length(30) + length(32)), &mut io::sink())?;
            if !name.ends_with(b"/")
                && let Some(name) = names.replace(name)
            {
                return Ok(Some(String::from_utf8_lossy(&name).into_owned()));
            }
        }
        Ok(None)
    }

    /// The member's bytes as they are packed.
    pub fn raw(&mut self, name: &str, member: Member) -> Result<ZipFile<'_, BlobReader>> {
        self.0.by_index_raw(member.index).map_err(|_| damaged(name))
    }

    /// The member's contents. Reading fails once they pass the declared size, or end with the wrong checksum.
    pub fn contents<'a>(&'a mut self, name: &'a str, member: Member) -> Result<impl Read + 'a> {
        let permit = match member.method {
            CompressionMethod::Lzma => lzma::acquire(name, self.raw(name, member)?, member.size)?,
            _ => None,
        };
        let file = self.0.by_index(member.index).map_err(|_| damaged(name))?;
        Ok(Contents { file, name, _permit: permit })
    }

    /// Whether the member inflates to more than `limit`, whatever size it declares.
    pub fn inflates_past(&self, member: Member, limit: u64) -> bool {
        let count = || -> Option<u64> {
            let (entry, mut reader) = (self.0.by_index_data(member.index).ok()?, self.0.clone().into_inner());
            reader.seek(SeekFrom::Start(entry.header_start())).ok()?;
            // Only the zip crate's reader of streams can be told to go past the declared size.
            let options = ZipReadOptions::new()
                .override_compressed_size(entry.compressed_size())
                .override_uncompressed_size(u64::MAX);
            let file = read_zipfile_from_stream_with_options(&mut reader, options).ok()??;
            // LZMA's memory is bounded only by the declared size.
            let file = Some(file).filter(|file| file.compression() != CompressionMethod::Lzma)?;
            io::copy(&mut file.take(limit.saturating_add(1)), &mut io::sink()).ok()
        };
        count().is_some_and(|count| count > limit)
    }
}

fn check_readable(entry: &ZipFileEntry, name: &str) -> Result<()> {
    use CompressionMethod::{Bzip2, Deflate64, Deflated, Lzma, Stored};
    let method = entry.compression();
    if entry.is_symlink() && entry.size() > links::TARGET_LIMIT {
        Err(invalid_entry(name, "is a link with too long a target"))
    } else if entry.encrypted() {
        Err(invalid_entry(name, "is encrypted: make the zip without a password"))
    } else if !matches!(method, Stored | Deflated | Deflate64 | Bzip2 | Lzma) {
        Err(invalid_entry(name, &format!("uses an unsupported compression method ({method}): use Deflate or none")))
    } else {
        Ok(())
    }
}

fn damaged(name: &str) -> Error {
    invalid_entry(name, "is damaged")
}

/// Names the entry in its errors.
struct Contents<'a> {
    file: ZipFile<'a, BlobReader>,
    name: &'a str,
    _permit: lzma::Permit,
}

impl Read for Contents<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).map_err(|_| io::Error::other(damaged(self.name)))
    }
}
