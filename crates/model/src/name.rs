//! Names of functions, triggers and jobs.

use std::{fmt, str::FromStr};

use crate::error::{Error, quoted};

/// Kubernetes allows 63 characters, and a function's route is named `<name>-route`.
pub type FunctionName = Name<57>;
pub type ObjectName = Name<63>;

/// A DNS label of at most `MAX` characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name<const MAX: usize>(String);

impl<const MAX: usize> Name<MAX> {
    /// `<stem>-<suffix>`, with the stem shortened to fit.
    pub fn derived(stem: &str, suffix: &str) -> Self {
        let stem = &stem[..stem.floor_char_boundary(MAX - suffix.len() - 1)];
        Self(format!("{}-{suffix}", stem.trim_end_matches('-')))
    }

    /// For an object that was created without a name.
    pub fn random(stem: &str) -> Self {
        Self::derived(stem, &hex::encode(rand::random::<[u8; 4]>()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<const MAX: usize> FromStr for Name<MAX> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let reason = if !text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
            "may have only lower-case letters, digits and \"-\"".into()
        } else if text.is_empty() || text.starts_with('-') || text.ends_with('-') {
            "must start and end with a letter or a digit".into()
        } else if text.len() > MAX {
            format!("is {} characters long; the most is {MAX}", text.len())
        } else {
            return Ok(Self(text.into()));
        };
        Err(Error::invalid(format!("the name {} {reason}", quoted(text))))
    }
}

impl<const MAX: usize> fmt::Display for Name<MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// ASCII letters, digits and `_`, with no digit first.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dns_labels_are_names() {
        for good in ["a", "0", "my-fn-2", &"a".repeat(57)] {
            assert_eq!(good.parse::<FunctionName>().unwrap().as_str(), good);
        }
        for bad in ["", "-a", "a-", "A", "a_b", "a.b", "a b", "я", &"a".repeat(58)] {
            assert!(bad.parse::<FunctionName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_derived_name_keeps_its_suffix_and_fits() {
        assert_eq!(ObjectName::derived("hello", "pkg").as_str(), "hello-pkg");
        assert_eq!(
            ObjectName::derived(&"a".repeat(57), "pkg-abcdef").as_str(),
            format!("{}-pkg-abcdef", "a".repeat(52))
        );
    }
}
