//! `console.toml`.

use std::{fs, path::Path};

use aws_lc_rs::hmac;

use crate::cli::Shell;
use crate::support::*;

const SHOWS_VARIABLES: &str =
    "import os\ndef main(): return {k: v for k, v in os.environ.items() if k.startswith('MY_')}";

/// Each function's action and changes, less those that are unchanged.
async fn deploy(shell: &Shell, flags: &str) -> Vec<String> {
    let result = shell.json(&format!("deploy {flags}")).await;
    let changed = result["functions"].as_array().unwrap().iter().filter(|it| it["action"] != "unchanged");
    let line = |it: &Value| {
        let words = [&it["action"], &it["name"]].into_iter().chain(it["changes"].as_array().unwrap());
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(", ")
    };
    changed.map(line).collect()
}

async fn is_settled(shell: &Shell, flags: &str) -> bool {
    deploy(shell, flags).await.is_empty()
}

fn edit(shell: &Shell, file: &str, from: &str, to: &str) {
    let text = fs::read_to_string(shell.folder.join(file)).unwrap();
    assert!(text.contains(from), "{file} lacks {from}");
    shell.write(file, text.replace(from, to));
}

async fn variables(user: &Client, name: &str) -> Value {
    serde_json::from_str(&user.output(name).await).unwrap()
}

#[test]
async fn the_example_goes_through_staging_and_production_a_candidate_and_a_rollback() {
    let (owner, user) = Shell::new().await;
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/shop");
    for file in files_under(&example) {
        owner.write(file.strip_prefix(&example).unwrap().to_str().unwrap(), fs::read(&file).unwrap());
    }
    for line in ["init", "add .", "commit -m opening"] {
        owner.git(line);
    }
    let ci = owner.also(&[("CONSOLE_TOKEN", owner.ok("keys create ci --scopes deploy").await.trim())]);
    ci.ok("lint").await;
    ci.fails("deploy", &["--env", "production, staging"]).await;
    ci.fails("deploy --env staging", &["webhook-staging", "WEBHOOK_SECRET", "Nothing was changed"]).await;
    let with_secret = |value| ci.also(&[("WEBHOOK_SECRET", value)]);
    assert_eq!(deploy(&with_secret("for tests"), "--env staging --dry-run").await.len(), 4);
    assert_eq!(user.read("functions").await, json!([]));

    with_secret("for tests").ok("deploy --env staging").await;
    with_secret("for money").ok("deploy --env production").await;
    assert!(is_settled(&ci, "--env staging --prune").await && is_settled(&ci, "--env production --prune").await);
    let anyone = shared().await.anonymous();
    let price = async |client: &Client, path| client.get(&user.fn_path(path)).await.expect(200).json()["price"].take();
    assert_eq!(price(&user, "staging/products/tea").await, "4.50 XTS");
    assert_eq!(price(&anyone, "products/tea").await, "4.50 EUR");
    anyone.get(&user.fn_path("staging/products/tea")).await.expect(401);

    let body = r#"{"product": "pot"}"#;
    let signature = hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"for money"), body.as_bytes()));
    for (name, status) in [("webhook", 202), ("webhook-staging", 401)] {
        let request = anyone.post(&user.fn_path(name)).header("Content-Type", "application/json");
        request.header("X-Signature", &signature).body(body).await.expect(status);
    }

    assert_has(&anyone.get(&user.fn_path("products/pot")).await.json(), json!({"stock": 2, "views": 1}));
    assert_has(&user.get(&user.fn_path("staging/products/pot")).await.json(), json!({"stock": 3, "views": 1}));
    assert_has(&user.read("/v1/jobs").await[0], json!({"function": "report", "event": {"below": 1}}));

    assert_has(&user.read("timetriggers/nightly-staging").await, json!({"enabled": false, "retries": 2}));
    assert_eq!(owner.ok("schedule run nightly").await, r#"{"reorder":["pot"]}"#);
    owner.ok("jobs start report-staging").await;
    let told = async || owner.ok("logs alert-staging").await.contains("report-staging failed: KeyError").then_some(());
    eventually("the alert runs", told).await;

    edit(&owner, "catalog/__init__.py", "450", "45");
    owner.git("commit -am discount");
    let updates = |changes| ["api", "report", "webhook"].map(|name| format!("update, {name}, {changes}"));
    assert_eq!(deploy(&ci, "--env production --candidate 10").await, updates("code, candidate_percent"));
    assert!(is_settled(&ci, "--env production --candidate 10").await);
    let mut discounted = 0;
    for customer in 0..60 {
        let request = anyone.get(&user.fn_path("products/tea")).header("X-Console-Affinity", &customer.to_string());
        discounted += usize::from(request.await.expect(200).json()["price"] == "0.45 EUR");
    }
    assert!((1..=12).contains(&discounted), "{discounted} of 60");
    assert_eq!(deploy(&ci, "--env production --candidate 50").await, updates("candidate_percent"));
    ci.ok("candidate promote api report webhook").await;
    assert!(is_settled(&ci, "--env production").await);
    assert_eq!(
        [price(&anyone, "products/tea").await, price(&user, "staging/products/tea").await],
        ["0.45 EUR", "4.50 XTS"]
    );
    assert!(ci.ok("versions api").await.lines().nth(1).unwrap().ends_with(" discount"));
    ci.ok("rollback api").await;
    assert_eq!(price(&anyone, "products/tea").await, "4.50 EUR");
    assert_eq!(deploy(&ci, "--env production --dry-run").await, updates("code")[..1]);
    assert_eq!(user.read("/v1/audit?limit=1").await[0]["actor"], "key:ci");
}

