//! The event of a job or a schedule.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::cli::input;

/// JSON as it was written, so that long numbers keep their digits.
#[derive(Clone, Serialize, Deserialize)]
pub struct Event(pub Box<RawValue>);

impl Event {
    /// From an argument, which may name a file.
    pub fn read(argument: &str) -> Result<Self> {
        let text = input::decode(&input::text_or_file(argument)?).context("cannot read the event")?;
        serde_json::from_str(&text).context(r#"the event is not JSON such as '{"id": 7}'"#)
    }
}

/// Whatever the spaces, and the order of the keys.
impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        let parsed = |event: &Self| serde_json::from_str::<Value>(event.0.get()).map_err(|_| event.0.get().to_owned());
        parsed(self) == parsed(other)
    }
}
