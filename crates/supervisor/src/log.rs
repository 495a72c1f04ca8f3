//! What a call printed, bounded in size.

use std::collections::VecDeque;

/// Keeps the start and the end of a text, where a cause and a summary are.
#[derive(Clone, Debug, Default)]
pub struct Log {
    start: Vec<u8>,
    end: VecDeque<u8>,
    /// Once its middle is cut, how many line breaks went with it.
    cut: Option<u64>,
}

impl Log {
    pub const LIMIT: usize = 64 * 1024;
    /// Around the number of lines.
    const CUT: [&str; 2] = ["\n[the middle of the log was cut: it keeps 64 KB; lines left out: ", "]\n"];
    const HALF: usize = Self::LIMIT / 2;

    pub fn push(&mut self, text: &[u8]) {
        let (start, end) = text.split_at(text.len().min(Self::HALF - self.start.len()));
        self.start.extend_from_slice(start);
        let excess = (self.end.len() + end.len()).saturating_sub(Self::HALF);
        let dropped = excess.min(self.end.len());
        if excess > 0 {
            let lines = line_breaks(self.end.range(..dropped).chain(&end[..excess - dropped]));
            self.cut = Some(self.cut.unwrap_or(0).saturating_add(lines));
            self.end.drain(..dropped);
        }
        self.end.extend(&end[excess - dropped..]);
    }

    /// On a line of its own.
    pub fn push_line(&mut self, line: &str) {
        let is_mid_line = self.end.back().or(self.start.last()).is_some_and(|byte| *byte != b'\n');
        self.push([if is_mid_line { "\n" } else { "" }, line, "\n"].concat().as_bytes());
    }

    pub fn size(&self) -> usize {
        self.start.len() + self.end.len()
    }

    /// The whole lines that were printed, with those that were cut.
    pub fn lines(&self) -> u64 {
        line_breaks(self.start.iter().chain(&self.end)).saturating_add(self.cut.unwrap_or(0))
    }

    pub fn append(&mut self, other: &Self) {
        self.push(&other.start);
        self.cut = other.cut.map(|lines| lines.saturating_add(self.cut.unwrap_or(0))).or(self.cut);
        self.push(&Vec::from(other.end.clone()));
    }

    pub fn is_empty(&self) -> bool {
        self.start.is_empty()
    }

    /// For another process: one byte that says whether it was cut, if so eight with the lines, and what it keeps.
    pub fn to_bytes(&self) -> Vec<u8> {
        let head = [self.cut.is_some().into()].into_iter().chain(self.cut.into_iter().flat_map(u64::to_be_bytes));
        head.chain(self.start.iter().chain(&self.end).copied()).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let rest = bytes.get(1..).unwrap_or_default();
        let (cut, text) = match rest.split_first_chunk().filter(|_| bytes[0] == 1) {
            Some((lines, text)) => (Some(u64::from_be_bytes(*lines)), text),
            None => (None, rest),
        };
        let mut log = Self { cut, ..Self::default() };
        log.push(text);
        log
    }

    /// What stands in a text where so many line breaks were cut.
    pub fn cut_notice(lines: u64) -> String {
        Self::CUT.join(&lines.to_string())
    }

    /// A [`Self::text`] that was cut, as its start, the line breaks that went, and its end.
    pub fn split_cut(text: &str) -> Option<(&str, u64, &str)> {
        let (start, rest) = text.split_once(Self::CUT[0]).filter(|_| text.len() > Self::LIMIT)?;
        let (lines, end) = rest.split_once(Self::CUT[1])?;
        Some((start, lines.parse().ok()?, end))
    }

    /// At most [`Self::LIMIT`] bytes, and a line where the middle was.
    pub fn text(&self) -> String {
        if self.is_empty() {
            return String::new();
        }
        let bytes: Vec<u8> = self.start.iter().chain(&self.end).copied().collect();
        let text = String::from_utf8_lossy(&bytes);
        if self.cut.is_none() && text.len() <= Self::LIMIT {
            return text.into_owned();
        }
        let start = &text[..text.floor_char_boundary(Self::HALF)];
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(Self::HALF).max(start.len()))..];
        // A character that the cut split is not worth a replacement sign.
        let split = char::REPLACEMENT_CHARACTER;
        let middle = line_breaks(&text.as_bytes()[start.len()..text.len() - end.len()]);
        let notice = Self::cut_notice(self.cut.unwrap_or(0).saturating_add(middle));
        [start.trim_end_matches(split), &notice, end.trim_start_matches(split)].concat()
    }
}

fn line_breaks<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> u64 {
    bytes.into_iter().filter(|byte| **byte == b'\n').count() as u64
}

/// Also reads back what [`Log::text`] gave.
impl From<&str> for Log {
    fn from(text: &str) -> Self {
        let mut log = Self::default();
        match Self::split_cut(text) {
            None => log.push(text.as_bytes()),
            // The sign takes the place of a split character, so that no part of the line stays in either half.
            Some((start, lines, end)) => {
                log.cut = Some(lines);
                log.push(format!("{start}{}{end}", char::REPLACEMENT_CHARACTER).as_bytes());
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
        let kept = format!("first{}{}{}summary", "я".repeat(16_381), Log::cut_notice(0), "я".repeat(16_380));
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
                assert_eq!(text.replace(filler, ""), format!("first{}", Log::cut_notice(0)));
                assert!(text.len() > Log::LIMIT);
            }
        }
    }

    #[test]
    fn the_lines_that_were_cut_are_counted_however_a_log_travels() {
        let (mut log, mut printed) = (Log::default(), 0);
        for count in [10, 40_000, 3, 90_000] {
            let mut later = Log::default();
            (0..count).for_each(|_| later.push(b"\xff\n"));
            log = Log::from(&*log.text());
            log.append(&Log::from_bytes(&later.to_bytes()));
            printed += count;
            assert_eq!(log.lines(), printed);
        }
    }

    #[test]
    fn bytes_that_are_no_text_stay_within_the_limit() {
        assert!(log(&b"\xffa".repeat(Log::HALF), 4096).len() <= Log::LIMIT + Log::cut_notice(0).len());
    }
}
