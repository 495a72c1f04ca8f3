//! The five languages.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumCount, EnumMessage, IntoStaticStr, VariantArray};

use crate::error::{Error, quoted};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    Display,
    EnumCount,
    EnumMessage,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Language {
    #[strum(to_string = "nodejs", serialize = "node")]
    Nodejs,
    Python,
    #[strum(to_string = "go", serialize = "golang")]
    Go,
    Php,
    Ruby,
}

impl Language {
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The extensions of its source files, the usual one first.
    pub fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Nodejs => &["js", "mjs", "cjs", "ts", "mts", "cts", "tsx"],
            Self::Python => &["py"],
            Self::Go => &["go"],
            Self::Php => &["php"],
            Self::Ruby => &["rb"],
        }
    }

    /// The default name of a function's file.
    pub fn main_file(self) -> String {
        format!("main.{}", self.extensions()[0])
    }

    pub fn of_file(path: &str) -> Option<Self> {
        // By its whole name, since `.ru` also marks Russian text.
        if path.rsplit('/').next() == Some("config.ru") {
            return Some(Self::Ruby);
        }
        let (stem, extension) = path.rsplit_once('.')?;
        // Declarations have no code.
        if stem.ends_with(".d") && extension.ends_with("ts") {
            return None;
        }
        Self::ALL.into_iter().find(|language| language.extensions().contains(&extension))
    }

    pub fn is_typescript(path: &str) -> bool {
        Self::of_file(path) == Some(Self::Nodejs) && !path.ends_with("js")
    }

    /// Where in a project its dependencies are installed. Go's are compiled into its program.
    pub fn dependency_folder(self) -> Option<&'static str> {
        match self {
            Self::Nodejs => Some("node_modules"),
            Self::Python => Some(".venv"),
            Self::Php => Some("vendor"),
            Self::Ruby => Some("vendor/bundle"),
            Self::Go => None,
        }
    }

    /// Whether a path lies in that folder.
    pub fn is_dependency(self, path: &str) -> bool {
        self.dependency_folder().and_then(|folder| path.strip_prefix(folder)).is_some_and(|rest| rest.starts_with('/'))
    }

    /// The start of an interpreter's version that native packages are built for: `3.11` of `3.11.7`, and `22` for Node.
    pub fn abi(self, version: &str) -> &str {
        let dots = usize::from(self != Self::Nodejs);
        version.match_indices('.').nth(dots).map_or(version, |(end, _)| &version[..end])
    }

    /// `MAIN.PY` gives `MAIN.py`.
    pub fn lower_case_extension(path: &str) -> String {
        match path.rsplit_once('.') {
            Some((stem, extension)) => format!("{stem}.{}", extension.to_ascii_lowercase()),
            None => path.into(),
        }
    }

    /// The name that the API gives its Environment.
    pub fn environment(self) -> String {
        format!("{self}-env")
    }

    /// The language in an Environment's name or image, such as `python-env` or `ghcr.io/fission/node-env-22`.
    pub fn of_environment(name: &str) -> Option<Self> {
        name.rsplit('/').next()?.split(|c: char| !c.is_ascii_alphabetic()).find_map(|word| word.parse().ok())
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_alias = |name: &&str| name.eq_ignore_ascii_case(text.trim());
        Self::ALL.into_iter().find(|language| language.get_serializations().iter().any(is_alias)).ok_or_else(|| {
            Error::invalid(format!("unsupported language {}: use nodejs, python, go, php or ruby", quoted(text)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_language_has_aliases_and_one_name() {
        for (text, name) in [(" Node ", "nodejs"), ("nodejs", "nodejs"), ("GOLANG", "go"), ("go", "go"), ("PHP", "php")]
        {
            let language: Language = text.parse().unwrap();
            assert_eq!((language.as_str(), &*language.to_string()), (name, name));
        }
    }
}
