//! Bounds on the memory that an LZMA entry may ask for. The other methods need a few megabytes at most.

use std::io::Read;

use fission_console_model::error::{Result, size};
use parking_lot::{Mutex, MutexGuard};

use crate::error::invalid_entry;

const WINDOW_LIMIT: u64 = 64 << 20;
/// Entries that need more than this are read one at a time, so that concurrent uploads do not multiply it.
const SMALL_WINDOW: u64 = 1 << 20;
/// `lc + lp`, as xz limits it. Each one more doubles a table that is filled anew for every entry.
const CONTEXT_BITS_LIMIT: u8 = 4;

static LARGE_WINDOW: Mutex<()> = Mutex::new(());

/// Held while the entry is read.
pub type Permit = Option<MutexGuard<'static, ()>>;

/// Checks the header at the start of an entry's packed bytes, and waits until the entry may be read.
pub fn acquire(name: &str, mut packed: impl Read, unpacked_size: u64) -> Result<Permit> {
    let mut header = [0; 9];
    packed.read_exact(&mut header).map_err(|_| invalid_entry(name, "is damaged"))?;
    let [_, _, _, _, properties, dictionary @ ..] = header;
    if properties % 9 + properties / 9 % 5 > CONTEXT_BITS_LIMIT {
        return Err(invalid_entry(name, &format!("uses LZMA with lc + lp over {CONTEXT_BITS_LIMIT}: use Deflate")));
    }
    // The decoder's window grows with its output, which ends at the declared size.
    let window = unpacked_size.min(u32::from_le_bytes(dictionary).into());
    if window > WINDOW_LIMIT {
        let reason = format!("needs an LZMA dictionary over {}: use a smaller one, or Deflate", size(WINDOW_LIMIT));
        return Err(invalid_entry(name, &reason));
    }
    Ok((window > SMALL_WINDOW).then(|| LARGE_WINDOW.lock()))
}
