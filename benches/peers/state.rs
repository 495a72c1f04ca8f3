//! State: a handler's read, durable adds beside Redis, and a listing among many keys.

use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::figures::{Rounds, heading, row, verdict};
use crate::pace;
use crate::peers::{self, GREETING, program};
use crate::support::{self, Client, Node, Process, Server, eventually, free_port, json, scratch, tool};
use crate::timing::{Connection, column, interleaved, time};

const ROUNDS: u32 = 5;
const ADDERS: usize = 64;
const LISTINGS_IN_A_ROUND: u32 = 200;
/// As `fill_state.py` makes them.
const KEYS_IN_A_GROUP: u32 = 100;

pub async fn run() {
    reads().await;
    adds().await;
    listings().await;
}

async fn reads() {
    let server = peers::ours().await;
    let function = async |body: &str| {
        let code = format!("module.exports = async (context) => ({{ status: 200, body: {body} }});");
        peers::function(&server, Node, &code, json!({"concurrency": 100})).await
    };
    let (reading, plain) =
        (function("await context.kv.get('greeting')").await, function(&format!("'{GREETING}'")).await);
    server.login(&reading.token).put("/v1/kv/greeting").json(json!(GREETING)).await.expect(204);
    let rates = column(&interleaved(&[&reading, &plain], 32, 3).await, |load| load.per_second);
    let ratio = rates[0].over(&rates[1]);
    heading("A handler that does one `kv.get`", &["", "requests/s", "without it", "ratio", "target: 0.4 ×"]);
    row(&[&"Node, with `concurrency`", &rates[0], &rates[1], &ratio, &verdict(ratio.median() >= 0.4)]);
}

/// Both servers get their load from this, since wrk leaves its last requests unanswered and so uncounted.
struct Counter {
    address: String,
    /// Adds 1.
    request: String,
    /// How a good answer begins, and its last byte, which the sum comes just before.
    answer: (&'static str, u8),
    acknowledged: u64,
}

impl Counter {
    /// Adds a second. It checks that the sums which were answered are each number once.
    async fn load(&mut self, length: Duration) -> f64 {
        let started = Instant::now();
        let mut sums = join_all((0..ADDERS).map(|_| self.add_until(started + length))).await.concat();
        let (rate, before) = (sums.len() as f64 / started.elapsed().as_secs_f64(), self.acknowledged);
        self.acknowledged += sums.len() as u64;
        sums.sort_unstable();
        assert!(sums.into_iter().eq(before + 1..=self.acknowledged), "the sum at {} is not exact", self.address);
        rate
    }

    async fn add_until(&self, end: Instant) -> Vec<u64> {
        let (mut stream, mut answer, mut sums) =
            (TcpStream::connect(&self.address).await.unwrap(), Vec::new(), Vec::new());
        while Instant::now() < end {
            stream.write_all(self.request.as_bytes()).await.unwrap();
            answer.clear();
            while answer.last() != Some(&self.answer.1) {
                assert!(stream.read_buf(&mut answer).await.unwrap() > 0, "{} closed a connection", self.address);
            }
            let text = str::from_utf8(&answer[..answer.len() - 1]).unwrap();
            assert!(text.starts_with(self.answer.0), "{text}");
            sums.push(text.rsplit(':').next().unwrap().trim().parse().unwrap());
        }
        sums
    }
}

async fn adds() {
    let (server, port) = (peers::ours().await, free_port());
    let mut command = Command::new(tool("redis-server").expect("scripts/setup bench installs redis-server"));
    command.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""]);
    command.args(["--appendonly", "yes", "--appendfsync", "always"]).current_dir(scratch("redis"));
    let redis = Process::spawn(&mut command);
    eventually("Redis is ready", async || redis.stdout().contains("Ready to accept").then_some(())).await;

    let (user, address, body) = (server.user(), server.url().replace("http://", ""), r#"{"add":1}"#);
    user.put("/v1/kv/n").body("0").await.expect(204);
    let head = format!("Host: {address}\r\nX-Auth-Token: {}\r\nContent-Length: {}", user.token(), body.len());
    let request = format!("POST /v1/kv/n HTTP/1.1\r\n{head}\r\n\r\n{body}");
    let mut ours = Counter { address, request, answer: ("HTTP/1.1 200", b'}'), acknowledged: 0 };
    let request = "*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n".into();
    let mut theirs = Counter { address: format!("127.0.0.1:{port}"), request, answer: (":", b'\n'), acknowledged: 0 };
    let (mut rates, length) = ([Rounds::default(), Rounds::default()], Duration::from_secs(pace::rounds(3).into()));
    for _ in 0..pace::rounds(ROUNDS) {
        rates[0].0.push(ours.load(length).await);
        rates[1].0.push(theirs.load(length).await);
    }
    assert_eq!(user.read("/v1/kv/n").await, ours.acknowledged);
    let ratio = rates[0].over(&rates[1]);
    heading("Durable adds from 64 callers", &["", "adds/s", "Redis", "ratio", "target: 0.5 ×"]);
    row(&[&"one key, with an exact sum", &rates[0], &rates[1], &ratio, &verdict(ratio.median() >= 0.5)]);
}

async fn listings() {
    let counts = [10_000, pace::size(1_000_000)];
    let stores = [filled(counts[0]).await, filled(counts[1]).await];
    let (connection, mut times) = (Connection::new(), [Rounds::default(), Rounds::default()]);
    for _ in 0..pace::rounds(ROUNDS) {
        for (((server, user), count), times) in stores.iter().zip(counts).zip(&mut times) {
            let (mut round, mut page) = (Rounds::default(), String::new());
            for _ in 0..LISTINGS_IN_A_ROUND {
                let url =
                    format!("{}/v1/kv?prefix=user/{}/", server.url(), rand::random_range(..count / KEYS_IN_A_GROUP));
                round.0.push(time(async { page = connection.send("GET", &url, user.token(), None).await }).await);
                assert_eq!(page.matches("\"key\"").count(), KEYS_IN_A_GROUP as usize);
            }
            times.0.push(round.median());
        }
    }
    let ratio = times[1].over(&times[0]);
    heading("A listing among many keys", &["", "at 10,000, ms", "at 1,000,000, ms", "ratio", "target: 1.5 ×"]);
    row(&[&"100 keys of a random prefix", &times[0], &times[1], &ratio, &verdict(ratio.median() <= 1.5)]);
}

async fn filled(count: u32) -> (Server, Client) {
    let mut server = peers::ours().await;
    let user = server.user();
    server.kill();
    let mut fill = Command::new("python3");
    fill.arg(program("fill_state.py")).arg(server.data_dir().join("records.db"));
    support::run(fill.args([user.namespace(), count.to_string()]));
    server.restart().await;
    (server, user)
}
