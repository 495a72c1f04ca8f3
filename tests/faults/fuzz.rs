//! Valid inputs, mutated at random, through everything that we parse ourselves. Nothing may panic, and whatever is
//! accepted must be safe to use.

use chrono::DateTime;
use fission_console::internals::{
    self, ArchiveLimits, Bundle, Route, Schedule, Subpath, Ttl, entrypoint,
    envelope::Headers,
    record::{Head, Record},
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::*;

const PIECES: [&str; 18] = [
    "/",
    "\\",
    "..",
    ".",
    "*",
    "-",
    ",",
    " ",
    "{",
    "}",
    ":",
    "%2e",
    "0",
    "7",
    "99999999999999999999",
    "\0",
    "я",
    "\u{202e}",
];

/// `accepts` checks one input, and says whether it was taken.
fn fuzz(seeds: &[impl AsRef<[u8]>], accepts: impl Fn(&[u8]) -> bool) {
    let (mut random, cases) = (StdRng::seed_from_u64(1), amount("CONSOLE_TEST_FUZZ_CASES", 1000));
    let mut accepted = 0;
    for _ in 0..cases {
        let mut input = seeds.choose(&mut random).unwrap().as_ref().to_vec();
        for _ in 0..random.random_range(1..4) {
            let start = random.random_range(..=input.len());
            let end = input.len().min(start + random.random_range(0..3));
            let other = seeds.choose(&mut random).unwrap().as_ref();
            let piece = match random.random_range(0..4) {
                0 => (start..end).map(|_| random.random()).collect(),
                1 => other[random.random_range(..other.len())..].iter().take(8).copied().collect(),
                2 => Vec::new(),
                _ => PIECES.choose(&mut random).unwrap().as_bytes().to_vec(),
            };
            input.splice(start..end, piece);
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| accepts(&input)));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("the input was \"{}\"", input.escape_ascii())));
    }
    assert!(0 < accepted && accepted < cases, "{accepted} of {cases} were accepted, so one side went untested");
}

fn fuzz_text(seeds: &[&str], accepts: impl Fn(&str) -> bool) {
    fuzz(seeds, |input| accepts(&String::from_utf8_lossy(input)));
}

fn stays_inside(path: &str) -> bool {
    !path.contains(['\\', '\0']) && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

#[test]
fn schedules() {
    let now = DateTime::from_timestamp(1_800_000_000, 0).unwrap();
    let seeds =
        ["*/5 1-3,7 13 JAN-jun FRI", "0 0 0 * * 5-7", "@every 1h30m", "@daily", "CRON_TZ=Europe/Berlin 30 2 * * ?"];
    fuzz_text(&seeds, |text| {
        let Ok(schedule) = text.parse::<Schedule>() else { return false };
        let next = schedule.next_after(now);
        assert!(next.is_none_or(|next| next > now));
        assert_eq!(schedule.for_fission().parse::<Schedule>().unwrap().next_after(now), next);
        true
    });
}

#[test]
fn ttls() {
    let now = DateTime::UNIX_EPOCH;
    fuzz_text(&["15m", "1h30m", "3650d"], |text| {
        text.parse::<Ttl>()
            .inspect(|ttl| assert!((1..=3653 * 24 * 60).contains(&(ttl.ends(now) - now).num_minutes())))
            .is_ok()
    });
}

#[test]
fn routes_and_subpaths() {
    fuzz_text(&["/api/hello", "items/{id}/*", "/a/b?x=1"], |text| {
        if let Ok(subpath) = text.parse::<Subpath>() {
            assert!(
                subpath.rooted().split('?').next().unwrap().split('/').all(|part| part != ".." && !part.contains('%'))
            );
        }
        let Ok(route) = text.parse::<Route>().map(|route| route.under("mine")) else { return false };
        assert!(stays_inside(route.as_str()[1..].trim_end_matches('/')));
        assert!(route.captures(route.as_str()).is_some() && route.captures(&format!("/theirs/{text}")).is_none());
        true
    });
}

#[test]
fn entrypoints() {
    fuzz_text(
        &["main.main", "lib/app.handler", "index.php::run", "Handler", "app.mjs", "a.b:make()", "a.rb:B::C"],
        |text| {
            let place = |language, style| {
                let Ok((bundle, entry)) = entrypoint::single_file(language, style, text, "code") else { return false };
                assert!(stays_inside(&entry.file) && bundle.contains(&entry.file));
                assert!(
                    language != internals::Language::Go
                        || entry.symbol.chars().all(|c| c.is_alphanumeric() || c == '_')
                );
                assert_eq!(entrypoint::locate(language, style, text, bundle).unwrap().1, entry);
                true
            };
            let styles = ["fission", "app"].map(|style| style.parse().unwrap());
            internals::Language::ALL
                .map(|language| styles.map(|style| place(language, style)))
                .as_flattened()
                .contains(&true)
        },
    );
}

#[test]
fn archives_and_their_paths() {
    let accepts = |archive: &[u8]| {
        let limits = ArchiveLimits { packed: 4096, unpacked: 4096, entries: 10 };
        let Ok(bundle) = Bundle::from_upload(&archive.to_vec().into(), &limits, Default::default()) else {
            return false;
        };
        assert!(bundle.names().iter().all(|name| stays_inside(name)));
        assert!(bundle.names().iter().map(|name| bundle.read(name).unwrap().len()).sum::<usize>() <= 4096);
        true
    };
    fuzz(&[zip(&[("app/main.py", "x = 1\n".repeat(50).as_str()), ("app/lib/util.py", "")])], accepts);
    fuzz_text(&["app/main.py", "lib\\util.py", "./a/b.py"], |path| accepts(&zip(&[(path, "x")])));
}

#[test]
fn agent_records() {
    let head = Head { status: 200, headers: Headers::default(), size: Some(4), is_ready: true };
    let records =
        [Record::Head(head), Record::Log("x".into()), Record::Data("body".into()), Record::Error(Default::default())];
    let encoded = records.map(|record| {
        let mut bytes = bytes::BytesMut::new();
        record.encode(&mut bytes);
        bytes.to_vec()
    });
    fuzz(&encoded, |input| {
        let mut rest = bytes::BytesMut::from(input);
        let Ok(Some(_)) = Record::decode(&mut rest) else { return false };
        assert_eq!(input.len() - rest.len(), 5 + u32::from_be_bytes(input[1..5].try_into().unwrap()) as usize);
        true
    });
}
