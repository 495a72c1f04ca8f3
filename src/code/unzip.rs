//! Reading a zip that anyone may have made.

use std::collections::HashSet;
use std::io::{self, Read, Seek, SeekFrom};

use flate2::{CrcReader, read::DeflateDecoder};
use unicode_normalization::UnicodeNormalization;
use zip::read::{ZipFile, ZipFileEntry};
use zip::{CompressionMethod, ZipArchive};

use super::{Blob, BlobReader, bad_archive, bad_entry, names};
use crate::error::{Error, Result};

/// How other archives betray themselves: a signature, its offset, and what to call it.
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
    pub size: u64,
    pub executable: bool,
}

/// What to do about a symbolic link. None is ever followed or made.
#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Refuse,
    Skip,
}

/// Cheap to clone; each clone reads on its own.
#[derive(Clone)]
pub struct Zip(ZipArchive<BlobReader>);

impl Zip {
    pub fn open(blob: &Blob) -> Result<Self> {
        let head = head(blob);
        let signed = |signature, offset| head.get(offset..).is_some_and(|rest: &[u8]| rest.starts_with(signature));
        let other = OTHER_FORMATS.iter().find(|(signature, offset, _)| signed(signature, *offset));
        if let Some((.., format)) = other.filter(|_| !is_zip(blob)) {
            return Err(bad_archive(format!("the archive is a {format} file, not a zip")));
        }
        ZipArchive::new(blob.reader()).map(Self).map_err(|error| match blob.size() {
            0 => bad_archive("the archive is an empty file, not a zip"),
            _ if is_zip(blob) => bad_archive(format!("the zip is damaged or cut short ({error})")),
            _ => bad_archive("the archive is not a zip file"),
        })
    }

    /// The tidy names of its files, sorted, and the member for each.
    pub fn list(&self, links: Links, limit: usize) -> Result<(Vec<String>, Vec<Member>)> {
        if let Some(name) = self.repeated_name()? {
            return Err(names::repeated(&name));
        }
        let (mut files, mut packed) = (Vec::new(), 0_u64);
        for index in 0..self.0.len() {
            let entry = self.0.by_index_data(index).map_err(Error::internal)?;
            let (spelt, mode) = (decode_name(&entry), entry.unix_mode().unwrap_or(0));
            let is_folder = entry.is_dir() || (mode & 0o170_000 == 0o040_000 && entry.size() == 0);
            if is_folder || (entry.is_symlink() && links == Links::Skip) {
                continue;
            }
            let Some(name) = names::tidy(&spelt)? else { continue };
            check_readable(&entry, &spelt)?;
            // Entries that share their bytes would let a small zip take hours to inflate.
            packed = packed.saturating_add(entry.compressed_size());
            if packed > self.0.central_directory_start() {
                return Err(bad_entry(&spelt, "is damaged: it overlaps another"));
            }
            files.push((name, Member { index, size: entry.size(), executable: mode & 0o111 != 0 }));
        }
        files.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let (paths, members): (Vec<_>, _) = files.into_iter().unzip();
        names::check_tree(&paths, limit)?;
        Ok((paths, members))
    }

    /// The zip crate keeps only the last entry of a name, so finding which it was takes a walk of our own.
    fn repeated_name(&self) -> io::Result<Option<String>> {
        if !self.0.has_duplicate_names() {
            return Ok(None);
        }
        let (mut reader, mut seen, mut header) = (self.0.clone().into_inner(), HashSet::new(), [0; 46]);
        reader.seek(SeekFrom::Start(self.0.central_directory_start()))?;
        while reader.read_exact(&mut header).is_ok() && header.starts_with(b"PK\x01\x02") {
            let length = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
            let mut name = Vec::new();
            reader.by_ref().take(length(28)).read_to_end(&mut name)?;
            io::copy(&mut reader.by_ref().take(length(30) + length(32)), &mut io::sink())?;
            if !name.ends_with(b"/")
                && let Some(name) = seen.replace(name)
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

    /// The member's contents, failing once they pass `limit`.
    ///
    /// We inflate it ourselves because the zip crate stops at the declared size, and an upload is measured by what it
    /// really holds.
    pub fn contents<'a>(&'a mut self, name: &'a str, member: Member, limit: u64) -> Result<impl Read + 'a> {
        let raw = self.raw(name, member)?;
        let crc = raw.crc32();
        let inflated: Box<dyn Read> = match raw.compression() {
            CompressionMethod::Stored => Box::new(raw),
            _ => Box::new(DeflateDecoder::new(raw)),
        };
        Ok(Verified { inner: CrcReader::new(inflated), name, crc, size: member.size, limit, count: 0 })
    }
}

fn check_readable(entry: &ZipFileEntry, name: &str) -> Result<()> {
    let method = entry.compression();
    if entry.is_symlink() {
        Err(bad_entry(name, "is a symbolic link: put the file itself in the zip"))
    } else if entry.encrypted() {
        Err(bad_entry(name, "is encrypted: make the zip without a password"))
    } else if !matches!(method, CompressionMethod::Stored | CompressionMethod::Deflated) {
        Err(bad_entry(name, &format!("uses an unsupported compression method ({method}): use Deflate or none")))
    } else {
        Ok(())
    }
}

/// Windows writes names in its console's code page without saying which; macOS splits letters from their accents.
fn decode_name(entry: &ZipFileEntry) -> String {
    let raw = entry.name_raw();
    if let Ok(name) = str::from_utf8(raw) {
        return name.nfc().collect();
    }
    // An accented letter stands among Latin ones, and a Cyrillic one does not.
    let accented = |a: u8, b: u8| !a.is_ascii() && b.is_ascii_alphabetic();
    match entry.name() {
        Ok(cp437) if raw.windows(2).any(|pair| accented(pair[0], pair[1]) || accented(pair[1], pair[0])) => {
            cp437.into()
        }
        _ => encoding_rs::IBM866.decode_without_bom_handling(raw).0.into(),
    }
}

fn damaged(name: &str) -> Error {
    bad_entry(name, "is damaged")
}

/// Fails, with an error that names the entry, unless the contents match their size and checksum.
struct Verified<'a, R> {
    inner: CrcReader<R>,
    name: &'a str,
    crc: u32,
    size: u64,
    limit: u64,
    count: u64,
}

impl<R: Read> Read for Verified<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let fault = || io::Error::other(damaged(self.name));
        let count = self.inner.read(buffer).map_err(|_| fault())?;
        self.count += count as u64;
        let ended = count == 0 && !buffer.is_empty();
        if self.count > self.limit || (ended && (self.count, self.inner.crc().sum()) != (self.size, self.crc)) {
            return Err(fault());
        }
        Ok(count)
    }
}
