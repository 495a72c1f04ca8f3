//! Keys, secrets and jobs, and the flags that go with them.

use super::*;

const ECHO: &str = "def main(event): return event";

#[test]
async fn a_key_is_made_used_and_revoked() {
    let (owner, user) = Shell::new().await;
    user.create_with("other", Python, ECHO, json!({"env_vars": {"A": "1"}})).await;
    let key = owner.ok("keys create ci --scopes deploy,invoke --functions hello --ttl 2d").await;
    let ci = owner.also(&[("CONSOLE_TOKEN", "")]);
    assert!(!ci.piped(&key, "login", 0).await.contains(key.trim()));
    ci.write("hello.py", says("hello"));
    for line in ["deploy hello.py", "schedule set hello @yearly", "jobs start hello", "jobs list --function hello"] {
        ci.ok(line).await;
    }
    assert_eq!(ci.ok("invoke hello").await, "hello");
    for line in ["list", "invoke other", "keys list"] {
        ci.fails(line, &["the key \"ci\""]).await;
    }

    let reader = owner.also(&[("CONSOLE_TOKEN", owner.ok("keys create chart -s read").await.trim())]);
    assert!(reader.ok("list").await.contains("other"));
    reader.fails("export saved", &["other", "scope deploy"]).await;
    assert!(!reader.folder.join("saved").exists());

    let listed = owner.ok("keys").await;
    assert!(listed.contains("invoke,deploy") && !listed.contains(key.trim()), "{listed}");
    owner.ok("keys revoke ci").await;
    ci.fails("invoke hello", &["fission-console login"]).await;
    owner.fails("keys revoke ci", &["keys list"]).await;
}

