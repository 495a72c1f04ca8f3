//! The parsers, a file for each language. Call them only in the lint child: input can overflow their stack.

mod go;
mod javascript;
mod php;
mod python;
mod ruby;

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use fission_console_model::Language;

/// Some messages quote the source, which may be one very long line.
const MESSAGE_LIMIT: usize = 300;

/// Is this file well formed, and does it define this function?
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub file: String,
    pub symbol: String,
    /// The version of Python that will run it, such as `3.11.7`. With none, the newest.
    pub python: Option<String>,
}

/// Whether it defines the function, or else its first fault. What only running it would tell counts as defined.
pub type Answer = Result<bool, Fault>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Fault {
    pub line: Option<u32>,
    message: String,
}

impl Fault {
    pub fn unchecked(why: &str) -> Self {
        Self { line: None, message: format!("could not be checked: {why}") }
    }

    fn on_line(line: usize, message: impl Display) -> Self {
        let mut message = format!("SyntaxError: {message}");
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self { line: line.try_into().ok(), message }
    }

    /// A fault at the very end belongs to the last line that has anything on it.
    fn at(source: &[u8], offset: usize, message: impl Display) -> Self {
        let before = &source[..offset.min(source.trim_ascii_end().len())];
        Self::on_line(1 + before.iter().filter(|byte| **byte == b'\n').count(), message)
    }

    pub fn describe(&self, file: &str) -> String {
        match self.line {
            Some(line) => format!("{file}, line {line}: {}", self.message),
            None => format!("{file} {}", self.message),
        }
    }
}

pub fn check(Question { file, symbol, python }: &Question, source: &[u8]) -> Answer {
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    match Language::of_file(file) {
        Some(Language::Python) => python::check(source, symbol, python.as_deref()),
        Some(Language::Nodejs) => javascript::check(file, source, symbol),
        Some(Language::Go) => go::check(source, symbol),
        Some(Language::Php) => php::check(source, symbol),
        Some(Language::Ruby) => ruby::check(source, symbol),
        None => Err(Fault::unchecked("it is not a source file")),
    }
}

fn utf8(source: &[u8]) -> Result<&str, Fault> {
    str::from_utf8(source).map_err(|error| Fault::at(source, error.valid_up_to(), "the file is not valid UTF-8"))
}

#[cfg(test)]
mod tests;
