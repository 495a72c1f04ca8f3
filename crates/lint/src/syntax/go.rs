//! Go, by gosyn.

use gosyn::LexicalToken;
use gosyn::ast::Declaration;
use gosyn::token::{Keyword, Operator, Token};

use crate::syntax::diagnostic::{CheckResult, Diagnostic, utf8};

pub fn check(source: &[u8], symbol: &str) -> CheckResult {
    let source = utf8(source)?;
    // The build turns a shebang into a comment too.
    let source = source.strip_prefix("#!").map_or_else(|| source.to_owned(), |rest| format!("//{rest}"));
    let tokens = with_line(&source, |text| gosyn::tokenize_source(text))?;
    let file = with_line(&with_semicolons(&source, &tokens), |text| gosyn::parse_source(text))?;
    Ok(file.decl.iter().any(|declaration| match declaration {
        Declaration::Function(function) => function.recv.is_none() && function.name.name == symbol,
        Declaration::Variable(group) => group.specs.iter().flat_map(|spec| &spec.name).any(|name| name.name == symbol),
        Declaration::Type(_) | Declaration::Const(_) => false,
    }))
}

/// Go lets a semicolon be left out before `)` or `}`. gosyn needs it after an import, a `defer` and an `else` block.
fn with_semicolons(source: &str, tokens: &[LexicalToken]) -> String {
    let characters: Vec<char> = source.chars().collect();
    let code = || tokens.iter().filter(|token| !matches!(token.token, Token::Comment(_)));
    // For each open bracket, whether it holds one of those.
    let (mut open, mut completed, mut copied) = (Vec::new(), String::new(), 0);
    for (previous, next) in code().zip(code().skip(1)) {
        match next.token {
            Token::Operator(Operator::ParenLeft | Operator::BraceLeft) => {
                open.push(previous.token == Token::Keyword(Keyword::Import));
            }
            Token::Keyword(Keyword::Defer | Keyword::Else) => {
                open.pop();
                open.push(true);
            }
            Token::Operator(Operator::ParenRight | Operator::BraceRight) => {
                let has_none = !matches!(previous.token, Token::Operator(Operator::SemiColon | Operator::ParenLeft));
                if open.pop() == Some(true) && has_none && !characters[previous.end..next.start].contains(&'\n') {
                    completed.extend(&characters[copied..next.start]);
                    completed.push(';');
                    copied = next.start;
                }
            }
            _ => {}
        }
    }
    completed.extend(&characters[copied..]);
    completed
}

/// Runs one of gosyn's passes, and finds the line of its error.
///
/// gosyn counts a line again each time it backtracks over it, so its line numbers are of no use. The faulty line is the
/// first at which the source, cut there, fails in the very same way.
fn with_line<T>(source: &str, pass: impl Fn(&str) -> anyhow::Result<T>) -> Result<T, Diagnostic> {
    let up_to = |end: usize| pass(&format!("{}\n", &source[..end]));
    up_to(source.len()).map_err(|error| {
        let (ends, message): (Vec<_>, _) = (source.match_indices('\n').map(|(at, _)| at).collect(), error.to_string());
        let faulty = ends.partition_point(|&end| !up_to(end).is_err_and(|cut| cut.to_string() == message));
        Diagnostic::at(source.as_bytes(), ends.get(faulty).copied().unwrap_or(source.len()), explain(&error))
    })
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
