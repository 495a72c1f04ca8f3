//! What a stream costs: an event's delay, and the server's memory for idle streams and for a slow reader.

use std::io::ErrorKind;
use std::time::{Duration, Instant, SystemTime};

use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, sleep_until, timeout};

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers::{self, Peer};
use crate::support::{Python, Server, json};
use crate::timing::{Connection, Endpoint};
use crate::{memory, pace};

const ROUNDS: u32 = 5;
const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
                       Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";

/// A server whose application has answered once.
async fn streamer() -> (Server, Endpoint) {
    let server = peers::ours().await;
    let settings = json!({"concurrency": 500, "timeout": 600});
    let endpoint = peers::application(&server, "streams", Python, "main:app", settings).await;
    delays(&endpoint, 10).await;
    (server, endpoint)
}

pub async fn events() {
    let ((_server, ours), uvicorn) = (streamer().await, Peer::uvicorn("streams").await);
    let (mut medians, mut tails) = ([Rounds::default(), Rounds::default()], [Rounds::default(), Rounds::default()]);
    for _ in 0..pace::rounds(ROUNDS) {
        for (index, endpoint) in [&ours, &uvicorn.endpoint].into_iter().enumerate() {
            let delays = delays(endpoint, pace::size(400)).await;
            medians[index].0.push(delays.median());
            tails[index].0.push(delays.quantile(0.99));
        }
    }
    let added: Rounds = tails[0].0.iter().zip(&tails[1].0).map(|(ours, alone)| ours - alone).collect();
    heading(
        "From an event's write to its arrival",
        &["server", "median, ms", "p99, ms", "added at p99, ms", "target: 2 ms"],
    );
    row(&[&"ours", &medians[0], &tails[0], &added, &verdict(added.median() <= 2.0)]);
    row(&[&"uvicorn alone", &medians[1], &tails[1], &"", &""]);
    uvicorn.stop().await;
}

/// Milliseconds, for each event. An event holds the time at which it was written.
async fn delays(endpoint: &Endpoint, count: u32) -> Rounds {
    let mut response = Connection::new().open(endpoint, &format!("events?{count}")).await;
    let (mut unread, mut delays) = (String::new(), Rounds::default());
    while let Some(chunk) = response.chunk().await.unwrap() {
        let arrived = SystemTime::UNIX_EPOCH.elapsed().unwrap();
        unread += str::from_utf8(&chunk).unwrap();
        while let Some((event, rest)) = unread.split_once("\n\n") {
            let written = Duration::from_nanos(event.trim_start_matches("data: ").parse().unwrap());
            delays.0.push(arrived.saturating_sub(written).as_secs_f64() * 1000.0);
            unread = rest.to_owned();
        }
    }
    assert_eq!(delays.0.len(), count as usize, "events were lost");
    delays
}

pub async fn idle() {
    let count = pace::size(5000);
    heading(
        &format!("{count} idle connections"),
        &["kind", "still open", "the server grew by, MB", "with its workers, MB", "target: all open, 100 MB"],
    );
    for (kind, headers, status) in [("streams", "", 200), ("WebSockets", UPGRADE, 101)] {
        let (server, endpoint) = streamer().await;
        let (before, all_before) = (server.memory_mb("VmRSS"), memory::in_all_mb(server.pid()));
        let opening = stream::iter(0..count).map(|_| open_idle(&endpoint, headers, status));
        let sockets: Vec<_> = opening.buffer_unordered(50).collect().await;
        sleep(Duration::from_secs(pace::rounds(3).into())).await;
        let grown = server.memory_mb("VmRSS").saturating_sub(before);
        let all_grown = memory::in_all_mb(server.pid()) - all_before;
        let open = sockets.iter().filter(|socket| is_open(socket)).count();
        row(&[&kind, &open, &grown, &format!("{all_grown:.0}"), &verdict(open == sockets.len() && grown <= 100)]);
    }
}

/// Returns once the application's first message has come.
async fn open_idle(endpoint: &Endpoint, headers: &str, status: u16) -> TcpStream {
    let url = reqwest::Url::parse(&endpoint.below("idle")).unwrap();
    let (host, path, token) = (url.authority(), url.path(), &endpoint.token);
    let mut socket = TcpStream::connect(host).await.unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nX-Auth-Token: {token}\r\n{headers}\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut answer = Vec::new();
    loop {
        let read = timeout(Duration::from_secs(60), socket.read_buf(&mut answer)).await;
        let text = String::from_utf8_lossy(&answer);
        assert!(matches!(read, Ok(Ok(1..))), "{read:?} after {text}");
        if let Some((head, body)) = text.split_once("\r\n\r\n") {
            assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{text}");
            if body.contains("open") {
                return socket;
            }
        }
    }
}

fn is_open(socket: &TcpStream) -> bool {
    loop {
        match socket.try_read(&mut [0; 256]) {
            Ok(1..) => {}
            other => return other.is_err_and(|error| error.kind() == ErrorKind::WouldBlock),
        }
    }
}

pub async fn slow_reader() {
    const STALL: Duration = Duration::from_secs(3);
    const BYTES_PER_SECOND: f64 = 100e6;
    let megabytes = pace::size(1024);
    let (server, endpoint) = streamer().await;
    let before = server.memory_mb("VmRSS");
    let mut response = Connection::new().open(&endpoint, &format!("large?{megabytes}")).await;
    sleep(STALL).await;

    let (started, mut most, mut bytes) = (Instant::now(), server.memory_mb("VmRSS"), 0);
    while let Some(chunk) = response.chunk().await.unwrap() {
        let is_next_megabyte = (bytes + chunk.len()) >> 20 > bytes >> 20;
        bytes += chunk.len();
        if is_next_megabyte {
            most = most.max(server.memory_mb("VmRSS"));
            sleep_until((started + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND)).into()).await;
        }
    }
    assert_eq!(bytes, (megabytes as usize) << 20);
    let (grown, seconds) = (most.saturating_sub(before), started.elapsed().as_secs_f64());
    heading(
        "An answer to a reader that stalls for 3 s, and then takes 100 MB a second",
        &["MB", "seconds", "the server grew by at most, MB", "target: 10 MB"],
    );
    row(&[&megabytes, &format!("{seconds:.1}"), &grown, &verdict(grown <= 10)]);
}
