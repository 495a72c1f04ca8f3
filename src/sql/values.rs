//! How values go into a statement, and come back out of a row.

use chrono::{DateTime, Utc};
use serde::{Serialize, de::DeserializeOwned};

use crate::auth::Tenant;
use crate::error::{Error, Result};

/// The value of one `$N`.
pub enum Arg {
    Text(String),
    Bytes(Vec<u8>),
    Number(Option<i64>),
}

/// The values of `$1`, `$2`…
macro_rules! args {
    ($($value:expr),* $(,)?) => { vec![$($crate::sql::Arg::from($value)),*] };
}
pub(crate) use args;

macro_rules! arg_from {
    ($($value:ident: $type:ty => $arg:expr,)*) => {
        $(impl From<$type> for Arg {
            fn from($value: $type) -> Self {
                $arg
            }
        })*
    };
}

arg_from! {
    text: String => Self::Text(text),
    // PostgreSQL refuses a NUL, which no stored name has.
    text: &str => Self::Text(text.replace('\0', "\u{fffd}")),
    bytes: &[u8] => Self::Bytes(bytes.into()),
    tenant: &Tenant => tenant.namespace().into(),
    id: uuid::Uuid => Self::Text(id.to_string()),
    flag: bool => Self::Number(Some(flag.into())),
    number: u32 => Self::Number(Some(number.into())),
    number: i64 => Self::Number(Some(number)),
    number: u64 => Self::Number(Some(number.try_into().unwrap_or(i64::MAX))),
    time: DateTime<Utc> => Some(time).into(),
    time: Option<DateTime<Utc>> => Self::Number(time.map(|time| time.timestamp_micros())),
}

/// SQLite's time to bind a statement's values grows with the square of their number.
pub const ROWS_PER_STATEMENT: usize = 20;

/// `($1, $2), ($3, $4)`, for an insert of several rows.
pub fn placeholders(rows: usize, columns: usize) -> String {
    let row = |row| (1..=columns).map(|column| format!("${}", row * columns + column)).collect::<Vec<_>>().join(", ");
    (0..rows).map(|index| format!("({})", row(index))).collect::<Vec<_>>().join(", ")
}

/// Times are stored as microseconds since 1970.
pub fn time(micros: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(micros).unwrap_or_default()
}

/// What no query looks into is stored as JSON, in a column named `data`.
pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

pub fn from_json<T: DeserializeOwned>((data,): (String,)) -> Result<T> {
    serde_json::from_str(&data).map_err(Error::internal)
}
