//! The two ways to time a server: wrk for load, and one kept-alive connection for single requests.

use std::process::Command;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::figures::Rounds;
use crate::pace;
use crate::peers::{GREETING, program};
use crate::support::{Process, Value};

const ROUNDS: u32 = 5;

/// A URL that answers with the greeting.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    /// Peers are sent one too, so that every request is as long.
    pub token: String,
}

#[derive(Debug, Deserialize)]
pub struct Load {
    pub per_second: f64,
    pub median_ms: f64,
    pub p99_ms: f64,
    /// Answers with an error status, which `per_second` leaves out.
    pub refused: u64,
    /// Lost connections, timeouts and wrong bodies.
    pub broken: u64,
    checked: u64,
}

impl Endpoint {
    pub fn below(&self, path: &str) -> String {
        format!("{}/{path}", self.url.trim_end_matches('/'))
    }

    /// Compares every body of a short run, which also warms the server. That slows wrk, so timed runs check statuses.
    pub async fn check(&self) {
        // A first call can take longer than the run.
        Connection::new().greet(self).await;
        let load = finish(self.wrk(32, pace::rounds(2), GREETING)).await;
        assert!(load.checked > 0, "no answer from {} was checked", self.url);
    }

    /// Of one call every 5 ms or so, until `work` has ended.
    pub async fn times_during(&self, work: impl Future<Output = impl Sized>) -> Rounds {
        let (connection, mut times) = (Connection::new(), Rounds::default());
        connection.greet(self).await;
        let (mut work, mut has_ended) = (std::pin::pin!(work), false);
        while !has_ended {
            times.0.push(time(connection.greet(self)).await);
            has_ended = tokio::time::timeout(Duration::from_millis(5), &mut work).await.is_ok();
        }
        times
    }

    pub async fn load(&self, connections: u32, seconds: u32) -> Load {
        finish(self.wrk(connections, seconds, "")).await
    }

    pub fn wrk(&self, connections: u32, seconds: u32, expected_body: &str) -> Process {
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", "--timeout=30s", &format!("-c{connections}"), &format!("-d{seconds}s")]);
        wrk.args(["-H", &format!("X-Auth-Token: {}", self.token), "-s"]).arg(program("report.lua")).arg(&self.url);
        Process::spawn(wrk.env("EXPECTED_BODY", expected_body))
    }
}

/// Each endpoint's rounds, interleaved with the others'.
pub async fn interleaved(endpoints: &[&Endpoint], connections: u32, seconds: u32) -> Vec<Vec<Load>> {
    let mut loads = Vec::new();
    for endpoint in endpoints {
        endpoint.check().await;
        loads.push(Vec::new());
    }
    for _ in 0..pace::rounds(ROUNDS) {
        for (endpoint, loads) in endpoints.iter().zip(&mut loads) {
            loads.push(endpoint.load(connections, pace::rounds(seconds)).await);
        }
    }
    loads
}

pub fn column(loads: &[Vec<Load>], figure: impl Fn(&Load) -> f64) -> Vec<Rounds> {
    loads.iter().map(|rounds| rounds.iter().map(&figure).collect()).collect()
}

/// The outcome of a run in which nothing may fail.
pub async fn finish(wrk: Process) -> Load {
    let load = outcome(wrk).await;
    assert!(load.refused + load.broken == 0 && load.per_second > 0.0, "wrk saw failures or wrong bodies: {load:?}");
    load
}

pub async fn outcome(mut wrk: Process) -> Load {
    while wrk.exited().is_none() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let printed = wrk.stdout();
    serde_json::from_str(printed.lines().last().unwrap_or_default()).expect(&printed)
}

pub struct Connection(reqwest::Client);

impl Connection {
    pub fn new() -> Self {
        Self(reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap())
    }

    /// The body of an answer that must be a success.
    pub async fn send(&self, method: &str, url: &str, token: &str, body: Option<Value>) -> String {
        let request = self.0.request(method.parse().unwrap(), url).header("X-Auth-Token", token);
        let response = body.into_iter().fold(request, |request, body| request.json(&body)).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        assert!(status.is_success(), "{method} {url}: {status} {text}");
        text
    }

    /// A success whose body is still to be read.
    pub async fn open(&self, endpoint: &Endpoint, path: &str) -> reqwest::Response {
        let response = self.0.get(endpoint.below(path)).header("X-Auth-Token", &endpoint.token).send().await.unwrap();
        assert!(response.status().is_success(), "{path}: {:?}", response.text().await);
        response
    }

    pub async fn greet(&self, endpoint: &Endpoint) {
        assert_eq!(self.send("GET", &endpoint.url, &endpoint.token, None).await, GREETING);
    }

    /// Asks until something answers, which `process` should.
    pub async fn await_listener(&self, url: &str, process: &mut Process) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while self.0.get(url).send().await.is_err() {
            let may_answer = Instant::now() < deadline && process.exited().is_none();
            assert!(may_answer, "nothing answers at {url}:\n{}", process.stderr());
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

/// Milliseconds.
pub async fn time<T>(work: impl Future<Output = T>) -> f64 {
    let started = Instant::now();
    work.await;
    started.elapsed().as_secs_f64() * 1000.0
}
