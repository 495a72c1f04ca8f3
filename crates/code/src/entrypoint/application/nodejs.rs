//! Node: a file that exports a request listener or an object with `fetch`, or that starts a server.

use fission_console_model::Language;
use fission_console_model::error::Result;
use serde_json::Value;

use super::{Project, Rules, has_usual_stem, pattern, stem, uses};
use crate::bundle::Bundle;
use crate::entrypoint::parse::files_of;
use crate::entrypoint::search::{self, read_text};
use crate::entrypoint::{Entry, handler_file, is_word, locate_handler};

const STEMS: [&str; 4] = ["server", "index", "main", "app"];
/// A file that has none of these is no application, and no pattern has to be compiled for it.
const HINTS: [&str; 7] = ["listen", "express", "Hono", "Koa", "astify", "createServer", "fetch"];

pub struct Nodejs;

impl Rules for Nodejs {
    fn locate(&self, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)> {
        let (root, Entry { file, symbol, .. }) = locate_handler(Language::Nodejs, entrypoint, bundle)?;
        let is_export = !is_word(entrypoint) || search::declares(Language::Nodejs, &root, &file, &symbol);
        Ok((root, Entry::new(file, if is_export { &symbol } else { "" })))
    }

    fn inline_file(&self, entrypoint: &str) -> Result<String> {
        handler_file(Language::Nodejs, entrypoint)
    }

    fn is_plain(&self, root: &Bundle, Entry { file, symbol, .. }: &Entry) -> bool {
        let source = Source::new(&read_text(root, file).unwrap_or_default());
        if !root.contains(file) {
            // The build makes it, so only the source can tell.
            self.find(&Project::of(Language::Nodejs, root)).is_some_and(|found| found == *file)
        } else if symbol.is_empty() {
            source.is_application() && !source.has_handler()
        } else {
            source.holds_application(symbol)
        }
    }

    fn find(&self, project: &Project) -> Option<String> {
        let (started, files) = (started_files(project), project.likeliest_first(&STEMS));
        let found = started.iter().map(String::as_str).chain(files.iter().copied()).find_map(|file| {
            let text = Some(project.text(file)).filter(|text| HINTS.iter().any(|hint| text.contains(hint)))?;
            let source = Source::new(&text);
            if source.is_application() {
                return Some(file.to_owned());
            }
            let exports_app = source.exports("app") && source.holds_application("app");
            // A default export may wrap it.
            let is_wrapped = source.default_export().is_some_and(|value| !value.starts_with('{') && uses(value, "app"));
            exports_app.then(|| if is_wrapped { file.to_owned() } else { format!("{file}:app") })
        })?;
        // So may the file that imports it and listens.
        let exporter = found.trim_end_matches(":app");
        let serves_it = |file: &&&str| {
            let source = Source::new(&project.text(file));
            source.listens() && source.imports(exporter)
        };
        let only_exports = !Source::new(&project.text(exporter)).listens();
        let server = if only_exports { files.iter().find(serves_it) } else { None };
        let found = server.map_or(found.clone(), |file| file.to_string());
        // The project's own start may only load the file that listens, after setting it up.
        let only_loads = |file: &String| !project.text(file).contains("export");
        let listens = Source::new(&project.text(&found)).listens();
        // Or the build makes it from the one that was found.
        let is_its_start = |file: &String| !project.has(file) || (listens && only_loads(file));
        Some(started.into_iter().next().filter(is_its_start).unwrap_or(found))
    }

    fn has_handler(&self, project: &Project) -> bool {
        let deployed = locate_handler(Language::Nodejs, "", project.bundle.clone()).ok().map(|(_, entry)| entry.file);
        project.sources.iter().any(|file| {
            let source = Source::new(&project.text(file));
            if deployed.as_deref() == Some(file) {
                source.has_handler()
            } else {
                (has_usual_stem(file) || !file.contains('/'))
                    && file.matches('/').count() < 2
                    && source.exports_handler()
            }
        })
    }

    fn guess(&self, project: &Project, earlier: &str) -> String {
        let likeliest = project.likeliest_first(&STEMS).first().map(|file| file.to_string());
        started_files(project).into_iter().next().or(likeliest).unwrap_or_else(|| earlier.into())
    }
}