#[test]
async fn the_server_is_made_to_match_and_a_failed_deploy_goes_on() {
    let (shell, user) = Shell::new().await;
    let file = "name = 'p'\n[functions.a]\ntimeout = 5\npublic = true\nroute = '/x'\nenv_vars.MY_A = '1'\nenv_vars.MY_B = '2'\n\
        [functions.b]\npath = 'a'\nsecrets = ['MY_KEY']\nmemory_mb = 99999\n";
    shell.write("console.toml", file);
    shell.write("a/main.py", SHOWS_VARIABLES);
    // Too large for one request.
    shell.write("a/large.bin", random_bytes(200_000));
    let with_key = |value| shell.also(&[("MY_KEY", value)]);
    with_key("one").fails("deploy", &["b: memory_mb", "Run it again"]).await;
    edit(&shell, "console.toml", "memory_mb = 99999", "");
    assert_eq!(deploy(&with_key("one"), "").await, ["create, b"]);

    let audit = user.read("/v1/audit").await;
    // An empty variable is no value.
    assert!(is_settled(&with_key(""), "").await);
    assert_eq!(user.read("/v1/audit").await, audit);
    assert!(is_settled(&with_key("one"), "").await);
    assert_eq!(deploy(&with_key("two"), "").await, ["update, b, secrets"]);
    assert_eq!(variables(&user, "b").await, json!({"MY_KEY": "two"}));
    edit(&shell, "console.toml", "secrets = ['MY_KEY']", "env_vars.MY_KEY = 'open'");
    shell.fails("deploy --dry-run", &["MY_KEY is a variable here", "--prune"]).await;
    shell.ok("deploy --prune").await;
    assert_eq!(variables(&user, "b").await, json!({"MY_KEY": "open"}));

    shell.ok("set a -e MY_C=3 --methods PUT").await;
    edit(&shell, "console.toml", "timeout = 5\npublic = true\nroute = '/x'\nenv_vars.MY_A = '1'\n", "");
    assert_eq!(deploy(&shell, "").await, ["update, a, public, timeout, route, methods, variable MY_A, variable MY_C"]);
    assert_has(&user.read("functions/a").await, json!({"version": "1", "timeout": 60, "public": false}));
    assert_eq!(user.call("a").await.expect(200).json(), json!({"MY_B": "2"}));

    shell.write("a/main.py", "def main(:");
    edit(&shell, "console.toml", "'2'", "'3'");
    shell.fails("deploy", &["main.py", "Nothing was changed"]).await;
    assert_eq!(variables(&user, "a").await, json!({"MY_B": "2"}));
}

