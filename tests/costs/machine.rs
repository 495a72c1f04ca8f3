//! The machine's descriptors, memory and processor.

use std::{fs, process::Command};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

/// Fills 768 MB, and never has more than 8 MB of it in its own page tables.
const DROPS_SHARED_PAGES: &str = "import mmap, time
def main(event):
    held = []
    for _ in range(event['pieces']):
        held.append(mmap.mmap(-1, 8 << 20))
        held[-1][::4096] = bytes(2048)
        held[-1].madvise(mmap.MADV_DONTNEED)
    time.sleep(event['seconds'])
    return 'held'";

/// The same, and leaves only the first page of each piece mapped, which keeps all of it in memory.
const UNMAPS_SHARED_PAGES: &str = "import ctypes, mmap, time
def main(event):
    held = []
    for _ in range(event['pieces']):
        held.append(mmap.mmap(-1, 8 << 20))
        held[-1][::4096] = bytes(2048)
        second_page = ctypes.addressof(ctypes.c_char.from_buffer(held[-1])) + mmap.PAGESIZE
        assert ctypes.CDLL(None).munmap(ctypes.c_void_p(second_page), ctypes.c_size_t((8 << 20) - mmap.PAGESIZE)) == 0
    time.sleep(event['seconds'])
    return 'held'";

async fn is_stopped_past_its_memory(user: &Client) {
    user.create_with("hoard", Python, DROPS_SHARED_PAGES, json!({"memory_mb": 128})).await;
    assert_eq!(user.invoke("hoard", json!({"pieces": 8, "seconds": 1})).await["status"], 200);
    let answer = user.invoke("hoard", json!({"pieces": 96, "seconds": 100})).await;
    // In a real pod the kernel may kill it first, and then the agent knows only the signal.
    let cause = if on_real_fission() { "" } else { "the function ran " };
    let error = answer["error"].as_str().unwrap();
    assert!(error.ends_with(&format!("{cause}out of memory: its limit is 128 MB")), "{error}");
}

#[test]
async fn shared_pages_count_after_they_are_dropped() {
    is_stopped_past_its_memory(&shared().await.user()).await;
}

#[test]
async fn a_privileged_server_counts_shared_pages_after_they_are_unmapped() {
    needs!(OwnServer, LocalEngine, MapFiles);
    let server = Server::builder().flag("--cgroup", "off").start().await;
    let user = server.user();
    user.create_with("hoard", Python, UNMAPS_SHARED_PAGES, json!({"memory_mb": 128})).await;
    let answer = user.invoke("hoard", json!({"pieces": 96, "seconds": 100})).await;
    assert_eq!(answer["error"], "the function ran out of memory: its limit is 128 MB");
}

#[test]
async fn a_server_that_is_alone_in_its_cgroup_gives_each_worker_one() {
    needs!(OwnServer, LocalEngine, CgroupV1);
    let cgroup = cgroup::Cgroup::create();
    let mut server = Server::builder().through(&cgroup.launcher()).flag("--blank-workers", "0").start().await;
    assert_eq!(server.check("sandbox", true).await, "bubblewrap, with cgroups");
    let user = server.user();
    is_stopped_past_its_memory(&user).await;
    let peak = fs::read_to_string(cgroup.memory.join("workers/memory.max_usage_in_bytes")).unwrap();
    assert!(peak.trim().parse::<u64>().unwrap() < 160 << 20, "the workers held {peak} bytes");

    let shares = || -> Vec<String> {
        let jobs = fs::read_dir(cgroup.cpu.join("workers")).unwrap().flatten();
        jobs.filter_map(|job| fs::read_to_string(job.path().join("cpu.shares")).ok()).collect()
    };
    let has_shares = async |wanted: &str| (shares() == [wanted]).then_some(());
    user.create("spin", Python, "def main(event):\n    while event['forever']: pass\n    return 'done'").await;
    user.invoke("spin", json!({"forever": false})).await;
    eventually("the worker has the usual share", async || has_shares("1024\n").await).await;
    tokio::select! {
        answer = user.invoke("spin", json!({"forever": true})) => panic!("its share was not lowered: {answer}"),
        () = eventually("a long call lowers its share", async || has_shares("51\n").await) => {}
    }

    server.restart_with(|same| same.flag("--cgroup", "off")).await;
    assert!(server.check("sandbox", true).await.contains("a watch on memory"));
}

/// The whole answer, on a connection that stays open.
async fn get(connection: &mut TcpStream, user: &Client, path: &str, last: &str) -> String {
    let head = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nX-Auth-Token: {}\r\n\r\n", user.token());
    connection.write_all(head.as_bytes()).await.unwrap();
    let mut answer = Vec::new();
    while !answer.ends_with(last.as_bytes()) && !answer.ends_with(b"}") {
        assert!(connection.read_buf(&mut answer).await.unwrap() > 0, "the connection was closed");
    }
    String::from_utf8(answer).unwrap()
}

#[test]
async fn idle_connections_leave_descriptors_for_a_cold_call() {
    needs!(OwnServer);
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let mut limited = Command::new("prlimit");
    let server = Server::builder().through(limited.arg("--nofile=1024")).flag("--client-patience", "5m").start().await;
    let (user, address) = (server.user(), server.url().replace("http://", ""));
    user.create("cold", Python, &says("hello")).await;
    assert!(server.check("connections", true).await.contains("1024 open files"));

    let (mut first, mut idle) = (TcpStream::connect(&address).await.unwrap(), Vec::new());
    get(&mut first, &user, "/status", "]}").await;
    for _ in 0..1100 {
        idle.push(TcpStream::connect(&address).await.unwrap());
    }
    let is_full =
        async || get(&mut first, &user, "/status", "]}").await.contains("nearly all are in use").then_some(());
    eventually("/status says so", is_full).await;
    assert!(proc::descriptors(server.pid()) < 512);
    let answer = get(&mut first, &user, &user.fn_path("cold"), "hello").await;
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
    drop(idle);
    server.check("connections", true).await;
}
