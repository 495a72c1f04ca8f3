//! A log and an error that grow, within their limits.

use crate::supervisor::Log;

const ERROR_LIMIT: usize = 4096;

#[derive(Default)]
pub struct Output {
    pub log: Log,
    pub error: Option<String>,
}

impl Output {
    pub fn new(logs: &str, error: Option<String>) -> Self {
        Self { log: logs.into(), error }
    }

    /// The first error stays the error, and a later one becomes a line of the log.
    pub fn append(&mut self, later: &Self) {
        self.log.append(&later.log);
        if let Some(error) = later.error.as_deref().map(|error| &error[..error.floor_char_boundary(ERROR_LIMIT)]) {
            match self.error {
                None => self.error = Some(error.into()),
                Some(_) => self.log.push_line(&format!("error: {error}")),
            }
        }
    }

    pub fn size(&self) -> usize {
        self.log.size() + self.error.as_ref().map_or(0, String::len)
    }
}
