//! The log of the server and of the operator's commands.

use std::io::IsTerminal;

use anyhow::Context;
use tracing::{Event, Subscriber};
use tracing_subscriber::fmt::format::{FormatEvent, FormatFields, Writer};
use tracing_subscriber::{EnvFilter, fmt::FmtContext, registry::LookupSpan};

use crate::origin::Origin;
use crate::settings::{LogFormat, Settings};

pub fn start(settings: &Settings) -> anyhow::Result<()> {
    let filter = EnvFilter::try_new(&settings.log).context("--log is not a level or a filter")?;
    let terminal = std::io::stderr().is_terminal();
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    let format = tracing_subscriber::fmt::format().with_ansi(terminal);
    let text = |format| WithOrigin { format, is_json: false };
    match settings.log_format {
        LogFormat::Text => log.with_ansi(terminal).event_format(text(format)).init(),
        LogFormat::Auto if terminal => log.event_format(text(format.with_target(false))).init(),
        _ => log.json().event_format(WithOrigin { format: format.json().flatten_event(true), is_json: true }).init(),
    }
    Ok(())
}

/// Adds the request's id and its tenant to each line. A span would do that too, at a cost to every call.
struct WithOrigin<F> {
    format: F,
    is_json: bool,
}

impl<S, N, F> FormatEvent<S, N> for WithOrigin<F>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
    F: FormatEvent<S, N>,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let (mut line, Origin { request_id, tenant, .. }) = (String::new(), Origin::current());
        self.format.format_event(context, Writer::new(&mut line), event)?;
        let end = if self.is_json { "}\n" } else { "\n" };
        writer.write_str(line.strip_suffix(end).unwrap_or(&line))?;
        let added = [
            ("request_id", request_id.map(|id| id.to_string())),
            ("namespace", tenant.map(|it| it.namespace().into())),
        ];
        for (name, value) in added.into_iter().filter(|(name, _)| event.metadata().fields().field(name).is_none()) {
            match value {
                Some(value) if self.is_json => write!(writer, r#","{name}":"{value}""#)?,
                Some(value) => write!(writer, " {name}={value}")?,
                None => {}
            }
        }
        writer.write_str(end)
    }
}
