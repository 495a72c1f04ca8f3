//! Which version a call runs: the active one or the candidate.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::callable::{Callable, Choice};
use super::route_cache::{Freshness, RouteCache};
use crate::error::{Error, Result, quoted};

impl Callable {
    /// For a call of its route. Those with one `affinity` go to one side, on every replica and for every function, and
    /// stay with the candidate as its share grows.
    pub fn by_share(self: Arc<Self>, affinity: Option<&[u8]>) -> Arc<Self> {
        let point = || match affinity {
            Some(text) => u32::from_be_bytes(*Sha256::digest(text).first_chunk().expect("a digest has 32 bytes")),
            None => rand::random(),
        };
        match &self.candidate {
            Some((percent, candidate)) if point() % 100 < *percent => candidate.clone(),
            _ => self,
        }
    }

    fn by_number(&self, number: u32) -> Result<Arc<Self>> {
        let candidate = self.candidate.as_ref().map(|(_, candidate)| &**candidate);
        let Some(found) = [Some(self), candidate].into_iter().flatten().find(|it| it.version == Some(number)) else {
            let named = |version: Option<u32>| version.map_or("none".into(), |number| number.to_string());
            return Err(Error::invalid(format!(
                "version {number} of {} does not run. A call can name the active version ({}) or the candidate ({})",
                quoted(&self.name),
                named(self.version),
                named(candidate.and_then(|candidate| candidate.version)),
            )));
        };
        let mut found = found.clone();
        found.choice = Choice::Number(number);
        Ok(Arc::new(found))
    }
}

impl RouteCache {
    /// For a caller who names the version. A miss reads the store once, since another replica may just have changed it.
    pub async fn version(&self, function: &Callable, number: u32) -> Result<Arc<Callable>> {
        match function.by_number(number) {
            Err(_) => self.active(function, Freshness::Current).await?.by_number(number),
            found => found,
        }
    }

    /// What a call that was aimed at `function` runs now.
    pub(super) async fn read_again(&self, function: &Callable, freshness: Freshness) -> Result<Arc<Callable>> {
        let active = self.active(function, freshness).await?;
        match (function.choice, &active.candidate) {
            (Choice::Number(number), _) => active.by_number(number),
            (Choice::Share, Some((1.., candidate))) if candidate.version == function.version => Ok(candidate.clone()),
            _ => Ok(active),
        }
    }

    async fn active(&self, function: &Callable, freshness: Freshness) -> Result<Arc<Callable>> {
        let found = self.function_by_id(&function.tenant, function.id, freshness).await?;
        found.ok_or_else(|| Error::not_found("function", &function.name))
    }
}
