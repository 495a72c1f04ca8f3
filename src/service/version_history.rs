//! The rules on a function's versions: which one a rollback returns to, and which may be deleted.

use crate::error::Error;
use crate::records::{StoredVersion, Version, VersionStatus};
use crate::translate::FunctionView;

/// One state of a function, with its versions, newest first.
pub(super) struct VersionHistory<'a> {
    function: &'a FunctionView,
    stored: Vec<&'a StoredVersion>,
}

impl<'a> VersionHistory<'a> {
    pub fn of(function: &'a FunctionView, stored: &'a [StoredVersion]) -> Self {
        Self { function, stored: stored.iter().filter(|stored| stored.function == function.id).collect() }
    }

    pub fn get(&self, number: u32) -> Option<&'a Version> {
        self.stored.iter().map(|stored| &stored.version).find(|version| version.number == number)
    }

    pub fn has_served(&self, number: u32) -> bool {
        self.stored.iter().any(|stored| stored.version.number == number && stored.has_served)
    }

    /// The last version that served other code than the active one, and was not rolled back from.
    pub fn rollback_target(&self, pending: Option<&Version>) -> Option<&'a Version> {
        match pending {
            Some(upload) if !self.is_active_code(upload) => self.active(),
            _ => self.earlier().into_iter().rfind(|version| !self.is_active_code(version)),
        }
    }

    /// What a rollback may return to once a new version is active.
    pub fn earlier_than_new(&self) -> Vec<u32> {
        self.earlier().into_iter().chain(self.active()).map(|version| version.number).collect()
    }

    /// The same once the stored version `number` is active. Activating an earlier version rolls back from the active
    /// code and from all versions in between.
    pub fn earlier_than(&self, number: u32) -> Vec<u32> {
        let earlier = self.earlier();
        let position = earlier.iter().position(|version| version.number == number);
        let goes_back = position.is_some() || (self.has_served(number) && Some(number) < self.function.version);
        if !goes_back && Some(number) != self.function.version {
            return self.earlier_than_new();
        }
        let is_rolled_back_from = |version: &Version| match position {
            _ if Some(number) == self.function.version => false,
            Some(_) => self.is_active_code(version),
            None => self.is_active_code(version) || version.number > number,
        };
        let before = earlier[..position.unwrap_or(earlier.len())].iter();
        before.filter(|version| !is_rolled_back_from(version)).map(|version| version.number).collect()
    }

    /// Those that served before the active one, oldest first.
    fn earlier(&self) -> Vec<&'a Version> {
        match &self.function.earlier_versions {
            Some(numbers) => numbers.iter().filter_map(|number| self.get(*number)).collect(),
            // Format 1 did not record them, so take those up to the last that is known to have answered.
            None => {
                let is_older = |stored: &&StoredVersion| {
                    stored.version.status == VersionStatus::Ready && Some(stored.version.number) < self.function.version
                };
                let older: Vec<_> = self.stored.iter().copied().filter(is_older).collect();
                let last = older.iter().position(|stored| stored.answered_at.is_some()).unwrap_or(0);
                older[last..].iter().rev().map(|stored| &stored.version).collect()
            }
        }
    }

    fn active(&self) -> Option<&'a Version> {
        self.get(self.function.version?)
    }

    fn is_active_code(&self, version: &Version) -> bool {
        let style = |version: &Version| self.function.style_of_version(version.handler_style);
        // A reinstall changes only the dependencies.
        let digest = |version: &Version| version.layer.as_ref().map(|layer| layer.digest.clone());
        let source = |version: &Version| version.source_digest.clone().unwrap_or_else(|| version.sha256.clone());
        self.active().is_some_and(|active| {
            (source(active), &active.entrypoint, style(active), digest(active), active.packaging)
                == (source(version), &version.entrypoint, style(version), digest(version), version.packaging)
        })
    }

    /// Of the versions that answered without failing: the last, the last with other code than the active one, and the
    /// last such that a rollback can return to. A candidate, or one that was removed, is never the third.
    fn last_good(&self) -> [Option<u32>; 3] {
        let last = |counts: &dyn Fn(&Version) -> bool| {
            let good = self.stored.iter().filter(|stored| counts(&stored.version));
            good.filter_map(|stored| Some((stored.answered_at?, stored.version.number))).max().map(|(_, number)| number)
        };
        let earlier = self.earlier();
        let is_earlier = |version: &Version| earlier.iter().any(|it| it.number == version.number);
        [
            last(&|_| true),
            last(&|version| !self.is_active_code(version)),
            last(&|version| !self.is_active_code(version) && is_earlier(version)),
        ]
    }

    fn may_delete(&self, stored: &StoredVersion) -> bool {
        let Version { number, status, .. } = stored.version;
        let is_needed = match status {
            VersionStatus::Building => !stored.is_abandoned(),
            VersionStatus::Failed => false,
            VersionStatus::Ready => {
                self.function.uploads.contains(&number)
                    || self.function.version == Some(number)
                    || self.function.is_candidate(number)
                    || self.last_good().contains(&Some(number))
            }
        };
        !is_needed && !stored.is_held
    }

    /// Those beyond the newest `kept`, except the one that a rollback returns to.
    pub fn surplus(&self, kept: usize) -> Vec<&'a StoredVersion> {
        let previous = self.rollback_target(None).map(|version| version.number);
        let old = self.stored.iter().copied().skip(kept);
        old.filter(|stored| self.may_delete(stored) && Some(stored.version.number) != previous).collect()
    }

    /// Those that may be deleted to fit new code into the tenant's quota.
    pub fn evictable(&self) -> Vec<&'a StoredVersion> {
        let is_obsolete = |stored: &StoredVersion| {
            stored.has_served
                || stored.version.status == VersionStatus::Failed
                || Some(stored.version.number) < self.function.version
        };
        self.stored.iter().copied().filter(|stored| self.may_delete(stored) && is_obsolete(stored)).collect()
    }
}

pub(super) fn no_such_version(number: u32) -> Error {
    Error::not_found("version", &number.to_string())
}
