//! PHP, by Mago.

use bumpalo::Bump;
use mago_database::file::FileId;
use mago_span::HasSpan;
use mago_syntax::ast::Node;
use mago_syntax::parser::parse_file_content;

use crate::syntax::diagnostic::{CheckResult, Diagnostic};

pub fn check(source: &[u8], symbol: &str) -> CheckResult {
    let arena = Bump::new();
    let program = parse_file_content(&arena, FileId::new(b"source"), source);
    if let Some(error) = program.errors.first() {
        return Err(Diagnostic::at(source, error.span().start.offset as usize, error));
    }
    let (namespace, name) = symbol.rsplit_once('\\').unwrap_or(("", symbol));
    let wanted = [namespace.trim_start_matches('\\'), name].map(str::as_bytes);
    // With no symbol, the whole file runs as a script.
    Ok(symbol.is_empty() || declares(Node::Program(program), b"", wanted))
}

fn declares(node: Node, namespace: &[u8], wanted: [&[u8]; 2]) -> bool {
    let namespace = match node {
        Node::Function(function) => {
            return namespace.eq_ignore_ascii_case(wanted[0]) && function.name.value.eq_ignore_ascii_case(wanted[1]);
        }
        // These can be very deep, and declare nothing until they run.
        Node::Expression(_) => return false,
        Node::Namespace(inner) => inner.name.as_ref().map_or(&[][..], |name| name.value()),
        _ => namespace,
    };
    node.children().into_iter().any(|child| declares(child, namespace, wanted))
}