#[test]
async fn prune_deletes_only_what_the_project_and_environment_made() {
    let (first, user) = Shell::new().await;
    let checkout = |shell: &Shell, remote: &str, rest: &str| {
        shell.write("f.py", says("f"));
        shell.write(
            "console.toml",
            format!("name = 'p'\ndefaults.path = 'f.py'\nenvironments = {{a = {{}}, b = {{}}}}\n{rest}"),
        );
        shell.git("init");
        shell.git(&format!("remote add origin {remote}"));
    };
    let all = "[functions.old]\nschedules.moved.cron = '@yearly'\n\
        [functions.kept]\nsecrets = ['MY_KEY']\nschedules.gone.cron = '@yearly'";
    checkout(&first, "git@example.com:team/p.git", all);
    for environment in ["a", "b"] {
        first.also(&[("MY_KEY", "value")]).ok(&format!("deploy --env {environment}")).await;
    }
    user.create("manual-a", Python, &says("manual")).await;
    user.patch("functions/kept-a").json(json!({"secrets": {"MANUAL": "value"}})).await.expect(200);
    first.ok("schedule set kept-a @yearly --name manual").await;
    first.fails("deploy f.py --name kept-a --prune", &["need a console.toml"]).await;

    let namesake = Shell::of(shared().await, &user);
    checkout(&namesake, "https://example.com/team/other", "[functions.kept]");
    namesake.fails("deploy --env a", &["another repository", "--adopt"]).await;
    edit(&namesake, "console.toml", "kept", "manual");
    namesake.fails("deploy --env a", &["no project file", "--adopt"]).await;
    assert_eq!(deploy(&namesake, "--env a --prune --adopt").await, ["update, manual-a, code, methods, project"]);

    let fresh = Shell::of(shared().await, &user);
    checkout(&fresh, "https://example.com/team/p", "[functions.kept]\nschedules.moved.cron = '@yearly'");
    assert!(fresh.ok("deploy --env a").await.contains("kept until --prune: secret MY_KEY, schedule gone-a"));
    let pruned = ["update, kept-a, deleted secret MY_KEY, deleted schedule gone-a", "delete, old-a"];
    assert_eq!(deploy(&fresh, "--env a --prune --dry-run").await, pruned);
    assert_eq!(deploy(&fresh, "--env a --prune").await, pruned);
    assert!(is_settled(&fresh, "--env a --prune").await);
    assert_eq!(user.names("functions").await, ["kept-a", "kept-b", "manual-a", "old-b"]);
    assert_eq!(user.names("timetriggers").await, ["gone-b", "manual", "moved-a", "moved-b"]);
    assert_eq!(user.read("functions/kept-a").await["secrets"], json!(["MANUAL"]));
}

