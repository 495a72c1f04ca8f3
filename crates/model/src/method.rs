//! The HTTP methods that a route or a schedule may name.

use std::str::FromStr;

use crate::error::{Error, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Method(&'static str);

impl Method {
    pub const GET: Self = Self("GET");
    pub const POST: Self = Self("POST");
    pub const ALL: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

    pub fn as_str(self) -> &'static str {
        self.0
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let known = Self::ALL.into_iter().find(|method| method.eq_ignore_ascii_case(text.trim()));
        known
            .map(Self)
            .ok_or_else(|| Error::invalid(format!("unknown method {}: use {}", quoted(text), Self::ALL.join(", "))))
    }
}
