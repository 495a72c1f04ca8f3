//! Splits a worker's output into its events and the bytes between them.

use memchr::memmem;
use uuid::Uuid;

/// No event is longer, with its head.
const EVENT_LIMIT: usize = 4096;
/// A kind, an id and a length.
const HEAD_LIMIT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Loaded,
    Log,
    Trace,
    Error,
    Done,
    Retire,
    Session,
}

#[derive(Debug, PartialEq)]
pub struct Event<'a> {
    pub kind: Kind,
    pub call: Option<Uuid>,
    pub text: &'a [u8],
}

pub struct Parser {
    /// What each event starts with.
    prefix: Vec<u8>,
    /// The start of an event that the last read split.
    pending: Vec<u8>,
}

impl Parser {
    pub fn new(mark: &str) -> Self {
        Self { prefix: format!("\0{mark} ").into(), pending: Vec::new() }
    }

    /// Bytes that are no event are a `log` with no call.
    pub fn feed(&mut self, read: &[u8], mut handle: impl FnMut(Event)) {
        let mut joined = std::mem::take(&mut self.pending);
        let mut rest = if joined.is_empty() {
            read
        } else {
            joined.extend_from_slice(read);
            &joined
        };
        while !rest.is_empty() {
            let plain = match self.event_start(rest) {
                0 if rest.len() < self.prefix.len() => break,
                0 => match parse(&rest[self.prefix.len()..]) {
                    Parsed::Incomplete => break,
                    Parsed::Invalid => self.prefix.len(),
                    Parsed::Event(event, after) => {
                        event.into_iter().for_each(&mut handle);
                        rest = after;
                        continue;
                    }
                },
                start => start,
            };
            handle(Event { kind: Kind::Log, call: None, text: &rest[..plain] });
            rest = &rest[plain..];
        }
        self.pending = rest.to_vec();
    }

    /// Where the next event starts, or may start; else the end.
    fn event_start(&self, bytes: &[u8]) -> usize {
        let mut tail = bytes.len().saturating_sub(self.prefix.len())..bytes.len();
        let split = || tail.find(|at| self.prefix.starts_with(&bytes[*at..]));
        memmem::find(bytes, &self.prefix).or_else(split).unwrap_or(bytes.len())
    }
}

enum Parsed<'a> {
    /// `None` for a kind that we do not know. With the bytes after it.
    Event(Option<Event<'a>>, &'a [u8]),
    Incomplete,
    Invalid,
}

fn parse(bytes: &[u8]) -> Parsed<'_> {
    let Some(end) = memchr::memchr(b'\n', &bytes[..bytes.len().min(HEAD_LIMIT)]) else {
        return if bytes.len() < HEAD_LIMIT { Parsed::Incomplete } else { Parsed::Invalid };
    };
    let mut words = str::from_utf8(&bytes[..end]).unwrap_or_default().split(' ');
    let (Some(kind), Some(call), Some(Ok(length @ ..=EVENT_LIMIT))) =
        (words.next(), words.next(), words.next().map(str::parse))
    else {
        return Parsed::Invalid;
    };
    let Some((text, after)) = bytes[end + 1..].split_at_checked(length) else { return Parsed::Incomplete };
    let kind = match kind {
        "loaded" => Kind::Loaded,
        "log" => Kind::Log,
        "trace" => Kind::Trace,
        "error" => Kind::Error,
        "done" => Kind::Done,
        "retire" => Kind::Retire,
        "session" => Kind::Session,
        _ => return Parsed::Event(None, after),
    };
    Parsed::Event(Some(Event { kind, call: Uuid::try_parse(call).ok(), text }), after)
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::RngSeed;
    use proptest::{collection::vec, prelude::*};

    use super::*;

    const MARK: &str = "0123456789abcdef";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn events_and_plain_bytes_arrive_whole_however_the_reads_fall(
            parts in vec(("[a-z\\n\\x00]{0,40}", "[a-z\\n\\x00]{0,40}"), 1..8),
            read_size in 1..200usize,
        ) {
            let id = Uuid::from_u128(7);
            // A text may even look like an event: its length says that it is not.
            let texts: Vec<_> = parts.iter().map(|(_, text)| format!("{text}\0{MARK} done {id} 0\n")).collect();
            let written = parts.iter().zip(&texts).map(|((plain, _), text)| format!("{plain}\0{MARK} log {id} {}\n{text}", text.len()));
            let (mut parser, mut plain, mut logged) = (Parser::new(MARK), Vec::new(), Vec::new());
            for read in written.collect::<String>().as_bytes().chunks(read_size) {
                parser.feed(read, |event| match (event.kind, event.call) {
                    (Kind::Log, None) => plain.extend_from_slice(event.text),
                    (Kind::Log, Some(_)) => logged.push(String::from_utf8(event.text.into()).unwrap()),
                    other => panic!("{other:?}"),
                });
            }
            prop_assert_eq!(logged, texts);
            prop_assert_eq!(plain, parts.iter().flat_map(|(plain, _)| plain.bytes()).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_malformed_event_is_plain_text() {
        let (written, mut plain) = (format!("\0{MARK} log - 99999\nrest"), Vec::new());
        Parser::new(MARK).feed(written.as_bytes(), |event| plain.extend_from_slice(event.text));
        assert_eq!(plain, written.as_bytes());
    }
}
