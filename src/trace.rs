//! OpenTelemetry traces, set up by the standard `OTEL_*` variables. Without those, no span is made.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context as _, bail, ensure};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator};
use serde::{Deserialize, Serialize};

pub use opentelemetry::trace::SpanKind;

/// Attributes of our own.
pub const TENANT: &str = "fission_console.namespace";
pub const REQUEST_ID: &str = "fission_console.request_id";
const NAME: &str = env!("CARGO_PKG_NAME");
const HEADERS: [&str; 2] = ["traceparent", "tracestate"];
/// W3C's Trace Context lets a longer `tracestate` be dropped.
const MAX_HEADER: usize = 512;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

static EXPORT: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

/// Fails for variables that ask for what it cannot do.
pub fn start() -> anyhow::Result<()> {
    let setting =
        |name: &str| std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|it| !it.is_empty());
    let otlp =
        |name| setting(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or(setting(&format!("OTEL_EXPORTER_OTLP_{name}")));
    match setting("OTEL_TRACES_EXPORTER").as_deref() {
        _ if setting("OTEL_SDK_DISABLED").as_deref() == Some("true") => return Ok(()),
        Some("none") => return Ok(()),
        None if otlp("ENDPOINT").is_none() => return Ok(()),
        None | Some("otlp") => {}
        Some(other) => bail!("OTEL_TRACES_EXPORTER is {other:?}: use otlp or none"),
    }
    ensure!(
        otlp("PROTOCOL").is_none_or(|protocol| protocol == "http/protobuf"),
        "traces are sent only as http/protobuf: set OTEL_EXPORTER_OTLP_PROTOCOL to that, with the collector's HTTP port"
    );
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
    let mut resource = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let named = Resource::builder().build().get(&"service.name".into());
    if named.is_none_or(|name| name.as_str().starts_with("unknown_service")) {
        resource = resource.with_service_name(NAME);
    }
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter.context("cannot use the OTEL_EXPORTER_OTLP_* variables")?)
        .with_resource(resource.build())
        .build();
    EXPORT.get_or_init(|| (provider.clone(), provider.tracer(NAME)));
    Ok(())
}

/// Sends the spans that are still in memory. It blocks.
pub fn stop() {
    EXPORT.get().map(|(provider, _)| provider.shutdown_with_timeout(FLUSH_TIMEOUT));
}

/// A place in a trace, as its W3C headers. Empty outside any trace.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TraceContext(HashMap<String, String>);

impl TraceContext {
    /// From a request's headers. Empty unless they are valid.
    pub fn read<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Self {
        if header(HEADERS[0]).is_none() {
            return Self::default();
        }
        let sent = |name: &str| Some((name.into(), header(name).filter(|value| value.len() <= MAX_HEADER)?.into()));
        Self::of(&Self(HEADERS.into_iter().filter_map(sent).collect()).context())
    }

    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        HEADERS
            .into_iter()
            .filter_map(|name| Some((name, self.0.get(name).filter(|value| !value.is_empty())?.as_str())))
    }

    fn of(context: &Context) -> Self {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(context, &mut headers);
        Self(headers)
    }

    fn context(&self) -> Context {
        TraceContextPropagator::new().extract_with_context(&Context::new(), &self.0)
    }
}

/// It ends when it is dropped.
pub struct Span(Context);

impl Span {
    /// `None` unless traces are exported.
    pub fn start(name: &'static str, kind: SpanKind, parent: impl FnOnce() -> TraceContext) -> Option<Self> {
        let (_, tracer) = EXPORT.get()?;
        let parent = parent().context();
        Some(Self(parent.with_span(tracer.span_builder(name).with_kind(kind).start_with_context(tracer, &parent))))
    }

    /// For the spans below it, here or in a function.
    pub fn context(&self) -> TraceContext {
        TraceContext::of(&self.0)
    }

    pub fn rename(&self, name: String) {
        self.0.span().update_name(name);
    }

    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        self.0.span().set_attribute(KeyValue::new(key, value));
    }

    pub fn name_function(&self, namespace: &str, function: &str) {
        self.set(TENANT, namespace.to_owned());
        self.set("faas.name", function.to_owned());
    }

    /// `kind` is an error's code or a status. A message could hold a function's output.
    pub fn fail(&self, kind: impl ToString) {
        self.set("error.type", kind.to_string());
        self.0.span().set_status(Status::error(""));
    }

    /// Adds a span below it that is over already.
    pub fn add_past(&self, name: &'static str, from: Instant, until: Instant) {
        let Some((_, tracer)) = EXPORT.get() else { return };
        let start = SystemTime::now() - from.elapsed();
        let mut span = tracer.span_builder(name).with_start_time(start).start_with_context(tracer, &self.0);
        span.end_with_timestamp(start + until.saturating_duration_since(from));
    }
}
