//! Letting go of an Environment without racing a create.
//!
//! A create makes its Function and then looks for the Environment again. A release deletes the Environment and then
//! looks for Functions again. However they interleave, one of the two sees the other's write, and restores it.

use fission_crds::{Environment, Function};

use super::{FissionEngine, objects};
use crate::engine::Kind;
use crate::error::Result;
use crate::translate::marks;

impl FissionEngine {
    pub(super) async fn release(&self, namespace: &str, name: &str) -> Result<()> {
        if !objects::is_name(name) || self.is_used(namespace, name).await? {
            return Ok(());
        }
        let environments = self.cluster.of::<Environment>(namespace);
        let found = environments.get::<Environment>(name).await?;
        let Some(found) = found.filter(|found| marks::is_managed(&found.metadata)) else { return Ok(()) };
        environments.delete(&found.metadata).await?;
        if self.is_used(namespace, name).await? {
            let metadata = marks::managed(namespace, name, None);
            environments.ensure(&Environment { metadata, spec: found.spec, status: None }).await?;
        }
        Ok(())
    }

    async fn is_used(&self, namespace: &str, environment: &str) -> Result<bool> {
        let functions = self.cluster.of::<Function>(namespace).list::<Function>("").await?;
        Ok(functions.iter().any(|function| objects::uses(function, Kind::Environment, environment)))
    }
}
