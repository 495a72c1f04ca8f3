//! Text that may start with a byte order mark, as Windows tools write it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

/// Reads UTF-8, or UTF-16 if the BOM says so, and drops the BOM. Malformed bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Drops a UTF-8 BOM without decoding, for a parser that must see the original bytes.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    match Encoding::for_bom(bytes) {
        Some((encoding, length)) if encoding == UTF_8 => &bytes[length..],
        _ => bytes,
    }
}
