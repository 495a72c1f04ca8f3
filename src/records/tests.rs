use std::{path::PathBuf, time::Duration};

use chrono::{TimeDelta, Utc};
use clap::Parser;
use tempfile::TempDir;
use uuid::Uuid;

use super::{store::MIGRATIONS, *};
use crate::auth::{Profiles, Tenant};
use crate::code::Bundle;
use crate::error::{Code, Result};
use crate::model::SourceType;
use crate::sql::{Database, args};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    settings: RecordsSettings,
}

async fn try_open(folder: &TempDir, flags: &str) -> anyhow::Result<Records> {
    let Flags { settings } = Flags::parse_from(["test"].into_iter().chain(flags.split_whitespace()));
    Records::open(&settings, folder.path(), Profiles::with_flags(&[])).await
}

pub async fn open(flags: &str) -> (Records, Tenant, Uuid, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (try_open(&folder, flags).await.unwrap(), Tenant::demo("someone"), Uuid::new_v4(), folder)
}

fn all() -> Page {
    Page { limit: 1000, before: None }
}

fn bundle(text: &str) -> Bundle {
    Bundle::from_files([("main.py", text)]).unwrap()
}

fn code(text: &str) -> NewVersion {
    let (name, file, symbol) = Default::default();
    let entry = crate::agent::image::Entry { name, style: Default::default(), file, symbol, named_export: false };
    let recipe = crate::images::Recipe { base: "base".into(), entry, source: bundle(text), built: None };
    NewVersion {
        entrypoint: "main.main".into(),
        handler_style: None,
        named_export: false,
        source_type: SourceType::Code,
        archive_filename: String::new(),
        message: String::new(),
        packaging: Default::default(),
        context: recipe.context().unwrap(),
        built: Built { generated: Some(bundle("built")), log: "log\0".into(), ..Built::default() },
        active_version: 0,
    }
}

pub fn call(tenant: &Tenant, function: Uuid, status: u16) -> CallRecord {
    CallRecord {
        id: Uuid::now_v7(),
        tenant: tenant.clone(),
        function,
        started_at: Utc::now(),
        duration: Duration::ZERO,
        status,
        source: CallSource::Http,
        version: Some(1),
        cold_start: false,
        error: None,
        logs: String::new(),
        trigger: None,
        caller: None,
    }
}

pub fn late(tenant: &Tenant, function: Uuid, call: Option<Uuid>, logs: &str) -> LateOutput {
    LateOutput { tenant: tenant.clone(), function, version: Some(1), call, logs: logs.into(), error: None }
}

fn files_under(path: PathBuf) -> usize {
    path.read_dir().map_or(1, |entries| entries.map(|entry| files_under(entry.unwrap().path())).sum())
}

#[tokio::test]
async fn versions_are_numbered_read_back_and_deleted_unless_held_since() {
    let (records, tenant, id, folder) = open("").await;
    for text in ["one", "two", "three", "four"] {
        let hold = records.add_version(&tenant, id, "hello", code(text)).await.unwrap();
        records.release_version(&tenant, hold).await.unwrap();
    }
    let stored = records.stored_versions(&tenant, Some(id)).await.unwrap();
    // Version 1 is made active after it was chosen for deletion.
    let hold = records.hold_version(&tenant, id, 1).await.unwrap().unwrap();
    records.release_version(&tenant, hold).await.unwrap();
    records.delete_versions(&tenant, &[&stored[2], &stored[3]]).await.unwrap();
    records.clean_up().await.unwrap();

    let versions = records.versions(&tenant, id, all()).await.unwrap();
    assert_eq!(versions.iter().map(|version| version.number).collect::<Vec<_>>(), [4, 3, 1]);
    assert_eq!(files_under(folder.path().join("objects")), 6);
    assert!(versions[2].source_key.starts_with(&format!("contexts/sless-{}/hello/", tenant.digits())));
    let (source, built) =
        (records.source_of(&versions[2]).await.unwrap(), records.built_of(&versions[2]).await.unwrap());
    assert_eq!(source.read("main.py").unwrap(), b"one");
    assert_eq!(built.generated.unwrap().read("main.py").unwrap(), b"built");
    assert_eq!(records.version(&Tenant::demo("another"), id, 1).await.unwrap(), None);

    let refused = records.add_version(&tenant, id, "hello", code("five")).await.unwrap();
    records.discard_version(&tenant, refused).await.unwrap();
    assert_eq!(records.add_version(&tenant, id, "hello", code("six")).await.unwrap().number, 5);
    let after_lost_records = NewVersion { active_version: 7, ..code("eight") };
    assert_eq!(records.add_version(&tenant, Uuid::new_v4(), "old", after_lost_records).await.unwrap().number, 8);
}

