//! `backup`, `restore`, `resume`, `migrate`, and what `doctor` finds.

use std::{cell::Cell, fs, os::unix::fs::PermissionsExt, time::Duration};

use futures_util::future::join_all;

use super::{change, shell_on};
use crate::cli::Shell;
use crate::faults::{amount, traffic};
use crate::support::*;
use crate::v1::{column, finished, start_job};

fn doctor_of(server: &Server) -> Shell {
    Shell::with([("CONSOLE_URL", server.url()), ("CONSOLE_ADMIN_TOKEN", ADMIN_TOKEN.into())])
}

#[test]
async fn a_backup_under_traffic_has_all_that_was_acknowledged_before_it() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().start().await;
    let mut tenants = traffic::tenants(&server, 3);
    tenants[0].large_share = 0.5;
    for _ in 0..amount("CONSOLE_TEST_BACKUPS", 2) {
        for _ in 0..10 {
            traffic::step_each(&mut tenants).await;
        }
        let (file, is_written) = (scratch("backup").join("backup.tar.gz"), Cell::new(false));
        let mut copies: Vec<_> = tenants.to_vec();
        let traffic = join_all(tenants.iter_mut().zip(&mut copies).map(async |(tenant, copy)| {
            while !is_written.get() {
                tenant.step().await.unwrap();
                copy.may_be_as(tenant);
            }
        }));
        tokio::join!(traffic, async {
            shell_on(&server.data_dir()).ok(&format!("backup {}", file.display())).await;
            is_written.set(true);
        });
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

        let folder = scratch("restored");
        shell_on(&folder).ok(&format!("restore {}", file.display())).await;
        // The backup may have a version that a deploy was about to delete, as the next activation would.
        let restored = Server::builder().data_dir(&folder).flag("--versions-kept", "100").with_admin().start().await;
        assert_eq!(restored.admin().read("/v1/admin/faults").await, json!([]));
        for copy in &mut copies {
            copy.user = restored.login(copy.user.token());
            copy.verify().await;
            copy.verify_audit().await;
            for name in copy.functions() {
                let versions = format!("/v1/functions/{name}/versions");
                for version in column(&copy.user, &versions, "version").await {
                    copy.user.post(&format!("{versions}/{}/activate", version.as_str().unwrap())).await.expect(200);
                    copy.user.call(name).await.expect(200);
                }
            }
        }
    }
}

#[test]
async fn a_restore_brings_back_a_candidate() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().start().await;
    let user = server.user();
    user.create("f", Python, &says("old")).await;
    user.patch("functions/f").json(json!({"code": says("new"), "candidate_percent": 100})).await.expect(200);
    let (file, folder) = (scratch("backup").join("all.tar.gz"), scratch("restored"));
    shell_on(&server.data_dir()).ok(&format!("backup {}", file.display())).await;
    shell_on(&folder).ok(&format!("restore {}", file.display())).await;

    let restored = Server::builder().data_dir(&folder).with_admin().start().await;
    let copy = restored.login(user.token());
    assert_eq!(restored.admin().read("/v1/admin/faults").await, json!([]));
    assert_eq!(copy.call("f").await.expect(200).text(), "new");
    assert_eq!(copy.output("f").await, "old");
    copy.post("functions/f/versions/2/activate").await.expect(200);
    assert_eq!(copy.output("f").await, "new");
}

#[test]
async fn after_a_restore_schedules_and_jobs_wait_for_the_operator() {
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().with_admin().start().await;
    let user = server.user();
    user.create_with(
        "f",
        Python,
        "import os\ndef main(event): return os.environ['A']",
        json!({"env_vars": {"A": "b"}}),
    )
    .await;
    user.post("timetriggers").json(json!({"name": "t", "functionName": "f", "cron": "@every 1s"})).await.expect(201);
    change(&server, &user, json!({"quotas": {"jobs": 9}})).await;
    let (file, folder) = (scratch("backup").join("all.tar.gz"), scratch("restored"));
    shell_on(&server.data_dir()).ok(&format!("backup {}", file.display())).await;
    shell_on(&folder).ok(&format!("restore {}", file.display())).await;
    server.restart_with(|builder| builder.data_dir(&folder)).await;

    let calls = number(&user.used().await["calls"]);
    start_job(&user, json!({"name": "job", "function": "f"})).await;
    assert_eq!(user.output("f").await, "b");
    assert_eq!(user.read("quota").await["jobs"]["limit"], 9);
    assert!(server.check("schedules and jobs", false).await.contains("resume"));
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(user.used().await["calls"], calls + 1);

    shell_on(&folder).ok("resume").await;
    assert_eq!(finished(&user, "job").await["result"], "b");
    eventually("the schedule runs", async || (number(&user.used().await["calls"]) > calls + 2).then_some(())).await;
}

