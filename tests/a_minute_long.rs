//! The tests that must wait out a real minute. They run in the order of their names, so this module's name
//! starts them first, and the rest of the suite runs meanwhile.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::support::*;
use crate::v1::{column, finished, job_in, start_job};

/// Creates `brief`, with the shortest TTL and a time trigger, and gives its expiry time.
async fn create_brief(user: &Client) -> DateTime<Utc> {
    let created = user.create_with("brief", Python, &says("hello"), json!({"ttl": "1m", "public": true})).await;
    let trigger = json!({"name": "yearly", "functionName": "brief", "cron": "0 0 29 2 *"});
    user.post("timetriggers").json(trigger).await.expect(201);
    instant(&created["expires_at"])
}

async fn sleep_until(time: DateTime<Utc>) {
    tokio::time::sleep((time - Utc::now()).to_std().unwrap_or_default() + Duration::from_millis(50)).await;
}

#[test]
async fn an_expired_function_is_gone_everywhere_at_once() {
    let server = shared().await;
    let (user, other) = (server.user(), server.user());
    user.create_with("reprieved", Python, &says("hello"), json!({"ttl": "1m"})).await;
    user.patch("functions/reprieved").json(json!({"ttl": null})).await.expect(200);
    create_brief(&other).await;
    let expires_at = create_brief(&user).await;
    let id = user.read("/v1/functions/brief").await["id"].as_str().unwrap().to_owned();
    user.call("brief").await.expect(200);
    sleep_until(expires_at).await;

    other.create("brief", Python, &says("again")).await;
    for path in [&user.fn_path("brief"), "functions/brief", "/v1/functions/brief", "timetriggers/yearly"] {
        user.get(path).await.expect_error(404, "");
    }
    server.anonymous().get(&format!("/invoke/{id}")).await.expect_error(404, "");
    user.post("functions/brief/invoke").await.expect_error(404, "brief");
    user.patch("functions/brief").json(json!({"ttl": null})).await.expect_error(404, "brief");
    assert_eq!(user.names("functions").await, ["reprieved"]);
    assert_eq!(user.read("timetriggers").await, json!([]));
    eventually("its quota is free", async || (user.usage().await == [1, 1, 1, 0]).then_some(())).await;

    assert_eq!(other.output("brief").await, "again", "the reaper spares a new function of the same name");
    assert_eq!(other.read("timetriggers").await, json!([]));
}

#[test]
async fn a_function_that_expired_while_the_server_was_down_is_reaped() {
    needs!(OwnServer);
    let mut server = Server::builder().env("QUOTA_FUNCTIONS", "1").start().await;
    let (idle, busy) = (server.user(), server.user());
    create_brief(&idle).await;
    let expires_at = create_brief(&busy).await;
    let stored_code = server.data_dir().join("objects/contexts").join(idle.sless());
    assert!(stored_code.exists());
    server.kill();
    sleep_until(expires_at).await;
    server.restart().await;

    busy.create("next", Python, &says("hello")).await;
    idle.call("brief").await.expect_error(404, "");
    // On the test cluster the Lease may be with another test's server, which has records of its own.
    if !on_fission() {
        eventually("its versions are deleted", async || (!stored_code.exists()).then_some(())).await;
    }
    eventually("all of it is deleted", async || (idle.usage().await == [0; 4]).then_some(())).await;
}

#[test]
async fn no_hidden_limit_cuts_a_call_short_of_its_timeout() {
    let user = shared().await.user();
    let code = "import time\ndef main():\n    time.sleep(70)\n    return 'rested'";
    user.create_with("slow", Python, code, json!({"timeout": 120})).await;
    assert_eq!(user.call("slow").await.expect(200).text(), "rested");
}

#[test]
async fn a_paused_server_runs_no_job_again() {
    needs!(OwnServer);
    pause_while_jobs_run(Server::builder()).await;
}

#[test]
async fn a_paused_server_runs_no_job_again_with_postgresql() {
    needs!(OwnServer, LocalEngine, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    pause_while_jobs_run(Server::builder().envs(postgres.settings())).await;
}

async fn pause_while_jobs_run(settings: Builder) {
    let mut server = settings.start().await;
    let user = server.user();
    // The first ends during the pause, which outlasts its timeout too. The second ends after it.
    let jobs = [("short", 10, 25), ("long", 45, 120)];
    for (name, _, timeout) in jobs {
        let code = "import time\ndef main(event):\n    time.sleep(event['seconds'])\n    return 'rested'";
        user.create_with(name, Python, code, json!({"timeout": timeout})).await;
        user.invoke(name, json!({"seconds": 0})).await;
    }
    for (name, seconds, _) in jobs {
        start_job(&user, json!({"name": name, "function": name, "event": {"seconds": seconds}, "retries": 1})).await;
        job_in(&user, name, &["Running"]).await;
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    server.pause(tokio::time::sleep(Duration::from_secs(30))).await;
    for (name, ..) in jobs {
        assert_has(&finished(&user, name).await, json!({"phase": "Succeeded", "attempts": 1, "result": "rested"}));
        assert_eq!(column(&user, &format!("functions/{name}/invocations"), "source").await, ["job", "invoke"]);
    }
}