#[tokio::test]
async fn the_byte_quota_holds_under_parallel_uploads_and_is_freed_by_a_delete() {
    let sample = code("x");
    let size = sample.context.blob.size() + sample.built.new_bytes();
    let (records, tenant, id, _folder) = open(&format!("--quota-stored-bytes {}", size * 5 / 2)).await;
    let uploads = (0..6).map(|_| records.add_version(&tenant, id, "hello", code("x")));
    let refusals: Vec<_> = futures_util::future::join_all(uploads).await.into_iter().filter_map(Result::err).collect();
    assert_eq!(refusals.iter().map(|error| error.code).collect::<Vec<_>>(), [Code::QuotaExceeded; 4]);

    records.delete_function(&tenant, id).await.unwrap();
    records.add_version(&tenant, Uuid::new_v4(), "hello", code("x")).await.unwrap();
}

#[tokio::test]
async fn history_keeps_the_latest_calls_and_the_latest_failures() {
    let (records, tenant, id, _folder) = open("--calls-kept 3 --failures-kept 2").await;
    let mut started_at = Utc::now();
    let mut at_its_own_time = |status| {
        started_at += TimeDelta::milliseconds(1);
        CallRecord { started_at, ..call(&tenant, id, status) }
    };
    // Calls that Fission's timer makes have random ids.
    for batch in [&[500, 501, 201][..], &[502, 202, 203, 204, 205]] {
        batch.iter().for_each(|&status| records.record(CallRecord { id: Uuid::new_v4(), ..at_its_own_time(status) }));
        records.flush().await;
    }
    let calls = records.invocations(&tenant, id, HistoryFilter::default(), all()).await.unwrap();
    assert_eq!(calls.iter().map(|call| call.status).collect::<Vec<_>>(), [205, 204, 203, 502, 501]);
    let page = Page { limit: 2, before: Some(calls[1].id.to_string()) };
    let older = records.invocations(&tenant, id, HistoryFilter::default(), page).await.unwrap();
    assert_eq!(older.iter().map(|call| call.status).collect::<Vec<_>>(), [203, 502]);
}

#[tokio::test]
async fn following_logs_finds_a_slow_call_that_began_earlier() {
    let (records, tenant, id, _folder) = open("").await;
    let trigger = Uuid::new_v4();
    let slow = CallRecord { duration: Duration::from_secs(600), logs: "slow".into(), ..call(&tenant, id, 200) };
    let quick = CallRecord { trigger: Some(trigger), ..call(&tenant, id, 204) };
    records.record(quick.clone());
    assert_eq!(records.last_runs(&tenant, &[trigger]).await.unwrap()[&trigger].1.invocation_id, quick.id);
    records.record(slow);
    let next = records.logs(&tenant, id, HistoryFilter::default(), all(), Some(quick.id)).await.unwrap();
    assert_eq!(next.iter().map(|call| call.logs.as_deref()).collect::<Vec<_>>(), [Some("slow")]);
}

async fn sources_and_logs(records: &Records, tenant: &Tenant, id: Uuid) -> Vec<(CallSource, String)> {
    records.flush().await;
    let entries = records.logs(tenant, id, HistoryFilter::default(), all(), None).await.unwrap();
    entries.into_iter().map(|entry| (entry.source, entry.logs.unwrap())).collect()
}

#[tokio::test]
async fn late_output_joins_its_call_wherever_the_record_is() {
    let (records, tenant, id, _folder) = open("--calls-kept 1").await;
    let record = CallRecord { logs: "during\n".into(), ..call(&tenant, id, 200) };
    let amend = |logs, error: Option<&str>| {
        records.amend(LateOutput { error: error.map(Into::into), ..late(&tenant, id, Some(record.id), logs) });
    };
    amend("early\n", None);
    records.record(record.clone());
    amend("unwritten\n", None);
    records.flush().await;
    let size = records.byte_usage(&tenant).await.unwrap().used;
    amend("written\n", None);
    records.flush().await;
    assert_eq!(records.byte_usage(&tenant).await.unwrap().used, size + 8);

    for error in ["first", "second"] {
        amend("", Some(error));
        records.flush().await;
    }
    // It is a failure now, and is kept as one.
    records.record(call(&tenant, id, 200));
    let entry = records.invocation(&tenant, id, record.id).await.unwrap().unwrap();
    assert_eq!((entry.status, entry.failed, entry.error.as_deref()), (200, true, Some("first")));
    assert_eq!(entry.logs.unwrap(), "during\nearly\nunwritten\nwritten\nerror: second\n");
}

