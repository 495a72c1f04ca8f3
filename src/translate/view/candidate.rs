//! A function's candidate, as the annotation on its Function describes it.

use fission_crds::{Environment, Function, PackageRef, Reference};
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::FunctionView;
use crate::auth::Tenant;
use crate::model::{HandlerStyle, Packaging};
use crate::translate::PodSettings;
use crate::translate::annotations::{self, CANDIDATE, REVISION};

#[derive(Clone, Debug)]
pub struct Candidate {
    pub version: u32,
    /// Its share of the route's calls.
    pub percent: u32,
    /// The function as it runs this version. Its `object` has the second Function's name.
    pub function: FunctionView,
    pub(in crate::translate) record: Record,
}

/// The annotation's value: all in which the candidate differs from the active version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    pub percent: u32,
    /// Of its Function and of its Secret.
    pub name: String,
    pub package: String,
    pub entrypoint: String,
    pub handler_style: HandlerStyle,
    pub file: String,
    pub symbol: String,
    pub named_export: bool,
    pub layer: Option<String>,
    pub image: Option<String>,
    pub build_format: u32,
    pub built_for: Option<String>,
}

impl Candidate {
    pub(super) fn read(tenant: &Tenant, pod_settings: &PodSettings, owner: &Function) -> Option<Box<Self>> {
        let record = Record::read(&owner.metadata)?;
        let (object, _) = record.function(pod_settings, tenant.namespace(), owner)?;
        let function =
            FunctionView { name: owner.metadata.name.clone()?, ..FunctionView::read(tenant, pod_settings, object) };
        Some(Box::new(Self { version: record.version, percent: record.percent, function, record }))
    }

    /// The name of the second Function that this one has.
    pub fn name_in(owner: &ObjectMeta) -> Option<String> {
        Some(Record::read(owner)?.name)
    }
}

impl Record {
    fn read(owner: &ObjectMeta) -> Option<Self> {
        serde_json::from_str(CANDIDATE.get(owner)?).ok()
    }

    /// `owner` with this version in place of the active one, and the Environment of its pool.
    pub(in crate::translate) fn function(
        &self,
        pod_settings: &PodSettings,
        namespace: &str,
        owner: &Function,
    ) -> Option<(Function, Option<Environment>)> {
        let (mut function, language) = (owner.clone(), annotations::LANGUAGE.parse(&owner.metadata)?);
        let Function { metadata: meta, spec, .. } = &mut function;
        (meta.name, meta.generation) = (Some(self.name.clone()), None);
        CANDIDATE.set(meta, None::<&str>);
        REVISION.set(meta, Some(&self.name));
        annotations::VERSION.set(meta, Some(self.version));
        annotations::ENTRYPOINT.set(meta, Some(&self.entrypoint));
        annotations::HANDLER_STYLE.set(meta, Some(self.handler_style));
        annotations::PACKAGING.set(meta, self.image.as_ref().map(|_| Packaging::Image));
        annotations::BUILD_FORMAT.set(meta, Some(self.build_format));
        annotations::BUILT_FOR.set(meta, self.built_for.as_ref());
        spec.secrets.retain(|secret| Some(&*secret.name) != REVISION.get(&owner.metadata));
        spec.secrets.push(Reference::new(namespace, &self.name));
        spec.package.function_name = self.entrypoint.clone();
        spec.package.packageref =
            Some(PackageRef { namespace: namespace.into(), name: self.package.clone(), ..PackageRef::default() });
        let environment = pod_settings.place_on_agent(namespace, &mut function, language, self.image.as_deref());
        // A cluster that has dropped it from one Function drops it from the other.
        function.spec.streaming = owner.spec.streaming.clone();
        Some((function, environment))
    }
}
