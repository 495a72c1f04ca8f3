//! Checks that an entrypoint names a function that its file defines.

use fission_console_code::Bundle;
use fission_console_code::entrypoint::{self, Entry};
use fission_console_model::error::{Code, Error, Result};
use fission_console_model::{HandlerStyle, Language};
use tokio::task::spawn_blocking;

use crate::child::Parser;
use crate::report::Verdict;

/// How many of a file's other names are suggested for a missing one.
const MAX_SUGGESTIONS: usize = 20;
/// In Node these also mean the default export, as they do in `runtimes/nodejs/modules.cjs`.
const USUAL_EXPORTS: [&str; 3] = ["main", "handler", "handle"];

/// Passes if it would run in any of the languages. Otherwise the message is that of the closest match. With no
/// `style`, it is a handler unless a create would find an application.
pub async fn check_entrypoint(
    parser: &mut Parser,
    bundle: &Bundle,
    text: &str,
    style: Option<HandlerStyle>,
    languages: &[Language],
) -> Result<Verdict> {
    let (mut undefined, mut unlocated) = (None, Vec::new());
    for &language in languages {
        let (bundle, owned) = (bundle.clone(), text.to_owned());
        let locate = move || {
            let application = match style {
                None => entrypoint::find_application(language, &owned, &bundle),
                Some(style) => (style.is_app() && entrypoint::is_default_entrypoint(language, &owned))
                    .then(|| entrypoint::guess_application(language, &owned, &bundle)),
            };
            let style = if application.is_some() { HandlerStyle::App } else { style.unwrap_or_default() };
            entrypoint::locate(language, style, &application.unwrap_or(owned), bundle).map(|found| (style, found))
        };
        match spawn_blocking(locate).await? {
            Ok((style, (root, entry))) => {
                let verdict = if !root.contains(&entry.file) {
                    Ok(format!("{} is left to the build", entry.file))
                } else if Language::of_file(&entry.file).is_none() {
                    Ok(format!("{} is run as it is", entry.file))
                } else if style.is_app() && language != Language::Go {
                    check_application(parser, &root, language, entry).await?
                } else {
                    check_entry(parser, &root, language, entry, entrypoint::is_word(text)).await?
                };
                match verdict {
                    Ok(found) => return Ok(Ok(found)),
                    Err(reason) => undefined = undefined.or(Some(reason)),
                }
            }
            Err(error) if error.code == Code::InvalidInput => unlocated.push(error.message),
            Err(error) => return Err(error),
        }
    }
    unlocated.dedup();
    Ok(Err(undefined.unwrap_or_else(|| unlocated.join("\n"))))
}

/// The entry, if it is a Node export that its file lacks, beside a default export that the name does not stand for.
pub async fn missing_beside_default(bundle: Bundle, entrypoint: &str) -> Result<Option<Entry>> {
    let Ok((root, entry)) = entrypoint::locate(Language::Nodejs, HandlerStyle::default(), entrypoint, bundle) else {
        return Ok(None);
    };
    let Entry { file, symbol, named_export } = &entry;
    if !named_export || symbol.is_empty() || USUAL_EXPORTS.contains(&symbol.as_str()) {
        return Ok(None);
    }
    let own_name = format!(r"function[\s*]+{0}\s*\(|(const|let|var)\s+{0}\s*=", regex::escape(symbol));
    let may_be_own_name = regex::bytes::Regex::new(&own_name).map_err(Error::internal)?.is_match(&root.read(file)?);
    let mut parser = Parser::new(None);
    let is_missing = !may_be_own_name
        && matches!(parser.check(&root, file, symbol).await?, Ok(false))
        && matches!(parser.check(&root, file, "").await?, Ok(true));
    Ok(is_missing.then_some(entry))
}

async fn check_application(parser: &mut Parser, root: &Bundle, language: Language, entry: Entry) -> Result<Verdict> {
    let Entry { file, symbol, .. } = &entry;
    let name = symbol.trim_end_matches("()");
    Ok(match parser.check(root, file, name).await? {
        Err(diagnostic) => Err(format!("the entrypoint cannot be loaded: {}", diagnostic.describe(file))),
        // Only running the file shows whether it starts a server, and a Ruby constant may come from any other file.
        Ok(_) if name.is_empty() || language == Language::Ruby => Ok(format!("{file} is run as an application")),
        Ok(true) => Ok(format!("{file} defines the application {symbol}")),
        Ok(false) => Err(format!("{file} does not define the application {symbol}")),
    })
}

async fn check_entry(
    parser: &mut Parser,
    root: &Bundle,
    language: Language,
    entry: Entry,
    is_word: bool,
) -> Result<Verdict> {
    let is_node = language == Language::Nodejs;
    let subject = |symbol: &str| match (language, symbol) {
        (Language::Php, "") => "a script".to_owned(),
        (_, "") => "a default export that is a function".to_owned(),
        (_, symbol) => format!("the function {symbol}"),
    };
    let in_package =
        |name: &&String| language == Language::Go && entrypoint::in_go_package(name) && **name != entry.file;
    let mut unloadable = None;
    for file in [&entry.file].into_iter().chain(root.names().iter().filter(in_package)) {
        match parser.check(root, file, &entry.symbol).await? {
            Ok(true) => return Ok(Ok(format!("{file} defines {}", subject(&entry.symbol)))),
            Ok(false) => {}
            Err(diagnostic) => {
                unloadable = Some(format!("the entrypoint cannot be loaded: {}", diagnostic.describe(file)))
            }
        }
    }
    if let Some(reason) = unloadable {
        return Ok(Err(reason));
    }

    let Entry { file, symbol, .. } = &entry;
    let others = defined_names(parser, root, language, file).await?;
    let is_misspelt = others.iter().any(|name| name.eq_ignore_ascii_case(symbol));
    let may_be_default = others.is_empty() || (USUAL_EXPORTS.contains(&symbol.as_str()) && !is_misspelt);
    if is_node && is_word && may_be_default && matches!(parser.check(root, file, "").await?, Ok(true)) {
        return Ok(Ok(format!("{file} defines {}", subject(""))));
    }
    let verb = if is_node { "export" } else { "define" };
    let suggestion = if others.is_empty() { String::new() } else { format!("; it {verb}s {}", others.join(", ")) };
    Ok(Err(format!(
        "{file} does not {} {}{suggestion}",
        if symbol.is_empty() { "define" } else { verb },
        subject(symbol)
    )))
}

/// The names in a file that an entrypoint could give: found in its text, and confirmed by the parser.
async fn defined_names(parser: &mut Parser, root: &Bundle, language: Language, file: &str) -> Result<Vec<String>> {
    let (bundle, owned) = (root.clone(), file.to_owned());
    let mut defined = Vec::new();
    for name in spawn_blocking(move || entrypoint::declared_names(language, &bundle, &owned, MAX_SUGGESTIONS)).await? {
        if name != "default" && matches!(parser.check(root, file, &name).await?, Ok(true)) {
            defined.push(name);
        }
    }
    Ok(defined)
}
