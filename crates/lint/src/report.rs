//! What a lint returns.

use serde::{Deserialize, Serialize};

use crate::syntax::Diagnostic;

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LintReport {
    /// False when any result is.
    pub ok: bool,
    pub results: Vec<LintResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LintResult {
    /// A source file's path, the entrypoint, or a pattern for the files of a language that has none.
    pub file: String,
    pub ok: bool,
    /// What is wrong. The entrypoint's result has it in any case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// Of a syntax error, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl LintResult {
    pub(crate) fn of_file(file: &str, diagnostic: Option<Diagnostic>) -> Self {
        let output = diagnostic.as_ref().map(|diagnostic| diagnostic.describe(file));
        Self {
            file: file.into(),
            ok: diagnostic.is_none(),
            output,
            line: diagnostic.and_then(|diagnostic| diagnostic.line),
        }
    }

    pub(crate) fn explained(file: String, verdict: Verdict) -> Self {
        Self { file, ok: verdict.is_ok(), output: Some(verdict.unwrap_or_else(|reason| reason)), line: None }
    }
}

/// Whether a check passed, with a message in both cases.
pub type Verdict = Result<String, String>;
