//! The limits that the operator has given one tenant in place of the defaults.

use std::{collections::BTreeMap, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::error::{Detail, Error, Result, quoted, size};
use crate::resource::{Amount, Resource};

/// Far above any real limit, and low enough for Kubernetes and SQL to add up.
const MAX_LIMIT: u64 = 1 << 53;

/// A line of `/quota`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quota {
    Of(Resource),
    StoredBytes,
    Jobs,
    WaitingJobs,
}

/// By the quota's name, in the unit of [`Resource::parse`]. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnQuotas(BTreeMap<String, u64>);

impl Quota {
    pub fn all() -> impl Iterator<Item = Self> {
        Resource::ALL.map(Self::Of).into_iter().chain([Self::StoredBytes, Self::Jobs, Self::WaitingJobs])
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Of(resource) => resource.as_str(),
            Self::StoredBytes => "stored_bytes",
            Self::Jobs => "jobs",
            Self::WaitingJobs => "waiting_jobs",
        }
    }

    /// `functions` for `count/functions.fission.io`.
    pub fn short_name(self) -> &'static str {
        self.as_str().trim_start_matches("count/").trim_end_matches(".fission.io")
    }

    pub fn amount(self, number: u64) -> Amount {
        match self {
            Self::Of(resource) if !resource.is_count() => Amount::Quantity(resource.quantity(number)),
            _ => Amount::Count(number),
        }
    }

    pub fn exceeded(self, limit: u64) -> Error {
        let error = match self {
            Self::StoredBytes => Error::quota("stored bytes", size(limit) + ", of which a tenth is kept for history"),
            _ => Error::quota(self.as_str(), self.amount(limit)),
        };
        error.with(Detail::Quota(self.as_str(), self.amount(limit)))
    }

    /// A number is read as Kubernetes reads it, so for CPU it counts whole cores.
    pub fn read(self, amount: &Amount) -> Result<u64> {
        let (text, name) = (amount.to_string(), self.short_name());
        let invalid = |why: &str| Error::invalid(format!("the quota {name} cannot be {}: {why}", quoted(&text)));
        let resource = match self {
            Self::Of(resource) => resource,
            Self::StoredBytes => Resource::LimitsMemory,
            Self::Jobs | Self::WaitingJobs => Resource::Pods,
        };
        let limit = match resource {
            _ if resource.is_count() => text.trim().parse().map_err(|_| invalid("expected a whole number"))?,
            // Kubernetes would take 512m for half a byte.
            Resource::RequestsMemory | Resource::LimitsMemory if text.trim().ends_with('m') => {
                return Err(invalid("write megabytes as Mi"));
            }
            _ => resource.parse(text.trim()).map_err(|why| invalid(&why))?,
        };
        if limit > MAX_LIMIT { Err(invalid("it is too large")) } else { Ok(limit) }
    }
}

impl FromStr for Quota {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::all().find(|quota| name == quota.as_str() || name == quota.short_name()).ok_or_else(|| {
            let known = Self::all().map(Self::short_name).collect::<Vec<_>>().join(", ");
            Error::invalid(format!("unknown quota {}: use one of {known}", quoted(name)))
        })
    }
}

impl OwnQuotas {
    pub fn get(&self, quota: Quota) -> Option<u64> {
        self.0.get(quota.as_str()).copied()
    }

    /// `None` returns it to the default.
    pub fn set(&mut self, quota: Quota, limit: Option<u64>) {
        match limit {
            Some(limit) => self.0.insert(quota.as_str().into(), limit),
            None => self.0.remove(quota.as_str()),
        };
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
