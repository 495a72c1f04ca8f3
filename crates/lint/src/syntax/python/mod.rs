//! Python, by Ruff.

mod compile;
mod scope;

use std::borrow::Cow;

use ruff_python_ast::PythonVersion;
use ruff_python_parser::{Mode, ParseOptions, parse_unchecked};
use ruff_text_size::TextRange;

use crate::syntax::diagnostic::{CheckResult, Diagnostic, utf8};
use scope::{Kind, Scope};

pub fn check(source: &[u8], symbol: &str, version: Option<&str>) -> CheckResult {
    let version = version.and_then(parse_version).unwrap_or_else(PythonVersion::latest);
    let source = &*decode(source)?;
    let diagnostic =
        |range: TextRange, message: String| Diagnostic::at(source.as_bytes(), range.start().to_usize(), message);
    let parsed = parse_unchecked(source, ParseOptions::from(Mode::Module).with_target_version(version));
    if let Some(error) = parsed.errors().first() {
        return Err(diagnostic(error.location, error.error.to_string()));
    }
    if let Some(error) = parsed.unsupported_syntax_errors().first() {
        return Err(diagnostic(error.range, error.to_string()));
    }
    let body = parsed.syntax().as_module().map_or(&[][..], |module| &module.body);
    if let Some(error) = compile::first_error(source, body, version) {
        return Err(diagnostic(error.range, error.to_string()));
    }
    let module = Scope::of(Kind::Module, None, body);
    Ok([symbol, "*", "__getattr__"].iter().any(|name| module.names.contains(name)))
}

fn parse_version(text: &str) -> Option<PythonVersion> {
    let mut numbers = text.split('.').map_while(|number| number.parse().ok());
    Some(PythonVersion { major: numbers.next()?, minor: numbers.next()? })
}

/// A file may declare another encoding in its first two lines. Its other letters then matter little to the syntax.
fn decode(source: &[u8]) -> Result<Cow<'_, str>, Diagnostic> {
    let declares = |line: &[u8]| line.starts_with(b"#") && line.windows(6).any(|word| word == b"coding");
    match utf8(source) {
        Err(_) if source.split(|byte| *byte == b'\n').take(2).any(declares) => {
            Ok(source.iter().map(|&byte| if byte.is_ascii() { byte.into() } else { 'x' }).collect())
        }
        text => text.map(Cow::from),
    }
}
