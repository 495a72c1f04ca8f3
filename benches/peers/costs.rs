//! What one tenant's size, or its heaviest requests, cost it and its neighbour.

use std::time::Duration;

use chrono::{Timelike, Utc};
use futures_util::{StreamExt, future::join_all, stream};
use tokio::time::sleep;

use crate::figures::{Rounds, heading, row, verdict};
use crate::peers::{self, GREETING};
use crate::support::{Client, Python, Server, binary, empty_entries, eventually, form, json, says, scratch, zip};
use crate::timing::time;

const SIZES: [usize; 3] = [20, 200, 2000];
const REQUESTS: [&str; 8] = ["create", "delete", "read", "update", "/quota", "a page of 10", "404", "a schedule's run"];
const TRIES: usize = 100;

pub async fn run() {
    functions().await;
    schedules().await;
    rollbacks().await;
    zips().await;
}

async fn large_quotas() -> Server {
    let quotas = ["functions", "packages", "httptriggers", "timetriggers"];
    let builder =
        quotas.iter().fold(Server::builder(), |builder, name| builder.flag(&format!("--quota-{name}"), "10000"));
    builder.start().await
}

async fn functions() {
    let (server, mut users) = (large_quotas().await, Vec::new());
    for size in SIZES {
        let user = server.user();
        let create = async |number| drop(user.create(&format!("f{number}"), Python, &says(GREETING)).await);
        stream::iter(0..size).for_each_concurrent(4, create).await;
        user.post("timetriggers").json(json!({"name": "t", "function": "f0", "cron": "0 3 1 1 *"})).await.expect(201);
        user.output("f0").await;
        users.push(user);
    }
    let mut times = REQUESTS.map(|_| SIZES.map(|_| Rounds::default()));
    for attempt in 0..TRIES {
        for (request, times) in REQUESTS.iter().zip(&mut times) {
            for (user, times) in users.iter().zip(times) {
                times.0.push(time(send(user, request, attempt)).await);
            }
        }
    }
    heading("One tenant's functions", &["median, ms", "20", "200", "2,000", "ratio", "target: 1.5 ×"]);
    let print = |what: &str, [few, some, many]: [f64; 3]| {
        let cells = [few, some, many, many / few].map(|figure| format!("{figure:.2}"));
        row(&[&what, &cells[0], &cells[1], &cells[2], &cells[3], &verdict(many / few <= 1.5)]);
    };
    for (request, times) in REQUESTS.iter().zip(times) {
        print(request, times.map(|times| times.median()));
    }
    let (mut export, mut import) = ([0.0; 3], [0.0; 3]);
    for (index, user) in users.iter().enumerate() {
        let folder = scratch("export");
        let command = async |user: &Client, name: &str| {
            let mut command = binary();
            command.arg(name).arg(&folder).env("CONSOLE_URL", server.url()).env("CONSOLE_TOKEN", user.token());
            let output = tokio::process::Command::from(command).output().await.unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        };
        export[index] = time(command(user, "export")).await / SIZES[index] as f64;
        import[index] = time(command(&server.user(), "import")).await / SIZES[index] as f64;
    }
    print("export, for each function", export);
    print("import, for each function", import);
}

async fn send(user: &Client, request: &str, attempt: usize) {
    let (request, status) = match request {
        "create" => (user.post_code("extra", &says(GREETING)), 201),
        "delete" => (user.delete("functions/extra"), 200),
        "read" => (user.get("functions/f1"), 200),
        "update" => (user.patch("functions/f1").json(json!({"description": attempt.to_string()})), 200),
        "/quota" => (user.get("quota"), 200),
        "a page of 10" => (user.get("/v1/functions?limit=10"), 200),
        "404" => (user.call("none"), 404),
        _ => (user.post("timetriggers/t/run"), 200),
    };
    request.await.expect(status);
}