#[test]
async fn a_restore_that_cannot_be_whole_changes_nothing() {
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().start().await;
    server.user().create("f", Python, &large("hi")).await;
    let (files, folder) = (scratch("backup"), scratch("restored"));
    let restore = |name: &str| format!("restore {}", files.join(name).display());
    shell_on(&folder).fails(&format!("backup {}", files.join("none").display()), &["--data-dir"]).await;
    shell_on(&server.data_dir()).ok(&format!("backup {}", files.join("whole").display())).await;
    let whole = fs::read(files.join("whole")).unwrap();
    fs::write(files.join("short"), &whole[..whole.len() - 4]).unwrap();
    fs::write(files.join("other"), "some text").unwrap();

    shell_on(&folder).fails(&restore("short"), &["cut short"]).await;
    shell_on(&folder).fails(&restore("other"), &["not from `fission-console backup`"]).await;
    server.kill();
    shell_on(&server.data_dir()).fails(&restore("whole"), &["not empty"]).await;
    shell_on(&folder).ok(&restore("whole")).await;
}

#[test]
async fn records_move_to_postgresql_and_s3_and_come_back_in_a_backup() {
    needs!(OwnServer, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let mut server = Server::builder().start().await;
    let (user, folder) = (server.user(), server.data_dir());
    user.create("f", Python, &says("one")).await;
    user.put_code("f", &says("two")).await.expect(200);
    user.output("f").await;
    let read = async || {
        let paths = ["audit", "functions/f/versions", "functions/f/invocations", "functions/f/source?version=1"];
        (join_all(paths.map(async |path| user.read(&format!("/v1/{path}")).await)).await, user.used().await)
    };
    let before = read().await;
    let stores = || postgres.settings().into_iter().chain(s3.settings());
    let engine = if on_fission() { "fission" } else { "local" };
    let shell_on = |folder| shell_on(folder).and([("CONSOLE_ENGINE", engine.into())]);
    let operator = shell_on(&folder).and(stores());
    operator.fails("migrate", &["another", "server"]).await;
    server.terminate();
    server.wait().await;

    let refusal = Server::builder().data_dir(&folder).envs(stores()).refusal().await;
    assert!(refusal.contains("fission-console migrate"), "{refusal}");
    assert!(operator.ok("migrate").await.contains("the records to PostgreSQL and 2 files to S3"));
    assert!(operator.ok("migrate").await.contains("Nothing is left"));
    assert!(Server::builder().data_dir(&folder).refusal().await.contains("migrate` has moved"));
    server.restart_with(|builder| builder.envs(stores())).await;
    assert_eq!(read().await, before);

    let (file, restored) = (scratch("backup").join("all.tar.gz"), scratch("restored"));
    operator.ok(&format!("backup {}", file.display())).await;
    let restore = format!("restore {}", file.display());
    shell_on(&restored).and(stores()).fails(&restore, &["has records"]).await;
    shell_on(&restored).ok(&restore).await;
    shell_on(&restored).and(stores()).fails("migrate", &["other records"]).await;
    server.kill();
    let server = Server::builder().data_dir(&restored).start().await;
    let user = server.login(user.token());
    assert_eq!(user.used().await, before.1);
    user.post("/v1/functions/f/versions/1/activate").await.expect(200);
    assert_eq!(user.output("f").await, "one");
}

#[test]
async fn doctor_finds_a_version_with_no_record_and_a_record_with_no_file() {
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().with_admin().start().await;
    let (user, folder) = (server.user(), server.data_dir());
    user.create("f", Python, &says("one")).await;
    server.terminate();
    server.wait().await;
    let files = ["records.db", "records.db-wal"].map(|name| folder.join(name));
    let earlier = files.each_ref().map(|file| fs::read(file).unwrap_or_default());
    server.restart().await;
    user.put_code("f", &says("two")).await.expect(200);
    user.patch("functions/f").json(json!({"code": says("three"), "candidate_percent": 0})).await.expect(200);
    assert_eq!(server.admin().read("/v1/admin/faults").await, json!([]));

    // As in a plain copy of a running server.
    server.kill();
    files.iter().zip(earlier).for_each(|(file, contents)| fs::write(file, contents).unwrap());
    files_under(&folder.join("objects")).into_iter().for_each(|file| fs::remove_file(file).unwrap());
    server.restart().await;
    assert!(!server.check("records", false).await.contains(&user.namespace()));
    let report = doctor_of(&server).failure("doctor").await;
    for problem in ["runs version 2, which has no record", "runs version 3 as its candidate", "lacks the file"] {
        assert!(report.lines().any(|line| line.contains(&user.namespace()) && line.contains(problem)), "{report}");
    }
}
