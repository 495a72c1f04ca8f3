//! How `lint` and `deploy` read source: names as Windows gives them, and the syntax that the server runs.

use super::*;
use crate::raw_zip::{entry, raw_zip};

#[test]
async fn an_upper_case_extension_deploys() {
    let (shell, user) = Shell::new().await;
    shell.write("lone/MAIN.PY", says("ok"));
    shell.write("whole/MAIN.PY", "import HELPER\ndef main(): return HELPER.WORD");
    shell.write("whole/HELPER.PY", "WORD = 'ok'");
    for (path, name) in [("lone/MAIN.PY", "lone"), ("whole", "whole")] {
        assert_has(&shell.json(&format!("deploy {path}")).await, json!({"name": name}));
        assert_eq!(user.output(name).await, "ok");
    }
    for language in languages() {
        let file = format!("IN-{language}.{}", language.extension()).to_uppercase();
        shell.write(&file, says_in(language, "ok"));
        shell.ok(&format!("deploy {file}")).await;
        assert_eq!(user.output(&format!("in-{language}")).await, "ok");
    }
}

#[test]
async fn a_zips_names_are_read_in_the_given_code_page() {
    let shell = Shell::offline();
    shell.write("app.zip", raw_zip(&[entry("main.py", says("ok")), entry(b"\xe6\xa5\xad\xeb.csv", "")]));
    assert!(shell.ok("lint app.zip --files").await.contains("цены.csv"));
    assert!(shell.ok("lint app.zip --files --zip-code-page cp437").await.contains("µÑ¡δ.csv"));
}

#[test]
async fn python_that_the_server_cannot_run_is_not_sent() {
    let (shell, user) = Shell::new().await;
    shell.write("app/main.py", "def main(): return t'ok'.strings[0]");
    let version = user.read("/status").await["python_version"].as_str().unwrap().to_owned();
    if version.split('.').nth(1).unwrap().parse::<u32>().unwrap() >= 14 {
        shell.ok("deploy app").await;
        return assert_eq!(user.output("app").await, "ok");
    }
    shell.fails("lint app", &["main.py, line 1", "3.14"]).await;
    shell.fails("deploy app", &["main.py, line 1", "3.14", "Nothing was deployed"]).await;
}

#[test]
async fn go_with_its_imports_on_one_line_passes() {
    let shell = Shell::offline();
    shell.write("main.go", "package main\nimport (\"fmt\"; \"os\")\nfunc Handler() { fmt.Fprint(os.Stdout) }");
    assert!(shell.ok("lint main.go").await.contains("No errors"));
}