async fn schedules() {
    heading(
        "Schedules that are due in one second",
        &["schedules", "a warm neighbour's p99, ms", "its slowest", "target: 50 ms"],
    );
    for count in [50, 500] {
        let server = large_quotas().await;
        let (neighbour, user) = (peers::greeter(&server, Python).await, server.user());
        user.create("tick", Python, &says(GREETING)).await;
        let due = Utc::now() + Duration::from_secs(3 + count / 100);
        let cron = format!("{} {} * * * *", due.second(), due.minute());
        for number in 0..count {
            user.post("timetriggers")
                .json(json!({"name": format!("t{number}"), "function": "tick", "cron": cron}))
                .await
                .expect(201);
        }
        let left = (due - Utc::now()).to_std().expect("the schedules were made before they were due");
        sleep(left.saturating_sub(Duration::from_secs(1))).await;
        let times = neighbour.times_during(sleep(Duration::from_secs(4))).await;
        let has_all = async || {
            let calls = user.read("functions/tick/invocations?limit=1000").await;
            (calls.as_array().unwrap().iter().filter(|call| call["status"] == 200).count() as u64 == count)
                .then_some(())
        };
        eventually("each schedule has run", has_all).await;
        let [p99, slowest] = [0.99, 1.0].map(|share| times.quantile(share));
        row(&[&count, &format!("{p99:.1}"), &format!("{slowest:.1}"), &verdict(p99 < 50.0)]);
    }
}

/// A Python function with this many more files, which take time and memory to pack.
fn many_files(text: &str, count: usize) -> Vec<u8> {
    let files = (0..count).map(|number| (format!("data/{number}.txt"), number.to_string()));
    let files: Vec<_> = files.chain([("main.py".into(), says(text))]).collect();
    zip(&files.iter().map(|(name, contents)| (name.as_str(), contents)).collect::<Vec<_>>())
}

async fn rollbacks() {
    const FUNCTIONS: usize = 24;
    heading(
        "24 rollbacks at once",
        &["files in each function", "the server's peak grew by, MB", "a neighbour's median, × quiet", "target: 2 ×"],
    );
    for files in [300, 3000] {
        let mut server = large_quotas().await;
        let (neighbour, user) = (peers::greeter(&server, Python).await, server.user());
        for name in (0..FUNCTIONS).map(|number| format!("/v1/functions/f{number}")) {
            let declared = json!({"name": name.rsplit('/').next(), "runtime": "python3.11", "entrypoint": "main.main"});
            user.post("/v1/functions").json(declared).await.expect(201);
            for text in ["one", "two"] {
                user.post(&format!("{name}/upload")).form(form(&[], "code", many_files(text, files))).await.expect(200);
                eventually("it is active", async || (user.read(&name).await["status"] == "active").then_some(())).await;
            }
        }
        // So that the peak is not that of the uploads.
        server.restart().await;
        let neighbour = peers::route(&server, &server.login(&neighbour.token), "hello");
        let (quiet, before) = (neighbour.times_during(sleep(Duration::from_secs(2))).await, server.memory_mb("VmHWM"));
        let roll_back = async |number| user.post(&format!("/v1/functions/f{number}/rollback")).await.expect(200);
        let ratio = neighbour.times_during(join_all((0..FUNCTIONS).map(roll_back))).await.median() / quiet.median();
        row(&[&files, &(server.memory_mb("VmHWM") - before), &format!("{ratio:.2}"), &verdict(ratio <= 2.0)]);
    }
}

async fn zips() {
    heading("A zip of empty entries", &["entries", "refused after, ms", "the server's peak grew by, MB"]);
    for count in [30_000, 300_000] {
        let (server, archive) = (peers::ours().await, empty_entries(count));
        let user = server.user();
        user.post("/v1/functions").json(json!({"name": "f", "runtime": "python3.11"})).await.expect(201);
        let (before, upload) =
            (server.memory_mb("VmHWM"), user.post("/v1/functions/f/upload").form(form(&[], "code", archive)));
        let took = time(async { upload.await.expect(413) }).await;
        row(&[&count, &format!("{took:.0}"), &(server.memory_mb("VmHWM") - before)]);
    }
}
