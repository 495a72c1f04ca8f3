//! A job's output, bounded in size and split by call at each [`LOG_MARK`], the separator.

use std::collections::VecDeque;

use memchr::memmem;

use crate::engine::{Run, frame::LOG_MARK};

/// Enough over the limit to show that there was more, even if the end is kept for being the start of a separator.
const CAPACITY: usize = Run::LOG_LIMIT + size_of::<char>() + LOG_MARK.len();

/// Which end of a long output matters.
#[derive(Clone, Copy)]
pub enum Keep {
    Start,
    End,
}

pub struct LogBuffer {
    keep: Keep,
    /// The parts that a separator has ended, the earliest first.
    finished: VecDeque<Vec<u8>>,
    /// What came after them.
    current: Vec<u8>,
    separators_expected: usize,
}

impl LogBuffer {
    pub fn new(keep: Keep) -> Self {
        Self { keep, finished: VecDeque::new(), current: Vec::new(), separators_expected: 0 }
    }

    pub fn expect_separators(&mut self, count: usize) {
        while self.advance() {}
        self.separators_expected = count;
    }

    /// False if some was dropped.
    pub fn add(&mut self, read: &[u8]) -> bool {
        let mut searched = self.current.len().saturating_sub(LOG_MARK.len());
        self.current.extend_from_slice(read);
        let mut start = 0;
        while self.separators_expected > 0
            && let Some(found) = memmem::find(&self.current[searched..], LOG_MARK)
        {
            let mut part = self.current[start..searched + found].to_vec();
            self.keep.trim(&mut part);
            self.finished.push_back(part);
            searched += found + LOG_MARK.len();
            (start, self.separators_expected) = (searched, self.separators_expected - 1);
        }
        self.current.drain(..start);
        self.keep.trim(&mut self.current)
    }

    pub fn has_finished_part(&self) -> bool {
        !self.finished.is_empty()
    }

    /// Whatever was printed between two calls counts as the later one's.
    pub fn advance(&mut self) -> bool {
        let Some(between) = self.finished.pop_front() else { return false };
        let keep = self.keep;
        let next = self.earliest();
        next.splice(..0, between);
        keep.trim(next);
        true
    }

    /// Up to the next separator.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self.earliest())
    }

    fn earliest(&mut self) -> &mut Vec<u8> {
        self.finished.front_mut().unwrap_or(&mut self.current)
    }
}

impl Keep {
    /// False if some was dropped.
    fn trim(self, text: &mut Vec<u8>) -> bool {
        let excess = text.len().saturating_sub(CAPACITY);
        if excess > 0 {
            let from = match self {
                Self::Start => CAPACITY - LOG_MARK.len(),
                Self::End => 0,
            };
            text.drain(from..from + excess);
        }
        excess == 0
    }
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::RngSeed;
    use proptest::{collection::vec, prelude::*};

    use super::*;
    use crate::engine::frame::cap_logs;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn each_call_gets_its_own_log_however_the_reads_fall(
            sizes in vec(prop_oneof![4 => 0..40usize, 1 => Run::LOG_LIMIT - 20..Run::LOG_LIMIT + 60], 1..5),
            read_size in prop_oneof![7..30usize, 30..20_000usize],
        ) {
            let logs: Vec<_> = sizes.iter().zip(b'a'..).map(|(size, letter)| vec![letter; *size]).collect();
            let mut buffer = LogBuffer::new(Keep::Start);
            buffer.expect_separators(logs.len() - 1);
            logs.join(LOG_MARK).chunks(read_size).for_each(|read| _ = buffer.add(read));
            for (index, log) in logs.iter().enumerate() {
                let taken = buffer.take();
                prop_assert!(taken.len() <= CAPACITY && cap_logs(&taken) == cap_logs(log));
                prop_assert_eq!(buffer.advance(), index + 1 < logs.len());
            }
        }
    }

    #[test]
    fn outside_a_batch_a_separator_is_text() {
        let mut buffer = LogBuffer::new(Keep::Start);
        buffer.add(LOG_MARK);
        assert_eq!(buffer.take(), LOG_MARK);
    }
}
