//! A long queue of jobs beside a short one, and the deploy of a project that has not changed.

use std::fs;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers::{self, GREETING};
use crate::support::{self, Client, Python, Server, binary, json, says_in, scratch};
use crate::timing::{Connection, time};

const LONG: u64 = 10_000;
const LENGTHS: [u64; 2] = [1000, LONG];
const ROUNDS: u64 = 5;
const JOBS_IN_A_ROUND: u64 = 100;
/// Jobs above each length, which start the workers before anything is timed.
const WARM_UP: u64 = 500;
const FUNCTIONS: usize = 20;

pub async fn run() {
    queue().await;
    unchanged_project().await;
}

/// Each queue has its own server, and its jobs are all due at one time. Rounds alternate, with the other server stopped.
async fn queue() {
    let start = || peers::builder().flag("--quota-waiting-jobs", (LONG + WARM_UP).to_string()).start();
    let mut servers = [start().await, start().await];
    let (users, urls) = (servers.each_ref().map(Server::user), servers.each_ref().map(Server::url));
    for user in &users {
        user.create_with("hello", Python, &says_in(Python, GREETING), json!({})).await;
    }
    let (connection, due) = (Connection::new(), Utc::now() + TimeDelta::seconds(60));
    let add = async |side: usize, count: u64| {
        let (url, mut times) = (format!("{}/v1/jobs", urls[side]), Rounds::default());
        for _ in 0..count {
            let job = json!({"function": "hello", "run_at": due});
            times.0.push(time(connection.send("POST", &url, users[side].token(), Some(job))).await);
        }
        times.median()
    };
    let (mut accepts, mut runs): ([Rounds; 2], [Rounds; 2]) = Default::default();
    for (side, length) in LENGTHS.into_iter().enumerate() {
        add(side, length + WARM_UP - ROUNDS * JOBS_IN_A_ROUND).await;
    }
    for _ in 0..ROUNDS {
        for (side, accepts) in accepts.iter_mut().enumerate() {
            accepts.0.push(add(side, JOBS_IN_A_ROUND).await);
        }
    }
    tokio::time::sleep((due - Utc::now()).to_std().expect("the queues were full before the jobs began")).await;
    for (side, length) in LENGTHS.into_iter().enumerate() {
        servers[1 - side].pause(shrunk_to(&users[side], length)).await;
    }
    for _ in 0..ROUNDS {
        for (side, runs) in runs.iter_mut().enumerate() {
            runs.0.push(servers[1 - side].pause(time_to_run(&users[side])).await);
        }
    }

    heading("10,000 waiting jobs beside 1,000", &["", "at 1,000, ms", "at 10,000, ms", "ratio", "target: 1.5 ×"]);
    for (what, [short, long]) in [("accept one", accepts), ("start one, and finish it", runs)] {
        let ratio = long.over(&short);
        row(&[&what, &short, &long, &ratio, &verdict(ratio.median() <= 1.5)]);
    }
}

/// Milliseconds for each job of one round.
async fn time_to_run(user: &Client) -> f64 {
    let before = shrunk_to(user, u64::MAX).await;
    let started = Instant::now();
    let after = shrunk_to(user, before - JOBS_IN_A_ROUND).await;
    started.elapsed().as_secs_f64() * 1000.0 / (before - after) as f64
}

/// The queue's length, once it is at most this.
async fn shrunk_to(user: &Client, length: u64) -> u64 {
    let deadline = Instant::now() + Duration::from_secs(300);
    loop {
        let waiting = user.read("quota").await["waiting_jobs"]["used"].as_u64().unwrap();
        if waiting <= length {
            return waiting;
        }
        assert!(Instant::now() < deadline, "{waiting} jobs are still waiting");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

async fn unchanged_project() {
    let (server, folder) = (peers::ours().await, scratch("project"));
    let mut file = "name = 'bench'\n".to_string();
    for number in 0..FUNCTIONS {
        file += &format!("[functions.f{number}]\nenv_vars.NUMBER = '{number}'\n");
        fs::create_dir(folder.join(format!("f{number}"))).unwrap();
        fs::write(folder.join(format!("f{number}/main.py")), says_in(Python, &number.to_string())).unwrap();
    }
    fs::write(folder.join("console.toml"), file).unwrap();
    let mut deploy = binary();
    deploy.args(["deploy", "--json"]).current_dir(folder);
    deploy.env("CONSOLE_URL", server.url()).env("CONSOLE_TOKEN", server.user().token());
    support::run(&mut deploy);
    let (mut times, mut printed) = (Rounds::default(), String::new());
    for _ in 0..15 {
        times.0.push(time(async { printed = support::run(&mut deploy) }).await);
        assert_eq!(printed.matches("\"unchanged\"").count(), FUNCTIONS, "{printed}");
    }
    heading("An unchanged project of 20 functions", &["", "ms", "target: 200 ms"]);
    row(&[&"deploy", &times, &verdict(times.median() <= 200.0)]);
}
