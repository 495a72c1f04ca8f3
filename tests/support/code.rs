//! The code of functions that answer with a given text.

use std::sync::LazyLock;

use rand::{RngExt, SeedableRng, distr::Alphanumeric, rngs::StdRng};

use super::Language::{self, *};

/// Python that answers with `text`.
pub fn says(text: &str) -> String {
    says_in(Python, text)
}

/// A function at the language's default entrypoint that answers with `text`.
pub fn says_in(language: Language, text: &str) -> String {
    match language {
        Python => named(language, "main", text),
        Node => format!("module.exports = async function (ctx) {{ return {{ status: 200, body: \"{text}\" }}; }};\n"),
        Go => named(language, "Handler", text),
        Php | Ruby => named(language, "handler", text),
    }
}

/// A function called `name` that answers with `text`.
pub fn named(language: Language, name: &str, text: &str) -> String {
    match language {
        Python => format!("def {name}(event, context):\n    return \"{text}\"\n"),
        Node => format!("exports.{name} = async (ctx) => ({{ status: 200, body: \"{text}\" }});\n"),
        Go => format!(
            "package main\n\nimport \"net/http\"\n\n\
             func {name}(w http.ResponseWriter, r *http.Request) {{\n\tw.Write([]byte(\"{text}\"))\n}}\n"
        ),
        Php => {
            format!("<?php\nfunction {name}($context) {{\n$context['response']->getBody()->write(\"{text}\");\n}}\n")
        }
        Ruby => format!("def {name}\n  \"{text}\"\nend\n"),
    }
}

/// As `says`, but too large for a Package, however it is packed.
pub fn large(text: &str) -> String {
    static BALLAST: LazyLock<String> = LazyLock::new(|| noise(360_000));
    format!("{}# {}\n", says(text), *BALLAST)
}

/// Letters and digits that compress poorly, the same on every run.
pub fn noise(length: usize) -> String {
    StdRng::seed_from_u64(7).sample_iter(Alphanumeric).take(length).map(char::from).collect()
}
