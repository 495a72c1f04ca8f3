//! The overview's two tables, as plain text and as HTML.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};

use super::words::Words;
use crate::service::{Catalog, Uploads};
use crate::translate::{FunctionView, PublicAccess};
use crate::wire::TriggerModel;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const EMPTY_CELL: &str = "-";
const TIME_FORMAT: &str = "%F %R UTC";

pub struct Page {
    namespace: String,
    words: &'static Words,
    tables: [Table; 2],
}

struct Table {
    title: &'static str,
    headings: &'static [&'static str],
    rows: Vec<Vec<Cell>>,
}

enum Cell {
    Text(String),
    /// A function's name, which leads to its files.
    Source(String),
    /// A time, and what follows it. The page's script shows it in the reader's zone.
    Time(DateTime<Utc>, String),
    Switch {
        trigger: String,
        enabled: bool,
    },
}

/// Nothing loads or runs but the page's own style and script.
pub fn policy() -> String {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
}

impl Page {
    /// `uploads` are those of the catalog's functions, in their order.
    pub fn new(
        namespace: String,
        words: &'static Words,
        catalog: &Catalog,
        uploads: &[Uploads],
        triggers: &[TriggerModel],
    ) -> Self {
        let word = |word: &str| text(words.value(word));
        let function_row = |(function, uploads): (&FunctionView, &Uploads)| {
            vec![
                if function.package.is_some() { Cell::Source(function.name.clone()) } else { text(&function.name) },
                text(&function.runtime),
                word(uploads.status(function).as_str()),
                text(&function.version.map(|number| number.to_string()).unwrap_or_default()),
                word(if PublicAccess::of(function, &catalog.routes).is_public() { "public" } else { "token" }),
                Cell::Time(function.updated_at, String::new()),
                text(&function.settings.description),
            ]
        };
        let trigger_row = |trigger: &TriggerModel| {
            let last_run =
                trigger.last_run.as_ref().map(|run| Cell::Time(run.started_at, format!(" ({})", run.status)));
            vec![
                text(&trigger.name),
                word(&trigger.kind.to_string()),
                text(&trigger.function),
                Cell::Switch { trigger: trigger.name.clone(), enabled: trigger.enabled },
                last_run.unwrap_or_else(|| text("")),
                text(trigger.url.as_deref().or(trigger.schedule.as_deref()).unwrap_or_default()),
            ]
        };
        let tables = [
            Table {
                title: words.functions,
                headings: &words.function_headings,
                rows: catalog.functions.iter().zip(uploads).map(function_row).collect(),
            },
            Table {
                title: words.triggers,
                headings: &words.trigger_headings,
                rows: triggers.iter().map(trigger_row).collect(),
            },
        ];
        Self { namespace, words, tables }
    }

    pub fn text(&self) -> String {
        let [functions, triggers] = self.tables.each_ref().map(Table::text);
        format!("{}\n\n{functions}\n{triggers}", self.namespace)
    }

    pub fn html(&self) -> String {
        let namespace = &self.namespace;
        let Words { language, open_console, not_saved, signed_out, unreachable, .. } = self.words;
        let [functions, triggers] = self.tables.each_ref().map(|table| table.html(namespace, self.words));
        format!(
            "<!doctype html>\n<html lang=\"{language}\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{namespace}</title>\n<style>{STYLE}</style>\n\
             <h1>{namespace}</h1>\n<p id=\"problem\" role=\"alert\" data-not-saved=\"{not_saved}\" \
             data-signed-out=\"{signed_out}\" data-unreachable=\"{unreachable}\"></p>\n\
             <main>\n{functions}{triggers}</main>\n\
             <p><a href=\"../console/\">{open_console}</a></p>\n<script type=\"module\">{SCRIPT}</script>\n</html>\n"
        )
    }
}

impl Table {
    fn text(&self) -> String {
        if self.rows.is_empty() {
            return format!("{}: none\n", self.title);
        }
        let rows = self.rows.iter().map(|row| row.iter().map(Cell::text).collect());
        let headings = self.headings.iter().map(|heading| heading.to_uppercase()).collect();
        let lines: Vec<Vec<String>> = std::iter::once(headings).chain(rows).collect();
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.headings.len()).map(width).collect();
        let padded = |line: &Vec<String>| {
            let cells: String = line.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  ")).collect();
            format!("{}\n", cells.trim_end())
        };
        format!("{}\n{}", self.title, lines.iter().map(padded).collect::<String>())
    }

    fn html(&self, namespace: &str, words: &Words) -> String {
        if self.rows.is_empty() {
            return format!("<h2>{}</h2>\n<p>{}</p>\n", self.title, words.none);
        }
        let headings: String = self.headings.iter().map(|heading| format!("<th>{heading}</th>")).collect();
        let cell = |(cell, heading): (&Cell, &&str)| {
            format!("<td data-heading=\"{heading}\"><span>{}</span></td>", cell.html(namespace, words))
        };
        let row = |row: &Vec<Cell>| {
            let cells: String = row.iter().zip(self.headings).map(cell).collect();
            format!("<tr>{cells}</tr>\n")
        };
        let rows: String = self.rows.iter().map(row).collect();
        format!("<h2>{}</h2>\n<table>\n<thead><tr>{headings}</tr></thead>\n{rows}</table>\n", self.title)
    }
}

impl Cell {
    fn text(&self) -> String {
        match self {
            Self::Text(text) | Self::Source(text) => text.clone(),
            Self::Time(time, rest) => format!("{}{rest}", time.format(TIME_FORMAT)),
            Self::Switch { enabled, .. } => if *enabled { "yes" } else { "no" }.into(),
        }
    }

    fn html(&self, namespace: &str, words: &Words) -> String {
        match self {
            Self::Text(text) => escaped(text),
            Self::Source(name) => format!("<a href=\"{namespace}/source/{0}?format=text\">{0}</a>", escaped(name)),
            Self::Time(time, rest) => {
                format!("<time datetime=\"{}\">{}</time>{rest}", time.format("%FT%TZ"), time.format(TIME_FORMAT))
            }
            // Without `autocomplete`, Back restores the box as it was left.
            Self::Switch { trigger, enabled } => format!(
                "<input type=\"checkbox\" autocomplete=\"off\" id=\"trigger-{0}\" aria-label=\"{0} {1}\" \
                 data-url=\"{namespace}/triggers/{0}\"{2}>",
                escaped(trigger),
                words.is_enabled,
                if *enabled { " checked" } else { "" },
            ),
        }
    }
}

/// Without control characters, which would drive the terminal that shows it.
fn text(text: &str) -> Cell {
    Cell::Text(if text.is_empty() { EMPTY_CELL.into() } else { text.replace(char::is_control, " ") })
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
