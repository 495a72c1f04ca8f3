//! `.env` files. Unlike the usual libraries it expands no `$NAME`, so a file means the same in every shell, and its
//! errors quote no value.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cli::input;
use crate::model::is_identifier;

const BLANKS: [char; 2] = [' ', '\t'];

pub fn read(path: &Path) -> Result<BTreeMap<String, String>> {
    let text = input::text_file(path)?;
    let (mut variables, mut rest) = (BTreeMap::new(), text.trim_start());
    while !rest.is_empty() {
        let place =
            || format!("{}, line {}", path.display(), 1 + text[..text.len() - rest.len()].matches('\n').count());
        let after = if rest.starts_with('#') {
            split_line(rest).1
        } else {
            let (name, value, after) = assignment(rest).with_context(place)?;
            variables.insert(name.into(), value);
            after
        };
        rest = after.trim_start();
    }
    Ok(variables)
}

/// The name and the value that `text` starts with, and the lines after them.
fn assignment(text: &str) -> Result<(&str, String, &str)> {
    let (name, rest) = text.strip_prefix("export ").unwrap_or(text).split_once('=').unwrap_or_default();
    let name = name.trim_matches(BLANKS);
    ensure!(is_identifier(name), "expected NAME=value, where the name has letters, digits and \"_\"");
    let mut chars = rest.trim_start_matches(BLANKS).chars();
    let Some(quote @ ('"' | '\'')) = chars.next() else {
        let (line, after) = split_line(rest);
        let comment = line.match_indices('#').map(|(at, _)| at).find(|at| line[..*at].ends_with(BLANKS));
        return Ok((name, line[..comment.unwrap_or(line.len())].trim().into(), after));
    };
    let (mut value, mut next) = (String::new(), || chars.next().context("a quote is not closed"));
    loop {
        match next()? {
            end if end == quote => break,
            '\\' if quote == '"' => match next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
    let (tail, after) = split_line(chars.as_str());
    ensure!(tail.trim().is_empty() || tail.trim().starts_with('#'), "text follows the closing quote");
    Ok((name, value, after))
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}
