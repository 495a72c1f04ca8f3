//! Which Functions name a Package or an Environment. The watch suggests them, and the API confirms each.

use std::sync::Arc;

use fission_crds::Function;

use super::api::{Cluster, Objects};
use super::{cache::WatchCache, labels, lifecycle};
use crate::error::Result;
use crate::translate::Kind;
use crate::translate::annotations::{MANAGED_BY, MANAGER, POOL};

/// The watch may not know yet that the first few have been deleted.
const MAX_SUGGESTIONS: usize = 4;

#[derive(Clone)]
pub struct Users {
    pub cluster: Cluster,
    pub cache: Arc<WatchCache>,
}

impl Users {
    /// Only someone else makes two Functions share one. If both carry our label, it is the watch that tells.
    pub async fn of_package(&self, namespace: &str, package: &str) -> Result<Vec<Function>> {
        let functions = self.functions(namespace);
        let mut found: Vec<Function> = match self.cache.functions_naming(namespace, Kind::Package, package) {
            None => functions.list("").await?,
            Some(names) => {
                let mut found: Vec<Function> = functions.list(&format!("{MANAGED_BY}!={MANAGER}")).await?;
                for name in names {
                    if !found.iter().any(|function| function.metadata.name.as_deref() == Some(&name)) {
                        found.extend(functions.get(&name).await?);
                    }
                }
                found
            }
        };
        found.retain(|function| lifecycle::uses(function, Kind::Package, package));
        Ok(found)
    }

    /// A no is never from memory.
    pub async fn has_environment(&self, namespace: &str, environment: &str) -> Result<bool> {
        let functions = self.functions(namespace);
        let uses = |function: &Function| lifecycle::uses(function, Kind::Environment, environment);
        let suggested = self.cache.functions_naming(namespace, Kind::Environment, environment);
        for name in suggested.iter().flatten().take(MAX_SUGGESTIONS) {
            if functions.get(name).await?.as_ref().is_some_and(uses) {
                return Ok(true);
            }
        }
        // A label is wrong once someone else has changed the Function's Environment, which only the watch tells.
        if !labels::is_value(environment) || suggested.is_none_or(|names| names.len() > MAX_SUGGESTIONS) {
            return Ok(functions.list("").await?.iter().any(uses));
        }
        // In this order, since one may get the label in between.
        Ok(functions.list(&format!("!{POOL}")).await?.iter().any(uses)
            || functions.list(&format!("{POOL}={environment}")).await?.iter().any(uses))
    }

    fn functions(&self, namespace: &str) -> Objects {
        self.cluster.of::<Function>(namespace)
    }
}
