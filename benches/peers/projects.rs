//! What a project with dependencies costs: its first deploy beside pip, a change of its code, and TypeScript.

use std::time::Duration;

use tokio::process::Command;
use tokio::time::sleep;

use crate::figures::{Rounds, heading, row, verdict};
use crate::support::{Client, Node, Python, Server, files_under, form, json, number, python, scratch, zip};
use crate::timing::time;
use crate::{pace, peers};

const FASTAPI: &str = "import fastapi, httpx\napp = fastapi.FastAPI()\napp.get('/')(lambda: 'hello')";
const MB: f64 = (1 << 20) as f64;

pub async fn run() {
    let mut server = peers::ours().await;
    heading("Projects", &["", "got", "target", ""]);
    let report =
        |what: &str, rounds: &Rounds, target: f64| row(&[&what, rounds, &target, &verdict(rounds.median() <= target)]);

    let (ours, pips) = first_deploys(&server).await;
    row(&[&"FastAPI with httpx, from deploy to first answer, ms", &ours, &"", &""]);
    row(&[&"`pip install` of the same list, ms", &pips, &"", &""]);
    report("the first over the second", &ours.over(&pips), 0.5);

    let user = server.user();
    let project = |line: usize| {
        zip(&[
            ("requirements.txt", "numpy\npandas\nscipy\n".into()),
            ("main.py", format!("def main(): return '{line}'")),
        ])
    };
    user.upload("science", Python, &project(0), &[]).await.expect(201);
    assert_eq!(user.output("science").await, "0");
    let [mut waits, mut written, mut stored] = [const { Rounds(Vec::new()) }; 3];
    for line in 1..=tries() {
        // Time for what the last change left to the background.
        sleep(Duration::from_secs(2)).await;
        let before = (written_mb(&server), stored_mb(&user).await);
        let change = async {
            user.put("functions/science/archive").form(form(&[], "archive", project(line))).await.expect(200);
            assert_eq!(user.output("science").await, line.to_string());
        };
        waits.0.push(time(change).await);
        written.0.push(written_mb(&server) - before.0);
        stored.0.push(stored_mb(&user).await - before.1);
    }
    report("a one-line change beside numpy, pandas and scipy: to the answer, ms", &waits, 1000.0);
    report("MB written", &written, 1.0);
    report("MB of quota", &stored, 1.0);

    let cache = server.data_dir().join("unpacked");
    let unpacked = files_under(&cache);
    user.patch("functions/science").json(json!({"timeout": 9})).await.expect(200);
    user.output("science").await;
    server.restart().await;
    let before = written_mb(&server);
    user.output("science").await;
    report("its first call after a restart: MB written", &Rounds(vec![written_mb(&server) - before]), 1.0);
    let new_files = files_under(&cache).into_iter().filter(|file| !unpacked.contains(file)).count();
    report("files unpacked for that, and after a change of its timeout", &Rounds(vec![new_files as f64]), 0.0);

    for (what, first_line) in [("one TypeScript file", ""), ("one that imports Hono", "import 'hono';")] {
        report(&format!("{what}, from create to answer, ms"), &typescript(&server.user(), first_line).await, 100.0);
    }
}

fn tries() -> usize {
    if pace::is_quick() { 1 } else { 5 }
}

/// Each is a new tenant's, so its cache is empty.
async fn first_deploys(server: &Server) -> (Rounds, Rounds) {
    let (mut ours, mut pips) = (Rounds::default(), Rounds::default());
    for _ in 0..tries() {
        let (user, archive) = (server.user(), zip(&[("requirements.txt", "fastapi\nhttpx\n"), ("main.py", FASTAPI)]));
        user.read("functions").await;
        let deploy = async {
            user.upload("api", Python, &archive, &[]).await.expect(201);
            assert_eq!(user.call("api").await.expect(200).json(), "hello");
        };
        ours.0.push(time(deploy).await);
        let mut pip = Command::new(&python().0);
        pip.args("-m pip install --quiet --no-cache-dir --disable-pip-version-check fastapi httpx --target".split(' '));
        let install = async { assert!(pip.arg(scratch("pip")).output().await.unwrap().status.success()) };
        pips.0.push(time(install).await);
    }
    (ours, pips)
}

async fn typescript(user: &Client, first_line: &str) -> Rounds {
    let mut rounds = Rounds::default();
    for index in 0..3 * tries() {
        let name = format!("f{index}");
        let code = format!("{first_line}\nexport default async (): Promise<string> => '{name}';");
        sleep(Duration::from_millis(300)).await;
        let create = async {
            user.create_with(&name, Node, &code, json!({"entrypoint": "main.ts"})).await;
            assert_eq!(user.output(&name).await, name);
        };
        rounds.0.push(time(create).await);
    }
    rounds
}

/// All that the server has passed to `write`, whether to a file or not.
fn written_mb(server: &Server) -> f64 {
    procfs::process::Process::new(server.pid() as i32).unwrap().io().unwrap().wchar as f64 / MB
}

async fn stored_mb(user: &Client) -> f64 {
    number(&user.read("quota").await["stored_bytes"]["used"]) as f64 / MB
}
