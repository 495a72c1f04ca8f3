//! What a job has printed, kept within bounds however much that is, and told apart by call.

use std::collections::VecDeque;

use memchr::memmem;

use crate::engine::{Run, frame::LOG_MARK};

/// Enough over the limit to show that there was more, even if the end is kept for being the start of a mark.
const KEPT: usize = Run::LOG_LIMIT + size_of::<char>() + LOG_MARK.len();

/// Which end of a long output matters.
#[derive(Clone, Copy)]
pub enum Keep {
    Start,
    End,
}

pub struct Printed {
    keep: Keep,
    /// The parts that a mark has ended, the earliest first.
    marked: VecDeque<Vec<u8>>,
    /// What came after them.
    open: Vec<u8>,
    marks_due: usize,
}

impl Printed {
    pub fn new(keep: Keep) -> Self {
        Self { keep, marked: VecDeque::new(), open: Vec::new(), marks_due: 0 }
    }

    pub fn expect_marks(&mut self, count: usize) {
        while self.pass_mark() {}
        self.marks_due = count;
    }

    /// False if there was too much.
    pub fn add(&mut self, read: &[u8]) -> bool {
        let mut searched = self.open.len().saturating_sub(LOG_MARK.len());
        self.open.extend_from_slice(read);
        let mut start = 0;
        while self.marks_due > 0
            && let Some(found) = memmem::find(&self.open[searched..], LOG_MARK)
        {
            let mut part = self.open[start..searched + found].to_vec();
            self.keep.trim(&mut part);
            self.marked.push_back(part);
            searched += found + LOG_MARK.len();
            (start, self.marks_due) = (searched, self.marks_due - 1);
        }
        self.open.drain(..start);
        self.keep.trim(&mut self.open)
    }

    pub fn has_mark(&self) -> bool {
        !self.marked.is_empty()
    }

    /// Whatever was printed between two calls counts as the later one's.
    pub fn pass_mark(&mut self) -> bool {
        let Some(between) = self.marked.pop_front() else { return false };
        let keep = self.keep;
        let next = self.earliest();
        next.splice(..0, between);
        keep.trim(next);
        true
    }

    /// Up to the next mark.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(self.earliest())
    }

    fn earliest(&mut self) -> &mut Vec<u8> {
        self.marked.front_mut().unwrap_or(&mut self.open)
    }
}

impl Keep {
    /// False if there was too much.
    fn trim(self, text: &mut Vec<u8>) -> bool {
        let excess = text.len().saturating_sub(KEPT);
        if excess > 0 {
            let from = match self {
                Self::Start => KEPT - LOG_MARK.len(),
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
            let mut printed = Printed::new(Keep::Start);
            printed.expect_marks(logs.len() - 1);
            logs.join(LOG_MARK).chunks(read_size).for_each(|read| _ = printed.add(read));
            for (index, log) in logs.iter().enumerate() {
                let taken = printed.take();
                prop_assert!(taken.len() <= KEPT && cap_logs(&taken) == cap_logs(log));
                prop_assert_eq!(printed.pass_mark(), index + 1 < logs.len());
            }
        }
    }

    #[test]
    fn outside_a_batch_a_mark_is_text() {
        let mut printed = Printed::new(Keep::Start);
        printed.add(LOG_MARK);
        assert_eq!(printed.take(), LOG_MARK);
    }
}
