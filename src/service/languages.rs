//! Which language a function or an Environment is for, where nobody has told us.

use super::Service;
use crate::auth::Tenant;
use crate::error::{Error, Result, quoted};
use crate::model::Language;
use crate::translate::FunctionView;

impl Service {
    /// A function that someone else made may tell its language only through its Environment's image.
    pub(super) async fn language_of(&self, tenant: &Tenant, function: &FunctionView) -> Result<Language> {
        match function.language {
            Some(language) => Ok(language),
            None => self.environment_language(tenant, &function.object.spec.environment.name).await,
        }
    }

    pub async fn environment_language(&self, tenant: &Tenant, name: &str) -> Result<Language> {
        if let Some(language) = Language::ALL.into_iter().find(|language| language.environment() == name) {
            return Ok(language);
        }
        let environments = self.engine.objects.read_all::<fission_crds::Environment>(tenant).await?;
        let image = environments
            .iter()
            .find(|found| found.metadata.name.as_deref() == Some(name))
            .map(|found| &found.spec.runtime.image);
        image.and_then(|image| Language::of_environment(image)).or_else(|| Language::of_environment(name)).ok_or_else(
            || Error::invalid(format!("the environment {} is not for nodejs, python, go, php or ruby", quoted(name))),
        )
    }
}
