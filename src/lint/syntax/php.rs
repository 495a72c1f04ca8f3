//! PHP, by Mago.

use bumpalo::Bump;
use mago_database::file::FileId;
use mago_span::HasSpan;
use mago_syntax::ast::Node;
use mago_syntax::parser::parse_file_content;

use super::{Answer, Fault};

pub fn check(source: &[u8], symbol: &str) -> Answer {
    let arena = Bump::new();
    let program = parse_file_content(&arena, FileId::new(b"source"), source);
    if let Some(error) = program.errors.first() {
        return Err(Fault::at(source, error.span().start.offset as usize, error));
    }
    let name = symbol.rsplit('\\').next().unwrap_or(symbol).as_bytes();
    let declarations = Node::Program(program).filter_map(|node| match node {
        Node::Function(function) => Some(function.name.value.eq_ignore_ascii_case(name)),
        _ => None,
    });
    // With no symbol, the whole file runs as a script.
    Ok(symbol.is_empty() || declarations.contains(&true))
}
