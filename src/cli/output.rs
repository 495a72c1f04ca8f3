//! What the command line prints. Results go to standard output and all else to standard error.
//!
//! Logs, names and answers come from a server or a function, so every control character is printed as an escape.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use chrono::{DateTime, Local, Utc};
use console::{Alignment, measure_text_width, pad_str, style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

impl Format {
    /// Prints the value as JSON, or else what `print_text` prints.
    pub fn show<T: Serialize>(self, value: &T, print_text: impl FnOnce(&T)) {
        if self.json { print(pretty_json(value)) } else { print_text(value) }
    }
}

/// Not by way of `json!`, which would round the long numbers in events and results.
pub fn pretty_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("its keys are strings")
}

pub fn print(line: impl AsRef<str>) {
    write(format!("{}\n", escape_controls(line.as_ref())).as_bytes());
}

/// Exactly these bytes, unless a terminal would act on them.
pub fn print_bytes(bytes: &[u8]) {
    if !io::stdout().is_terminal() {
        return write(bytes);
    }
    match str::from_utf8(bytes) {
        Ok("") => {}
        Ok(text) => print(text.trim_end()),
        Err(_) => note(format!("({} bytes that are not text; send the output to a file)", bytes.len())),
    }
}

pub fn note(line: impl AsRef<str>) {
    writeln!(io::stderr(), "{}", escape_controls(line.as_ref())).ok();
}

pub fn warn(line: impl AsRef<str>) {
    writeln!(io::stderr(), "{} {}", style("warning:").for_stderr().yellow().bold(), escape_controls(line.as_ref()))
        .ok();
}

pub fn report(error: &anyhow::Error) {
    writeln!(io::stderr(), "{} {}", style("error:").for_stderr().red().bold(), escape_controls(&format!("{error:#}")))
        .ok();
}

fn write(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => {}
        // The reader, such as `head`, has closed the pipe. This is the status of a process killed by SIGPIPE.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(141),
        Err(error) => {
            report(&anyhow::Error::new(error).context("cannot write the output"));
            std::process::exit(1)
        }
    }
}

/// The escapes are JSON's, so that JSON stays valid and keeps its meaning.
fn escape_controls(text: &str) -> String {
    let is_bidi_control = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if (c.is_control() && !matches!(c, '\n' | '\t')) || is_bidi_control(c) {
            shown += &format!("\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Aligned columns, a line for each row.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> =
        rows.into_iter().map(|row| row.map(|cell| escape_controls(&cell).replace(['\n', '\t'], " "))).collect();
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or_default();
    let widths: [usize; N] = std::array::from_fn(width);
    for row in &rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, to)| pad_str(cell, to, Alignment::Left, None)).collect();
        print(cells.join("  ").trim_end());
    }
}

pub fn titled_table<const N: usize>(titles: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    table([titles.map(String::from)].into_iter().chain(rows));
}

/// A line for each value that is not empty.
pub fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) {
    table(rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| [label.into(), value]));
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

pub fn local_time(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S").to_string()
}

/// The local time, and how far off it is.
pub fn when(time: DateTime<Utc>) -> String {
    format!("{} ({})", local_time(time), relative(time))
}

/// `5m ago` or `in 3h`.
pub fn relative(time: DateTime<Utc>) -> String {
    let seconds = (time - Utc::now()).num_seconds();
    let span = match seconds.abs() {
        span @ ..90 => format!("{span}s"),
        span @ ..5400 => format!("{}m", (span + 30) / 60),
        span @ ..172_800 => format!("{}h", (span + 1800) / 3600),
        span => format!("{}d", (span + 43_200) / 86_400),
    };
    if seconds > 0 { format!("in {span}") } else { format!("{span} ago") }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Shown only on a terminal, and gone when it is dropped.
pub fn spinner(message: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})").expect("the template is fixed");
    let spinner = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    spinner.set_message(escape_controls(message));
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_text_reaches_the_terminal() {
        assert_eq!(escape_controls("a\x1b[2J\rб\u{9b}\u{202e}\r\n\tc"), "a\\u001b[2J\\u000dб\\u009b\\u202e\n\tc");
        let value = serde_json::json!({"text": "\x7f\u{9b}\r\n\\\u{2066}"});
        assert_eq!(serde_json::from_str::<serde_json::Value>(&escape_controls(&format!("{value:#}"))).unwrap(), value);
    }
}
