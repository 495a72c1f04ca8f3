use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::*;
use crate::agent::envelope::BusyTime;
use crate::auth::Tenant;
use crate::records::metering::{Batch, Consumer, Counts, Key};
use crate::records::{
    Records,
    tests::{call, open},
};

fn batch(tenant: &Tenant, hours: impl IntoIterator<Item = DateTime<Utc>>) -> Batch {
    let key = |at| Key { at, namespace: tenant.namespace().into(), function: "f".into(), function_id: Uuid::nil() };
    let counts = hours.into_iter().map(|at| (key(at), Counts { calls: 1, ..Counts::default() })).collect();
    Batch { writer: Uuid::new_v4(), number: 1, since: Utc::now(), counts, stretches: Default::default() }
}

async fn report(records: &Records, reader: Reader<'_>, from: &str, to: &str) -> UsageReport {
    records.usage(reader, UsageQuery { from: from.parse().ok(), to: to.parse().ok(), by: None }).await.unwrap()
}

fn hours_from(start: &str, count: i64) -> impl Iterator<Item = DateTime<Utc>> {
    let start: DateTime<Utc> = start.parse().unwrap();
    (0..count).map(move |hours| start + chrono::TimeDelta::hours(hours))
}

#[tokio::test]
async fn a_report_has_each_hour_of_its_period_once_however_often_it_was_sent() {
    let (records, tenant, _, _folder) = open("").await;
    let batch = batch(&tenant, hours_from("2998-01-01T00:00:00Z", 24 * 120));
    for _ in 0..2 {
        batch.store(&records.0.database).await.unwrap();
    }
    for (from, to, hours) in [
        ("2998-02-01", "2998-03-01", 28 * 24),
        ("2998-01-30T22:00:00Z", "2998-03-02T03:00:00Z", 2 + 24 + 28 * 24 + 24 + 3),
        ("2998-01-05T01:00:00Z", "2998-01-05T02:00:00Z", 1),
    ] {
        assert_eq!(report(&records, Reader::Owner(&tenant), from, to).await.total.calls, hours, "{from}");
    }
}

#[tokio::test]
async fn a_deleted_tenants_usage_is_the_operators_alone_however_long_it_is() {
    let (records, tenant, _, _folder) = open("").await;
    batch(&tenant, hours_from("2997-01-01T00:00:00Z", 11_000)).store(&records.0.database).await.unwrap();
    records.delete_tenant(&tenant).await.unwrap();
    let sql = "SELECT COUNT(*) FROM usage_counts WHERE closed_at = 0";
    assert_eq!(records.0.database.number(sql, Vec::new()).await.unwrap(), 0);
    assert_eq!(report(&records, Reader::Operator(None), "2997-01-01", "2999-01-01").await.total.calls, 11_000);
}

#[tokio::test]
async fn usage_that_is_stored_after_its_tenants_deletion_is_not_the_next_owners() {
    let (records, tenant, old, _folder) = open("").await;
    records.record(call(&tenant, old, 200));
    records.flush_tenant(&tenant).await.unwrap();
    records.delete_tenant(&tenant).await.unwrap();
    for (id, calls) in [(old, 10), (Uuid::new_v4(), 1)] {
        records.meter().add(Consumer { tenant: &tenant, id, name: "f" }, Counts { calls, ..Counts::default() });
    }
    assert_eq!(report(&records, Reader::Owner(&tenant), "2000-01-01", "2999-01-01").await.total.calls, 1);
    records.delete_tenant(&tenant).await.unwrap();
    assert_eq!(report(&records, Reader::Operator(None), "2000-01-01", "2999-01-01").await.total.calls, 11);
}

#[tokio::test]
async fn busy_time_that_two_replicas_saw_counts_once() {
    let (records, tenant, id, _folder) = open("").await;
    let (consumer, agent) = (Consumer { tenant: &tenant, id, name: "f" }, Uuid::new_v4());
    for (from, to) in [(1, 4), (2, 6), (0, 3)] {
        let busy = BusyTime { agent, from_micros: from * 1_000_000, to_micros: to * 1_000_000 };
        records.meter().add_shared(consumer, 512, busy);
        records.flush_usage().await.unwrap();
    }
    assert_eq!(report(&records, Reader::Owner(&tenant), "2000-01-01", "2999-01-01").await.total.gb_seconds, 3.0);
}

#[tokio::test]
async fn a_forged_count_spoils_no_other_tenants() {
    let (records, forger, id, _folder) = open("").await;
    let other = Tenant::demo("another");
    for _ in 0..3 {
        let forged = Counts { mb_millis: u64::MAX / 2, ..Counts::default() };
        records.meter().add(Consumer { tenant: &forger, id, name: "f" }, forged);
        records.meter().add(Consumer { tenant: &other, id, name: "f" }, Counts { calls: 1, ..Counts::default() });
        records.flush_usage().await.unwrap();
    }
    let total = report(&records, Reader::Operator(None), "2000-01-01", "2999-01-01").await.total;
    assert!(total.calls == 3 && (8e9..2e10).contains(&total.gb_seconds), "{}", total.gb_seconds);
}
