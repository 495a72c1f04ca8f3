//! Choosing the file when an entrypoint is only a word.
//!
//! Parsers may not run in the server's process, so "declares" is judged from the text. That only picks among files:
//! lint and the worker decide whether the function is really there.

use std::sync::LazyLock;

use fission_console_model::Language;
use regex::bytes::Regex;

use super::entry::Entry;
use super::parse::{default_entrypoint, default_symbol, files_of, with_extensions};
use crate::bundle::Bundle;
use crate::{names, project, text};

/// Larger files are generated ones, and not worth inflating for a guess.
const SCAN_LIMIT: u64 = 4 << 20;
/// The name that AWS gives a new function's handler.
pub const LAMBDA_HANDLER: &str = "lambda_handler";
pub const USUAL_STEMS: [&str; 5] = ["index", "main", "handler", "app", "function"];

/// The user's own source files, those nearest the top first.
pub fn sources(language: Language, bundle: &Bundle) -> Vec<&str> {
    let installed =
        |name: &str| name.split('/').any(|part| matches!(part, "node_modules" | "vendor" | "site-packages"));
    let mut sources: Vec<&str> = bundle.names().iter().map(String::as_str).collect();
    sources.retain(|name| Language::of_file(name) == Some(language) && !installed(name));
    sources.sort_by_key(|name| name.matches('/').count());
    sources
}

/// Whether Go compiles this file into the package at the top.
pub fn in_go_package(name: &str) -> bool {
    name.ends_with(".go") && !name.contains('/') && !name.ends_with("_test.go") && !name.starts_with(['_', '.'])
}

pub fn go_entry(bundle: &Bundle, symbol: &str) -> Option<Entry> {
    let files: Vec<_> = bundle.names().iter().filter(|name| in_go_package(name)).collect();
    let declaring = |symbol: &str| {
        let file = files.iter().find(|file| declares(Language::Go, bundle, file, symbol))?;
        Some(Entry::new(*file, symbol))
    };
    // `handler.handle` is one spelling for every language, and Go's exported names begin with a capital.
    let capitalised: String =
        symbol.chars().take(1).flat_map(char::to_uppercase).chain(symbol.chars().skip(1)).collect();
    let declared = declaring(symbol).or_else(|| declaring(&capitalised));
    declared.or_else(|| Some(Entry::new(*files.first()?, symbol)))
}

/// The only source file that has this path in some letter case, as Windows would find it.
pub fn in_any_case<'a>(bundle: &'a Bundle, path: &str) -> Option<&'a str> {
    let is_match = |name: &&String| name.eq_ignore_ascii_case(path) && Language::of_file(name).is_some();
    let mut matches = bundle.names().iter().filter(is_match);
    matches.next().filter(|_| matches.next().is_none()).map(String::as_str)
}

pub fn word_entry(language: Language, bundle: &Bundle, word: &str) -> Option<Entry> {
    let among = |is_wanted: fn(&str) -> bool| {
        let sources: Vec<_> = sources(language, bundle).into_iter().filter(|file| is_wanted(file)).collect();
        let exact = |file: String| (bundle.contains(&file) && is_wanted(&file)).then_some(file);
        let any_case = |file: String| in_any_case(bundle, &file).filter(|file| is_wanted(file)).map(String::from);
        word_entry_by(language, bundle, &sources, word, exact)
            .or_else(|| word_entry_by(language, bundle, &sources, word, any_case))
    };
    if language != Language::Nodejs {
        return among(|_| true);
    }
    // JavaScript beside TypeScript was compiled from it, unless it configures a tool, or is a script that exports nothing.
    let exports = |entry: &Entry| {
        bundle.read_start(&entry.file, 1 << 20).is_ok_and(|start| text::decode(&start).contains("export"))
    };
    among(|file| !Language::is_typescript(file) && !file.contains(".config."))
        .filter(exports)
        .or_else(|| among(|file| !file.contains(".config.")))
        .or_else(|| among(|_| true))
}

/// `find` gives the name that a path has in the bundle.
fn word_entry_by(
    language: Language,
    bundle: &Bundle,
    sources: &[&str],
    word: &str,
    find: impl Fn(String) -> Option<String>,
) -> Option<Entry> {
    let existing = |stem: &str| with_extensions(language, stem).find_map(&find);
    let declared = |file: &str, symbol: &str| declares(language, bundle, file, symbol);
    let entry = |file: &str, symbol: &str| Entry::new(file, symbol);

    let usual: Vec<String> = USUAL_STEMS.into_iter().filter_map(existing).collect();
    let declaring = || {
        let mut likeliest_first = usual.iter().map(String::as_str).chain(sources.iter().copied());
        likeliest_first.find(|file| declared(file, word)).map(|file| entry(file, word))
    };
    let named = || {
        let file = existing(word)?;
        let fallback = match language {
            Language::Php if declared(&file, default_entrypoint(language)) => default_entrypoint(language),
            _ => default_symbol(language),
        };
        Some(entry(&file, if declared(&file, word) { word } else { fallback }))
    };
    let obvious = || {
        let file = if let [only] = sources[..] { only } else { usual.first()?.as_str() };
        let is_script = language == Language::Php && word == default_entrypoint(language);
        Some(entry(file, if is_script { "" } else { word }))
    };
    match language {
        Language::Go => go_entry(bundle, word),
        Language::Nodejs => {
            named().or_else(|| package_main(bundle).map(|file| entry(&file, word))).or_else(obvious).or_else(declaring)
        }
        // Fission reads a bare word as a function of main.py.
        Language::Python if declared("main.py", word) => Some(entry("main.py", word)),
        Language::Python => {
            named().or_else(|| existing("main").map(|file| entry(&file, word))).or_else(declaring).or_else(obvious)
        }
        Language::Php | Language::Ruby => declaring().or_else(named).or_else(obvious),
    }
}

