//! Reading the names in a zip, which Windows writes in its console's code page without saying which.

use std::str::FromStr;

use encoding_rs::Encoding;
use fission_console_model::error::{Error, Result, quoted};
use unicode_normalization::UnicodeNormalization;
use zip::read::ZipFileEntry;

use crate::error::invalid_entry;

const UTF8_FLAG: u16 = 1 << 11;

/// The encoding of a zip's names that are not UTF-8.
#[derive(Clone, Copy, Debug)]
pub enum CodePage {
    /// The zip format's own default, which only the zip crate has.
    Cp437,
    Other(&'static Encoding),
}

impl CodePage {
    pub const DEFAULT: &str = "cp866";
}

impl Default for CodePage {
    fn default() -> Self {
        Self::DEFAULT.parse().expect("the default is a known code page")
    }
}

impl FromStr for CodePage {
    type Err = Error;

    fn from_str(label: &str) -> Result<Self> {
        if label.eq_ignore_ascii_case("cp437") {
            return Ok(Self::Cp437);
        }
        let known = Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_ascii_compatible());
        known.map(Self::Other).ok_or_else(|| {
            Error::invalid(format!("unknown code page {}: use one such as cp866, cp437, cp1251 or gbk", quoted(label)))
        })
    }
}

/// Whether this entry shows that its zip's unmarked names are in a code page. Many tools leave UTF-8 unmarked.
///
/// The answer holds for the whole zip, because a short name in a code page can also be valid UTF-8: `тип` is `⨯`.
pub fn shows_code_page(entry: &ZipFileEntry) -> bool {
    !is_marked_utf8(entry) && str::from_utf8(entry.name_raw()).is_err()
}

/// The entry's name. `code_page` is `None` for a zip whose names are all UTF-8.
pub fn decode_name(entry: &ZipFileEntry, code_page: Option<CodePage>) -> Result<String> {
    let encoding = match code_page.filter(|_| !is_marked_utf8(entry)) {
        Some(CodePage::Cp437) => return Ok(entry.name().map_err(Error::internal)?.into()),
        Some(CodePage::Other(encoding)) => encoding,
        None => encoding_rs::UTF_8,
    };
    match encoding.decode_without_bom_handling(entry.name_raw()) {
        // macOS splits letters from their accents.
        (name, false) => Ok(name.chars().nfc().collect()),
        (name, true) => Err(invalid_entry(&name, &format!("has a name that is not valid {}", encoding.name()))),
    }
}

fn is_marked_utf8(entry: &ZipFileEntry) -> bool {
    entry.flags().as_u16() & UTF8_FLAG != 0
}
