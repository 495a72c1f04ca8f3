//! Documents that are made from the code and committed. `make docs` rewrites them.

use std::{env, fmt::Write, fs, path::Path};

use clap::{Arg, Args, Command};
use fission_console::internals::{Settings, openapi_document};
use regex::{Captures, Regex};

fn compare(path: &str, current: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if env::var_os("WRITE_DOCS").is_some() {
        fs::write(&file, current).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == current, "{path} is out of date; run `make docs`");
}

#[test]
fn the_openapi_document_is_current() {
    compare("docs/openapi.json", &(openapi_document().to_pretty_json().unwrap() + "\n"));
}

#[test]
fn the_settings_page_is_current() {
    let mut page = "# Settings\n\n\
        `fission-console serve` takes each setting as a flag or as an environment variable, and checks them all at \
        start.\nSizes are written as `64Ki` or `6Mi`, and times as `30s` or `2h`. `make docs` writes this page from \
        the code.\n"
        .to_owned();
    let command = Settings::augment_args(Command::new("serve"));
    let mut heading = None;
    for setting in command.get_arguments() {
        if setting.get_help_heading() != heading {
            heading = setting.get_help_heading();
            write!(page, "\n## {}\n\n| flag, variable | default | |\n|---|---|---|\n", heading.unwrap()).unwrap();
        }
        page += &row(setting);
    }
    compare("docs/settings.md", &page);
}

/// These pages quote a default as "`20` (`--quota-functions`)".
#[test]
fn the_quoted_defaults_are_current() {
    let command = Settings::augment_args(Command::new("serve"));
    let quoted = Regex::new(r"(?:`[^`]*`)?(?<rest>\s\(`--(?<flag>[a-z0-9-]+)`\))").unwrap();
    for path in ["README.md", "docs/limits.md"] {
        let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
        assert!(quoted.is_match(&page), "{path} quotes no default");
        let current = quoted.replace_all(&page, |found: &Captures| {
            let flag = &found["flag"];
            let setting = command.get_arguments().find(|setting| setting.get_long() == Some(flag));
            let default = setting.and_then(|setting| setting.get_default_values().first());
            let default = default.unwrap_or_else(|| panic!("{path}: --{flag} is no setting with a default"));
            format!("`{}`{}", default.display(), &found["rest"])
        });
        compare(path, &current);
    }
}

fn row(setting: &Arg) -> String {
    let flag = setting.get_long().unwrap();
    let variable = setting.get_env().unwrap_or_else(|| panic!("--{flag} has no variable")).display();
    let help =
        setting.get_long_help().or(setting.get_help()).unwrap_or_else(|| panic!("--{flag} has no help")).to_string();
    let help = help.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|").replace('<', "&lt;");
    let defaults: Vec<_> = setting.get_default_values().iter().map(|value| format!("`{}`", value.display())).collect();
    let (help, default) = match help.split_once(" [default: ") {
        Some((help, default)) => (help, default.trim_end_matches(']').to_owned()),
        None => (help.as_str(), defaults.join(", ")),
    };
    let mut choices: Vec<_> =
        setting.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
    if choices.contains(&"`true`".into()) {
        choices = vec!["`true`".into(), "`false`".into()];
    }
    let choices = if choices.is_empty() { String::new() } else { format!(" ({})", choices.join(", ")) };
    format!("| `--{flag}`<br>`{variable}` | {default} | {help}{choices} |\n")
}
