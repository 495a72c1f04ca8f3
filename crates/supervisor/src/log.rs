//! What a call printed, bounded in size.

use std::collections::VecDeque;

/// Keeps the start and the end of a text, where a cause and a summary are.
#[derive(Clone, Debug, Default)]
pub struct Log {
    start: Vec<u8>,
    end: VecDeque<u8>,
    is_cut: bool,
}

impl Log {
    pub const LIMIT: usize = 64 * 1024;
    const CUT: &str = "\n[the middle of the log was cut: it keeps 64 KB]\n";
    const HALF: usize = Self::LIMIT / 2;

    pub fn push(&mut self, text: &[u8]) {
        let (start, end) = text.split_at(text.len().min(Self::HALF - self.start.len()));
        self.start.extend_from_slice(start);
        let excess = (self.end.len() + end.len()).saturating_sub(Self::HALF);
        let dropped = excess.min(self.end.len());
        self.end.drain(..dropped);
        self.end.extend(&end[excess - dropped..]);
        self.is_cut |= excess > 0;
    }

    /// On a line of its own.
    pub fn push_line(&mut self, line: &str) {
        let is_mid_line = self.end.back().or(self.start.last()).is_some_and(|byte| *byte != b'\n');
        self.push([if is_mid_line { "\n" } else { "" }, line, "\n"].concat().as_bytes());
    }

    pub fn size(&self) -> usize {
        self.start.len() + self.end.len()
    }

    pub fn append(&mut self, other: &Self) {
        self.push(&other.start);
        self.is_cut |= other.is_cut;
        self.push(&Vec::from(other.end.clone()));
    }

    pub fn is_empty(&self) -> bool {
        self.start.is_empty()
    }

    /// For another process: one byte that says whether it was cut, and what it keeps.
    pub fn to_bytes(&self) -> Vec<u8> {
        [self.is_cut.into()].iter().chain(&self.start).chain(&self.end).copied().collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut log = Self { is_cut: bytes.first() == Some(&1), ..Self::default() };
        log.push(bytes.get(1..).unwrap_or_default());
        log
    }

    /// At most [`Self::LIMIT`] bytes, and a line where the middle was.
    pub fn text(&self) -> String {
        if self.is_empty() {
            return String::new();
        }
        let bytes: Vec<u8> = self.start.iter().chain(&self.end).copied().collect();
        let text = String::from_utf8_lossy(&bytes);
        if !self.is_cut && text.len() <= Self::LIMIT {
            return text.into_owned();
        }
        let start = &text[..text.floor_char_boundary(Self::HALF)];
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(Self::HALF).max(start.len()))..];
        // A character that the cut split is not worth a replacement sign.
        let split = char::REPLACEMENT_CHARACTER;
        [start.trim_end_matches(split), Self::CUT, end.trim_start_matches(split)].concat()
    }
}

/// Also reads back what [`Log::text`] gave.
impl From<&str> for Log {
    fn from(text: &str) -> Self {
        let mut log = Self::default();
        match text.split_once(Self::CUT).filter(|_| text.len() > Self::LIMIT) {
            None => log.push(text.as_bytes()),
            // The sign takes the place of a split character, so that no part of the line stays in either half.
            Some((start, end)) => {
                log.push(format!("{start}{}{end}", char::REPLACEMENT_CHARACTER).as_bytes());
                log.is_cut = true;
            }
        }
        log
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(text: &[u8], piece: usize) -> String {
        let mut log = Log::default();
        text.chunks(piece).for_each(|chunk| log.push(chunk));
        log.text()
    }

    #[test]
    fn a_log_at_the_limit_is_whole() {
        let text = format!("a{}b", "я".repeat(Log::HALF - 1));
        assert_eq!(log(text.as_bytes(), 1001), text);
    }

    #[test]
    fn a_longer_one_loses_its_middle_however_it_arrives() {
        let text = format!("first{}summary", "я".repeat(100_000));
        let kept = format!("first{}{}{}summary", "я".repeat(16_381), Log::CUT, "я".repeat(16_380));
        for piece in [1, 4096, text.len()] {
            assert!(log(text.as_bytes(), piece) == kept, "in pieces of {piece}");
        }
    }

    #[test]
    fn a_log_that_is_read_back_and_continued_keeps_its_ends_and_one_cut() {
        for filler in ["x", "я", "語", "🙂"] {
            let mut text = String::from("first");
            for count in [70_000, 0, 1, 9_000, 200_000, 2] {
                let mut log = Log::from(&*text);
                log.append(&Log::from(&*Log::from(&*filler.repeat(count)).text()));
                text = log.text();
                assert_eq!(text.replace(filler, ""), format!("first{}", Log::CUT));
                assert!(text.len() > Log::LIMIT);
            }
        }
    }

    #[test]
    fn bytes_that_are_no_text_stay_within_the_limit() {
        assert!(log(&b"\xffa".repeat(Log::HALF), 4096).len() <= Log::LIMIT + Log::CUT.len());
    }
}
