//! What an entrypoint's text can mean, before any file is looked at.

use fission_console_model::error::{Error, Result, quoted};
use fission_console_model::{Language, v1_default_entrypoint};

use super::entry::Entry;
use crate::names;

const MAX_LENGTH: usize = 255;

pub fn default_entrypoint(language: Language) -> &'static str {
    match language {
        Language::Python => "main.main",
        Language::Nodejs => "main",
        Language::Go => "Handler",
        Language::Php | Language::Ruby => "handler",
    }
}

/// Whether it is what either API gives a function that names none.
pub fn is_default_entrypoint(language: Language, entrypoint: &str) -> bool {
    ["", default_entrypoint(language), v1_default_entrypoint(language)].contains(&entrypoint.trim())
}

/// The function meant when an entrypoint names only a file.
pub fn default_symbol(language: Language) -> &'static str {
    match language {
        Language::Python => "main",
        Language::Nodejs | Language::Php => "",
        Language::Go | Language::Ruby => default_entrypoint(language),
    }
}

/// The checks that hold in every language and style. An empty entrypoint passes: it means the default.
pub fn check_entrypoint(entrypoint: &str) -> Result<()> {
    check_text(entrypoint.trim().strip_suffix("()").unwrap_or(entrypoint))
}

/// The same, for one that cannot be a factory's call.
pub fn check_text(entrypoint: &str) -> Result<()> {
    let text = entrypoint.trim();
    let reason = if text.len() > MAX_LENGTH {
        format!("is longer than {MAX_LENGTH} bytes")
    } else if let Some(invalid) = text.chars().find(|&c| !c.is_alphanumeric() && !r"_-./\:$@?!".contains(c)) {
        format!("may not contain {invalid:?}")
    } else if text.contains("..") {
        "may not contain \"..\"".into()
    } else if text.starts_with(['/', '\\']) {
        "may not be an absolute path".into()
    } else {
        return Ok(());
    };
    Err(malformed(entrypoint, &reason))
}

/// Go's symbol is pasted into generated source, so this prevents code injection.
pub fn check_symbol(language: Language, entrypoint: &str, symbol: &str) -> Result<()> {
    let identifier = |word: &str| {
        word.starts_with(|c: char| !c.is_numeric()) && word.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    let valid = match language {
        Language::Nodejs => true,
        Language::Python | Language::Go => identifier(symbol),
        Language::Php => symbol.is_empty() || symbol.trim_start_matches('\\').split('\\').all(identifier),
        Language::Ruby => identifier(symbol.strip_suffix(['?', '!']).unwrap_or(symbol)),
    };
    if valid { Ok(()) } else { Err(malformed(entrypoint, &format!("does not end in a {language} function's name"))) }
}

fn malformed(entrypoint: &str, reason: &str) -> Error {
    Error::invalid(format!("the entrypoint {} {reason}; write it as module.function", quoted(entrypoint)))
        .of_field("entrypoint")
}

/// Whether it has no module part.
pub fn is_word(entrypoint: &str) -> bool {
    !entrypoint.contains(['.', '/', ':'])
}

pub enum ParsedEntrypoint {
    /// One word, which is a function's name or a file's.
    Word(String),
    /// The files that it may name, each with the function meant, likeliest first. Never empty.
    Files(Vec<Entry>),
}

impl ParsedEntrypoint {
    pub fn parse(language: Language, entrypoint: &str) -> Result<Self> {
        check_text(entrypoint)?;
        let text = Some(entrypoint.trim()).filter(|text| !text.is_empty()).unwrap_or(default_entrypoint(language));
        if is_word(text) {
            return Ok(Self::Word(text.into()));
        }
        // `MAIN.PY` is a file, but `main.Go` is a function.
        let lowered = Language::lower_case_extension(text);
        let text =
            if language != Language::Go && Language::of_file(&lowered) == Some(language) { &lowered } else { text };
        let whole = (text, default_symbol(language));
        let readings = match (text.split_once("::").or(text.split_once(':')), text.rsplit_once('.')) {
            (Some(parts), _) => vec![parts],
            (_, Some((module, symbol))) if !symbol.contains('/') && Language::of_file(text) != Some(language) => {
                // A script's own name may have a dot in it, as `user.controller.js` has.
                if language == Language::Nodejs { vec![(module, symbol), whole] } else { vec![(module, symbol)] }
            }
            _ => vec![whole],
        };
        let mut files = Vec::new();
        for (module, symbol) in readings {
            let module = names::normalize(module).ok().flatten().filter(|_| !text.ends_with(['.', ':', '/']));
            let module = module.ok_or_else(|| malformed(entrypoint, "lacks its module or its function"))?;
            files.extend(files_of(language, &module).into_iter().map(|file| Entry::new(file, symbol)));
        }
        // JavaScript beside TypeScript was compiled from it, under any of these names.
        files.sort_by_key(|entry| Language::is_typescript(&entry.file));
        Ok(Self::Files(files))
    }
}

/// The files that a module's name may stand for.
pub fn files_of(language: Language, module: &str) -> Vec<String> {
    if Language::of_file(module) == Some(language) {
        return vec![module.into()];
    }
    let nested = module.split(['.', '/']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
    let mut stems = vec![nested.clone(), module.into()];
    match language {
        Language::Python => stems.push(format!("{nested}/__init__")),
        Language::Nodejs => stems.push(format!("{nested}/index")),
        _ => {}
    }
    let named = stems.iter().flat_map(|stem| with_extensions(language, stem));
    // Node runs a program with no extension too, such as Express's `bin/www`.
    named.chain((language == Language::Nodejs && module.starts_with("bin/")).then(|| module.into())).collect()
}

pub fn with_extensions(language: Language, stem: &str) -> impl Iterator<Item = String> {
    language.extensions().iter().map(move |extension| format!("{stem}.{extension}"))
}
