//! Telling the user what a deploy leaves out, and how to send it.

use std::collections::{BTreeMap, BTreeSet};

use crate::cli::output;

/// Has the syntax of `.gitignore`, and overrides it.
pub const IGNORE_FILE: &str = ".consoleignore";
/// For each reason, unless all are asked for.
const MAX_NAMES_SHOWN: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Hidden,
    Ignored,
    PrivateKey,
    Variables,
    Tokens,
    UsersRegistry,
    Export,
    Installed,
    NotAFile,
}

impl Reason {
    fn label(self) -> &'static str {
        match self {
            Self::Hidden => "hidden",
            Self::Ignored => "ignored",
            Self::PrivateKey => "private keys",
            Self::Variables => "they hold the values of variables",
            Self::Tokens => "only the tokens and passwords",
            Self::UsersRegistry => {
                "its default registry; the server uses its own unless the project's .npmrc names one"
            }
            Self::Export => "exports",
            Self::Installed => "the server installs dependencies",
            Self::NotAFile => "neither files nor links that stay in this folder",
        }
    }

    fn can_be_sent(self) -> bool {
        !matches!(self, Self::Installed | Self::NotAFile | Self::UsersRegistry | Self::Variables)
    }
}

#[derive(Default)]
pub struct Excluded(BTreeMap<Reason, BTreeSet<String>>);

impl Excluded {
    pub(super) fn add(&mut self, reason: Reason, name: String) {
        self.0.entry(reason).or_default().insert(name);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn report(&self, all: bool) {
        for (reason, names) in &self.0 {
            let shown: Vec<_> =
                names.iter().map(String::as_str).take(if all { names.len() } else { MAX_NAMES_SHOWN }).collect();
            let rest = match names.len() - shown.len() {
                0 => String::new(),
                more => format!(", and {more} more that `fission-console lint --files` lists"),
            };
            output::note(format!("Left out ({}): {}{rest}", reason.label(), shown.join(", ")));
        }
        if let Some(name) = self.0.iter().find(|(reason, _)| reason.can_be_sent()).and_then(|(_, names)| names.first())
        {
            output::note(format!("To send one, add a line such as !/{name} to {IGNORE_FILE} in the deployed folder."));
        }
    }
}