/// The files that `npm start` runs and that `main` names.
fn started_files(project: &Project) -> Vec<String> {
    let package: Value = serde_json::from_str(&project.text("package.json")).unwrap_or_default();
    let script = package["scripts"]["start"].as_str().unwrap_or_default();
    let started = script
        .split_whitespace()
        .skip_while(|word| !matches!(*word, "node" | "nodemon" | "tsx" | "ts-node"))
        .skip(1)
        .last();
    let existing = |module: &str| {
        let module = module.trim_start_matches("./");
        let mut files = files_of(Language::Nodejs, module).into_iter();
        files.find(|file| project.has(file)).or_else(|| search::to_be_built(project.bundle, project.prefix, module))
    };
    started.into_iter().chain(package["main"].as_str()).filter_map(existing).collect()
}

/// A file's text, less the comments that have lines of their own.
struct Source(String);

impl Source {
    fn new(text: &str) -> Self {
        Self(pattern!(r"^[ \t]*(?://.*|/\*(?s:.*?)\*/)").replace_all(text, "").into_owned())
    }

    fn listens(&self) -> bool {
        pattern!(r"\.listen\(").is_match(&self.0)
            || (self.0.contains("@hono/node-server") && pattern!(r"\bserve\(").is_match(&self.0))
    }

    fn imports(&self, file: &str) -> bool {
        let paths = pattern!(r#"(?:\brequire\(|\bimport\(|\bfrom\s*)["']\.[^"']*?([^"'/.]+)(?:\.[cm]?[jt]s)?["']"#);
        paths.captures_iter(&self.0).any(|found| found[1] == *stem(file))
    }

    fn is_application(&self) -> bool {
        self.listens() || self.default_export().is_some_and(|value| self.is_application_value(value))
    }

    /// The text from the start of the default export's value on.
    fn default_export(&self) -> Option<&str> {
        let found = pattern!(r"\bmodule\.exports\s*=\s*(?:exports\s*=\s*)?|\bexport\s+default\b\s*").find(&self.0)?;
        Some(&self.0[found.end()..])
    }

    fn is_application_value(&self, value: &str) -> bool {
        if value.starts_with('{') {
            return pattern!(r"[{,]\s*(?:async\s+)?fetch\s*(?:[:,}]|\([^()]*\)\s*\{)").is_match(value);
        }
        let variable = pattern!(r"\A(\w+)[ \t]*(?:;|$|\.callback\(\))").captures(value);
        constructs(value) || variable.is_some_and(|variable| self.holds_application(&variable[1]))
    }

    fn holds_application(&self, variable: &str) -> bool {
        let mut assignments = pattern!(r"(\w+)\s*(?::\s*[[:word:].]+\s*)?=\s*").captures_iter(&self.0);
        let mut listeners = pattern!(r"(\w+)\.listen\(").captures_iter(&self.0);
        assignments.any(|found| found[1] == *variable && constructs(&self.0[found.get_match().end()..]))
            || listeners.any(|found| found[1] == *variable)
    }

    fn exports(&self, name: &str) -> bool {
        search::declarations(Language::Nodejs, self.0.as_bytes()).any(|own| own == name.as_bytes())
    }

    fn exports_handler(&self) -> bool {
        ["main", "handler", "handle"].iter().any(|name| self.exports(name) && !self.holds_application(name))
    }

    /// A default export that only running the file would reveal counts as a handler.
    fn has_handler(&self) -> bool {
        let is_handler = |value: &str| !value.starts_with('{') && !self.is_application_value(value);
        self.exports_handler() || self.default_export().is_some_and(is_handler)
    }
}

/// Whether the text starts with an expression that makes an application or a server.
fn constructs(value: &str) -> bool {
    pattern!(
        r#"\A(?:(?:express|[fF]astify|require\(["'](?:express|fastify)["']\))\(|new\s+(?:\w*Hono|Koa)\b"#,
        r"|(?:\w+\.)?createServer\(|\w+\.listen\()",
    )
    .is_match(value)
}
