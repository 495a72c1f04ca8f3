//! What stored objects mean. Objects that someone else made have none of our annotations, and are read as well as can be.

pub(super) mod candidate;

use chrono::{DateTime, Utc};
use fission_crds::{Function, HTTPTrigger, TimeTrigger};
use kube::core::ObjectMeta;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use self::candidate::Candidate;
use super::{PodSettings, annotations, function_settings, tenant_id};
use crate::auth::Tenant;
use crate::model::{
    BUILD_FORMAT, FIRST_BUILD_FORMAT, FunctionSettings, HandlerStyle, Language, Packaging, Route, SourceType,
};

#[derive(Clone, Debug)]
pub struct FunctionView {
    pub id: Uuid,
    pub name: String,
    pub language: Option<Language>,
    /// As `/v1` was given it, else the language's name.
    pub runtime: String,
    pub settings: FunctionSettings,
    /// `None` if the code did not come through us.
    pub source_type: Option<SourceType>,
    pub archive_filename: String,
    /// `None` until it has code.
    pub package: Option<String>,
    pub version: Option<u32>,
    /// Whether its Package is ours, and of an earlier format.
    pub is_outdated: bool,
    /// The interpreter's version, if its dependencies run on no other.
    pub built_for: Option<String>,
    /// `None` if its code was last activated in format 1, which did not record them.
    pub earlier_versions: Option<Vec<u32>>,
    pub uploads: Vec<u32>,
    pub candidate: Option<Box<Candidate>>,
    /// The name of its configuration Secret.
    pub revision: Option<String>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub object: Function,
}

impl FunctionView {
    /// When it was created, more precisely than `created_at`.
    pub fn made_at(&self) -> DateTime<Utc> {
        annotations::made_at(&self.object.metadata)
    }

    pub fn read(tenant: &Tenant, pod_settings: &PodSettings, object: Function) -> Self {
        let (meta, spec) = (&object.metadata, &object.spec);
        let text = |annotation: annotations::Annotation| annotation.get(meta).unwrap_or_default().to_owned();
        let created_at = annotations::created_at(meta);
        let language = annotations::LANGUAGE.parse(meta).or_else(|| Language::of_environment(&spec.environment.name));
        Self {
            id: id_of(tenant, meta),
            name: name_of(meta),
            language,
            runtime: annotations::RUNTIME.get(meta).or(language.map(Language::as_str)).unwrap_or_default().into(),
            settings: function_settings::read(&object, pod_settings.default_memory_mb),
            source_type: annotations::SOURCE_TYPE.parse(meta),
            archive_filename: text(annotations::ARCHIVE_FILENAME),
            package: spec
                .package
                .packageref
                .as_ref()
                .map(|package| package.name.clone())
                .filter(|name| !name.is_empty()),
            version: annotations::VERSION.parse(meta),
            is_outdated: is_outdated(meta),
            built_for: annotations::BUILT_FOR.get(meta).map(Into::into),
            earlier_versions: annotations::EARLIER_VERSIONS.numbers(meta),
            uploads: annotations::UPLOADS.numbers(meta).unwrap_or_default(),
            candidate: Candidate::read(tenant, pod_settings, &object),
            revision: annotations::REVISION.get(meta).map(Into::into),
            created_at,
            updated_at: annotations::UPDATED_AT.parse(meta).unwrap_or(created_at).max(created_at),
            object,
        }
    }

    /// Whether it was created in an Environment that someone else made, and stays there.
    pub fn has_own_environment(&self) -> bool {
        annotations::ENVIRONMENT.get(&self.object.metadata).is_some()
    }

    /// Whether it runs code that someone else deployed, or runs as if it did.
    pub fn is_foreign(&self) -> bool {
        self.package.is_some() && self.revision.is_none()
    }

    /// The active version's, if that has one.
    pub fn image(&self) -> Option<&str> {
        let container =
            self.object.spec.extra.get("podspec").filter(|_| self.revision.is_some())?.pointer("/containers/0")?;
        container["image"].as_str().filter(|_| self.settings.packaging == Packaging::Image)
    }

    /// Whether its pods run Fission's own server, and not the agent.
    pub fn has_stock_server(&self) -> bool {
        self.is_foreign() || self.is_outdated
    }

    /// The name that the API gives its Environment.
    pub fn environment(&self) -> String {
        let own = self.language.filter(|_| !self.is_foreign());
        own.map_or_else(|| self.object.spec.environment.name.clone(), Language::environment)
    }

    /// The object as the API shows it.
    pub fn shown(&self) -> Function {
        let mut object = self.object.clone();
        object.spec.environment.name = self.environment();
        if self.is_outdated {
            object.spec.package.function_name = self.settings.entrypoint.clone();
        }
        object
    }

    /// Whether its first code decides its style, since none was named.
    pub fn is_style_open(&self) -> bool {
        self.package.is_none() && annotations::HANDLER_STYLE.get(&self.object.metadata).is_none()
    }

    /// The style that a version runs in, given the one that it was stored with. Release 0.1.0 stored none.
    pub fn style_of_version(&self, stored: Option<HandlerStyle>) -> HandlerStyle {
        stored
            .or_else(|| annotations::DEFAULT_STYLE.parse(&self.object.metadata))
            .unwrap_or(self.settings.handler_style)
    }

