//! Python: an ASGI or WSGI application, or a function that makes one.

use fission_console_model::Language;
use fission_console_model::error::Result;

use super::{Project, Rules, has_usual_stem, pattern, statements, stem, uses};
use crate::bundle::Bundle;
use crate::entrypoint::search::{self, read_text};
use crate::entrypoint::{Entry, handler_file, is_word, locate_handler};

/// `wsgi` comes before `asgi`: a Django project has both, and its views are mostly blocking.
const STEMS: [&str; 8] = ["main", "app", "wsgi", "asgi", "server", "api", "application", "__init__"];
const USUAL_NAMES: [&str; 2] = ["app", "application"];
/// What makes an application when it is called.
const CONSTRUCTORS: [&str; 10] = [
    "FastAPI",
    "Flask",
    "Starlette",
    "Quart",
    "Litestar",
    "Bottle",
    "get_wsgi_application",
    "get_asgi_application",
    "ProtocolTypeRouter",
    "streamable_http_app",
];

pub struct Python;

impl Rules for Python {
    fn locate(&self, entrypoint: &str, bundle: Bundle) -> Result<(Bundle, Entry)> {
        let (name, call) = split_call(entrypoint);
        let (root, Entry { file, symbol, .. }) = locate_handler(Language::Python, name, bundle)?;
        let names_symbol = match name.rsplit_once(['.', ':']) {
            _ if is_word(name) => stem(&file) != name || search::declares(Language::Python, &root, &file, name),
            Some((_, last)) => last == symbol,
            None => false,
        };
        let symbol = if names_symbol {
            format!("{symbol}{call}")
        } else {
            let text = read_text(&root, &file).unwrap_or_default();
            application_in(&text).or_else(|| usual_name_in(&text)).unwrap_or_else(|| USUAL_NAMES[0].into())
        };
        Ok((root, Entry::new(file, &symbol)))
    }

    fn inline_file(&self, entrypoint: &str) -> Result<String> {
        handler_file(Language::Python, split_call(entrypoint).0)
    }

    fn is_plain(&self, root: &Bundle, Entry { file, symbol, .. }: &Entry) -> bool {
        let text = read_text(root, file).unwrap_or_default();
        let bare =
            pattern!(r"^(?:async\s+)?def\s+(\w+)\(\s*(?:scope\b[^,]*,\s*receive|environ\b[^,]*,\s*start_response)\b");
        symbol.ends_with("()")
            || application_in(&text).as_ref() == Some(symbol)
            || instances(&text).contains(&symbol.as_str())
            || bare.captures_iter(&text).any(|found| found[1] == **symbol)
    }

    fn find(&self, project: &Project) -> Option<String> {
        if !project.sources.iter().any(|file| constructs(&project.text(file))) {
            return None;
        }
        let mut files = project.likeliest_first(&STEMS);
        // Channels serves WebSockets, which the project's wsgi.py does not.
        files.sort_by_cached_key(|file| !(stem(file) == "asgi" && project.text(file).contains("ProtocolTypeRouter(")));
        let by = |find: &dyn Fn(&str) -> Option<String>| {
            files.iter().find_map(|file| Some((*file, find(&project.text(file))?)))
        };
        let (mut file, mut symbol) = by(&application_in).or_else(|| by(&factory_in))?;
        // Another file may import it and wrap it, as a wsgi.py does. Each is taken once, since imports may be circular.
        files.retain(|other| *other != file && STEMS.contains(&stem(other)));
        while let Some((index, wrapper)) = files.iter().enumerate().find_map(|(index, other)| {
            let text = project.text(other);
            Some((index, outermost(&text, imported_as(&text, file, split_call(&symbol).0)?)?.to_owned()))
        }) {
            (file, symbol) = (files.remove(index), wrapper);
        }
        Some(spell(file, &symbol))
    }

    fn has_handler(&self, project: &Project) -> bool {
        project.sources.iter().any(|file| has_handler(file, &project.text(file)))
    }

