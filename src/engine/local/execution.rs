//! The local engine's builds and calls, which its runner makes.

use std::sync::Arc;

use async_trait::async_trait;
use fission_crds::Archive;

use super::runner::{FunctionCode, Runner};
use super::store::ObjectTable;
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::{Body, Build, Builder, Call, Invoker, Loaded, Response, Target};
use crate::error::{Error, Result};
use crate::model::Language;
use crate::translate::{FunctionView, WorkerConfig};

pub struct Execution {
    pub runner: Option<Arc<Runner>>,
    pub objects: Arc<ObjectTable>,
}

impl Execution {
    fn runner(&self) -> Result<&Runner> {
        self.runner.as_deref().ok_or_else(|| Error::internal("an operator's command cannot run functions"))
    }
}

#[async_trait]
impl Builder for Execution {
    fn runtime_version(&self, language: Language) -> Result<String> {
        self.runner()?.runtime_version(language)
    }

    async fn build(&self, tenant: &Tenant, build: Build) -> Result<Bundle> {
        self.runner()?.build(tenant, build).await
    }
}

#[async_trait]
impl Invoker for Execution {
    async fn call(&self, tenant: &Tenant, target: &Target, call: &mut Call) -> Result<Option<Response<Body>>> {
        self.runner()?.call(tenant, target, call).await
    }

    async fn drain(&self) {
        if let Some(runner) = &self.runner {
            runner.drain().await;
        }
    }

    fn takes_uploads(&self) -> bool {
        true
    }

    fn runs_old_programs(&self) -> bool {
        false
    }

    fn keeps_waiting(&self, tenant: &Tenant, function: &str) -> bool {
        self.runner.as_ref().is_some_and(|runner| runner.keeps_waiting(tenant, function))
    }

    async fn load(
        &self,
        tenant: &Tenant,
        function: &FunctionView,
        archive: &Archive,
        config: &WorkerConfig,
    ) -> Result<Option<Box<dyn Loaded>>> {
        let target = Target::of(function).ok_or_else(|| Error::no_code(&function.name))?;
        let code = FunctionCode { bundle: self.objects.open(tenant, archive).await?, config: config.clone() };
        self.runner()?.load(tenant, &target, code).await.map(Some)
    }
}
