//! Zips written byte by byte, as other tools write them and as no library will. The black-box tests share this file.

use std::io::Write;

use flate2::{Compression, Crc, write::DeflateEncoder};

pub const ENCRYPTED: u16 = 1;
/// Sizes and checksum follow the data, as when a zip is written to a pipe.
pub const STREAMED: u16 = 1 << 3;
pub const UTF8_NAME: u16 = 1 << 11;

pub const DEFLATE: u16 = 8;
pub const PPMD: u16 = 98;

pub const SYMLINK: u32 = 0o120_777;

#[derive(Clone, Default)]
pub struct RawEntry {
    pub name: Vec<u8>,
    pub data: Vec<u8>,
    pub method: u16,
    pub flags: u16,
    pub mode: u32,
    pub zip64: bool,
    /// Made on Windows, where the others are made on Unix.
    pub from_windows: bool,
    /// What `method` makes of `data`, for a method other than Deflate.
    pub packed: Option<Vec<u8>>,
    /// An unpacked size to write in place of the true one.
    pub claimed_size: Option<u32>,
}

pub fn entry(name: impl AsRef<[u8]>, data: impl AsRef<[u8]>) -> RawEntry {
    RawEntry { name: name.as_ref().into(), data: data.as_ref().into(), mode: 0o100_644, ..Default::default() }
}

pub fn raw_zip(entries: &[RawEntry]) -> Vec<u8> {
    let (mut zip, mut directory) = (Vec::new(), Vec::new());
    for entry in entries {
        let packed = if entry.method == DEFLATE {
            deflate(&entry.data)
        } else {
            entry.packed.as_ref().unwrap_or(&entry.data).clone()
        };
        let mut crc = Crc::new();
        crc.update(&entry.data);
        let (packed_size, size) = (packed.len() as u32, entry.claimed_size.unwrap_or(entry.data.len() as u32));
        let (mut totals, mut extra) = (longs(&[crc.sum(), packed_size, size]), Vec::new());
        if entry.zip64 {
            totals[4..].fill(0xff);
            extra = [shorts(&[1, 16]), longs(&[size, 0, packed_size, 0])].concat();
        }
        let kind = shorts(&[45, entry.flags, entry.method, 0, 0x21]);
        let lengths = shorts(&[entry.name.len() as u16, extra.len() as u16]);
        let place = longs(&[entry.mode << 16, zip.len() as u32]);
        let (before, after) = match entry.flags & STREAMED {
            0 => (totals.clone(), Vec::new()),
            _ => (vec![0; 12], [b"PK\x07\x08", &totals[..]].concat()),
        };
        zip.extend([b"PK\x03\x04", &kind[..], &before, &lengths, &entry.name, &extra, &packed, &after].concat());
        let made_by = [45, if entry.from_windows { 0 } else { 3 }];
        directory.extend(
            [b"PK\x01\x02", &made_by[..], &kind, &totals, &lengths, &[0; 6], &place, &entry.name, &extra].concat(),
        );
    }
    let count = entries.len() as u16;
    let end =
        [shorts(&[0, 0, count, count]), longs(&[directory.len() as u32, zip.len() as u32]), shorts(&[0])].concat();
    [&zip[..], &directory, b"PK\x05\x06", &end].concat()
}

fn deflate(data: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn shorts(values: &[u16]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn longs(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
