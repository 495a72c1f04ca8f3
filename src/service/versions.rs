//! A function's stored versions: which one a rollback returns to, and which may be deleted.

use uuid::Uuid;

use super::Service;
use crate::auth::Tenant;
use crate::error::{Error, Result};
use crate::records::{StoredVersion, Version, VersionStatus};
use crate::translate::FunctionView;

/// One state of a function, with its versions, newest first.
pub(super) struct Versions<'a> {
    function: &'a FunctionView,
    stored: Vec<&'a StoredVersion>,
}

impl<'a> Versions<'a> {
    pub fn of(function: &'a FunctionView, stored: &'a [StoredVersion]) -> Self {
        Self { function, stored: stored.iter().filter(|stored| stored.function == function.id).collect() }
    }

    pub fn get(&self, number: u32) -> Option<&'a Version> {
        self.stored.iter().map(|stored| &stored.version).find(|version| version.number == number)
    }

    /// Where a rollback goes: the last other code that served, and was not rolled back from.
    pub fn before(&self, pending: Option<&Version>) -> Option<&'a Version> {
        match pending {
            Some(upload) if !self.is_active_code(upload) => self.active(),
            _ => self.earlier().into_iter().rfind(|version| !self.is_active_code(version)),
        }
    }

    /// What a rollback may return to once a new version is active.
    pub fn earlier_than_new(&self) -> Vec<u32> {
        self.earlier().into_iter().chain(self.active()).map(|version| version.number).collect()
    }

    /// The same once this stored version is. To go back is to roll back from the active code and all in between.
    pub fn earlier_than(&self, number: u32) -> Vec<u32> {
        let earlier = self.earlier();
        let position = earlier.iter().position(|version| version.number == number);
        let has_served = self.stored.iter().any(|stored| stored.version.number == number && stored.has_served);
        let goes_back = position.is_some() || (has_served && Some(number) < self.function.version);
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
        self.active()
            .is_some_and(|active| (&active.sha256, &active.entrypoint) == (&version.sha256, &version.entrypoint))
    }

    /// The last version that answered without failing, and the last other code than the active one that did.
    fn last_good(&self) -> [Option<u32>; 2] {
        [false, true].map(|only_other_code| {
            let good = self.stored.iter().filter(|stored| !(only_other_code && self.is_active_code(&stored.version)));
            good.filter_map(|stored| Some((stored.answered_at?, stored.version.number))).max().map(|(_, number)| number)
        })
    }

    fn may_delete(&self, stored: &StoredVersion) -> bool {
        let Version { number, status, .. } = stored.version;
        let is_needed = match status {
            VersionStatus::Building => true,
            VersionStatus::Failed => false,
            VersionStatus::Ready => {
                self.function.uploads.contains(&number)
                    || self.function.version == Some(number)
                    || self.last_good().contains(&Some(number))
            }
        };
        !is_needed && !stored.is_held
    }

    /// Those beyond the newest `kept`, except the one that a rollback returns to.
    fn surplus(&self, kept: usize) -> Vec<&'a StoredVersion> {
        let previous = self.before(None).map(|version| version.number);
        let old = self.stored.iter().copied().skip(kept);
        old.filter(|stored| self.may_delete(stored) && Some(stored.version.number) != previous).collect()
    }

    /// Those that give way to new code when the tenant's bytes run out.
    fn spare(&self) -> Vec<&'a StoredVersion> {
        let is_done_with = |stored: &StoredVersion| {
            stored.has_served
                || stored.version.status == VersionStatus::Failed
                || Some(stored.version.number) < self.function.version
        };
        self.stored.iter().copied().filter(|stored| self.may_delete(stored) && is_done_with(stored)).collect()
    }
}

impl Service {
    pub async fn version(&self, tenant: &Tenant, function: &FunctionView, number: u32) -> Result<Version> {
        self.records.version(tenant, function.id, number).await?.ok_or_else(|| no_such_version(number))
    }

    pub(super) async fn prune_versions(&self, tenant: &Tenant, function: &FunctionView) -> Result<()> {
        let kept = self.records.versions_kept();
        if self.records.count_versions(tenant, function.id).await? <= kept {
            return Ok(());
        }
        let stored = self.versions_to_judge(tenant, Some(function.id)).await?;
        let function = self.function(tenant, &function.name).await?;
        self.records.delete_versions(tenant, &Versions::of(&function, &stored).surplus(kept)).await
    }

    /// Deletes old versions, if the tenant's quota needs that to take zips of this size.
    pub(super) async fn make_room(&self, tenant: &Tenant, bytes: u64) -> Result<()> {
        // Source is stored as tar.gz, which may be a little larger.
        let shortfall = self.records.shortfall(tenant, bytes + bytes / 100 + 1024).await?;
        if shortfall == 0 {
            return Ok(());
        }
        let stored = self.versions_to_judge(tenant, None).await?;
        let functions = self.catalog(tenant).await?.functions;
        let spare = functions.iter().flat_map(|function| Versions::of(function, &stored).spare()).collect();
        self.records.evict_versions(tenant, shortfall, spare).await
    }

    /// Must be read before their functions are, so that a version which becomes active meanwhile is not deleted.
    async fn versions_to_judge(&self, tenant: &Tenant, function: Option<Uuid>) -> Result<Vec<StoredVersion>> {
        self.records.catch_up(tenant).await?;
        self.records.stored_versions(tenant, function).await
    }
}

pub(super) fn no_such_version(number: u32) -> Error {
    Error::not_found("version", &number.to_string())
}
