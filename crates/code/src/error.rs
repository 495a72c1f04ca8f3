//! The errors for an archive that is refused.

use fission_console_model::error::{Code, Error, quoted};

pub fn invalid_archive(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidArchive, message)
}

pub fn invalid_entry(name: &str, reason: &str) -> Error {
    // A name from Windows is shown without doubled backslashes.
    invalid_archive(format!("the archive's entry {} {reason}", quoted(name).replace(r"\\", r"\")))
}
