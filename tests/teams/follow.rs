//! `logs --follow`: each line once, while its call still runs.

use crate::cli::Shell;
use crate::support::*;

/// A call with `steps` prints each once a call with none has let it, and ends with the last.
const STEPS: &str = r#"
import asyncio
turns = []
async def main(event, context):
    async def take(steps):
        for step in steps:
            while not turns:
                await asyncio.sleep(0.01)
            turns.pop()
            if step == "raise":
                raise ValueError("at last")
            print(step if isinstance(step, str) else "".join(f"line {n:04}\n" for n in range(*step)), end="", flush=True)
    if not event:
        turns.append(1)
    await take(event.get("steps", []))
    if "later" in event:
        context.wait_until(take(event["later"]))
"#;

async fn with_steps(user: &Client) {
    user.create_with("talk", Python, STEPS, json!({"concurrency": 5})).await;
    user.invoke("talk", json!({"steps": []})).await;
}

async fn follow(shell: &Shell, flags: &str) -> Process {
    let follower = Process::spawn(&mut shell.command(&format!("logs talk --follow {flags}")));
    eventually("it follows", async || follower.stderr().contains("Following").then_some(())).await;
    follower
}

/// The lines that the function printed.
fn printed(follower: &Process) -> Vec<String> {
    follower.stdout().lines().filter_map(|line| line.strip_prefix("    ")).map(Into::into).collect()
}

/// Lets the call take a step, and waits until so many lines are shown in all.
async fn step(user: &Client, follower: &Process, lines: usize) {
    user.invoke("talk", json!({})).await;
    eventually(&format!("{lines} lines are shown"), async || (printed(follower).len() >= lines).then_some(())).await;
}

#[test]
async fn lines_are_shown_once_while_the_call_runs_and_its_end_follows() {
    let (shell, user) = Shell::new().await;
    with_steps(&user).await;
    let follower = follow(&shell, "-n 0").await;
    let call = user.invoke("talk", json!({"steps": ["same\n", "same\nhal", "f\n", "raise"]}));
    tokio::join!(call, async {
        for lines in 1..=3 {
            step(&user, &follower, lines).await;
        }
        assert_eq!(printed(&follower), ["same", "same", "half"]);
        assert!(follower.stdout().contains("  running  "));
        step(&user, &follower, 4).await;
    });
    eventually("its error is shown", async || follower.stdout().contains("error: ValueError").then_some(())).await;
    assert_eq!(printed(&follower)[..4], ["same", "same", "half", "Traceback (most recent call last):"]);
    assert_eq!(follower.stdout().matches("  500  ").count(), 1, "{}", follower.stdout());
}

#[test]
async fn a_call_that_prints_more_than_its_log_keeps_is_followed_whole() {
    let (shell, user) = Shell::new().await;
    with_steps(&user).await;
    let follower = follow(&shell, "").await;
    let steps = json!([[0, 6000], [6000, 9000], [9000, 9999], ""]);
    tokio::join!(user.invoke("talk", json!({"steps": steps, "later": ["late\n"]})), async {
        for lines in [6000, 9000, 9999, 9999] {
            step(&user, &follower, lines).await;
        }
    });
    step(&user, &follower, 10_000).await;
    let expected: Vec<_> = (0..9999).map(|n| format!("line {n:04}")).chain(["late".into()]).collect();
    assert!(printed(&follower) == expected);
    assert!(shell.ok("logs talk").await.contains("it keeps 64 KB; lines left out: 3446]"));
}

#[test]
async fn calls_of_another_replica_are_shown_once_when_they_end() {
    // Only on Fission do two servers have the same functions.
    needs!(OwnServer, FissionEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let start = || Server::builder().envs(postgres.settings()).envs(s3.settings()).start();
    let (first, second) = tokio::join!(start(), start());
    let here = first.user();
    let there = second.login(here.token());
    here.create("talk", Python, "def main(event): print(event['n'])").await;
    let follower = follow(&Shell::of(&first, &here), "").await;
    // The other replica stores each call after later ones of this one have been shown.
    for n in 0..30 {
        [&there, &here][n % 2].invoke("talk", json!({"n": n})).await;
    }
    eventually("all are shown", async || (printed(&follower).len() >= 30).then_some(())).await;
    let mut shown: Vec<usize> = printed(&follower).iter().map(|line| line.parse().unwrap()).collect();
    shown.sort();
    assert_eq!(shown, Vec::from_iter(0..30));
}

#[test]
async fn a_follower_says_when_calls_have_left_history_unread() {
    needs!(OwnServer);
    let server = Server::builder().flag("--calls-kept", "3").start().await;
    let user = server.user();
    user.create("talk", Python, "def main(event): print(event['n'])").await;
    let mut follower = follow(&Shell::of(&server, &user), "").await;
    for n in 0..5 {
        user.invoke("talk", json!({"n": n})).await;
        eventually("it is shown", async || (printed(&follower).len() > n).then_some(())).await;
    }
    assert!(!follower.stderr().contains("not be shown"), "{}", follower.stderr());

    follower.signal(rustix::process::Signal::STOP);
    for n in 5..15 {
        user.invoke("talk", json!({"n": n})).await;
    }
    follower.signal(rustix::process::Signal::CONT);
    eventually("it says so", async || follower.stderr().contains("some may not be shown").then_some(())).await;
    eventually("it goes on", async || printed(&follower).contains(&"14".into()).then_some(())).await;
}

#[test]
async fn changes_name_the_entries_to_read() {
    let user = shared().await.user();
    user.create("talk", Python, "def main(event): print('hello')").await;
    user.output("talk").await;
    let changes = user.read("/v1/functions/talk/logs/changes").await;
    let (id, time) = (changes["entries"][0]["id"].as_str().unwrap(), changes["time"].as_str().unwrap());
    assert_eq!(user.read(&format!("/v1/functions/talk/logs/entries?ids={id}")).await[0]["logs"], "hello\n");
    for query in [format!("changed_since={time}"), "status=failed".into()] {
        assert_eq!(user.read(&format!("/v1/functions/talk/logs/changes?{query}")).await["entries"], json!([]));
    }
    user.create("other", Python, &says("other")).await;
    assert_eq!(user.read(&format!("/v1/functions/other/logs/entries?ids={id}")).await, json!([]));
    for ids in [String::new(), "7".into(), [id; 101].join(",")] {
        user.get(&format!("/v1/functions/talk/logs/entries?ids={ids}")).await.expect_error(400, "1 to 100 ids");
    }
    user.get("/v1/functions/talk/logs/changes?changed_since=1h").await.expect_error(400, "changed_since");
}
