//! Uploads, which are acknowledged once they are stored and built afterwards. Meanwhile the old version serves.
//!
//! An upload is ordered among the function's changes by the write that lists it on the Function as accepted.

use serde::{Deserialize, Serialize};

use crate::records::{Version, VersionStatus};
use crate::translate::FunctionView;

/// `building` and `failed` speak of the latest upload; an active version serves all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FunctionStatus {
    Pending,
    Building,
    Active,
    Failed,
}

impl FunctionStatus {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// A function's uploads that were accepted and have not become active, in their order.
#[derive(Clone, Default)]
pub struct Uploads(pub(super) Vec<Version>);

impl Uploads {
    pub fn latest(&self) -> Option<&Version> {
        self.0.last()
    }

    /// The one that will be active once all are built.
    pub fn pending(&self) -> Option<&Version> {
        self.not_failed().next_back()
    }

    pub fn status(&self, function: &FunctionView) -> FunctionStatus {
        match self.latest().map(|upload| upload.status) {
            Some(VersionStatus::Failed) => FunctionStatus::Failed,
            Some(_) => FunctionStatus::Building,
            None if function.package.is_some() => FunctionStatus::Active,
            None => FunctionStatus::Pending,
        }
    }

    pub(super) fn not_failed(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.0.iter().filter(|upload| upload.status != VersionStatus::Failed)
    }
}
