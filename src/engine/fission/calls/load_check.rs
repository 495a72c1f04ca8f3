//! The objects of a load check. Fission loads only a Function's code, so there is one for the purpose, which nobody sees.

use std::sync::Arc;

use fission_crds::{Archive, Function};
use kube::core::ObjectMeta;

use crate::engine::Target;
use crate::engine::fission::api::{self, Cluster};
use crate::engine::fission::{cache::WatchCache, create::Creator, environments::Environments, pods::Pods};
use crate::error::{Error, Result};
use crate::translate::{FunctionView, LoadCheckObjects, PodSettings, WorkerConfig};

pub struct CheckObjects {
    pub cluster: Cluster,
    pub pod_settings: Arc<PodSettings>,
    pub cache: Arc<WatchCache>,
    pub creator: Arc<Creator>,
    pub environments: Environments,
}

impl CheckObjects {
    /// Makes them, runs `load`, and deletes them. The sweep deletes what a crash leaves.
    pub async fn with_function(
        &self,
        namespace: &str,
        function: &FunctionView,
        archive: &Archive,
        config: &WorkerConfig,
        load: impl AsyncFnOnce(Target) -> Result<()>,
    ) -> Result<()> {
        let id = uuid::Uuid::new_v4();
        let name = format!("check-{}", &id.simple().to_string()[..12]);
        let objects = self.pod_settings.load_check(namespace, &name, function, archive, config)?;
        let LoadCheckObjects { function, dependents, environment } = objects;
        self.cache.to_sweep.add(namespace);
        let created = self.creator.create(namespace, &mut function.object.clone().into()).await?;
        let loaded = async {
            if let Some(environment) = &environment {
                self.environments.ensure(namespace, environment).await?;
            }
            for mut object in dependents {
                object.meta_mut().owner_references = Some(vec![api::owner::<Function>(&created)]);
                self.creator.create(namespace, &mut object).await?;
            }
            // As stored, since the cluster may have dropped `spec.streaming`.
            let stored = self.cluster.of::<Function>(namespace).get(&name).await?;
            let target = stored.and_then(|object| Target::of(&FunctionView { object, ..function }));
            let target = target.ok_or_else(|| Error::internal("a load check has no Function"))?;
            load(Target { id, concurrency: 1, ..target }).await
        };
        let loaded = loaded.await;
        let unused =
            environment.as_ref().filter(|_| loaded.is_err()).map(|environment| api::name(&environment.metadata));
        if let Err(error) = self.delete(namespace, &created, unused).await {
            tracing::warn!(namespace, %error, "leaving a load check's objects to the sweep");
        }
        loaded
    }

    async fn delete(&self, namespace: &str, function: &ObjectMeta, environment: Option<&str>) -> Result<()> {
        self.cluster.of::<Function>(namespace).delete(function).await?;
        Pods::of(&self.cluster, namespace).drain_deleted(function).await?;
        match environment {
            Some(name) => self.environments.delete_if_unused(namespace, name).await,
            None => Ok(()),
        }
    }
}