    pub fn is_candidate(&self, number: u32) -> bool {
        self.candidate.as_ref().is_some_and(|candidate| candidate.version == number)
    }

    /// The function as it runs its active version, and as it runs its candidate.
    pub fn sides(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.candidate.iter().map(|candidate| &candidate.function))
    }

    pub fn names_version(&self, number: u32) -> bool {
        let mut others = self.version.iter().chain(&self.uploads).chain(self.earlier_versions.iter().flatten());
        self.is_candidate(number) || others.any(|own| *own == number)
    }

    pub fn has_expired(&self, now: DateTime<Utc>) -> bool {
        self.settings.expires_at.is_some_and(|end| end <= now)
    }
}

#[derive(Clone, Debug)]
pub struct RouteView {
    pub id: Uuid,
    pub name: String,
    pub function: String,
    /// As the user gave it.
    pub route: String,
    /// With the tenant's prefix. `None` if it is not served under `/fn`.
    pub pattern: Option<Route>,
    pub methods: Vec<String>,
    pub enabled: bool,
    /// Made through `/v1`: it opens `/invoke/{id}` in place of a route.
    pub opens_invoke: bool,
    pub created_at: DateTime<Utc>,
    pub object: HTTPTrigger,
}

impl RouteView {
    pub fn read(tenant: &Tenant, object: HTTPTrigger) -> Self {
        let (meta, spec) = (&object.metadata, &object.spec);
        let route = match (annotations::ROUTE.get(meta), spec.prefix.as_deref()) {
            (Some(route), _) => route.into(),
            (None, None | Some("")) => spec.relativeurl.clone(),
            (None, Some(prefix)) => format!("{}/*", prefix.trim_end_matches('/')),
        };
        let opens_invoke = annotations::OPENS_INVOKE.is_set(meta);
        let deprecated_method =
            Some(spec.method.clone()).filter(|method| !method.is_empty() && spec.methods.is_empty());
        Self {
            id: id_of(tenant, meta),
            name: name_of(meta),
            function: spec.functionref.name.clone(),
            pattern: route.parse::<Route>().ok().filter(|_| !opens_invoke).map(|route| route.under(tenant.prefix())),
            route,
            methods: spec.methods.iter().cloned().chain(deprecated_method).collect(),
            enabled: !annotations::DISABLED.is_set(meta),
            opens_invoke,
            created_at: annotations::made_at(meta),
            object,
        }
    }

    /// The paths that it takes for a function of this style.
    pub fn served_pattern(&self, style: HandlerStyle) -> Option<Route> {
        self.pattern.as_ref().map(|route| if style.is_app() { route.with_paths_below() } else { route.clone() })
    }

    /// Empty if it is not served under `/fn`.
    pub fn stem(&self) -> String {
        self.pattern.as_ref().map(Route::stem).unwrap_or_default()
    }

    /// Whether it is one of that function's routes, and not an `http` trigger.
    pub fn is_route_of(&self, function: &str) -> bool {
        self.function == function && !self.opens_invoke
    }
}

#[derive(Clone, Debug)]
pub struct TimerView {
    pub id: Uuid,
    pub name: String,
    pub function: String,
    /// As the user gave it.
    pub cron: String,
    pub method: String,
    pub subpath: String,
    pub enabled: bool,
    pub event: Option<Box<RawValue>>,
    pub retries: u32,
    pub created_at: DateTime<Utc>,
    pub object: TimeTrigger,
}

impl TimerView {
    pub fn read(tenant: &Tenant, object: TimeTrigger) -> Self {
        let (meta, spec) = (&object.metadata, &object.spec);
        Self {
            id: id_of(tenant, meta),
            name: name_of(meta),
            function: spec.functionref.name.clone(),
            cron: annotations::CRON.get(meta).unwrap_or(&spec.cron).into(),
            method: if spec.method.is_empty() { "POST".into() } else { spec.method.clone() },
            subpath: annotations::SUBPATH.get(meta).unwrap_or(&spec.subpath).into(),
            event: annotations::EVENT.get(meta).and_then(|text| RawValue::from_string(text.into()).ok()),
            retries: annotations::RETRIES.parse(meta).unwrap_or_default(),
            enabled: !annotations::DISABLED.is_set(meta),
            created_at: annotations::made_at(meta),
            object,
        }
    }
}

/// Whether a Function's Package is ours, and of an earlier format.
pub fn is_outdated(meta: &ObjectMeta) -> bool {
    annotations::VERSION.get(meta).is_some()
        && annotations::BUILD_FORMAT.parse(meta).unwrap_or(FIRST_BUILD_FORMAT) < BUILD_FORMAT
}

fn name_of(meta: &ObjectMeta) -> String {
    meta.name.clone().unwrap_or_default()
}

fn id_of(tenant: &Tenant, meta: &ObjectMeta) -> Uuid {
    annotations::ID
        .parse(meta)
        .unwrap_or_else(|| tenant_id(tenant, &Sha256::digest(meta.uid.as_deref().unwrap_or_default()).into()))
}
