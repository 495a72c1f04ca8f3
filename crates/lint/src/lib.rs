//! Checks an archive's syntax and entrypoint without running any of it, and compiles its TypeScript.
//!
//! A few kilobytes of nested brackets overflow a parser's stack, which aborts the process. So the parsers run only in
//! a child process: this program again, whose `lint-child` subcommand must call [`child_main`].
//!
//! It knows nothing of tenants.

mod child;
mod entrypoint;
mod linter;
mod report;
mod syntax;

pub use child::child_main;
pub use entrypoint::missing_beside_default;
pub use linter::Linter;
pub use report::{LintReport, LintResult};