#[test]
async fn a_secret_comes_from_standard_input_and_is_never_printed_or_exported() {
    let (shell, user) = Shell::new().await;
    user.create("pay", Python, "import os\ndef main(): return [os.environ.get('KEY')]").await;
    for line in ["secrets set pay KEY hunter2", "secrets set pay KEY=hunter2"] {
        let printed = shell.piped("", line, 1).await;
        assert!(printed.contains("standard input") && !printed.contains("hunter2"), "{printed}");
    }
    shell.fails("secrets set pay KEY", &["no value"]).await;
    let mut printed = shell.piped("\u{feff} hunter2\nmore\r\n", "secrets set pay KEY", 0).await;
    assert_eq!(user.output("pay").await, r#"[" hunter2\nmore"]"#);
    assert_eq!(shell.ok("secrets list pay").await, "KEY\n");

    shell.ok("export saved").await;
    printed += &(shell.ok("get pay").await + &shell.ok("get pay --json").await);
    printed += &fs::read_to_string(shell.folder.join("saved/functions/pay/function.json")).unwrap();
    assert!(!printed.contains("hunter2"), "{printed}");
    assert_eq!(shell.json("import saved").await["missing_secrets"], json!({}));

    shell.fails("secrets remove pay KEY TYPO", &["no secret TYPO"]).await;
    shell.ok("secrets remove pay KEY").await;
    assert_eq!(user.output("pay").await, "[null]");
    shell.ok("delete pay").await;
    assert!(shell.ok("import saved").await.contains("fission-console secrets set pay KEY"));
}

#[test]
async fn a_job_is_delayed_or_fails_and_is_retried() {
    let (shell, user) = Shell::new().await;
    user.create("charge", Python, "def main(): raise ValueError('no card')").await;
    shell.fails("jobs start charge {id:1}", &["not JSON"]).await;
    let later = shell.ok("jobs start charge --delay 1h").await;
    let at = (chrono::Utc::now() + chrono::TimeDelta::days(1)).format("%FT%T+03:00").to_string();
    assert_eq!(instant(&shell.json(&format!("jobs start charge --at {at}")).await["run_at"]), instant(&json!(at)));
    shell.ok(r#"jobs start charge '{"id": 123456789012345678901234567890}' --name order"#).await;
    let reaches = async |phase: &str| {
        eventually(phase, async || (shell.json("jobs show order").await["phase"] == phase).then_some(())).await
    };
    reaches("Failed").await;
    for line in ["jobs show order", "jobs show order --json"] {
        let shown = shell.ok(line).await;
        assert!(shown.contains("no card") && shown.contains("123456789012345678901234567890"), "{shown}");
    }
    let waiting = shell.ok("jobs list --phase pending --function charge").await;
    assert!(waiting.contains(later.trim()) && !waiting.contains("order"), "{waiting}");

    user.put_code("charge", &says("paid")).await.expect(200);
    shell.ok("jobs retry order").await;
    reaches("Succeeded").await;
    let logs = shell.ok("jobs logs order").await;
    assert!(["Attempt 1", "no card", "Attempt 2"].iter().all(|word| logs.contains(word)), "{logs}");
    shell.ok(&format!("jobs delete {later}")).await;
    shell.fails(&format!("jobs show {later}"), &["jobs list"]).await;
}

#[test]
async fn a_schedules_event_and_retries_and_on_failure_survive_an_export() {
    let (shell, user) = Shell::new().await;
    for name in ["report", "warn"] {
        user.create(name, Python, ECHO).await;
    }
    shell.ok("set report --on-failure warn").await;
    shell.ok(r#"schedule set report @yearly --event '{"days": 7}' --retries 2"#).await;
    shell.ok("schedule set report @monthly").await;
    for line in ["export saved", "delete report warn", "import saved"] {
        shell.ok(line).await;
    }
    assert_eq!(shell.json("import saved").await["unchanged"], json!(["report", "warn"]));
    assert_eq!(shell.ok("schedule run report").await, r#"{"days":7}"#);
    assert_eq!(shell.json("get report").await["on_failure"], "warn");
    assert_has(&shell.json("schedule set report @yearly --event null").await, json!({"event": null, "retries": 2}));
    assert_eq!(shell.json("set report --on-failure ''").await["on_failure"], "");
}

#[test]
async fn invoke_takes_a_method_a_path_and_a_file_and_logs_are_filtered() {
    let (shell, user) = Shell::new().await;
    let code = "def main(event, context):
    r = context.request
    print(r.path)
    return f\"{r.method} {r.path} {dict(r.query)} {r.headers.get('content-type')} {r.body}\", 404 if r.path == '/no' else 200";
    user.create("echo", Python, code).await;
    shell.write("rows.csv", "a,b");
    let seen = shell.ok("invoke echo -X put --path /orders/7?a=1 -q b=2 --file rows.csv").await;
    assert_eq!(seen, "PUT /orders/7 {'a': '1', 'b': '2'} text/csv b'a,b'");
    assert!(shell.failure("invoke echo --method GET --path no").await.starts_with("GET /no"));
    shell.fails("invoke echo --path /../other", &["/../other"]).await;
    user.call("echo").await.expect(200);

    for (filter, paths) in [
        ("--status 404", &["/no\n"][..]),
        ("--source http", &["/\n"]),
        ("--since 1h --source invoke", &["/orders/7\n", "/no\n"]),
        ("--until '2020-01-01 09:00'", &[]),
    ] {
        let calls = shell.json(&format!("logs echo {filter}")).await;
        let logs: Vec<_> = calls.as_array().unwrap().iter().map(|call| call["logs"].as_str().unwrap()).collect();
        assert_eq!(logs, paths, "{filter}");
    }
}

#[test]
async fn a_version_has_its_message_or_its_commit() {
    let (shell, _) = Shell::new().await;
    shell.write("api/main.py", says("one"));
    for line in ["init", "add .", "commit -m first"] {
        shell.git(line);
    }
    shell.ok("deploy api").await;
    shell.ok("deploy api --message 'The same again'").await;
    shell.write("api/large.bin", random_bytes(200_000));
    shell.ok("deploy api").await;
    let versions = shell.ok("versions api").await;
    let ends = ["MESSAGE", " first (with uncommitted changes)", " The same again", " first"];
    assert!(
        versions.lines().count() == 4 && versions.lines().zip(ends).all(|(it, end)| it.ends_with(end)),
        "{versions}"
    );
}
