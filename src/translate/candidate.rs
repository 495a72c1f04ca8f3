//! Changes to a function's candidate: a second version that runs beside the active one, with the same settings.
//!
//! One annotation on the function's own Function describes it, so a change still has one write that commits it. It runs
//! as a second Function with a Secret and a Package, which the engines hide. Those never change: they are replaced.

use fission_crds::Function;
use k8s_openapi::api::core::v1::Secret;

use super::annotations::{self, CANDIDATE, REVISION};
use super::function::package;
use super::view::candidate::{Candidate, Record};
use super::{FunctionView, Kind, PackagedVersion, Translator, WorkerConfig, Write};
use crate::agent::report::ReportTo;
use crate::error::{Code, Error, Result, quoted};
use crate::model::{BUILD_FORMAT, FunctionName, HandlerStyle};

/// In a candidate's report URL, between the function's name and the version.
pub const VERSION_SEPARATOR: char = '@';

impl Candidate {
    /// The writes that follow the one after which no function names it.
    pub(super) fn removal(&self) -> Vec<Write> {
        let mut writes = self.replacement();
        writes.push(Write::Retire(Kind::Package, self.record.package.clone()));
        writes
    }

    /// The same, where its Package stays.
    fn replacement(&self) -> Vec<Write> {
        vec![
            Write::Discard(Kind::Function, self.record.name.clone()),
            Write::Retire(Kind::Secret, self.record.name.clone()),
            Write::DeleteIfUnused(self.function.object.spec.environment.name.clone()),
        ]
    }
}

impl Record {
    fn new(function: &FunctionView, name: &str, packaged: &PackagedVersion) -> Self {
        Self {
            version: packaged.version,
            percent: 0,
            name: name.into(),
            package: name.into(),
            entrypoint: packaged.entrypoint.clone(),
            handler_style: function.style_of_version(packaged.handler_style),
            file: packaged.entry.file.clone(),
            symbol: packaged.entry.symbol.clone(),
            named_export: packaged.entry.named_export,
            layer: packaged.layer.clone(),
            image: packaged.image.clone(),
            build_format: BUILD_FORMAT,
            built_for: packaged.built_for.clone(),
        }
    }

    fn config(&self, active: &WorkerConfig) -> WorkerConfig {
        // With the function's own key, so that a call which outlasts the candidate can still report.
        let with_version =
            |report: ReportTo| ReportTo { url: format!("{}{VERSION_SEPARATOR}{}", report.url, self.version), ..report };
        WorkerConfig {
            revision: self.name.clone(),
            file: self.file.clone(),
            symbol: self.symbol.clone(),
            named_export: self.named_export,
            layer: self.layer.clone(),
            handler_style: self.handler_style,
            report: active.report.clone().map(with_version),
            ..active.clone()
        }
    }
}

impl FunctionView {
    /// Refuses a candidate of this style, if it cannot run beside the active version.
    pub fn check_candidate(&self, style: HandlerStyle) -> Result<()> {
        let name = quoted(&self.name);
        if self.has_own_environment() {
            return Err(Error::invalid("a function in an Environment of its own cannot have a candidate"));
        }
        if self.version.is_none() || self.has_stock_server() {
            let message =
                format!("a candidate runs beside a version that was deployed here; deploy one to {name} first");
            return Err(Error::new(Code::NotReady, message));
        }
        if style.is_app() != self.settings.handler_style.is_app() {
            return Err(Error::invalid(
                "a candidate shares the active version's route, so both must be applications, or both handlers",
            ));
        }
        Ok(())
    }
}

impl Translator<'_> {
    pub fn remove_candidate(&self, function: &FunctionView) -> Result<Vec<Write>> {
        let candidate = function.candidate.as_ref().ok_or_else(|| no_candidate(&function.name))?;
        let mut object = function.object.clone();
        CANDIDATE.set(&mut object.metadata, None::<&str>);
        annotations::UPDATED_AT.set_time(&mut object.metadata, Some(self.now));
        Ok([vec![Write::Update(object.into())], candidate.removal()].concat())
    }

    /// Makes the candidate follow a change from `old` to `function`, whose Secret will hold `config`, and gives it any
    /// new `percent` and `packaged` version. Returns the writes before and after that of `function`.
    pub(super) fn change_candidate(
        &self,
        old: &FunctionView,
        function: &mut Function,
        config: Option<&WorkerConfig>,
        percent: Option<u32>,
        packaged: Option<PackagedVersion>,
    ) -> Result<(Vec<Write>, Vec<Write>)> {
        let (earlier, name) = (old.candidate.as_deref(), format!("candidate-{}", self.suffix()));
        let name = FunctionName::derived(&old.name, &name).to_string();
        let (mut record, mut after) = match (&packaged, earlier) {
            (None, None) => return Ok(Default::default()),
            // A version that becomes active takes all calls.
            (None, Some(earlier)) if annotations::VERSION.parse(&function.metadata) != old.version => {
                CANDIDATE.set(&mut function.metadata, None::<&str>);
                return Ok((Vec::new(), earlier.removal()));
            }
            (None, Some(earlier)) => (earlier.record.clone(), earlier.replacement()),
            (Some(packaged), _) => {
                (Record::new(old, &name, packaged), earlier.map(Candidate::removal).unwrap_or_default())
            }
        };
        record.percent = percent.unwrap_or(record.percent);
        let mut before = Vec::new();
        if packaged.is_some() || REVISION.get(&function.metadata) != old.revision.as_deref() {
            record.name = name;
            before = self.candidate_objects(&record, function, config.ok_or_else(Error::no_config)?, packaged)?;
        } else {
            after.clear();
        }
        CANDIDATE.set(&mut function.metadata, Some(serde_json::json!(record)));
        Ok((before, after))
    }

    fn candidate_objects(
        &self,
        record: &Record,
        owner: &Function,
        config: &WorkerConfig,
        packaged: Option<PackagedVersion>,
    ) -> Result<Vec<Write>> {
        let namespace = self.tenant.namespace();
        let made = record.function(self.pod_settings, namespace, owner);
        let (Function { metadata: full, mut spec, .. }, environment) =
            made.ok_or_else(|| Error::internal("a version has no language"))?;
        let mut metadata = annotations::managed(namespace, &record.name, owner.metadata.name.as_deref());
        annotations::set_label(&mut metadata, annotations::ROLE, annotations::CANDIDATE_ROLE);

        let secret = Secret { metadata: metadata.clone(), ..record.config(config).to_secret(namespace) };
        let code = packaged.map(|it| package(metadata.clone(), &mut spec, it.deployment, it.source));
        // Only those that the engine reads. The others would not stay true.
        for kept in [
            REVISION,
            annotations::LANGUAGE,
            annotations::MEMORY_MB,
            annotations::VERSION,
            annotations::BUILD_FORMAT,
            annotations::BUILT_FOR,
        ] {
            kept.set(&mut metadata, kept.get(&full));
        }
        let writes = [
            environment.map(|environment| Write::Ensure(environment.into())),
            Some(Write::Create(secret.into())),
            code.map(|code| Write::Create(code.into())),
            Some(Write::Create(Function { metadata, spec, status: None }.into())),
        ];
        Ok(writes.into_iter().flatten().collect())
    }
}

fn no_candidate(function: &str) -> Error {
    Error::new(Code::NotFound, format!("the function {} has no candidate", quoted(function)))
}
