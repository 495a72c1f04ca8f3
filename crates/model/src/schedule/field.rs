//! One field of a cron expression, read as Fission's cron library (robfig/cron 3) reads it.

use std::collections::BTreeSet;

use crate::error::quoted;

pub struct Field {
    name: &'static str,
    min: u32,
    max: u32,
    /// Names for the values, from `min` up.
    names: &'static [&'static str],
}

pub const SECOND: Field = Field { name: "second", min: 0, max: 59, names: &[] };
pub const MINUTE: Field = Field { name: "minute", min: 0, max: 59, names: &[] };
pub const HOUR: Field = Field { name: "hour", min: 0, max: 23, names: &[] };
pub const DAY: Field = Field { name: "day of month", min: 1, max: 31, names: &[] };
pub const MONTH: Field = Field {
    name: "month",
    min: 1,
    max: 12,
    names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
pub const WEEKDAY: Field =
    Field { name: "day of week", min: 0, max: 6, names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] };

/// Standard cron's other name for Sunday, which robfig refuses.
const SUNDAY_7: u32 = 7;

#[derive(Default)]
pub struct Values {
    pub set: BTreeSet<u32>,
    /// It was `*` or `?`. That differs from listing every value when the two day fields are combined.
    pub unrestricted: bool,
    /// It was written with [`SUNDAY_7`].
    pub uses_sunday_7: bool,
}

impl Values {
    /// As a list, with `shift` added to each.
    pub fn list(&self, shift: u32) -> String {
        self.set.iter().map(|value| (value + shift).to_string()).collect::<Vec<_>>().join(",")
    }
}

impl Field {
    pub fn parse(&self, text: &str) -> Result<Values, String> {
        let mut values = Values::default();
        for item in text.split(',') {
            self.add(item, &mut values).map_err(|reason| format!("in the {} field, {reason}", self.name))?;
        }
        Ok(values)
    }

    fn add(&self, item: &str, values: &mut Values) -> Result<(), String> {
        let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
        let is_star = matches!(range, "*" | "?");
        let (first, last) = match range.split_once('-') {
            _ if is_star => (self.min, self.max),
            Some((first, last)) if !first.is_empty() => (self.value(first)?, self.value(last)?),
            _ => self.value(range).map(|first| (first, if step.is_some() { self.max.max(first) } else { first }))?,
        };
        if first > last {
            return Err(format!("the range {} runs backwards", quoted(range)));
        }
        let step = step.map_or(Ok(1), |step| {
            let positive = number(step).filter(|step| *step > 0);
            positive.ok_or_else(|| format!("the step {} is not a positive number", quoted(step)))
        })?;
        let wrapped = |value| if value > self.max { self.min } else { value };
        values.set.extend((first..=last).step_by(step as usize).map(wrapped));
        values.unrestricted |= is_star && step == 1;
        values.uses_sunday_7 |= last > self.max;
        Ok(())
    }

    fn value(&self, text: &str) -> Result<u32, String> {
        let max = if self.name == WEEKDAY.name { SUNDAY_7 } else { self.max };
        let named = self.names.iter().zip(self.min..).find(|(word, _)| word.eq_ignore_ascii_case(text));
        let value = named.map(|(_, value)| value).or_else(|| number(text));
        value.filter(|value| (self.min..=max).contains(value)).ok_or_else(|| {
            let or_name = self.names.first().map(|word| format!(" or a name such as {word}")).unwrap_or_default();
            format!("{} is not a number from {} to {max}{or_name}", quoted(text), self.min)
        })
    }
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
