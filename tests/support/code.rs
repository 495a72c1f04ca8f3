//! Code and data for the functions that tests deploy.

use std::sync::LazyLock;

use rand::{RngExt, SeedableRng, distr::Alphanumeric, rngs::StdRng};

use super::Language::{self, *};
use super::{json, zip};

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
    static PADDING: LazyLock<String> = LazyLock::new(|| noise(360_000));
    format!("{}# {}\n", says(text), *PADDING)
}

/// The zip of a Node function that has the dependency `greeting` among its files, and whose install runs `script`.
pub fn with_install_script(main: &str, script: &str) -> Vec<u8> {
    let manifest = json!({"dependencies": {"greeting": "file:greeting"}, "scripts": {"postinstall": script}});
    zip(&[
        ("main.js", main),
        ("package.json", &manifest.to_string()),
        ("greeting/package.json", r#"{"name": "greeting", "version": "1.0.0", "bin": "index.js"}"#),
        ("greeting/index.js", r#"module.exports = "from a dependency";"#),
    ])
}

/// Letters and digits that compress poorly, the same on every run.
pub fn noise(length: usize) -> String {
    StdRng::seed_from_u64(7).sample_iter(Alphanumeric).take(length).map(char::from).collect()
}

/// Bytes that do not compress.
pub fn random_bytes(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    aws_lc_rs::rand::fill(&mut bytes).unwrap();
    bytes
}
