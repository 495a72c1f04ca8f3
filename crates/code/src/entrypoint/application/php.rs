//! PHP: a front controller.

use fission_console_model::Language;
use fission_console_model::error::{Error, Result, quoted};

use super::{Project, Rules, has_usual_stem, pattern};
use crate::bundle::Bundle;
use crate::entrypoint::search::{self, read_text};
use crate::entrypoint::{Entry, handler_file, is_word, locate_handler};

const FRONT_CONTROLLER: &str = "public/index.php";

pub struct Php;

impl Rules for Php {
    fn locate(&self, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)> {
        let (root, entry) = locate_handler(Language::Php, entrypoint, bundle)?;
        if !entry.symbol.is_empty() && !is_word(entrypoint) {
            let advice = format!("an application's is a file, such as {FRONT_CONTROLLER}");
            let message = format!("the entrypoint {} names a function; {advice}", quoted(entrypoint));
            return Err(Error::invalid(message).of_field("entrypoint"));
        }
        Ok((root, Entry::new(entry.file, "")))
    }

    fn inline_file(&self, entrypoint: &str) -> Result<String> {
        handler_file(Language::Php, entrypoint)
    }

    fn is_plain(&self, root: &Bundle, entry: &Entry) -> bool {
        entry.file == FRONT_CONTROLLER && !is_handler(&read_text(root, &entry.file).unwrap_or_default())
    }

    fn find(&self, project: &Project) -> Option<String> {
        (project.has(FRONT_CONTROLLER) && !is_handler(&project.text(FRONT_CONTROLLER))).then(|| FRONT_CONTROLLER.into())
    }

    fn has_handler(&self, project: &Project) -> bool {
        let declares = |file: &str, name| {
            search::declares(Language::Php, project.bundle, &format!("{}{file}", project.prefix), name)
        };
        project.sources.iter().any(|file| {
            let is_on_top = !file.contains('/');
            // A usual file at the top runs as a script.
            (is_on_top && (has_usual_stem(file) || declares(file, "handle") || declares(file, "main")))
                || declares(file, "handler")
        })
    }

    fn guess(&self, project: &Project, _: &str) -> String {
        let files = project.likeliest_first(&["index", "main", "app"]);
        let usual = project.has(FRONT_CONTROLLER).then_some(FRONT_CONTROLLER);
        usual.or(files.first().copied()).unwrap_or(FRONT_CONTROLLER).into()
    }
}

/// It declares a handler, or is a script that uses the variables that we give it.
fn is_handler(text: &str) -> bool {
    let uses_ours = pattern!(r"\$(?:request|response|logger)\s*->").is_match(text)
        && !pattern!(
            r"\$(?:request|response|logger)\s*=[^=]|\b(?:function|fn)\b[^(\n]*\([^)]*\$(?:request|response)\b"
        )
        .is_match(text);
    uses_ours || pattern!(r"(?i)(?:^|<\?php\s+)function\s+(?:handler|handle|main)\s*\(").is_match(text)
}