#[tokio::test]
async fn output_for_no_call_of_the_function_is_one_entry_of_the_worker() {
    let (records, tenant, id, _folder) = open("").await;
    records.add_version(&tenant, id, "hello", code("one")).await.unwrap();
    let anothers = call(&tenant, Uuid::new_v4(), 200);
    records.record(anothers.clone());
    for (call, logs) in [(None, "own "), (Some(Uuid::now_v7()), "gone "), (Some(anothers.id), "claimed")] {
        records.amend(late(&tenant, id, call, logs));
    }
    assert_eq!(sources_and_logs(&records, &tenant, id).await, [(CallSource::Worker, "own gone claimed".into())]);
    assert_eq!(sources_and_logs(&records, &tenant, anothers.function).await, [(CallSource::Http, String::new())]);
    assert!(records.invocations(&tenant, id, HistoryFilter::default(), all()).await.unwrap().is_empty());
    assert_eq!(records.stored_versions(&tenant, Some(id)).await.unwrap()[0].answered_at, None);
}

#[tokio::test]
async fn worker_output_evicts_only_worker_output() {
    for flags in ["--calls-kept 2", "--quota-stored-bytes 90000"] {
        let (records, tenant, id, _folder) = open(flags).await;
        records.record(CallRecord { logs: "call".repeat(1000), ..call(&tenant, id, 200) });
        for letter in ["a", "b", "c", "d"] {
            records.amend(LateOutput { error: Some("oops".into()), ..late(&tenant, id, None, &letter.repeat(2000)) });
            records.flush().await;
        }
        records.record(call(&tenant, id, 200));
        let entries = sources_and_logs(&records, &tenant, id).await;
        let starts: Vec<_> = entries.iter().map(|(_, logs)| logs.get(..4).unwrap_or_default()).collect();
        assert_eq!(starts, ["", "dddd", "cccc", "call"], "{flags}");
        assert!((8000..9000).contains(&records.byte_usage(&tenant).await.unwrap().used));
    }
}

#[tokio::test]
async fn a_deleted_function_takes_no_new_records() {
    let (records, tenant, id, folder) = open("").await;
    records.add_version(&tenant, id, "hello", code("one")).await.unwrap();
    assert_eq!(records.registered_functions(Utc::now()).await.unwrap(), [(tenant.namespace().into(), id)]);
    records.record(call(&tenant, id, 200));
    records.delete_function(&tenant, id).await.unwrap();
    records.record(call(&tenant, id, 200));
    records.amend(late(&tenant, id, None, "late"));

    assert_eq!(records.add_version(&tenant, id, "hello", code("late")).await.unwrap_err().code, Code::NotFound);
    assert_eq!(sources_and_logs(&records, &tenant, id).await, []);
    assert!(records.registered_functions(Utc::now()).await.unwrap().is_empty());
    records.clean_up().await.unwrap();
    assert_eq!(files_under(folder.path().join("objects")), 0);
}

#[tokio::test]
async fn a_layer_is_stored_once_for_its_tenant_and_goes_with_its_last_version() {
    let (records, tenant, id, folder) = open("").await;
    let with_layer = async |tenant| {
        let dependencies = Some(records.dependencies(tenant, bundle("library")).await.unwrap());
        NewVersion { built: Built { dependencies, ..Built::default() }, ..code("x") }
    };
    let (other_id, layers) = (Uuid::new_v4(), || files_under(folder.path().join("objects/layers")));
    for id in [id, id, other_id] {
        records.add_version(&tenant, id, "hello", with_layer(&tenant).await).await.unwrap();
    }
    let neighbour = Tenant::demo("another");
    assert!(with_layer(&neighbour).await.built.new_bytes() > 0);
    records.delete_function(&tenant, id).await.unwrap();
    records.clean_up().await.unwrap();
    assert_eq!(layers(), 1);

    let too_late = with_layer(&tenant).await;
    records.delete_function(&tenant, other_id).await.unwrap();
    let refusal = records.add_version(&tenant, Uuid::new_v4(), "hello", too_late).await.err().unwrap();
    assert_eq!(refusal.code, Code::Conflict);
    records.delete_tenant(&tenant).await.unwrap();
    assert_eq!(files_under(folder.path().join("objects")), 0);
}

