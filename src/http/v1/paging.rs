//! `?limit=` and `?before=`, for lists that run from the newest to the oldest.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use utoipa::IntoParams;
use uuid::Uuid;

use crate::error::{Error, Result, quoted};
use crate::model::input;
use crate::records::Page;

pub(super) const DEFAULT_LIMIT: u32 = 100;
pub(super) const MAX_LIMIT: u32 = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most items to return, up to 1000.
    #[serde(default, deserialize_with = "limit")]
    pub(super) limit: Option<u32>,
    /// The last item of the page before: its id, its name or its version.
    #[serde(default, deserialize_with = "input::text")]
    pub(super) before: Option<String>,
}

pub(super) fn limit<'de, D: serde::Deserializer<'de>>(text: D) -> Result<Option<u32>, D::Error> {
    input::positive(text).map_err(|error| serde::de::Error::custom(format!("limit: {error}")))
}

impl Paging {
    pub fn page(self) -> Page {
        self.page_of_at_most(MAX_LIMIT)
    }

    pub fn page_of_at_most(self, max: u32) -> Page {
        Page { limit: self.limit.unwrap_or(DEFAULT_LIMIT).min(max), before: self.before }
    }

    /// A page of a list that a quota keeps short, so that with no limit it is whole.
    pub fn paginate<T>(&self, mut items: Vec<T>, key: impl Fn(&T) -> (DateTime<Utc>, &str, Uuid)) -> Result<Vec<T>> {
        items.sort_by(|a, b| key(b).cmp(&key(a)));
        if let Some(before) = &self.before {
            let position = items.iter().map(&key).position(|(_, name, id)| name == before || before.parse() == Ok(id));
            let unknown =
                || Error::invalid(format!("before must be a name or id from this list, not {}", quoted(before)));
            items.drain(..=position.ok_or_else(unknown)?);
        }
        items.truncate(self.limit.map_or(usize::MAX, |limit| limit as usize));
        Ok(items)
    }
}
