//! A PHP function's sessions between its calls, since no two of its processes share a folder.
//! `workers/php/Sessions.php` is the other side.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use http::header::COOKIE;
use moka::{ops::compute::Op, policy::EvictionPolicy, sync::Cache};

use crate::message::Call;

/// For one function, in base64. Past it, those that have gone unused the longest are dropped.
pub(crate) const CAPACITY: u64 = 4 << 20;
/// What an entry costs beside its text.
const OVERHEAD: usize = 256;
/// A line with the largest session that PHP sends, 256 KB.
const MAX_LINE: usize = 350 << 10;
/// A request may name any number, and each becomes a file.
const MAX_SENT: usize = 8;

/// Clones share one store, which takes no memory until it is used.
#[derive(Clone, Default)]
pub struct Sessions(Arc<OnceLock<Cache<String, Session>>>);

#[derive(Clone)]
struct Session {
    data: Arc<str>,
    expires: Instant,
}

impl Sessions {
    /// A line of the id and the data for each session that one of its cookies names. PHP may have any name for that.
    pub fn for_call(&self, call: &Call) -> Bytes {
        let cookies = call.headers.get_all(COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
        self.named_by(cookies).into()
    }

    fn named_by<'a>(&self, cookie_headers: impl Iterator<Item = &'a str>) -> String {
        let Some(cache) = self.0.get() else { return String::new() };
        let values = cookie_headers.flat_map(|header| header.split(';')).filter_map(|cookie| cookie.split_once('='));
        // The comma is the only character of an id that PHP escapes.
        let ids = values.map(|(_, value)| value.trim().replace("%2C", ","));
        let lines = ids.filter_map(|id| Some(format!("{id} {}", cache.get(&id).filter(Session::is_live)?.data)));
        lines.take(MAX_SENT).collect::<Vec<_>>().join("\n")
    }

    /// Takes the whole lines from the texts of a worker's `session` events.
    pub fn apply(&self, stream: &mut BytesMut) {
        while let Some(end) = memchr::memchr(b'\n', stream) {
            let line = stream.split_to(end + 1);
            str::from_utf8(&line[..end]).ok().and_then(|line| self.apply_line(line));
        }
        if stream.len() > MAX_LINE {
            stream.clear();
        }
    }

    fn apply_line(&self, line: &str) -> Option<()> {
        let mut words = line.split(' ');
        let (verb, id) = (words.next()?, words.next().filter(|id| is_id(id))?);
        let cache = self.0.get_or_init(|| {
            let weigh = |id: &String, session: &Session| (id.len() + session.data.len() + OVERHEAD) as u32;
            Cache::builder().max_capacity(CAPACITY).weigher(weigh).eviction_policy(EvictionPolicy::lru()).build()
        });
        let seconds = words.next().and_then(|seconds| seconds.parse::<u32>().ok());
        let expires = Instant::now() + Duration::from_secs(seconds.unwrap_or(0).into());
        // In one step, or a renewal could undo another call's change.
        cache.entry_by_ref(id).and_compute_with(|entry| match (verb, entry, words.next()) {
            ("write", _, Some(data)) => Op::Put(Session { data: data.into(), expires }),
            ("renew", Some(entry), _) => Op::Put(Session { expires, ..entry.into_value() }),
            ("remove", ..) => Op::Remove,
            _ => Op::Nop,
        });
        Some(())
    }
}

impl Session {
    fn is_live(&self) -> bool {
        self.expires > Instant::now()
    }
}

fn is_id(text: &str) -> bool {
    (1..=256).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b",-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(lines: &str) -> Sessions {
        let sessions = Sessions::default();
        sessions.apply(&mut lines.into());
        sessions
    }

    #[test]
    fn only_live_sessions_that_a_cookie_names_are_sent() {
        let sessions = after(
            "write a,1 60 QQ==\nwrite b 60 Qg==\nwrite gone 60 Qw==\nremove gone\nrenew gone 60\nwrite old 0 RA==\n\
             write ../x 60 RQ==\nwrite renewed 0 Rg==\nrenew renewed 60\nwrite cut 60 Rw",
        );
        let cookies = ["s=a%2C1; t=gone; u=old", "v=../x; w=renewed; x=cut; b"];
        assert_eq!(sessions.named_by(cookies.into_iter()), "a,1 QQ==\nrenewed Rg==");
    }

    #[test]
    fn the_oldest_make_room() {
        let sessions =
            after(&(0..100).map(|id| format!("write {id} 60 {}\n", "A".repeat(200_000))).collect::<String>());
        let cache = sessions.0.get().unwrap();
        cache.run_pending_tasks();
        assert!(cache.weighted_size() <= CAPACITY && cache.contains_key("99") && !cache.contains_key("0"));
    }
}
