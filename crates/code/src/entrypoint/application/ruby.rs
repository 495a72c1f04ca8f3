//! Ruby: a rackup file, or a constant that is a Rack application.

use fission_console_model::Language;
use fission_console_model::error::{Error, Result, quoted};

use super::{Project, Rules, has_usual_stem, pattern, statements, uses};
use crate::bundle::Bundle;
use crate::entrypoint::parse::{ParsedEntrypoint, check_text, files_of};
use crate::entrypoint::search::read_text;
use crate::entrypoint::{Entry, locate_parsed};
use crate::names;

const RACKUP: &str = "config.ru";
const STEMS: [&str; 4] = ["app", "main", "server", "application"];
/// What `require "sinatra"` defines.
const CLASSIC_SINATRA: &str = "Sinatra::Application";

pub struct Ruby;

impl Rules for Ruby {
    fn locate(&self, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)> {
        let files = match parse(entrypoint)? {
            (Some(module), constant) => entries(&module, constant),
            (None, constant) => {
                let project = Project::of(Language::Ruby, &bundle);
                let (files, name) = (project.likeliest_first(&STEMS), constant.rsplit("::").next().unwrap_or(constant));
                let declaring = files.iter().find(|file| constants(&project.text(file)).any(|own| own == name));
                entries(declaring.or(files.first()).unwrap_or(&"main"), constant)
            }
        };
        locate_parsed(Language::Ruby, entrypoint, &ParsedEntrypoint::Files(files), bundle)
    }

    fn inline_file(&self, entrypoint: &str) -> Result<String> {
        let (module, constant) = parse(entrypoint)?;
        Ok(entries(module.as_deref().unwrap_or("main"), constant).swap_remove(0).file)
    }

    fn is_plain(&self, root: &Bundle, entry: &Entry) -> bool {
        entry.symbol.is_empty()
            || entry.symbol.contains("::")
            || constants(&read_text(root, &entry.file).unwrap_or_default()).any(|name| name == entry.symbol)
    }

    fn find(&self, project: &Project) -> Option<String> {
        let is_rackup = |file: &str| project.text(file).lines().any(|line| line.starts_with("run "));
        if project.has(RACKUP) || matches!(project.bundle.names(), [only] if is_rackup(only)) {
            return Some(RACKUP.into());
        }
        project.likeliest_first(&STEMS).into_iter().filter(|file| !file.contains('/')).find_map(|file| {
            let text = Some(project.text(file)).filter(|text| text.contains("sinatra") || text.contains("Roda"))?;
            let inner =
                match pattern!(r"^class\s+([\w:]+)\s*<\s*(?:Sinatra::(?:Base|Application)|Roda)\b").captures(&text) {
                    Some(class) => class.get(1)?.as_str(),
                    None => pattern!(r#"^require[ (]["']sinatra["']"#).is_match(&text).then_some(CLASSIC_SINATRA)?,
                };
            Some(format!("{file}:{}", outermost(&text, inner)))
        })
    }

    fn has_handler(&self, project: &Project) -> bool {
        project.sources.iter().any(|file| {
            let text = project.text(file);
            pattern!(r"(?:^|;\s*)def\s+handler\b").is_match(&text)
                || ((has_usual_stem(file) || !file.contains('/'))
                    && pattern!(r"^def\s+(?:handle|main)\b").is_match(&text))
        })
    }

    fn guess(&self, project: &Project, _: &str) -> String {
        let spell = |file: &str| {
            let text = project.text(file);
            let name = constants(&text).find(|name| matches!(*name, "App" | "APP" | "Application"))?;
            Some(format!("{file}:{name}"))
        };
        project.likeliest_first(&STEMS).into_iter().find_map(spell).unwrap_or_else(|| RACKUP.into())
    }
}

/// The file or module, unless it is a bare constant; and the constant, unless it is a rackup file.
fn parse(entrypoint: &str) -> Result<(Option<String>, &str)> {
    check_text(entrypoint)?;
    let (module, constant) = match pattern!(r"^(?:(.+?)(?:::|[.:]))??([A-Z]\w*(?:::[A-Z]\w*)*)$").captures(entrypoint) {
        _ if entrypoint.rsplit('/').next() == Some(RACKUP) => (Some(entrypoint), ""),
        Some(parts) => (parts.get(1).map(|module| module.as_str()), parts.get(2).map_or("", |name| name.as_str())),
        None => return Err(malformed(entrypoint)),
    };
    let normalize = |module| names::normalize(module).ok().flatten().ok_or_else(|| malformed(entrypoint));
    Ok((module.map(normalize).transpose()?, constant))
}

fn malformed(entrypoint: &str) -> Error {
    let advice = format!("write it as {RACKUP}, or as a file and a constant, such as app.rb:App");
    Error::invalid(format!("the entrypoint {} names no Rack application; {advice}", quoted(entrypoint)))
        .of_field("entrypoint")
}

fn entries(module: &str, constant: &str) -> Vec<Entry> {
    files_of(Language::Ruby, module).into_iter().map(|file| Entry::new(file, constant)).collect()
}

/// The last constant that wraps `inner`, as in `App = Guard.new(Shop)`, or else `inner`.
fn outermost<'a>(text: &'a str, inner: &'a str) -> &'a str {
    let (mut holders, mut found) = (vec![inner.rsplit("::").next().unwrap_or(inner)], inner);
    for parts in statements(text).filter_map(|statement| pattern!(r"\A([A-Z]\w*)\s*=\s*((?s:.*))").captures(statement))
    {
        let (_, [name, value]) = parts.extract();
        if holders.iter().any(|holder| uses(value, holder)) {
            holders.push(name);
            if matches!(name, "App" | "APP" | "Application")
                || pattern!(r"\ARack::(?:Builder|Auth|URLMap)").is_match(value)
            {
                found = name;
            }
        }
    }
    found
}

fn constants(text: &str) -> impl Iterator<Item = &str> {
    let found = pattern!(r"^\s*(?:(?:class|module)\s+(?:\w+::)*([A-Z]\w*)|([A-Z]\w*)\s*=)").captures_iter(text);
    found.filter_map(|parts| Some(parts.get(1).or(parts.get(2))?.as_str()))
}
