//! Keeping an Environment as the settings say, and deleting an unused one without racing a create.
//!
//! A create makes its Function and then looks for the Environment again. A delete removes the Environment and then
//! looks for Functions again. However they interleave, one of the two sees the other's write, and restores it.

use fission_crds::Environment;

use super::api::{self, Cluster};
use super::{provision, users::Users};
use crate::error::Result;
use crate::translate::annotations::{self, PROVISIONED};

#[derive(Clone)]
pub struct Environments {
    pub cluster: Cluster,
    pub users: Users,
}

impl Environments {
    /// Creates it, or replaces one that we made under other settings. Returns whether there was none.
    pub async fn ensure(&self, namespace: &str, wanted: &Environment) -> Result<bool> {
        let (environments, mut wanted) = (self.cluster.of::<Environment>(namespace), wanted.clone());
        // The stored spec cannot be compared with ours, since Fission's webhook rewrites it.
        PROVISIONED.set(&mut wanted.metadata, Some(provision::digest(&wanted.spec)));
        let Some(found) = environments.meta(api::name(&wanted.metadata)).await? else {
            environments.ensure(&wanted).await?;
            return Ok(true);
        };
        if annotations::is_managed(&found) && PROVISIONED.get(&found) != PROVISIONED.get(&wanted.metadata) {
            wanted.metadata.resource_version = found.resource_version;
            environments.replace(&wanted).await?;
        }
        Ok(false)
    }

    pub async fn delete_if_unused(&self, namespace: &str, name: &str) -> Result<()> {
        if !api::is_valid_name(name) || self.users.has_environment(namespace, name).await? {
            return Ok(());
        }
        let environments = self.cluster.of::<Environment>(namespace);
        let found = environments.get::<Environment>(name).await?;
        let Some(found) = found.filter(|found| annotations::is_managed(&found.metadata)) else { return Ok(()) };
        environments.delete(&found.metadata).await?;
        if self.users.has_environment(namespace, name).await? {
            let metadata = annotations::managed(namespace, name, None);
            self.ensure(namespace, &Environment { metadata, spec: found.spec, status: None }).await?;
        }
        Ok(())
    }
}
