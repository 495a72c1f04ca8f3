//! Go. An `http.Handler` is a handler as well, so one that an entrypoint names is no application unasked.

use fission_console_model::Language;
use fission_console_model::error::Result;

use super::{Project, Rules, pattern};
use crate::bundle::Bundle;
use crate::entrypoint::{Entry, locate_handler, search};

const USUAL_NAMES: [&str; 5] = ["Handler", "App", "Mux", "Router", "Handle"];

pub struct Go;

impl Rules for Go {
    fn locate(&self, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)> {
        locate_handler(Language::Go, entrypoint, bundle)
    }

    fn inline_file(&self, _: &str) -> Result<String> {
        Ok(Language::Go.main_file())
    }

    fn is_plain(&self, _: &Bundle, _: &Entry) -> bool {
        false
    }

    fn find(&self, project: &Project) -> Option<String> {
        let variable =
            |file: &&str| Some(pattern!(r"^var\s+(App|Mux|Router)\b").captures(&project.text(file))?[1].into());
        project.sources.iter().filter(|file| search::in_go_package(file)).find_map(variable)
    }

    fn has_handler(&self, project: &Project) -> bool {
        is_declared(project, "Handler") || is_declared(project, "handle")
    }

    fn guess(&self, project: &Project, earlier: &str) -> String {
        [earlier].into_iter().chain(USUAL_NAMES).find(|name| is_declared(project, name)).unwrap_or(earlier).into()
    }
}

fn is_declared(project: &Project, entrypoint: &str) -> bool {
    Go.locate(entrypoint, project.bundle.clone())
        .is_ok_and(|(root, entry)| search::declares(Language::Go, &root, &entry.file, &entry.symbol))
}
