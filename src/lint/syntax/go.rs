//! Go, by gosyn.

use gosyn::ast::Declaration;

use super::{Answer, Fault, utf8};

pub fn check(source: &[u8], symbol: &str) -> Answer {
    let source = utf8(source)?;
    let file =
        parse(source).map_err(|error| Fault::at(source.as_bytes(), line_end(source, &error), explain(&error)))?;
    Ok(file.decl.iter().any(|declaration| match declaration {
        Declaration::Function(function) => function.recv.is_none() && function.name.name == symbol,
        Declaration::Variable(group) => group.specs.iter().flat_map(|spec| &spec.name).any(|name| name.name == symbol),
        Declaration::Type(_) | Declaration::Const(_) => false,
    }))
}

fn parse(source: &str) -> anyhow::Result<gosyn::ast::File> {
    gosyn::parse_source(format!("{source}\n"))
}

/// gosyn counts a line again each time it backtracks over it, so its line numbers are of no use. The faulty line is the
/// first at which the source, cut there, fails in the very same way.
fn line_end(source: &str, error: &anyhow::Error) -> usize {
    let (ends, error): (Vec<_>, _) = (source.match_indices('\n').map(|(at, _)| at).collect(), error.to_string());
    let faulty = ends.partition_point(|&end| !parse(&source[..end]).is_err_and(|cut| cut.to_string() == error));
    ends.get(faulty).copied().unwrap_or(source.len())
}

fn explain(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(gosyn::Error::UnexpectedToken { expect, actual, .. }) => {
            let found = actual.as_ref().map_or("end of file".into(), |token| format!("{token:?}"));
            let expected: Vec<_> = expect.iter().map(|kind| format!("{kind:?}")).collect();
            match expected.join(" or ").as_str() {
                "" => format!("unexpected {found}"),
                expected => format!("unexpected {found}, expected {expected}"),
            }
        }
        Some(gosyn::Error::Else { reason, .. }) => reason.clone(),
        _ => error.to_string(),
    }
}