/// The likeliest entrypoint, for code that comes with none.
pub fn guess(language: Language, bundle: &Bundle) -> String {
    let default = default_entrypoint(language);
    let symbols: &[&str] = match language {
        Language::Go => &["Handler", "Handle"],
        Language::Python => &["main", "handler", "handle", LAMBDA_HANDLER],
        Language::Nodejs => &["handler", "handle", "main", LAMBDA_HANDLER],
        _ => &["handler", "handle", "main"],
    };
    let spell = |file: &str| {
        let symbol = symbols.iter().find(|symbol| declares(language, bundle, file, symbol))?;
        Some(match file.rsplit_once('.')? {
            _ if language == Language::Go => symbol.to_string(),
            (module, extension) if extension == language.extensions()[0] => format!("{module}.{symbol}"),
            _ => format!("{file}::{symbol}"),
        })
    };
    let mut files = sources(language, bundle);
    let is_usual =
        |file: &str| file.rsplit(['.', '/']).nth(1).is_some_and(|stem| USUAL_STEMS.contains(&&*stem.to_lowercase()));
    files.sort_by_key(|file| (file.matches('/').count(), !is_usual(file)));
    let declares_anywhere = |symbol| files.iter().any(|file| declares(language, bundle, file, symbol));
    let guessed = match (language, &files[..]) {
        // A script needs to declare nothing, so a helper's `handler` must not win over it.
        (Language::Nodejs, _) => {
            word_entry(language, bundle, default).map(|entry| match spell(&entry.file) {
                // Only a bare word can mean either the default export or a usual name, in a file that is still to be made.
                None if !bundle.contains(&entry.file) && declares_anywhere("handler") => "handler".into(),
                spelt => spelt.unwrap_or(entry.file),
            })
        }
        (Language::Python | Language::Ruby | Language::Php, [only]) => {
            Some(spell(only).unwrap_or_else(|| only.to_string()))
        }
        _ => None,
    };
    guessed.or_else(|| files.into_iter().find_map(spell)).unwrap_or_else(|| default.into())
}

fn package_main(bundle: &Bundle) -> Option<String> {
    let package: serde_json::Value = serde_json::from_str(&read_text(bundle, "package.json")?).ok()?;
    let main = package["main"].as_str()?.trim_start_matches("./");
    let existing = files_of(Language::Nodejs, main).into_iter().find(|file| bundle.contains(file));
    existing.or_else(|| to_be_built(bundle, "", main))
}

/// The file, if `package.json` names it in a folder, as it does a build's output. `npm init` names `index.js` unasked.
pub fn to_be_built(bundle: &Bundle, prefix: &str, module: &str) -> Option<String> {
    let file = names::normalize(module).ok()??;
    let is_output = file.contains('/') && project::has_build_script(bundle, prefix);
    files_of(Language::Nodejs, &file).into_iter().next().filter(|_| is_output)
}

pub fn read_text(bundle: &Bundle, file: &str) -> Option<String> {
    bundle.size_of(file).filter(|size| *size <= SCAN_LIMIT)?;
    Some(text::decode(&bundle.read(file).ok()?).into_owned())
}

pub fn declares(language: Language, bundle: &Bundle, file: &str, symbol: &str) -> bool {
    let fold = |bytes: &[u8]| if language == Language::Php { bytes.to_ascii_lowercase() } else { bytes.to_vec() };
    let symbol = fold(symbol.as_bytes());
    let Some(text) = read_text(bundle, file).map(|text| fold(text.as_bytes())) else { return false };
    // Most files do not hold the word at all, and then no pattern has to be compiled.
    !symbol.is_empty()
        && text.windows(symbol.len()).any(|window| window == symbol)
        && declarations(language, &text).any(|name| name == symbol)
}

/// The first `count` names that a file seems to declare.
pub fn declared_names(language: Language, bundle: &Bundle, file: &str, count: usize) -> Vec<String> {
    let text = read_text(bundle, file).unwrap_or_default();
    let mut names: Vec<_> =
        declarations(language, text.as_bytes()).take(count).map(String::from_utf8_lossy).map(String::from).collect();
    names.sort();
    names.dedup();
    names
}

pub fn declarations(language: Language, text: &[u8]) -> impl Iterator<Item = &[u8]> {
    /// Each group captures a declared name, or a list of them.
    fn pattern(source: &str) -> Regex {
        let source = format!("(?Rm-u){}", source.replace("NAME", r"([\w$\x80-\xff]+[?!]?)"));
        Regex::new(&source).expect("the patterns are fixed")
    }
    static NODE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"exports\.NAME\s*=|export\s+(?:async\s+)?(?:function|const|let|var)\s+NAME",
            r"|(?:export|module\.exports\s*=)\s*\{([^{}]*)",
        ))
    });
    static PYTHON: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:async\s+)?def\s+NAME|^NAME\s*="));
    static GO: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|;)[ \t]*func\s+NAME|^var\s+NAME"));
    static PHP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i:(?:^|[;{}]|<\?php|\*/)\s*function)[\s&]+NAME\s*\("));
    static RUBY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|;)\s*def\s+NAME"));

    let pattern: &'static Regex = match language {
        Language::Nodejs => &NODE,
        Language::Python => &PYTHON,
        Language::Go => &GO,
        Language::Php => &PHP,
        Language::Ruby => &RUBY,
    };
    let groups = pattern.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    groups.flat_map(|names| names.as_bytes().split(|byte| b" \t\r\n,:(".contains(byte))).filter(|name| !name.is_empty())
}
