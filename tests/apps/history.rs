//! History of calls that are still running, and of output that comes after a call or outside any.

use crate::support::*;

/// A call with `?hold` streams until a call without it comes.
const HELD_STREAM: &str = r#"
import asyncio
released = []
async def chunks():
    print("so far")
    yield "first "
    while not released:
        await asyncio.sleep(0.01)
    print("the end")
    yield "last"
async def main(event, context):
    if "hold" in context.request.query:
        return chunks()
    released.extend(context.request.query.get("release", ""))
    return "ok"
"#;

/// The entry of history at `path`, once its log has this text.
async fn entry_with(user: &Client, path: &str, text: &str) -> Value {
    let has_text = |entry: &Value| entry["logs"].as_str().is_some_and(|logs| logs.contains(text));
    eventually(&format!("{path} has {text:?}"), async || Some(user.read(path).await).filter(has_text)).await
}

async fn ids(user: &Client, path: &str) -> Vec<String> {
    user.read(path).await.as_array().unwrap().iter().map(|entry| entry["id"].as_str().unwrap().into()).collect()
}

fn id_of(reply: Reply) -> String {
    reply.expect(200).header("x-request-id").unwrap().into()
}

#[test]
async fn a_running_stream_is_in_history_with_its_log_so_far() {
    let user = shared().await.user();
    user.create_with("held", Python, HELD_STREAM, json!({"concurrency": 5})).await;
    let path = user.fn_path("held");
    let older = id_of(user.get(&path).await);
    let mut stream = user.get(&format!("{path}?hold=1")).stream().await;
    stream.until("first ").await;
    let held = stream.headers["x-request-id"].to_str().unwrap().to_owned();
    let newer = id_of(user.get(&path).await);
    let (older, held, newer) = (&*older, &*held, &*newer);

    let entry = format!("/v1/functions/held/invocations/{held}");
    let running = json!({"running": true, "status": 200, "failed": false, "version": "1", "logs": "so far\n"});
    assert_has(&entry_with(&user, &entry, "so far").await, running);
    eventually("only the stream runs", async || {
        (user.read("functions/held/invocations").await[1]["running"] == false).then_some(())
    })
    .await;
    for list in ["invocations", "logs"] {
        assert_eq!(ids(&user, &format!("functions/held/{list}?limit=1")).await, [held, newer]);
        assert_eq!(ids(&user, &format!("functions/held/{list}?before={newer}")).await, [older]);
    }
    assert_eq!(ids(&user, &format!("functions/held/logs?after={older}")).await, [newer]);
    shared().await.user().get(&entry).await.expect(404);

    user.get(&format!("{path}?release=1")).await.expect(200);
    assert_eq!(stream.rest().await.unwrap(), b"last");
    let ended = eventually("it ends", async || Some(user.read(&entry).await).filter(|call| call["running"] == false));
    assert_has(&ended.await, json!({"status": 200, "error": null, "logs": "so far\nthe end\n"}));
    assert!(ids(&user, &format!("functions/held/logs?after={newer}")).await.contains(&held.into()));
}

/// A call with no body leaves a promise behind, which the next call with a body lets go on.
const LEAVES_A_PROMISE: &str = r#"
let release;
module.exports = async (ctx) => {
  if (ctx.request.body?.release) {
    release();
    await new Promise((resolve) => setTimeout(resolve, 20));
  } else {
    console.log("in time");
    new Promise((resolve) => (release = resolve)).then(() => {
      console.log("too late");
      throw new Error("lost the order");
    });
  }
  return { status: 200, body: "ok" };
};
"#;

async fn late_output_joins_its_call(user: &Client) {
    user.create_with("late", Node, LEAVES_A_PROMISE, json!({"methods": ["GET", "POST"]})).await;
    let first = format!("functions/late/invocations/{}", id_of(user.call("late").await));
    assert_has(&user.read(&first).await, json!({"failed": false, "logs": "in time\n"}));

    let second = id_of(user.post(&user.fn_path("late")).json(json!({"release": true})).await);
    let call =
        eventually("it has failed", async || Some(user.read(&first).await).filter(|call| call["failed"] == true));
    let call = call.await;
    assert_has(&call, json!({"status": 200, "running": false}));
    assert!(call["error"].as_str().unwrap().contains("lost the order"), "{call}");
    assert!(call["logs"].as_str().unwrap().starts_with("in time\ntoo late\n"), "{call}");
    let second = user.read(&format!("functions/late/invocations/{second}")).await;
    assert_has(&second, json!({"failed": false, "error": null, "logs": ""}));
}

