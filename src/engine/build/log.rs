//! The end of what a build has printed so far, where compilers and installers put the cause.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;

use crate::model::Secrets;
use crate::supervisor::Log;

/// Its clones are one log.
#[derive(Clone, Default)]
pub struct BuildLog(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    tail: LogTail,
    /// A line that has not ended, and so may end in half a character.
    rest: Vec<u8>,
    started: Option<Instant>,
    secrets: Secrets,
}

#[derive(Clone, Default)]
pub struct LogTail {
    pub text: String,
    /// How many bytes came before it.
    pub offset: u64,
}

impl BuildLog {
    /// A log that shows `***` for each of these.
    pub fn hiding(secrets: Secrets) -> Self {
        Self(Arc::new(Mutex::new(State { secrets, ..State::default() })))
    }

    /// The build has stopped waiting for its turn. Its tenant pays from here on.
    pub fn start_clock(&self) {
        self.0.lock().started = Some(Instant::now());
    }

    pub fn started(&self) -> Option<Instant> {
        self.0.lock().started
    }

    pub fn push(&self, bytes: &[u8]) {
        let State { tail, rest, secrets, .. } = &mut *self.0.lock();
        rest.extend_from_slice(bytes);
        let lines = rest.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let whole = if rest.len() > Log::LIMIT { rest.len() } else { lines };
        let mut text = secrets.hide(&String::from_utf8_lossy(rest.drain(..whole).as_slice()));
        if whole > lines {
            // A line that is too long to wait for may end in half a secret.
            let longest = secrets.hidden_texts().first().map_or(0, |hidden| hidden.len());
            *rest = text.split_off(text.floor_char_boundary(text.len().saturating_sub(longest))).into();
        }
        tail.text += &text;
        let excess = tail.text.ceil_char_boundary(tail.text.len().saturating_sub(Log::LIMIT));
        tail.text.drain(..excess);
        tail.offset += excess as u64;
    }

    /// The lines that have ended. What it gives once stays at that offset.
    pub fn tail(&self) -> LogTail {
        self.0.lock().tail.clone()
    }

    /// For a build that has ended.
    pub fn text(&self) -> String {
        let state = self.0.lock();
        state.tail.text.clone() + &state.secrets.hide(&String::from_utf8_lossy(&state.rest))
    }

    /// Puts the whole log in the place of the lines that were seen as it ran.
    pub fn replace(&self, bytes: &[u8]) {
        let mut state = self.0.lock();
        (state.tail, state.rest) = Default::default();
        drop(state);
        self.push(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_whole_lines_of_its_end_and_counts_the_rest() {
        let (log, text) = (BuildLog::default(), "строка\n".repeat(10_000) + "last");
        text.as_bytes().chunks(1001).for_each(|chunk| log.push(chunk));
        let tail = log.tail();
        assert!(tail.text.len() <= Log::LIMIT && tail.text.ends_with('\n'));
        assert_eq!(log.text(), text[tail.offset as usize..]);
    }

    #[test]
    fn a_secret_is_hidden_however_it_arrives() {
        let env = serde_json::from_value(serde_json::json!({"KEY": "QQQQQQ\r\nZZZZZZ"})).unwrap();
        for padding in [0, Log::LIMIT - 2] {
            let log = BuildLog::hiding(Secrets::among(&env, &["KEY".into()].into()));
            log.push(".".repeat(padding).as_bytes());
            b"QQQQQQ\nZZZZZZ".chunks(3).for_each(|chunk| log.push(chunk));
            assert_eq!(log.text().trim_start_matches('.'), "***\n***");
        }
    }
}