#[tokio::test]
async fn bad_settings_are_refused_without_repeating_a_password() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, named) in [
        ("--database-url mysql://me:hunter2@127.0.0.1/db", "postgres://"),
        ("--database-url postgres://me:hunter2@127.0.0.1:port/db", "not valid"),
        ("--object-store-url s3://bucket", "--s3-access-key-id"),
        ("--object-store-url s3://me:hunter2@bucket", "s3://bucket/prefix"),
    ] {
        let refusal = format!("{:#}", try_open(&folder, flags).await.err().unwrap());
        assert!(refusal.contains(named) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[tokio::test]
async fn a_tenants_sums_read_no_rows() {
    let (records, tenant, _, _folder) = open("").await;
    for sum in [history_rows::HISTORY_BYTES, jobs::WAITING] {
        let sql = sqlx::AssertSqlSafe(format!("EXPLAIN QUERY PLAN {sum}"));
        let plan: Vec<(i64, i64, i64, String)> = records.0.database.all(sql, args![&tenant]).await.unwrap();
        assert!(plan[0].3.contains("COVERING INDEX functions_with_"), "{plan:?}");
    }
}

async fn add_job(records: &Records, tenant: &Tenant, function: Uuid, name: &str) -> Result<()> {
    let job = Job::new(name.parse().ok(), "f", serde_json::value::to_raw_value("event").unwrap());
    records.add_job(tenant, function, &job).await
}

#[tokio::test]
async fn a_task_has_one_holder_and_the_one_before_cannot_write() {
    let (records, tenant, id, _folder) = open("").await;
    add_job(&records, &tenant, id, "only").await.unwrap();
    let takes = futures_util::future::join_all((0..5).map(|_| records.take_task::<JobPayload>(9))).await;
    let [first] = &takes.into_iter().filter_map(Result::unwrap).collect::<Vec<_>>()[..] else {
        panic!("not one holder")
    };

    records.reclaim_tasks().await;
    let second = records.take_task::<JobPayload>(9).await.unwrap().unwrap();
    assert_eq!((first.interruptions, second.interruptions), (0, 1));
    let job = records.job(&tenant, "only").await.unwrap();
    assert!(!records.save_job(&tenant, first, &job).await.unwrap());
    assert!(records.save_job(&tenant, &second, &job).await.unwrap());
}

#[tokio::test]
async fn a_busy_tenant_does_not_hold_up_anothers_tasks() {
    let (records, busy, id, _folder) = open("").await;
    let other = Tenant::demo("another");
    for (tenant, name) in [(&busy, "a"), (&busy, "b"), (&other, "c")] {
        add_job(&records, tenant, id, name).await.unwrap();
    }
    for expected in [Some(busy.prefix()), Some(other.prefix()), None] {
        assert_eq!(
            records.take_task::<JobPayload>(1).await.unwrap().map(|task| task.prefix.clone()).as_deref(),
            expected
        );
    }
}

#[tokio::test]
async fn the_jobs_of_the_first_schema_are_read_counted_and_kept() {
    let (folder, tenant, function) = (tempfile::tempdir().unwrap(), Tenant::demo("someone"), Uuid::new_v4());
    let old = Database::sqlite(&folder.path().join("records.db"), &MIGRATIONS[..1]).await.unwrap();
    let sql = "INSERT INTO functions (namespace, id, created_at) VALUES ($1, $2, 0)";
    old.execute(sql, args![&tenant, function]).await.unwrap();
    for (name, phase) in [("bad", "Failed"), ("good", "Succeeded"), ("busy", "Running")] {
        let id = Uuid::now_v7();
        let data = format!(
            r#"{{"id":"{id}","name":"{name}","function":"f","phase":"{phase}","retries":0,"attempts":1,"result":[1],
                "result_truncated":false,"error":null,"invocation_id":null,"created_at":"2026-01-01T00:00:00Z"}}"#
        );
        let sql = "INSERT INTO jobs VALUES ($1, $2, $3, $4, $5, $6)";
        old.execute(sql, args![&tenant, name, id, function, name != "busy", data]).await.unwrap();
    }
    let records = try_open(&folder, "--quota-jobs 1").await.unwrap();
    add_job(&records, &tenant, function, "new").await.unwrap();
    assert_eq!(records.waiting_job_usage(&tenant).await.unwrap().used, 2);
    let task = records.take_task::<JobPayload>(1).await.unwrap().unwrap();
    let done = Job { phase: Phase::Succeeded, ..records.job(&tenant, "new").await.unwrap() };
    records.finish_job(&tenant, &task, &done, None, None).await.unwrap();
    for (phase, expected) in [(None, &["new", "busy", "bad"][..]), (Some(Phase::Running), &["busy"])] {
        let jobs = records.jobs(&tenant, phase, None, all()).await.unwrap();
        assert_eq!(jobs.iter().map(|job| &*job.name).collect::<Vec<_>>(), expected);
    }
    let bad = records.job(&tenant, "bad").await.unwrap();
    assert_eq!(records.restart_job(&tenant, bad.id).await.unwrap_err().code, Code::Conflict, "it has no event");
    assert_eq!(records.job(&tenant, "bad").await.unwrap().result.unwrap().get(), "[1]");
}
