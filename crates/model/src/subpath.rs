//! The path, and perhaps the query, of a scheduled call.

use std::str::FromStr;

use super::route::{check_literal, rooted};
use crate::error::{Error, quoted};

/// Fission's timer appends it to the function's URL unchecked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subpath(String);

impl Subpath {
    /// As the user gave it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn rooted(&self) -> String {
        format!("/{}", self.0.strip_prefix('/').unwrap_or(&self.0))
    }
}

impl FromStr for Subpath {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        let refuse = |reason: String| Error::invalid(format!("the subpath {} {reason}", quoted(given)));
        let text = rooted(given).map_err(refuse)?;
        let (path, query) = text.split_once('?').unwrap_or((&text, ""));
        path[1..].split_terminator('/').try_for_each(check_literal).map_err(refuse)?;
        if let Some(bad) = query.chars().find(|c| !c.is_ascii_graphic() || *c == '#') {
            return Err(refuse(format!("may not have the character {bad:?} in its query")));
        }
        // Fission's runtime servers handle these paths themselves, and could be made to load other code.
        if matches!(path.trim_end_matches('/'), "/specialize" | "/v2/specialize" | "/healthz") {
            return Err(refuse("belongs to Fission's runtime".into()));
        }
        Ok(Self(given.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subpaths_that_could_escape_are_refused() {
        for bad in ["/../other", "..", "/%2e%2e/x", "/a#b", "/a?b c", "v2/specialize"] {
            assert!(bad.parse::<Subpath>().is_err(), "{bad}");
        }
        assert_eq!("-2".parse::<Subpath>().unwrap().rooted(), "/-2");
    }
}