#[test]
async fn late_output_and_a_late_error_join_their_call() {
    needs!(Node);
    late_output_joins_its_call(&shared().await.user()).await;
}

/// Its thread belongs to no call, and prints all the time.
const TICKS: &str = r#"
import itertools, os, threading, time
def tick():
    for n in itertools.count():
        os.write(1, b"tick %d\n" % n)
        time.sleep(0.005)
threading.Thread(target=tick, daemon=True).start()
def main(event): return "ok"
"#;

async fn a_workers_lines_are_gathered(user: &Client) {
    user.create("ticks", Python, TICKS).await;
    let call = id_of(user.call("ticks").await);
    let entries = eventually("there are three entries", async || {
        let entries = user.read("/v1/functions/ticks/logs?source=worker").await;
        entries.as_array().filter(|entries| entries.len() >= 3).cloned()
    })
    .await;
    for entry in &entries {
        assert_has(entry, json!({"source": "worker", "version": "1", "status": 0, "running": false, "failed": false}));
    }
    let text: String = entries.iter().rev().map(|entry| entry["logs"].as_str().unwrap()).collect();
    let ticks: Vec<u32> = text.lines().map(|line| line.strip_prefix("tick ").unwrap().parse().unwrap()).collect();
    assert!(ticks.len() > entries.len() && ticks.windows(2).all(|pair| pair[1] == pair[0] + 1), "{entries:?}");

    let followed = ids(user, &format!("functions/ticks/logs?after={call}")).await;
    assert!(followed.iter().any(|id| entries[0]["id"] == **id));
    assert_eq!(ids(user, "functions/ticks/invocations").await, [call]);
    user.get("functions/ticks/logs?source=nobody").await.expect_error(400, "worker");
    user.delete("functions/ticks").await.expect(200);
}

#[test]
async fn a_workers_own_lines_can_be_read() {
    a_workers_lines_are_gathered(&shared().await.user()).await;
}

#[test]
async fn late_output_is_kept_and_evicted_in_postgresql_too() {
    needs!(OwnServer, LocalEngine, Node, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    let server = Server::builder().envs(postgres.settings()).env("QUOTA_STORED_BYTES", "1Mi").start().await;
    let user = server.user();
    late_output_joins_its_call(&user).await;
    a_workers_lines_are_gathered(&user).await;

    // History has room for one of its entries, and not for two.
    user.create("flood", Python, &TICKS.replace(r#"tick %d\n" % n"#, r#"tick\n" * 400"#)).await;
    user.invoke("flood", json!({})).await;
    let output = "functions/flood/logs?source=worker";
    let first = eventually("it prints", async || ids(&user, output).await.pop()).await;
    eventually("that is evicted", async || (!ids(&user, output).await.contains(&first)).then_some(())).await;
    assert_eq!(ids(&user, "functions/late/invocations").await.len(), 2);
}

#[test]
async fn a_long_log_loses_its_middle_and_not_its_end() {
    let code = r#"
import contextvars, threading
answered = threading.Event()
def report(name):
    for n in range(2000):
        print(f"{name} {n:04}".ljust(99, "."))
    print(name, "summary")
def main(event):
    if event.get("late"):
        return answered.set()
    report("early")
    threading.Thread(target=contextvars.copy_context().run, args=[lambda: answered.wait() and report("late")]).start()
"#;
    let user = shared().await.user();
    user.create("long", Python, code).await;
    let call = user.invoke("long", json!({})).await;
    let path = format!("functions/long/invocations/{}", call["id"].as_str().unwrap());
    for name in ["early", "late"] {
        let entry = entry_with(&user, &path, &format!("{name} summary")).await;
        let logs = entry["logs"].as_str().unwrap();
        assert!(logs.starts_with("early 0000") && logs.ends_with(" summary\n") && logs.contains("early 0300"));
        assert!(logs.contains(&format!("{name} 1700")) && !logs.contains(" 1000"));
        assert!((64_000..66_000).contains(&logs.len()) && logs.matches("cut").count() == 1, "{}", logs.len());
        user.invoke("long", json!({"late": true})).await;
    }
}
