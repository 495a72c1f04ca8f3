//! The overview's two tables, as plain text and as HTML.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use sha2::{Digest, Sha256};

use crate::service::{Catalog, Uploads};
use crate::translate::{FunctionView, PublicAccess};
use crate::wire::TriggerModel;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const EMPTY_CELL: &str = "-";

pub struct Page {
    namespace: String,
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
    pub fn new(namespace: String, catalog: &Catalog, uploads: &[Uploads], triggers: &[TriggerModel]) -> Self {
        let function_row = |(function, uploads): (&FunctionView, &Uploads)| {
            vec![
                if function.package.is_some() { Cell::Source(function.name.clone()) } else { text(&function.name) },
                text(&function.runtime),
                text(uploads.status(function).as_str()),
                text(&function.version.map(|number| number.to_string()).unwrap_or_default()),
                text(if PublicAccess::of(function, &catalog.routes).is_public() { "public" } else { "token" }),
                text(&function.updated_at.format("%F %R UTC").to_string()),
                text(&function.settings.description),
            ]
        };
        let trigger_row = |trigger: &TriggerModel| {
            let last_run =
                trigger.last_run.as_ref().map(|run| format!("{} ({})", run.started_at.format("%F %R UTC"), run.status));
            vec![
                text(&trigger.name),
                text(&trigger.kind.to_string()),
                text(&trigger.function),
                Cell::Switch { trigger: trigger.name.clone(), enabled: trigger.enabled },
                text(&last_run.unwrap_or_default()),
                text(trigger.url.as_deref().or(trigger.schedule.as_deref()).unwrap_or_default()),
            ]
        };
        let tables = [
            Table {
                title: "Functions",
                headings: &["Name", "Runtime", "Status", "Version", "Access", "Updated", "Description"],
                rows: catalog.functions.iter().zip(uploads).map(function_row).collect(),
            },
            Table {
                title: "Triggers",
                headings: &["Name", "Type", "Function", "Enabled", "Last run", "URL or schedule"],
                rows: triggers.iter().map(trigger_row).collect(),
            },
        ];
        Self { namespace, tables }
    }

    pub fn text(&self) -> String {
        let [functions, triggers] = self.tables.each_ref().map(Table::text);
        format!("{}\n\n{functions}\n{triggers}", self.namespace)
    }

    pub fn html(&self) -> String {
        let namespace = &self.namespace;
        let [functions, triggers] = self.tables.each_ref().map(|table| table.html(namespace));
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{namespace}</title>\n<style>{STYLE}</style>\n\
             <h1>{namespace}</h1>\n<p id=\"problem\" role=\"alert\"></p>\n{functions}{triggers}\
             <p><a href=\"../console/\">Open the console</a></p>\n<script type=\"module\">{SCRIPT}</script>\n</html>\n"
        )
    }
}

impl Table {
    fn text(&self) -> String {
        if self.rows.is_empty() {
            return format!("{}: none\n", self.title);
        }
        let rows = self.rows.iter().map(|row| row.iter().map(|cell| cell.text().to_owned()).collect());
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

    fn html(&self, namespace: &str) -> String {
        if self.rows.is_empty() {
            return format!("<h2>{}</h2>\n<p>None yet.</p>\n", self.title);
        }
        let headings: String = self.headings.iter().map(|heading| format!("<th>{heading}</th>")).collect();
        let row = |row: &Vec<Cell>| {
            let cells: String = row.iter().map(|cell| format!("<td>{}</td>", cell.html(namespace))).collect();
            format!("<tr>{cells}</tr>\n")
        };
        let rows: String = self.rows.iter().map(row).collect();
        format!("<h2>{}</h2>\n<div><table>\n<tr>{headings}</tr>\n{rows}</table></div>\n", self.title)
    }
}

impl Cell {
    fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Source(text) => text,
            Self::Switch { enabled: true, .. } => "yes",
            Self::Switch { enabled: false, .. } => "no",
        }
    }

    fn html(&self, namespace: &str) -> String {
        match self {
            Self::Text(text) => escaped(text),
            Self::Source(name) => format!("<a href=\"{namespace}/source/{0}\">{0}</a>", escaped(name)),
            Self::Switch { trigger, enabled } => format!(
                "<input type=\"checkbox\" aria-label=\"{0} is enabled\" data-url=\"{namespace}/triggers/{0}\"{1}>",
                escaped(trigger),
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
