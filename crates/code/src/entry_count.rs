//! How many entries a zip declares. The zip crate reads its whole directory into memory before it tells.

use std::io::{self, Read, Seek, SeekFrom};

use crate::blob::Blob;

const END_SIZE: usize = 22;
const LOCATOR_SIZE: usize = 20;
const END64_SIZE: usize = 56;
/// The end records, and the longest comment.
const TAIL_SIZE: u64 = (END64_SIZE + LOCATOR_SIZE + END_SIZE) as u64 + (1 << 16) + 4;

/// The most that any end record says, since a reader may fall back on an earlier one. 0 if there is none.
pub fn declared(blob: &Blob) -> io::Result<u64> {
    let (tail, mut most) = (read_at(blob, blob.size().saturating_sub(TAIL_SIZE), TAIL_SIZE)?, 0);
    for (at, end) in tail.windows(END_SIZE).enumerate() {
        // Equal disk numbers tell a record from data that has its signature.
        if !end.starts_with(b"PK\x05\x06") || end[4..6] != end[6..8] {
            continue;
        }
        most = most.max(number(&end[8..10])).max(number(&end[10..12]));
        if let Some((before, locator)) = tail[..at].split_last_chunk::<LOCATOR_SIZE>()
            && locator.starts_with(b"PK\x06\x07")
        {
            // Data before the zip shifts the record from where the locator says that it is.
            let located = read_at(blob, number(&locator[8..16]).min(blob.size()), END64_SIZE as u64)?;
            let count = of_zip64(&located).max(before.last_chunk::<END64_SIZE>().and_then(|end| of_zip64(end)));
            most = most.max(count.ok_or_else(|| io::Error::other("its zip64 end record is missing"))?);
        }
    }
    Ok(most)
}

fn of_zip64(end: &[u8]) -> Option<u64> {
    (end.len() == END64_SIZE && end.starts_with(b"PK\x06\x06")).then(|| number(&end[24..32]).max(number(&end[32..40])))
}

fn read_at(blob: &Blob, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let (mut reader, mut bytes) = (blob.reader(), Vec::new());
    reader.seek(SeekFrom::Start(start))?;
    reader.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}
