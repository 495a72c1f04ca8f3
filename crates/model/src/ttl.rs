//! How long a function lives.

use std::{fmt, str::FromStr, sync::LazyLock, time::Duration};

use chrono::{DateTime, Utc};
use regex::Regex;

use crate::error::{Error, quoted};

pub(crate) const TEN_YEARS: Duration = Duration::from_secs(3653 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ttl(Duration);

impl Ttl {
    pub fn ends(self, start: DateTime<Utc>) -> DateTime<Utc> {
        start + self.0
    }
}

impl fmt::Display for Ttl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}m", self.0.as_secs() / 60)
    }
}

impl FromStr for Ttl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // humantime accepts more than the API does, such as seconds and fractions.
        static FORMAT: LazyLock<Regex> = LazyLock::new(|| Regex::new("^([0-9]+[mhd])+$").expect("a valid pattern"));
        let reason = match humantime::parse_duration(text) {
            _ if !FORMAT.is_match(text) => "must be a positive whole number and m, h or d, such as 15m, 12h or 2d",
            Ok(Duration::ZERO) => "must be more than zero",
            Ok(duration) if duration <= TEN_YEARS => return Ok(Self(duration)),
            _ => "is more than ten years",
        };
        Err(Error::invalid(format!("the ttl {} {reason}", quoted(text))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn other_spellings_are_refused() {
        for bad in [
            "0d",
            "-1h",
            "99z",
            "abc",
            "30s",
            "15",
            "1.5h",
            "1h 30m",
            "1M",
            "1w",
            "3654d",
            "99999999999999999999d",
            "٣m",
        ] {
            assert!(bad.parse::<Ttl>().is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_parts_add_up(days in 0..3600_u64, hours in 0..99_u64, minutes in 1..999_u64) {
            let seconds = ((days * 24 + hours) * 60 + minutes) * 60;
            prop_assert_eq!(format!("{days}d{hours}h{minutes}m").parse::<Ttl>().unwrap(), Ttl(Duration::from_secs(seconds)));
        }
    }
}
