//! What a cron text means, as `next_runs` tells it.

use chrono::{DateTime, Datelike, TimeDelta, Timelike, Utc, Weekday};

use super::handlers::*;
use crate::support::*;

type Rule = fn(DateTime<Utc>) -> bool;

async fn next_runs(user: &Client, cron: &str) -> Vec<DateTime<Utc>> {
    let body = trigger(json!({"name": unique("t"), "cron": cron}));
    let created = user.post("timetriggers").json(body).await.expect(201).json();
    assert_eq!(created["cron"], cron);
    user.delete(&format!("timetriggers/{}", created["name"].as_str().unwrap())).await.expect(200);
    let runs: Vec<_> = created["next_runs"].as_array().unwrap().iter().map(instant).collect();
    assert_eq!(runs.len(), 5, "{created}");
    runs
}

#[tokio::test]
async fn calendar_schedules_fire_when_standard_cron_would() {
    let user = user_with_hello().await;
    let schedules: [(&str, Rule); 9] = [
        ("0 1 * * *", |at| at.hour() == 1),
        ("0 9 * * 1", |at| at.hour() == 9 && at.weekday() == Weekday::Mon),
        ("0 9 * * 7", |at| at.hour() == 9 && at.weekday() == Weekday::Sun),
        ("0 9 * * 0", |at| at.hour() == 9 && at.weekday() == Weekday::Sun),
        ("0 9 * * 6-7", |at| at.hour() == 9 && [Weekday::Sat, Weekday::Sun].contains(&at.weekday())),
        ("0 0 13 * FRI", |at| at.hour() == 0 && (at.day() == 13 || at.weekday() == Weekday::Fri)),
        ("@hourly", |_| true),
        ("@monthly", |at| at.hour() == 0 && at.day() == 1),
        ("CRON_TZ=Europe/Moscow 0 1 * * *", |at| at.hour() == 22),
    ];
    for (cron, rule) in schedules {
        let before = Utc::now();
        let runs = next_runs(&user, cron).await;
        let after = |start: DateTime<Utc>| {
            let hour = DateTime::from_timestamp(start.timestamp() / 3600 * 3600, 0).unwrap();
            (1..).map(|hours| hour + TimeDelta::hours(hours)).filter(|at| rule(*at)).take(5).collect::<Vec<_>>()
        };
        // The hour may turn during the request.
        assert!(runs == after(before) || runs == after(Utc::now()), "{cron} runs at {runs:?}");
    }
}

#[tokio::test]
async fn short_schedules_keep_their_step() {
    let user = user_with_hello().await;
    for (cron, seconds) in [("*/5 * * * * *", 5), ("* * * * ?", 60), ("*/5 * * * *", 300), ("@every 30s", 30)] {
        let runs = next_runs(&user, cron).await;
        assert!(runs.windows(2).all(|pair| (pair[1] - pair[0]).num_seconds() == seconds), "{cron} runs at {runs:?}");
        assert!(cron.starts_with('@') || runs[0].timestamp() % seconds == 0, "{cron} runs at {runs:?}");
    }
}

#[tokio::test]
async fn a_bad_schedule_is_refused_with_the_reason() {
    let user = user_with_hello().await;
    for (cron, reason) in [
        ("0 0 30 2 *", "never"),
        ("61 * * * *", "minute"),
        ("CRON_TZ=Nowhere 0 1 * * *", "Nowhere"),
        ("* * * *", "field"),
        ("0 0 0 1 1 * 2030", "field"),
        ("*/0 * * * *", "step"),
        ("0 0 L * *", "day"),
        ("@sometimes", "@sometimes"),
        ("@every soon", "soon"),
        ("", "cron"),
    ] {
        user.post("timetriggers").json(trigger(json!({"cron": cron}))).await.expect_error(400, reason);
    }
    assert_eq!(user.read("timetriggers").await, json!([]));
}
