//! Building a Go function, on both engines. Its worker is compiled into the user's own `package main`.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::code::Bundle;
use crate::code::entrypoint::RESERVED_PREFIX;
use crate::code::text::without_bom;
use crate::error::Result;
use crate::model::Language;
use crate::supervisor::programs;

/// Builds the program in the current folder. It needs `TOOLCHAIN`, `OUT`, `PROGRAM` and [`GO_SETTINGS`].
pub const BUILD_SCRIPT: &str = include_str!("go.sh");

/// The program is static. Go finds the entries of a shared cache only under the settings that made them.
pub const GO_SETTINGS: [(&str, &str); 4] =
    [("CGO_ENABLED", "0"), ("GOENV", "off"), ("GOFLAGS", "-trimpath"), ("GOTOOLCHAIN", "local")];

/// What to write over the user's files before `go build`: ours, and theirs as the compiler must see them. Blocks.
pub fn go_overlay(source: &Bundle, symbol: &str) -> Result<Vec<(String, String)>> {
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
    let file = |name: &&str| {
        let text = with_private_names(&programs::file(Language::Go, name));
        (format!("{RESERVED_PREFIX}-{name}"), if *name == "entry.go" { text.replace("Handler", &symbol) } else { text })
    };
    let names = [
        "call.go",
        "connection.go",
        "entry.go",
        "events.go",
        "function.go",
        "lambda.go",
        "response.go",
        "start.go",
        "worker.go",
    ];
    names.iter().map(file).collect()
}

/// One of the user's top-level files as it must be compiled, each line keeping its number: a
/// shebang becomes a comment, and a `func main` is renamed, since the worker has its own.
fn go_source(text: &str) -> Cow<'_, str> {
    static SHEBANG: LazyLock<Regex> = LazyLock::new(|| regex(r"\A#!"));
    // Comments and literals are matched too, so that a `func main` inside one is skipped.
    static MAIN: LazyLock<Regex> = LazyLock::new(|| {
        regex(r#"(?s)//[^\n]*|/\*.*?\*/|`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\bfunc\s+(main)\s*\("#)
    });

    let mut text = SHEBANG.replace(text, "//");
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