#[test]
async fn files_from_windows_give_the_same_result() {
    let (shell, user) = Shell::new().await;
    let file = "name = 'p'\n[functions.a]\npath = 'a.py'\nenv_files = ['.env']\nenv_vars.MY_TEXT = '''\na\nb'''\n";
    let env = "MY_TEXT=loses\n# a note\n\nexport MY_PLAIN = a#b $HOME # a note\nMY_EMPTY=\nMY_RAW='a\\n\nb'\nMY_QUOTED=\"\\\"a\\n#\" # a note";
    shell.write("a.py", SHOWS_VARIABLES);
    for (name, text) in [("console.toml", file), (".env", env)] {
        shell.write(name, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    let limited = shell.also(&[("CONSOLE_TOKEN", shell.ok("keys create ci -s deploy --functions a").await.trim())]);
    limited.ok("deploy console.toml").await;
    let expected =
        json!({"MY_TEXT": "a\nb", "MY_PLAIN": "a#b $HOME", "MY_EMPTY": "", "MY_RAW": "a\\n\nb", "MY_QUOTED": "\"a\n#"});
    assert_eq!(variables(&user, "a").await, expected);
    shell.write("console.toml", file);
    shell.write(".env", env);
    assert!(is_settled(&shell, "").await);
}

#[test]
async fn the_files_that_hold_variables_are_not_deployed_as_code() {
    let (shell, user) = Shell::new().await;
    let file = "name = 'p'\n[functions.a]\npath = '.'\nenv_vars.MY_A = 'a'\n\
                [environments.test]\nsuffix = ''\ndefaults.env_files = ['test.env']\n\
                [environments.live.functions.a]\nenv_files = ['conf/live.env']\n\
                [functions.b]\npath = 'main.py'\nshared = ['conf']";
    shell.write("console.toml", file);
    shell.write("main.py", SHOWS_VARIABLES);
    for name in ["test.env", "conf/live.env", "conf/data.txt"] {
        shell.write(name, "MY_B=b");
    }
    shell.ok("deploy --env test").await;
    assert_eq!(variables(&user, "a").await, json!({"MY_A": "a", "MY_B": "b"}));
    for function in ["a", "b"] {
        let files = user.read(&format!("/v1/functions/{function}/source")).await;
        let mut names: Vec<_> = files.as_array().unwrap().iter().map(|file| file["name"].as_str().unwrap()).collect();
        names.sort_unstable();
        assert_eq!(names, ["conf/data.txt", "main.py"]);
    }
}

#[test]
async fn a_mistake_is_named_before_anything_changes() {
    let (shell, user) = Shell::new().await;
    shell.write("a/main.py", says("a"));
    shell.write("lib/main.py", "");
    shell.write("bad.env", "A=1\n\nhunter2\n");
    for (rest, words) in [
        ("timout = 5", &["console.toml, line 4", "timout", "timeout"][..]),
        ("timeout = '5'", &["line 4"]),
        ("\nlanguage = 'cobol'", &["line 5", "cobol"]),
        ("schedules.x.cron = '61 * * * *'", &["line 4", "61"]),
        ("[functions.a.schedules.x]\ncorn = '@daily'", &["line 5", "corn"]),
        ("[environments.x.functions.b]", &["line 4", "no [functions.b]"]),
        ("[environments.x.functions.a.schedules.typo]", &["line 4", "typo has no cron"]),
        ("[functions.Big]", &["line 4", "lower-case"]),
        ("on_failure = 'a'", &["line 4", "another function"]),
        ("on_failure = 'typo'", &["on_failure names typo"]),
        ("[functions.b]", &["b does not exist"]),
        ("shared = ['lib/main.py']", &["lib/main.py", "already has"]),
        ("env_files = ['bad.env']", &["bad.env, line 3"]),
        ("env_files = ['no.env']", &["no.env"]),
        ("secrets = ['A']\nenv_vars.A = '1'", &["A is a secret"]),
        ("secrets = ['CONSOLE_TOKEN']", &["another name"]),
    ] {
        shell.write("console.toml", format!("\u{feff}name = 'p'\r\n\r\n[functions.a]\r\n{rest}"));
        shell.fails("deploy", words).await;
    }
    shell.write("console.toml", "name = 'p'\n[functions.a]");
    shell.fails("deploy --env staging", &["no environments"]).await;
    shell.fails("deploy -e A=1", &["env_vars"]).await;
    shell.fails("deploy --public", &["come from the file"]).await;
    assert_eq!(user.read("functions").await, json!([]));
    shell.ok("deploy").await;
    shell.fails("deploy a", &["belongs to the project p"]).await;
}