    fn guess(&self, project: &Project, earlier: &str) -> String {
        let usual = |file: &str| {
            let text = project.text(file);
            Some(spell(file, &usual_name_in(&text).or_else(|| factory_in(&text))?))
        };
        project.likeliest_first(&STEMS).into_iter().find_map(usual).unwrap_or_else(|| earlier.into())
    }
}

/// Whether this folder is imported by its name, and so must stay.
pub fn is_package(bundle: &Bundle, prefix: &str) -> bool {
    let folder = prefix.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let is_imported_by = |file: &str| {
        let text = read_text(bundle, file).unwrap_or_default();
        text.contains(&format!("from {folder}.")) || text.contains(&format!("import {folder}."))
    };
    let has_namesake = bundle.names().iter().any(|name| name.starts_with(&format!("{prefix}{folder}/")));
    !has_namesake
        && (bundle.contains(&format!("{prefix}__init__.py"))
            || search::sources(Language::Python, bundle).into_iter().take(super::MAX_FILES).any(is_imported_by))
}

fn split_call(entrypoint: &str) -> (&str, &str) {
    entrypoint.strip_suffix("()").map_or((entrypoint, ""), |name| (name, "()"))
}

fn spell(file: &str, symbol: &str) -> String {
    let module = file.trim_end_matches(".py").trim_end_matches("/__init__");
    if module.contains('.') { format!("{file}:{symbol}") } else { format!("{}:{symbol}", module.replace('/', ".")) }
}

fn constructs(text: &str) -> bool {
    CONSTRUCTORS.iter().any(|name| text.contains(&format!("{name}(")))
}

/// What a file's top level defines, in order: each name, and the code of its value.
fn definitions(text: &str) -> Vec<(&str, &str)> {
    let assignment = pattern!(r"\A(\w+)\s*(?::[^=\n]+)?=\s*");
    let function = pattern!(r"\A(?:async\s+)?def\s+(app|application)\([^,)]+,");
    let block = pattern!(r"\A(?:if|elif|else|try|except|with)\b");
    let nested = pattern!(r"^[ \t]+(app|application) = ");
    let mut found = Vec::new();
    for statement in statements(text) {
        let is_block = block.is_match(statement) && !statement.contains("__main__");
        let heads: &[_] = if is_block { &[nested] } else { &[assignment, function] };
        for head in heads.iter().flat_map(|pattern| pattern.captures_iter(statement)) {
            let (_, [name]) = head.extract();
            found.push((name, &statement[head.get_match().end()..]));
        }
    }
    found
}

/// The last name of what the value calls, if it is a call.
fn callee(value: &str) -> &str {
    pattern!(r"\A(?:\w+\.)*(\w+)\(").captures(value).map_or("", |found| found.extract::<1>().1[0])
}

/// The names at the top of a file that hold an application, as in `api = FastAPI()` and `app = Guard(create_app())`.
fn instances(text: &str) -> Vec<&str> {
    let makes_one = |call: regex::Captures| {
        CONSTRUCTORS.contains(&&call[1]) || call[1].to_lowercase().split('_').any(|word| USUAL_NAMES.contains(&word))
    };
    let is_application = |(name, value): &(&str, &str)| {
        let is_usual = USUAL_NAMES.contains(name) && !callee(value).is_empty();
        CONSTRUCTORS.contains(&callee(value)) || (is_usual && pattern!(r"(\w+)\(").captures_iter(value).any(makes_one))
    };
    definitions(text).into_iter().filter(is_application).map(|(name, _)| name).collect()
}

fn application_in(text: &str) -> Option<String> {
    let names = instances(text);
    // Channels' asgi.py makes Django's own first, under another name.
    match names.iter().find(|name| USUAL_NAMES.contains(name)).or(names.first()) {
        Some(inner) => Some(outermost(text, inner).unwrap_or(inner).into()),
        None => outermost(text, split_call(&factory_in(text)?).0).map(Into::into),
    }
}

