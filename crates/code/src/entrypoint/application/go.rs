//! Go. An `http.Handler` is a handler as well, so one that an entrypoint names is no application unasked.

use fission_console_model::Language;
use fission_console_model::error::{Error, Result};

use super::{Project, Rules, pattern, statements, uses};
use crate::bundle::Bundle;
use crate::entrypoint::{Entry, locate_handler, search};

const USUAL_NAMES: [&str; 4] = ["App", "Mux", "Router", "Handle"];

pub struct Go;

impl Rules for Go {
    fn locate(&self, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)> {
        let (root, entry) = locate_handler(Language::Go, entrypoint, bundle)?;
        let (symbol, mut files) = (&entry.symbol, root.names().iter().filter(|file| search::in_go_package(file)));
        if let Some(file) = files.find(|file| main_sets_up(&search::read_text(&root, file).unwrap_or_default(), symbol))
        {
            return Err(Error::invalid(format!(
                "main in {file} adds routes or middleware to {symbol}, but main never runs; \
                 build the whole handler where it is declared or in init, as in var App http.Handler = routes()"
            )));
        }
        Ok((root, entry))
    }

    fn inline_file(&self, _: &str) -> Result<String> {
        Ok(Language::Go.main_file())
    }

    fn is_plain(&self, _: &Bundle, _: &Entry) -> bool {
        false
    }

    fn find(&self, project: &Project) -> Option<String> {
        let files = project.sources.iter().filter(|file| search::in_go_package(file));
        let text = files.map(|file| project.text(file) + "\n").collect::<String>();
        let declared = pattern!(r"^var\s+(App|Mux|Router)\b").captures_iter(&text);
        let mut names: Vec<_> = declared.map(|found| found.extract::<1>().1[0]).collect();
        let is_wrapped = |name: &str| {
            let mut values = pattern!(r"\b(App|Mux|Router)\b[\w.* ]*=(.*)").captures_iter(&text);
            values.any(|found| found[1] != *name && uses(&found[2], name))
        };
        names.sort_by_key(|name| (*name != "App", is_wrapped(name)));
        names.first().map(|name| name.to_string())
    }

    fn has_handler(&self, project: &Project) -> bool {
        is_declared(project, "Handler") || is_declared(project, "handle")
    }

    fn guess(&self, project: &Project, earlier: &str) -> String {
        let found = self.find(project);
        let mut names = [earlier, "Handler"].into_iter().chain(found.as_deref()).chain(USUAL_NAMES);
        names.find(|name| is_declared(project, name)).unwrap_or(earlier).into()
    }
}

/// Whether `main` adds to the variable, or serves it inside a wrapper. Without that it would be another application.
fn main_sets_up(text: &str, variable: &str) -> bool {
    let Some(main) = statements(text).find(|statement| statement.starts_with("func main(")) else { return false };
    let additions = pattern!(r"^[ \t]*(\w+)\.(?i:Use|Handle|HandleFunc|Get|Post|Put|Patch|Delete|Any|Mount|Route)\(");
    let wrappers = pattern!(r"^[^/\n]*(?:\bListenAndServe\([^,\n]*,|\bHandler:)\s*([\w.]+)\((.*)");
    additions.captures_iter(main).any(|found| found[1] == *variable)
        || wrappers.captures_iter(main).any(|found| !found[1].ends_with("HandlerFunc") && uses(&found[2], variable))
}

fn is_declared(project: &Project, entrypoint: &str) -> bool {
    locate_handler(Language::Go, entrypoint, project.bundle.clone())
        .is_ok_and(|(root, entry)| search::declares(Language::Go, &root, &entry.file, &entry.symbol))
}
