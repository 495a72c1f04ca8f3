//! The five languages.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::error::{Error, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Nodejs,
    Python,
    Go,
    Php,
    Ruby,
}

impl Language {
    pub const ALL: [Self; 5] = [Self::Nodejs, Self::Python, Self::Go, Self::Php, Self::Ruby];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nodejs => "nodejs",
            Self::Python => "python",
            Self::Go => "go",
            Self::Php => "php",
            Self::Ruby => "ruby",
        }
    }

    /// The endings of its source files, the usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Nodejs => &["js", "mjs", "cjs"],
            Self::Python => &["py"],
            Self::Go => &["go"],
            Self::Php => &["php"],
            Self::Ruby => &["rb"],
        }
    }

    /// The name of a function's file where nothing else names it.
    pub fn main_file(self) -> String {
        format!("main.{}", self.extensions()[0])
    }

    pub fn of_file(path: &str) -> Option<Self> {
        let (_, extension) = path.rsplit_once('.')?;
        Self::ALL.into_iter().find(|language| language.extensions().contains(&extension))
    }

    /// `MAIN.PY` gives `MAIN.py`.
    pub fn lower_case_ending(path: &str) -> String {
        match path.rsplit_once('.') {
            Some((stem, ending)) => format!("{stem}.{}", ending.to_ascii_lowercase()),
            None => path.into(),
        }
    }

    /// The name of the Environment that runs it.
    pub fn environment(self) -> String {
        format!("{self}-env")
    }

    /// The language that an Environment's name or image speaks of, such as `python-env` or `ghcr.io/fission/node-env-22`.
    pub fn of_environment(name: &str) -> Option<Self> {
        name.rsplit('/').next()?.split(|c: char| !c.is_ascii_alphabetic()).find_map(|word| word.parse().ok())
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "nodejs" | "node" => Ok(Self::Nodejs),
            "python" => Ok(Self::Python),
            "go" | "golang" => Ok(Self::Go),
            "php" => Ok(Self::Php),
            "ruby" => Ok(Self::Ruby),
            _ => Err(Error::invalid(format!(
                "unsupported language {}: use nodejs, python, go, php or ruby",
                quoted(text)
            ))),
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