/// The last name that holds a wrapper of `inner`. Extensions take an application too, as in `db = SQLAlchemy(app)`, so a
/// wrapper is told by its usual name or by what makes it.
fn outermost<'a>(text: &'a str, inner: &str) -> Option<&'a str> {
    let (mut holders, mut found) = (vec![inner], None);
    for (name, value) in definitions(text) {
        let is_other_framework = pattern!(r"Dash|[Cc]elery").is_match(callee(value));
        if is_other_framework || !holders.iter().any(|holder| uses(value, holder)) {
            continue;
        }
        holders.push(name);
        let is_middleware = pattern!(r"Middleware$|^(?:[AW]SGIApp|WsgiToAsgi|ProxyFix|WhiteNoise)$");
        if USUAL_NAMES.contains(&name) || is_middleware.is_match(callee(value)) {
            found = Some(name);
        }
    }
    found
}

/// The name by which this text reaches `symbol` of `file`: the symbol's own, an alias or the module's.
fn imported_as<'a>(text: &'a str, file: &str, symbol: &str) -> Option<&'a str> {
    let module = file.trim_end_matches(".py").trim_end_matches("/__init__").rsplit('/').next()?;
    let imports = pattern!(r"^(?:from\s+(\S+)\s+)?import\s+(\([^)]*|.*)");
    imports.captures_iter(text).find_map(|import| {
        let is_from_module = import.get(1).is_some_and(|from| from.as_str().rsplit('.').next() == Some(module));
        let mut names = pattern!(r"(\w+)(?:\s+as\s+(\w+))?").captures_iter(import.get(2)?.as_str());
        let name = names.find(|name| name[1] == *if is_from_module { symbol } else { module })?;
        Some(name.get(2).or(name.get(1))?.as_str())
    })
}

fn usual_name_in(text: &str) -> Option<String> {
    let found = pattern!(r"^(?:(?:async\s+)?def\s+(app|application)\(|(app|application)\s*[:=])").captures(text)?;
    Some(found.get(1).or(found.get(2))?.as_str().into())
}

fn factory_in(text: &str) -> Option<String> {
    let found = pattern!(r"^def\s+((?:create|make|get|build)_app(?:lication)?)\(\s*(?:\)|[^,)=]+=)").captures(text)?;
    Some(format!("{}()", &found[1]))
}

fn has_handler(file: &str, text: &str) -> bool {
    let is_near = has_usual_stem(file) || !file.contains('/') || constructs(text);
    let is_script = !has_usual_stem(file) && text.contains("__main__");
    let is_handler = |found: regex::Captures| {
        let (whole, [name, first_parameter]) = found.extract();
        let start = found.get_match().start();
        let is_nested = |line: &&str| line.is_empty() || line.starts_with([' ', '\t', ')']);
        let above = text[..start].lines().rev().find(|line| !is_nested(line)).unwrap_or_default();
        let mut body = text[start + whole.len()..].lines().skip(1).take_while(is_nested);
        // Fission's handlers are Flask's views, so only another framework's route is no handler.
        let is_route = pattern!(r"^@\w+\.(?:get|post|put|patch|delete|api_route|websocket|exception_handler)\(")
            .is_match(above)
            && !text.contains("Flask(");
        let starts_server = |line: &str| pattern!(r"\b(?:uvicorn|app)\.run\(|\bserve\(").is_match(line);
        let is_program = name == "main" && (is_script || body.any(starts_server));
        first_parameter == "event" || (is_near && !is_route && !is_program)
    };
    let definitions = pattern!(r"^(?:async\s+)?def\s+(main|handler|handle|lambda_handler)\([ \t]*(\w*)");
    // `handler = logging.StreamHandler()` and `handler = Mangum(app)` are not ours.
    let is_assigned = |found: regex::Captures| {
        let value = &found[1];
        !constructs(value) && !value.contains("Handler(") && !value.contains("Mangum(")
    };
    definitions.captures_iter(text).any(is_handler)
        || (is_near
            && pattern!(r"^(?:main|handler|handle|lambda_handler)\s*=(.*)").captures_iter(text).any(is_assigned))
        || (matches!(file, "main.py" | "handler.py")
            && pattern!(r"^from\s.*\bimport\b.*\b(?:main|handle)\s*(?:,|$)").is_match(text))
}
