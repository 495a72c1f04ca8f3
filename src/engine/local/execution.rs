//! The local engine's builds and calls, which its runner makes.

use std::sync::Arc;

use async_trait::async_trait;

use super::runner::Runner;
use crate::auth::Tenant;
use crate::engine::{Build, Builder, Built, Call, Concurrency, Invoker, Run, Target};
use crate::error::{Error, Result};
use crate::model::Language;

pub struct Execution {
    pub runner: Option<Arc<Runner>>,
    pub concurrency: Concurrency,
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

    async fn build(&self, tenant: &Tenant, build: Build) -> Result<Built> {
        self.runner()?.build(tenant, build).await
    }
}

#[async_trait]
impl Invoker for Execution {
    async fn call(&self, tenant: &Tenant, target: &Target, call: &Call) -> Result<Run> {
        self.runner()?.call(tenant, target, call).await
    }

    fn concurrency(&self) -> Concurrency {
        self.concurrency
    }
}
