//! Calling, reading, scheduling, rolling back and deleting.

use super::*;

#[test]
async fn a_function_is_broken_diagnosed_rolled_back_and_deleted() {
    let (shell, user) = Shell::new().await;
    assert_eq!(shell.json("list").await, json!([]));
    shell.write("job.py", says("fine"));
    shell.ok("deploy job.py -e PASSWORD=hunter2").await;
    shell.fails("rollback job", &["no earlier version"]).await;
    shell.write("job.py", "def main():\n    print('about to divide')\n    return 1 / 0");
    shell.ok("deploy job.py").await;
    shell.fails("invoke job", &["about to divide", "Traceback", "ZeroDivisionError", "job.py"]).await;
    let logs = shell.ok("logs job").await;
    assert!(["500", "version 2", "    about to divide", "line 3"].iter().all(|word| logs.contains(word)), "{logs}");

    assert_has(&shell.json("rollback job").await, json!({"version": "1", "previous_version": "2"}));
    assert_eq!(shell.ok("invoke job").await, "fine");
    assert!(shell.ok("versions job").await.lines().any(|line| line.starts_with('1') && line.contains("active")));
    shell.fails("rollback job 7", &["not found", "fission-console versions"]).await;

    shell.ok("set job --timeout 5 -e MORE=1").await;
    let shown = shell.ok("get job").await + &shell.ok("list").await + &shell.ok("list --json").await;
    assert!(shown.contains("MORE, PASSWORD") && shown.contains("5 s") && !shown.contains("hunter2"), "{shown}");

    shell.fails("delete job typo", &["typo", "fission-console list"]).await;
    shell.ok("delete job").await;
    user.get("functions/job").await.expect(404);
}

#[test]
async fn invoke_carries_bytes_and_logs_escape_control_characters() {
    let (shell, user) = Shell::new().await;
    let code = "def main(event, context):
    request = context.request
    print('\\x1b[2J' + request.headers['x-note'])
    return request.body, 418 if request.query else 200";
    user.create("echo", Python, code).await;
    let bytes: Vec<u8> = (0..=255).collect();
    shell.write("bytes", &bytes);
    assert_eq!(shell.command("invoke echo @bytes -H 'X-Note: hello'").output().unwrap().stdout, bytes);
    shell.fails("invoke echo -H X-Note:hi -q 'a=b c'", &["418", "\\u001b[2Jhi"]).await;
    let logs = shell.ok("logs echo").await;
    assert!(logs.contains("\\u001b[2Jhello") && !logs.contains('\x1b'), "{logs}");
    assert_eq!(shell.json("logs echo -n 1").await[0]["logs"], "\x1b[2Jhi\n");
}

#[test]
async fn following_shows_each_call_once_and_in_order() {
    let (shell, user) = Shell::new().await;
    user.create("talk", Python, "def main(event): print(event['n'])").await;
    let mut follower = Process::spawn(&mut shell.command("logs talk --follow --json"));
    eventually("it follows", async || follower.stderr().contains("Following").then_some(())).await;
    for n in 0..5 {
        user.invoke("talk", json!({"n": n})).await;
    }
    eventually("five calls are shown", async || follower.stdout().contains(r#""4\n""#).then_some(())).await;
    user.delete("functions/talk").await.expect(200);
    assert_eq!(follower.wait().await.code(), Some(1));
    let calls = follower.stdout();
    let said = calls.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["logs"].take());
    let said: Vec<_> = said.filter(|logs| logs != "").collect();
    assert_eq!(said, ["0\n", "1\n", "2\n", "3\n", "4\n"]);
}

#[test]
async fn logs_show_running_calls_and_worker_output_and_following_misses_no_call() {
    let code = r#"
import asyncio, os
released = []
async def main(event):
    print(event["say"])
    if event["say"] == "release":
        released.append(os.write(1, b"from no call\n"))
    while event["say"] == "held" and not released:
        await asyncio.sleep(0.01)
"#;
    let (shell, user) = Shell::new().await;
    user.create_with("talk", Python, code, json!({"concurrency": 5})).await;
    let say = async |word: &str| user.invoke("talk", json!({"say": word})).await;
    let watch = async {
        let shown =
            eventually("it runs", async || Some(shell.ok("logs talk").await).filter(|out| out.contains("held")));
        assert!(shown.await.contains("  running  "));
        // With the running call as its cursor, it would show this one twice.
        say("quick").await;
        let follower = Process::spawn(&mut shell.command("logs talk --follow --json"));
        eventually("it follows", async || follower.stderr().contains("Following").then_some(())).await;
        say("release").await;
        follower
    };
    let (_, follower) = tokio::join!(say("held"), watch);
    let lines = eventually("all is shown", async || {
        Some(follower.stdout()).filter(|out| out.ends_with('\n') && out.matches(r#""running":false"#).count() >= 4)
    });
    let entries: Vec<Value> = lines.await.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_has(&entries[1], json!({"logs": "held\n", "running": true}));
    let mut shown: Vec<_> = entries.iter().flat_map(|entry| entry["logs"].as_str().unwrap().lines()).collect();
    shown[2..].sort();
    assert_eq!(shown, ["quick", "held", "from no call", "release"]);
    let output = shell.ok("logs talk --worker").await;
    assert!(output.trim_end().ends_with("worker  version 1\n    from no call") && !output.contains("held"), "{output}");
}

#[test]
async fn a_schedule_is_set_paused_run_and_deleted() {
    let (shell, user) = Shell::new().await;
    user.create("report", Python, &says("sent")).await;
    user.create("other", Python, &says("other")).await;
    shell.fails("schedule set report '61 * * * *'", &["61"]).await;
    assert!(shell.ok("schedule set report '0 1 1 1 *'").await.contains("Next"));
    shell.fails("schedule set other @daily --name report", &["belongs to the function report"]).await;
    shell.ok("schedule pause report").await;
    assert_has(&shell.json("schedule set report @yearly").await, json!({"cron": "@yearly", "enabled": false}));
    assert_eq!(shell.ok("schedule run report").await, "sent");
    let listed = shell.ok("schedule").await;
    assert!(listed.contains("paused") && listed.contains("status 200"), "{listed}");
    assert_eq!(shell.json("schedule resume report").await["enabled"], true);
    shell.ok("schedule delete report").await;
    shell.fails("schedule pause report", &["schedule list"]).await;
}

#[test]
async fn public_opens_the_route_and_private_closes_every_endpoint() {
    let (shell, user) = Shell::new().await;
    user.create("hook", Python, &says("hi")).await;
    user.post("/v1/functions/hook/triggers").json(json!({"type": "http"})).await.expect(201);
    assert_has(&shell.json("set hook --public").await, json!({"public": true, "public_route": true}));
    assert_has(&shell.json("set hook --private").await, json!({"public": false, "public_route": false}));
}
