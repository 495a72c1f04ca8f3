//! Go's worker is compiled into the package at the top of the project.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::code::Bundle;
use crate::code::entrypoint::RESERVED_PREFIX;
use crate::code::text::without_bom;
use crate::error::Result;
use crate::model::Language;
use crate::supervisor::programs;

/// The program is static. Go finds the entries of a shared cache only under the settings that made them.
pub const GO_SETTINGS: [(&str, &str); 4] =
    [("CGO_ENABLED", "0"), ("GOENV", "off"), ("GOFLAGS", "-trimpath"), ("GOTOOLCHAIN", "local")];

/// What to write over the user's files before `go build`: ours, and theirs as the compiler must see them. Blocks.
pub fn overlay(source: &Bundle, symbol: &str) -> Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for name in source.names().iter().filter(|name| name.ends_with(".go") && !name.contains('/')) {
        // What is not UTF-8 is left for the compiler to report.
        if let Ok(text) = str::from_utf8(without_bom(&source.read(name)?)) {
            files.push((name.clone(), go_source(text).into_owned()));
        }
    }
    files.extend(go_files(symbol));
    Ok(files)
}

/// The files to put beside the user's before `go build`, for the handler named `symbol`.
fn go_files(symbol: &str) -> Vec<(String, String)> {
    // Anything but a name would be compiled as code; this way it is reported as undefined.
    let symbol = symbol.replace(|c: char| !c.is_alphanumeric(), "_");
    let file = |(name, text): (String, String)| {
        let text = with_private_names(&text);
        (format!("{RESERVED_PREFIX}-{name}"), if name == "entry.go" { text.replace("Handler", &symbol) } else { text })
    };
    // The placeholder stands for the user's code where the worker is checked alone.
    let is_compiled = |(name, _): &(String, String)| name.ends_with(".go") && name != "placeholder.go";
    programs::files(Language::Go).into_iter().filter(is_compiled).map(file).collect()
}

/// One of the user's top-level files as it must be compiled, each line keeping its number: a shebang becomes a
/// comment, its package becomes `main`, and a `func main` is renamed, since the worker has its own.
fn go_source(text: &str) -> Cow<'_, str> {
    static SHEBANG: LazyLock<Regex> = LazyLock::new(|| regex(r"\A#!"));
    // Comments and literals are matched too, so that a `func main` inside one is skipped.
    static MAIN: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"(?s)//[^\n]*|/\*.*?\*/|`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\bfunc\s+(main)\s*\("#)
    });

    static PACKAGE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?s)\A(?:\s|//[^\n]*\n|/\*.*?\*/)*package\s+([^\s;/]+)"));

    let mut text = SHEBANG.replace(text, "//");
    if let Some(name) = PACKAGE.captures(&text).and_then(|found| found.get(1)).map(|name| name.range()) {
        text.to_mut().replace_range(name, "main");
    }
    let main = MAIN.captures_iter(&text).find_map(|found| found.get(1));
    if let Some(name) = main.map(|name| name.range()) {
        text.to_mut().replace_range(name, "_");
    }
    text
}

/// Renames a file's imports and its `shim…` declarations, either of which would clash with a
/// top-level name of the user's, such as `var log`.
fn with_private_names(source: &str) -> String {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?m)^(\t|import )("(?:\w+/)*(\w+)")$"#));

    let imports = IMPORT.captures_iter(source);
    let mut names: Vec<_> = imports.map(|import| format!(r"{}\.", &import[3])).collect();
    names.push("shim".to_owned());
    let names = names.join("|");
    let strings_and_uses = regex(&format!(r#""[^"\n]*"|(?-u:\b)({names})[A-Z]"#));
    let renamed = strings_and_uses.replace_all(source, |found: &Captures| {
        let prefix = if found.get(1).is_some() { "_0" } else { "" };
        format!("{prefix}{}", &found[0])
    });
    IMPORT.replace_all(&renamed, "${1}_0$3 $2").into_owned()
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is our own")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_real_main_is_renamed() {
        let source = "// func main()\nvar a, b = `\nfunc main() {}`, '\"'\nfunc main() {}\n";
        let expected = "// func main()\nvar a, b = `\nfunc main() {}`, '\"'\nfunc _() {}\n";
        assert_eq!(go_source(source), expected);
    }

    #[test]
    fn any_package_becomes_main() {
        assert_eq!(
            go_source("// package a\n/* package b */ package shop; var c"),
            "// package a\n/* package b */ package main; var c"
        );
    }

    #[test]
    fn a_shebang_becomes_a_comment() {
        let source = "#!/usr/bin/env gorun\r\npackage main";
        let expected = "///usr/bin/env gorun\r\npackage main";
        assert_eq!(go_source(source), expected);
    }

    #[test]
    fn a_symbol_is_never_code() {
        let files = go_files("nil }; func init() {");
        assert!(files.iter().all(|(_, text)| !text.contains("func init")));
    }
}
