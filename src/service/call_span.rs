//! A call in a trace, with its wait and its cold start.

use std::sync::Arc;
use std::time::Instant;

use super::callable::Callable;
use crate::engine::Call;
use crate::origin::Origin;
use crate::records::CallSource;
use crate::supervisor::Report;
use crate::trace::{self, Span, SpanKind};

pub(super) struct CallSpan {
    span: Span,
    opened: Instant,
}

impl CallSpan {
    /// Gives the handler its place in the trace. Where no traces are exported, that is its caller's.
    pub fn start(function: &Callable, call: &mut Call, source: CallSource) -> Option<Arc<Self>> {
        let span = Span::start("call", SpanKind::Client, || Origin::current().trace);
        // A request's own headers are in the call already.
        let context =
            span.as_ref().map(Span::context).or_else(|| (source == CallSource::Job).then(|| Origin::current().trace));
        for (name, value) in context.iter().flat_map(|context| context.headers()) {
            value.parse().ok().map(|value| call.headers.insert(name, value));
        }
        let span = span?;
        span.name_function(function.tenant.namespace(), &function.name);
        span.set(trace::REQUEST_ID, call.id.to_string());
        span.set("fission_console.source", <&str>::from(source));
        Some(Arc::new(Self { span, opened: Instant::now() }))
    }

    /// `failure` is an error's code or a status.
    pub fn describe(&self, report: &Report, failure: Option<String>) {
        let started = report.started.unwrap_or_else(Instant::now);
        self.span.add_past("wait", self.opened, started);
        report.loaded.inspect(|loaded| self.span.add_past("cold start", started, *loaded));
        self.span.set("faas.coldstart", report.cold);
        failure.inspect(|failure| self.span.fail(failure));
    }
}
