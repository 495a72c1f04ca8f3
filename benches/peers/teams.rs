//! A long queue of jobs beside a short one, and the deploy of a project that has not changed.

use std::fs;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers::{self, GREETING};
use crate::support::{self, Client, Python, binary, json, says_in, scratch};
use crate::timing::{Connection, time};

const SHORT: u64 = 1000;
const LONG: u64 = 10_000;
const ROUNDS: u64 = 5;
const JOBS_IN_A_ROUND: u64 = 100;
/// Jobs above `LONG`, which start the workers before anything is timed.
const WARM_UP: u64 = 500;
const FUNCTIONS: usize = 20;

pub async fn run() {
    queue().await;
    unchanged_project().await;
}

/// One queue is filled with jobs that are all due at one time, and then runs empty.
async fn queue() {
    let server = peers::builder().flag("--quota-waiting-jobs", (LONG + WARM_UP).to_string()).start().await;
    let (user, connection, url) = (server.user(), Connection::new(), format!("{}/v1/jobs", server.url()));
    user.create_with("hello", Python, &says_in(Python, GREETING), json!({})).await;
    let due = Utc::now() + TimeDelta::seconds(45);
    let mut times = Vec::new();
    for _ in 0..LONG + WARM_UP {
        let job = json!({"function": "hello", "run_at": due});
        times.push(time(connection.send("POST", &url, user.token(), Some(job))).await);
    }
    assert!(Utc::now() < due, "the jobs began before the queue was full");
    let accepts = [SHORT, LONG].map(|length| {
        let rounds = times[..length as usize].rchunks(JOBS_IN_A_ROUND as usize).take(ROUNDS as usize);
        rounds.map(|round| Rounds(round.to_vec()).median()).collect::<Rounds>()
    });
    let (long, short) = (times_to_run(&user, LONG).await, times_to_run(&user, SHORT).await);

    heading("10,000 waiting jobs beside 1,000", &["", "at 1,000, ms", "at 10,000, ms", "ratio", "target: 1.5 ×"]);
    for (what, [short, long]) in [("accept one", accepts), ("start one, and finish it", [short, long])] {
        let ratio = long.over(&short);
        row(&[&what, &short, &long, &ratio, &verdict(ratio.median() <= 1.5)]);
    }
}

/// Milliseconds for each job, as the queue shrinks from this length.
async fn times_to_run(user: &Client, length: u64) -> Rounds {
    let (mut times, mut before) = (Rounds::default(), shrunk_to(user, length).await);
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let after = shrunk_to(user, before - JOBS_IN_A_ROUND).await;
        times.0.push(started.elapsed().as_secs_f64() * 1000.0 / (before - after) as f64);
        before = after;
    }
    times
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
