//! The languages: which version of each runs here, which one a function is in, and linting their code.

use std::sync::Arc;

use crate::auth::Tenant;
use crate::code::Bundle;
use crate::engine::{Builder, ObjectStore};
use crate::error::{Error, Result, quoted};
use crate::lint::{LintReport, Linter};
use crate::model::{HandlerStyle, Language};
use crate::translate::FunctionView;

pub struct Languages {
    objects: Arc<dyn ObjectStore>,
    builder: Arc<dyn Builder>,
    linter: Linter,
}

impl Languages {
    pub(super) fn new(objects: Arc<dyn ObjectStore>, builder: Arc<dyn Builder>) -> Arc<Self> {
        Arc::new(Self { objects, builder, linter: Linter::default() })
    }

    /// The version that functions get, such as `3.11.7`. The error says what to install.
    pub fn runtime_version(&self, language: Language) -> Result<String> {
        self.builder.runtime_version(language)
    }

    /// Python is held to the syntax of the version that functions get.
    pub async fn lint(
        &self,
        files: Bundle,
        entrypoint: Option<String>,
        style: Option<HandlerStyle>,
        language: Option<Language>,
    ) -> Result<LintReport> {
        self.linter.lint(files, entrypoint, style, language, self.runtime_version(Language::Python).ok()).await
    }

    /// The project with JavaScript in its TypeScript files. Fails if the file `entry` does not compile.
    pub(super) async fn compile_typescript(&self, project: Bundle, entry: &str) -> Result<Bundle> {
        self.linter.compile_typescript(project, entry).await
    }

    /// A function that another tool made may show its language only through its Environment's image.
    pub(super) async fn of_function(&self, tenant: &Tenant, function: &FunctionView) -> Result<Language> {
        match function.language {
            Some(language) => Ok(language),
            None => self.of_environment(tenant, &function.object.spec.environment.name).await,
        }
    }

    /// Whether someone else made an Environment of this name, and it does not stand for one of ours.
    pub(super) async fn is_foreign_environment(&self, tenant: &Tenant, name: &str) -> Result<bool> {
        if Language::ALL.into_iter().any(|language| language.environment() == name) {
            return Ok(false);
        }
        let found = self.objects.read::<fission_crds::Environment>(tenant, name).await?;
        Ok(found.is_some_and(|found| !crate::translate::annotations::is_managed(&found.metadata)))
    }

    pub async fn of_environment(&self, tenant: &Tenant, name: &str) -> Result<Language> {
        if let Some(language) = Language::ALL.into_iter().find(|language| language.environment() == name) {
            return Ok(language);
        }
        let environments = self.objects.read_all::<fission_crds::Environment>(tenant).await?;
        let image = environments
            .iter()
            .find(|found| found.metadata.name.as_deref() == Some(name))
            .map(|found| &found.spec.runtime.image);
        image.and_then(|image| Language::of_environment(image)).or_else(|| Language::of_environment(name)).ok_or_else(
            || Error::invalid(format!("the environment {} is not for nodejs, python, go, php or ruby", quoted(name))),
        )
    }
}
