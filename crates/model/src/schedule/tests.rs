use chrono::{Datelike, Timelike};
use proptest::prelude::*;

use super::*;

/// A Friday.
const START: &str = "2027-01-01T00:00:00Z";

fn schedule(text: &str) -> Schedule {
    text.parse().unwrap_or_else(|error| panic!("{error}"))
}

fn ticks(text: &str, after: &str, count: usize) -> String {
    let schedule = schedule(text);
    let all = std::iter::successors(after.parse().ok(), |at| schedule.next_after(*at));
    all.skip(1).take(count).map(|at| at.format("%F %T").to_string()).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_form_fires_when_cron_says() {
    for (text, expected) in [
        ("0 1 * * *", "2027-01-01 01:00:00, 2027-01-02 01:00:00"),
        ("0 9 * * 1", "2027-01-04 09:00:00, 2027-01-11 09:00:00"),
        ("0 9 * * 0", "2027-01-03 09:00:00, 2027-01-10 09:00:00"),
        ("0 9 * * 7", "2027-01-03 09:00:00, 2027-01-10 09:00:00"),
        ("0 0 13 * FRI", "2027-01-08 00:00:00, 2027-01-13 00:00:00"),
        ("0 0 */10 * MON", "2027-01-04 00:00:00, 2027-01-11 00:00:00"),
        ("0 0 */1 * mon", "2027-01-04 00:00:00, 2027-01-11 00:00:00"),
        ("0 0 1-31 * MON", "2027-01-02 00:00:00, 2027-01-03 00:00:00"),
        ("0 0 30 2 MON", "2027-02-01 00:00:00, 2027-02-08 00:00:00"),
        ("0 0 29 Feb *", "2028-02-29 00:00:00, 2032-02-29 00:00:00"),
        ("5/20 * * * *", "2027-01-01 00:05:00, 2027-01-01 00:25:00"),
        ("*/5 * * * * *", "2027-01-01 00:00:05, 2027-01-01 00:00:10"),
        (" * *\t* * ? ", "2027-01-01 00:01:00, 2027-01-01 00:02:00"),
        ("@hourly", "2027-01-01 01:00:00, 2027-01-01 02:00:00"),
        ("@midnight", "2027-01-02 00:00:00, 2027-01-03 00:00:00"),
        ("@weekly", "2027-01-03 00:00:00, 2027-01-10 00:00:00"),
        ("@monthly", "2027-02-01 00:00:00, 2027-03-01 00:00:00"),
        ("@annually", "2028-01-01 00:00:00, 2029-01-01 00:00:00"),
        ("@every 1h30m", "2027-01-01 01:30:00, 2027-01-01 03:00:00"),
        ("@every 2.9s", "2027-01-01 00:00:02, 2027-01-01 00:00:04"),
        ("@every 10ms", "2027-01-01 00:00:01, 2027-01-01 00:00:02"),
        ("CRON_TZ=Europe/Moscow 0 9 * * *", "2027-01-01 06:00:00, 2027-01-02 06:00:00"),
        ("TZ=Asia/Kolkata @daily", "2027-01-01 18:30:00, 2027-01-02 18:30:00"),
    ] {
        assert_eq!(ticks(text, START, 2), expected, "{text}");
    }
}

#[test]
fn a_tick_is_a_whole_second_after_the_start() {
    assert_eq!(ticks("* * * * * *", "2027-01-01T00:00:00.999Z", 1), "2027-01-01 00:00:01");
    let after = "2027-01-01T00:00:00.5Z".parse().unwrap();
    assert_eq!(schedule("@every 2s").next_after(after), "2027-01-01T00:00:02Z".parse().ok());
}

#[test]
fn an_interval_counts_from_its_start() {
    let (start, after) = ("2027-01-01T00:10:00.7Z".parse().unwrap(), "2027-01-03T05:10:00.2Z".parse().unwrap());
    assert_eq!(schedule("@every 1h").ticks(start, after).next(), "2027-01-03T06:10:00Z".parse().ok());
}

#[test]
fn a_time_of_day_fires_once_when_the_clocks_change_and_an_interval_is_kept() {
    // New York skips from 07:00 UTC, and repeats the hour before 06:00 UTC.
    let (forward, back) = ("2027-03-14T06:20:00Z", "2027-11-07T05:20:00Z");
    for (text, after, expected) in [
        ("30 2 * * *", forward, "03-14 07:00, 03-15 06:30, 03-16 06:30"),
        ("0,30 2,3 * * *", forward, "03-14 07:00, 03-14 07:30, 03-15 06:00"),
        ("30 3 * * *", forward, "03-14 07:30, 03-15 07:30, 03-16 07:30"),
        ("30 * * * *", forward, "03-14 06:30, 03-14 07:30, 03-14 08:30"),
        ("30 1 * * *", back, "11-07 05:30, 11-08 06:30, 11-09 06:30"),
        ("0 1,2 * * *", back, "11-07 07:00, 11-08 06:00, 11-08 07:00"),
        ("30 * * * *", back, "11-07 05:30, 11-07 06:30, 11-07 07:30"),
        ("*/30 1 * * *", back, "11-07 05:30, 11-07 06:00, 11-07 06:30"),
    ] {
        let found = ticks(&format!("CRON_TZ=America/New_York {text}"), after, 3);
        let found: Vec<_> = found.split(", ").map(|tick| &tick[5..16]).collect();
        assert_eq!(found.join(", "), expected, "{text}");
    }
}

#[test]
fn a_refusal_names_the_field_and_the_value() {
    for (text, expected) in [
        ("61 * * * *", r#"minute field, "61" is not a number from 0 to 59"#),
        ("-1 * * * *", r#"minute field, "-1""#),
        ("60 * * * * *", r#"second field, "60""#),
        ("0 24 * * *", r#"hour field, "24""#),
        ("0 0 0 * *", r#"day of month field, "0""#),
        ("0 0 L * *", r#"day of month field, "L""#),
        ("0 0 1 13 *", r#"month field, "13""#),
        ("0 0 * * 8", r#"day of week field, "8""#),
        ("0 0 * * 5#2", r#"day of week field, "5#2""#),
        ("*/0 * * * *", r#"the step "0""#),
        ("0 22-2 * * *", r#"the range "22-2" runs backwards"#),
        (Schedule::NEVER, "never fires"),
        ("0 0 31 4,6 *", "never fires"),
        ("CRON_TZ=Nowhere 0 1 * * *", r#"time zone "Nowhere""#),
        ("CRON_TZ=europe/moscow 0 1 * * *", "time zone"),
        ("CRON_TZ=Europe/../UTC 0 1 * * *", "time zone"),
        ("CRON_TZ=UTC", "has 0"),
        ("", "has 0"),
        ("* * * *", "has 4"),
        ("0 0 0 1 1 * 2030", "has 7"),
        ("@reboot", "use @hourly"),
        ("@every", r#"interval """#),
        ("@every 1d", r#"interval "1d""#),
        ("@every 1h 30m", r#"interval "1h 30m""#),
        ("@every 9999999h", "over ten years"),
    ] {
        let error = text.parse::<Schedule>().expect_err(text);
        assert!(error.code.status() == 400 && error.message.contains(expected), "{text}: {error}");
    }
}

#[test]
fn fission_is_given_sunday_as_zero() {
    for (text, expected) in [
        ("0 9 * * 7", "0 9 * * 0"),
        ("7 7 7 7 7 5-7", "7 7 7 7 7 0,5,6"),
        ("TZ=UTC 0 9 1 * 2-7/2", "TZ=UTC 0 9 1 * 2,4,6"),
        ("0 9 1 * *,7", "0 9 1 * *"),
        ("*/7 7 * * MON-FRI", "*/7 7 * * MON-FRI"),
        ("@every\t7s", "@every 7s"),
    ] {
        assert_eq!(schedule(text).for_fission(), expected);
        assert_eq!(schedule(&format!(" {text}\n")).as_str(), text);
    }
}

/// Only the forms on which croner and robfig agree.
fn field(min: u32, max: u32) -> impl Strategy<Value = String> {
    let range = (min..max).prop_flat_map(move |first| (Just(first), first + 1..=max, 1..5_u32));
    let item = prop_oneof![
        (min..=max).prop_map(|value| value.to_string()),
        range.prop_map(|(first, last, step)| format!("{first}-{last}/{step}").replace("/1", "")),
    ];
    prop_oneof![
        Just("*".to_owned()),
        (2..6_u32).prop_map(|step| format!("*/{step}")),
        prop::collection::vec(item, 1..3).prop_map(|items| items.join(",")),
    ]
}

fn instant() -> impl Strategy<Value = DateTime<Utc>> {
    (1_700_000_000..2_100_000_000_i64).prop_map(|seconds| DateTime::from_timestamp(seconds, 0).unwrap())
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn croner_finds_the_same_ticks(
        fields in [field(0, 59), field(0, 59), field(0, 23), field(1, 31), field(1, 12), field(0, 7)],
        mut at in instant(),
    ) {
        let text = fields.join(" ");
        let oracle: croner::Cron = text.parse().unwrap();
        let Ok(ours) = text.parse::<Schedule>() else {
            prop_assert!(oracle.find_next_occurrence(&at, false).is_err(), "{text}");
            return Ok(());
        };
        let rewritten = schedule(&ours.for_fission());
        for _ in 0..3 {
            let expected = oracle.find_next_occurrence(&at, false).unwrap();
            prop_assert_eq!((ours.next_after(at), rewritten.next_after(at)), (Some(expected), Some(expected)), "{}", text);
            at = expected;
        }
    }

    #[test]
    fn around_a_change_of_clocks_each_rule_agrees_with_a_walk_by_minutes(
        (zone, change) in prop::sample::select(vec![
            ("America/New_York", "2027-03-14T07:00:00Z"),
            ("America/New_York", "2027-11-07T06:00:00Z"),
            ("America/Santiago", "2027-09-05T04:00:00Z"),
            ("America/Santiago", "2027-04-04T03:00:00Z"),
        ]),
        minutes_before in -90..300_i64,
        minute in prop::sample::select(vec![0, 30, 59]),
        hour in prop::sample::select(vec![23, 0, 1, 2, 3]),
    ) {
        let after = change.parse::<DateTime<Utc>>().unwrap() - TimeDelta::minutes(minutes_before);
        let (clocks, step) = (Zone::named(zone).unwrap(), TimeDelta::minutes(1));
        let shown = |at: DateTime<Utc>| at.with_timezone(&clocks.offset(at).unwrap()).naive_local();
        let matches = |local: chrono::NaiveDateTime| {
            (local.hour(), local.minute()) == (hour, minute) && local.weekday() != chrono::Weekday::Mon
        };
        let minutes = || (1..).map(|count| after + step * count);
        let ours = schedule(&format!("CRON_TZ={zone} {minute} {hour} * * 2-7"));

        // A tick is when the clocks first reach or pass a time that matches.
        let mut reached = (0..120).map(|count| shown(after - step * count)).max().unwrap();
        let expected = minutes().find(|at| {
            let mut passed = false;
            while reached < shown(*at) {
                reached += step;
                passed |= matches(reached);
            }
            passed
        });
        prop_assert_eq!(ours.next_after(after), expected);
    }

    #[test]
    fn any_text_is_refused_or_fires(text in r"(TZ=UTC |@every )?([0-9*?]{1,2}[-/,smh]?[0-9*é]? ){0,7}") {
        match text.parse::<Schedule>() {
            Ok(schedule) => prop_assert!(schedule.next_after(START.parse().unwrap()).is_some()),
            Err(error) => prop_assert_eq!(error.code.status(), 400),
        }
    }
}
