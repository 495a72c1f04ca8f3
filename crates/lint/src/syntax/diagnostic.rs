//! The result of checking one file.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Some messages quote the source, which may be one very long line.
const MESSAGE_LIMIT: usize = 300;

/// Whether the file defines the function, or its first error. A definition that cannot be ruled out statically counts.
pub type CheckResult = Result<bool, Diagnostic>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnostic {
    pub line: Option<u32>,
    message: String,
}

impl Diagnostic {
    pub fn unchecked(reason: &str) -> Self {
        Self { line: None, message: format!("could not be checked: {reason}") }
    }

    pub fn on_line(line: usize, message: impl Display) -> Self {
        let mut message = format!("SyntaxError: {message}");
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self { line: line.try_into().ok(), message }
    }

    /// A diagnostic at the very end belongs to the last line that has anything on it.
    pub fn at(source: &[u8], offset: usize, message: impl Display) -> Self {
        let before = &source[..offset.min(source.trim_ascii_end().len())];
        Self::on_line(1 + before.iter().filter(|byte| **byte == b'\n').count(), message)
    }

    /// Of two labels, the earlier is context: where a name was first declared, or a bracket opened.
    pub fn at_labels(source: &str, labels: impl Iterator<Item = u32>, message: &str) -> Self {
        Self::at(source.as_bytes(), labels.max().unwrap_or(0) as usize, message)
    }

    pub fn describe(&self, file: &str) -> String {
        match self.line {
            Some(line) => format!("{} ({file}, line {line})", self.message),
            None => format!("{file} {}", self.message),
        }
    }
}

pub fn utf8(source: &[u8]) -> Result<&str, Diagnostic> {
    str::from_utf8(source).map_err(|error| Diagnostic::at(source, error.valid_up_to(), "the file is not valid UTF-8"))
}
