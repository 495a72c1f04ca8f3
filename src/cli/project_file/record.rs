//! What a project keeps on the server, as JSON in each function's `project`. A fresh checkout needs nothing else to tell
//! what is its own, and what is unchanged.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::wire::FunctionDetail;

/// A stored format.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub(super) name: String,
    pub(super) environment: Option<String>,
    /// A digest of the Git remote and the file's path in it, which tells two projects of one name apart.
    pub(super) remote: Option<String>,
    /// A [`stamp`]; empty while a deploy is under way.
    pub(super) code: String,
    /// The names that the file lists or once listed, which `--prune` may delete. So are `schedules`.
    pub(super) secrets: BTreeSet<String>,
    pub(super) schedules: BTreeSet<String>,
}

impl Record {
    pub fn of(function: &FunctionDetail) -> Option<Self> {
        serde_json::from_str(&function.settings.project).ok()
    }

    /// Whether both are of one project and one environment.
    pub(super) fn has_owner_of(&self, other: &Self) -> bool {
        (&self.name, &self.environment) == (&other.name, &other.environment) && !self.has_other_remote_than(other)
    }

    pub(super) fn has_other_remote_than(&self, other: &Self) -> bool {
        self.remote.is_some() && other.remote.is_some() && self.remote != other.remote
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// Its owner, in words.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.environment {
            Some(environment) => write!(f, "the environment {environment} of the project {}", self.name),
            None => write!(f, "the project {}", self.name),
        }
    }
}

/// Ties code to the version that is active, so that a rollback or an edit in the web console counts as a change.
/// A stamp `of_candidate` becomes the active version's when that is promoted.
pub(super) fn stamp(fingerprint: &str, function: &FunctionDetail, of_candidate: bool) -> String {
    let candidate = function.candidate.as_ref().filter(|_| of_candidate).map(|candidate| &*candidate.version);
    let version = candidate.or(function.version.as_deref()).unwrap_or_default();
    hex::encode(&Sha256::digest(format!("{fingerprint} {} {version}", function.id))[..16])
}
