//! The parsers, a file for each language. Call them only in the lint child: input can overflow their stack.

mod diagnostic;
mod go;
mod javascript;
mod php;
mod python;
mod ruby;
mod typescript;

use fission_console_code::text::without_bom;
use fission_console_model::Language;
use serde::{Deserialize, Serialize};

pub use diagnostic::{CheckResult, Diagnostic};

/// Asks whether a file parses, and whether it defines `symbol`.
#[derive(Clone, Serialize, Deserialize)]
pub struct CheckRequest {
    pub file: String,
    pub symbol: String,
    /// The version of Python that will run it, such as `3.11.7`. With none, the newest.
    pub python: Option<String>,
}

/// Asks for a TypeScript file as JavaScript.
#[derive(Serialize, Deserialize)]
pub struct CompileRequest {
    pub file: String,
    /// The package that JSX is compiled for, if not React.
    pub jsx_source: Option<String>,
}

pub fn compile(CompileRequest { file, jsx_source }: CompileRequest, source: &[u8]) -> Result<String, Diagnostic> {
    typescript::compile(&file, without_bom(source), jsx_source)
}

pub fn check(CheckRequest { file, symbol, python }: &CheckRequest, source: &[u8]) -> CheckResult {
    let source = without_bom(source);
    match Language::of_file(file) {
        Some(Language::Python) => python::check(source, symbol, python.as_deref()),
        Some(Language::Nodejs) => javascript::check(file, source, symbol),
        Some(Language::Go) => go::check(source, symbol),
        Some(Language::Php) => php::check(source, symbol),
        Some(Language::Ruby) => ruby::check(source, symbol),
        None => Err(Diagnostic::unchecked("it is not a source file")),
    }
}

#[cfg(test)]
mod tests;
