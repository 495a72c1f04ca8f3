//! Clients that stall, disconnect or only hold connections.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use super::*;

/// Sends the start of a request by hand.
async fn begin(server: &Server, user: &Client, line: &str, headers: &str, body: &[u8]) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    // So that the kernel does not take a large answer on the client's behalf.
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stream = socket.connect(server.url()["http://".len()..].parse().unwrap()).await.unwrap();
    let head = format!("{line} HTTP/1.1\r\nHost: localhost\r\nX-Auth-Token: {}\r\n{headers}\r\n", user.token());
    // The server may refuse, and close, before all is sent.
    stream.write_all(&[head.as_bytes(), body].concat()).await.ok();
    stream
}

async fn status(stream: &mut TcpStream) -> Option<u16> {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut start).await.ok()?;
    str::from_utf8(&start[9..]).ok()?.parse().ok()
}

async fn neighbour(server: &Server) -> Client {
    let neighbour = server.user();
    neighbour.create_with("echo", Python, "def main(event): return event", json!({"methods": ["POST"]})).await;
    neighbour
}

async fn is_served(neighbour: &Client) {
    let text = "x".repeat(1 << 20);
    assert!(neighbour.post("/fn/echo").body(text.clone()).await.expect(200).text() == text);
}

#[test]
async fn stalled_uploads_and_downloads_take_one_tenants_share_and_no_more() {
    needs!(OwnServer, LocalEngine);
    let builder = Server::builder().flag("--max-body", "6Mi").flag("--max-buffered", "48Mi");
    let server = builder.flag("--client-patience", "10m").start().await;
    let (user, neighbour) = (server.user(), neighbour(&server).await);
    user.create("large", Python, "def main(): return b'x' * 6_000_000").await;
    is_served(&neighbour).await;
    let before = server.memory_mb("VmRSS");

    let mut stalled = Vec::new();
    // Two fit in the share. The others keep their answers in their workers.
    for _ in 0..16 {
        stalled.push(begin(&server, &user, "GET /fn/large", "", b"").await);
        assert_eq!(status(stalled.last_mut().unwrap()).await, Some(200));
    }
    let upload = async || user.post("functions/large/invoke").body(vec![b' '; 1 << 20]).try_send().await;
    assert!(upload().await.ok().is_none_or(|reply| reply.status == 429));
    for _ in 0..40 {
        let line = "POST /console/api/functions/large/invoke";
        stalled.push(begin(&server, &user, line, "Content-Length: 6000000\r\n", &vec![b' '; 5_000_000]).await);
    }
    is_served(&neighbour).await;
    let grown = server.memory_mb("VmRSS").saturating_sub(before);
    assert!(grown < 60, "296 MB of stalled bodies took {grown} MB");

    drop(stalled);
    eventually("the share is free again", async || upload().await.ok().filter(|reply| reply.status == 200)).await;
}

#[test]
async fn a_client_that_stalls_is_dropped() {
    needs!(OwnServer, LocalEngine);
    let builder = Server::builder().flag("--max-body", "1Mi").flag("--function-concurrency", "1");
    let server = builder.flag("--client-patience", "2s").start().await;
    let user = server.user();
    user.create("large", Python, "def main(): return b'x' * 6_000_000").await;
    let mut sender = begin(&server, &user, "POST /console/api/functions", "Content-Length: 100\r\n", b"{").await;
    assert_eq!(status(&mut sender).await, Some(408));

    // The answer is too large to collect, so it holds the function's only worker until it is dropped.
    let mut reader = begin(&server, &user, "GET /fn/large", "", b"").await;
    assert_eq!(status(&mut reader).await, Some(200));
    assert_eq!(user.call("large").await.expect(200).bytes.len(), 6_000_000);
    assert!(reader.read_exact(&mut vec![0; 6_000_000]).await.is_err(), "it still got its whole answer");
}

#[test]
async fn a_client_that_disconnects_leaves_no_partial_upload_and_stops_no_call() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().start().await;
    let user = server.user();
    user.create("slow", Python, "import time\ndef main(): time.sleep(0.5); return 'done'").await;
    let headers = "Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 9000000\r\n";
    let part = b"--b\r\nContent-Disposition: form-data; name=code; filename=a.zip\r\n\r\n";
    drop(begin(&server, &user, "POST /v1/functions/slow/upload", headers, &[part, &[0; 2_000_000][..]].concat()).await);

    let caller = begin(&server, &user, "GET /fn/slow", "", b"").await;
    eventually("the call has a worker", async || (user.read("quota").await["pods"]["used"] == 1).then_some(())).await;
    caller.set_zero_linger().unwrap();
    drop(caller);
    let ended =
        async || user.read("functions/slow/invocations").await.get(0).filter(|call| call["running"] == false).cloned();
    assert_eq!(eventually("the call is in history", ended).await["status"], 200);
    assert_eq!(user.read("functions/slow/versions").await.as_array().unwrap().len(), 1);
}

#[test]
async fn thousands_of_idle_connections_cost_little() {
    needs!(OwnServer, LocalEngine);
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit, maximum: limit },
    )
    .unwrap();
    let server = Server::builder().start().await;
    let user = server.user();
    user.create("hello", Python, &says("hello")).await;
    user.output("hello").await;
    let (memory, open) = (server.memory_mb("VmRSS"), proc::descriptors(server.pid()));

    let mut idle = Vec::new();
    for _ in 0..3000 {
        idle.push(begin(&server, &user, "GET /health", "", b"").await);
        assert_eq!(status(idle.last_mut().unwrap()).await, Some(200));
    }
    assert_eq!(user.output("hello").await, "hello");
    assert!(proc::descriptors(server.pid()) > 3000, "they did not stay open");
    let grown = server.memory_mb("VmRSS").saturating_sub(memory);
    assert!(grown < 100, "they took {grown} MB");
    println!("3,000 idle connections: {grown} MB");
    drop(idle);
    eventually("they are closed", async || (proc::descriptors(server.pid()) < open + 50).then_some(())).await;
}

#[test]
async fn connections_beyond_the_limit_wait_to_be_accepted() {
    needs!(OwnServer, LocalEngine);
    // The limit is shared out among the server's threads, one for each core.
    let limit = std::thread::available_parallelism().unwrap().get();
    let server = Server::builder().flag("--max-connections", limit.to_string()).start().await;
    let (user, mut held) = (server.user(), Vec::new());
    for _ in 0..limit {
        held.push(begin(&server, &user, "GET /health", "", b"").await);
        assert_eq!(status(held.last_mut().unwrap()).await, Some(200));
    }
    let mut further = begin(&server, &user, "GET /health", "", b"").await;
    let second = std::time::Duration::from_secs(1);
    tokio::time::timeout(second, further.readable()).await.expect_err("it was taken beyond the limit");
    held.pop();
    assert_eq!(status(&mut further).await, Some(200));
}
