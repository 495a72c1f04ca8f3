//! How long a function's calls take, which tells whether more workers would help it.

use std::time::{Duration, Instant};

/// A busy machine makes any call look slow, but not all the calls of this long.
const MEMORY: Duration = Duration::from_millis(100);
const TRIVIAL: Duration = Duration::from_micros(500);
const QUICK: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Unknown,
    /// Passing the call to a worker is most of its cost.
    Trivial,
    Quick,
    Slow,
}

/// The shortest call of this period and of the one before.
#[derive(Default)]
pub struct Timings {
    current: Option<(Instant, Duration)>,
    previous: Option<Duration>,
}

impl Timings {
    pub fn note(&mut self, took: Duration, now: Instant) {
        match &mut self.current {
            Some((began, shortest)) if now - *began < MEMORY => *shortest = took.min(*shortest),
            _ => self.previous = self.current.replace((now, took)).map(|(_, shortest)| shortest),
        }
    }

    pub fn pace(&self) -> Pace {
        match self.current.map(|(_, shortest)| shortest.min(self.previous.unwrap_or(shortest))) {
            None => Pace::Unknown,
            Some(shortest) if shortest < TRIVIAL => Pace::Trivial,
            Some(shortest) if shortest < QUICK => Pace::Quick,
            Some(_) => Pace::Slow,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_is_not_slowness_but_lasting_slowness_is() {
        let (mut timings, start) = (Timings::default(), Instant::now());
        assert_eq!(timings.pace(), Pace::Unknown);
        let mut after = |at_ms, took_micros| {
            timings.note(Duration::from_micros(took_micros), start + Duration::from_millis(at_ms));
            timings.pace()
        };
        assert_eq!(after(0, 100), Pace::Trivial);
        assert!((5..200).step_by(5).all(|at| after(at, 5000) == Pace::Trivial));
        assert_eq!(after(200, 5000), Pace::Slow);
        assert_eq!(after(201, 1000), Pace::Quick);
    }
}
