//! Paging through a list.

use std::str::FromStr;

use crate::error::{Error, Result, quoted};

/// One page of a list that is ordered newest first.
#[derive(Clone, Debug)]
pub struct Page {
    pub limit: u32,
    /// The last item of the page before.
    pub before: Option<String>,
}

impl Page {
    pub(super) fn before<T: FromStr>(&self, expected: &str) -> Result<Option<T>> {
        let invalid = |text| Error::invalid(format!("before must be {expected}, not {}", quoted(text)));
        self.before.as_deref().map(|text| text.parse().map_err(|_| invalid(text))).transpose()
    }
}
