//! A function that takes too much fails alone, and says why.

use super::*;

/// Holds as many megabytes as its query says.
fn allocator(language: Language) -> &'static str {
    match language {
        Python => "def main(event, context): return str(len(b'x' * (int(context.request.query['mb']) << 20)))",
        Node => "module.exports = async ({ request }) => String(Buffer.alloc(request.query.mb << 20, 1).length);",
        Php => {
            "<?php function handler($c) { return (string) strlen(str_repeat('x', $c['request']->getQueryParams()['mb'] << 20)); }"
        }
        Ruby => "def handler(context) = ('x' * (context.request.params['mb'].to_i << 20)).size.to_s",
        Go => {
            r#"package main
            import ("bytes"; "fmt"; "net/http"; "strconv")
            func Handler(w http.ResponseWriter, r *http.Request) {
                mb, _ := strconv.Atoi(r.URL.Query().Get("mb"))
                fmt.Fprint(w, len(bytes.Repeat([]byte("x"), mb<<20)))
            }"#
        }
    }
}

#[test]
async fn every_language_can_use_its_memory_and_no_more() {
    needs!(LocalEngine);
    let user = shared().await.user();
    for language in languages() {
        user.create_with(language.name(), language, allocator(language), json!({"memory_mb": 128})).await;
        let hold = |mb| user.get(&format!("{}?mb={mb}", user.fn_path(language.name())));
        hold(400).await.expect_error(500, "limit is 128 MB");
        assert_eq!(hold(80).await.expect(200).text(), (80 << 20).to_string());
    }
}

#[test]
async fn memory_counts_when_it_is_shared_or_spread_over_processes() {
    needs!(LocalEngine);
    const CODE: &str = r#"
import mmap, os, time
def main(event):
    if event["how"] == "shared":
        held = mmap.mmap(-1, 200 << 20)
        held[::4096] = bytes(len(held) // 4096)
    else:
        os.fork(), os.fork()
        held = b"x" * (40 << 20)
    time.sleep(100)
"#;
    let user = shared().await.user();
    user.create_with("hoard", Python, CODE, json!({"memory_mb": 128})).await;
    for how in ["shared", "spread"] {
        let answer = user.invoke("hoard", json!({"how": how})).await;
        assert_eq!(answer["error"], "the function ran out of memory: its limit is 128 MB", "{how}");
    }
    assert_eq!(user.read("/v1/functions/hoard/invocations").await[0]["cause"], "out_of_memory");
}

#[test]
async fn threads_and_processes_for_ordinary_work_fit() {
    needs!(LocalEngine);
    const CODE: &str = r#"
import concurrent.futures, multiprocessing, threading
def main():
    with multiprocessing.Pool(4) as pool:
        total = sum(pool.map(abs, [-1, -2]))
    barrier = threading.Barrier(32)
    with concurrent.futures.ThreadPoolExecutor(32) as threads:
        return [total, len(set(threads.map(lambda _: barrier.wait(), range(32))))]
"#;
    let user = shared().await.user();
    user.create("parallel", Python, CODE).await;
    assert_eq!(user.output("parallel").await, "[3,32]");
}

#[test]
async fn forking_stops_at_the_limit_and_costs_a_neighbour_nothing() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    const CODE: &str = r#"
import subprocess
def main():
    for started in range(100):
        try: subprocess.Popen(["sleep", "100"])
        except BlockingIOError: break
    return str(started)
"#;
    let server = Server::builder().flag("--sandbox", "required").flag("--worker-processes", "20").start().await;
    for user in [server.user(), server.user()] {
        user.create("forks", Python, CODE).await;
        let started: u32 = user.output("forks").await.parse().unwrap();
        assert!((15..20).contains(&started), "{started}");
    }
}

#[test]
async fn a_long_call_loses_its_priority() {
    needs!(LocalEngine);
    const CODE: &str =
        "import os, time\ndef main():\n    while os.nice(0) < 10: time.sleep(0.05)\n    return 'lowered'";
    let user = shared().await.user();
    user.create("long", Python, CODE).await;
    assert_eq!(user.output("long").await, "lowered");
}

#[test]
async fn floods_of_output_leave_the_server_small() {
    needs!(OwnServer, LocalEngine);
    const CODE: &str = r#"
import os, socket
def connection():
    for number in range(5, 32):
        try: return socket.socket(fileno=os.dup(number))
        except OSError: pass
def main(event):
    if event.get("flood") == "log":
        for _ in range(100): print("x" * (1 << 20))
    if event.get("flood") == "answer":
        return (bytes(1 << 20) for _ in range(1024))
    if event.get("flood") == "nonsense":
        connection().send(b"\xff" * 100)
    print("the end")
    return "fine"
"#;
    let server = Server::builder().start().await;
    let user = server.user();
    user.create("flood", Python, CODE).await;
    user.output("flood").await;
    let before = server.memory_mb("VmHWM");

    let answer = user.invoke("flood", json!({"flood": "log"})).await;
    assert_eq!(answer["response_raw"], "fine");
    let (start, end) = ("x".repeat(32 << 10), "x".repeat((32 << 10) - "\nthe end\n".len()));
    let (kept, rest) = answer["logs"].as_str().unwrap().split_once("\n[the middle of the log was cut: ").unwrap();
    assert!(kept == start && rest.split_once("]\n").unwrap().1 == format!("{end}\nthe end\n"));
    assert_eq!(user.invoke("flood", json!({})).await["logs"], "the end\n");

    for (flood, cause) in [("answer", "over the limit of 32 MB"), ("nonsense", "cannot be read")] {
        let answer = user.invoke("flood", json!({"flood": flood})).await;
        assert!(answer["error"].as_str().unwrap().contains(cause), "{answer:#}");
        assert_eq!(user.output("flood").await, "fine");
    }
    assert!(server.memory_mb("VmHWM") < before + 80, "it was {before} MB, and is {} MB", server.memory_mb("VmHWM"));
}
