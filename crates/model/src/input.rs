//! Fields as people send them, for `#[serde(default, deserialize_with = …)]`. A form has only text, and front ends send
//! `""` or `null` for what was left blank: both mean that the field is absent.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

use chrono::{DateTime, Utc};
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error as _};
use serde_json::Value;

use crate::Method;
use crate::error::{Detail, Error, Result, quoted};

pub fn required<T>(field: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(format!("{field} is required")).of_field(field))
}

/// `unit` follows the range in the message, so it begins with a space.
pub fn within(field: &'static str, value: Option<u32>, range: RangeInclusive<u32>, unit: &str) -> Result<()> {
    let Some(value) = value.filter(|value| !range.contains(value)) else { return Ok(()) };
    let (least, most) = range.into_inner();
    let message = format!("{field} must be from {least} to {most}{unit}, not {value}");
    Err(Error::invalid(message).with(Detail::Range(field, least, most)))
}

/// An RFC 3339 time.
pub fn time(field: &str, text: Option<&str>) -> Result<Option<DateTime<Utc>>> {
    let invalid = |text| format!("{field} must be a time such as 2027-01-31T09:00:00Z, not {}", quoted(text));
    let parse = |text| DateTime::parse_from_rfc3339(text).map_err(|_| Error::invalid(invalid(text)).of_field(field));
    Ok(text.map(parse).transpose()?.map(|time| time.to_utc()))
}

/// Whether the field was sent at all, even as `null`.
pub fn is_sent<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    serde::de::IgnoredAny::deserialize(input).map(|_| true)
}

/// Text, trimmed and parsed.
pub fn text<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(input)?;
    text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::parse).transpose().map_err(D::Error::custom)
}

/// As [`text`], but blank is `Some(None)`: it clears the setting.
pub fn clearable<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Option<Option<T>>, D::Error> {
    text(input).map(Some)
}

/// As [`text`], for a field to which the empty string is a value.
pub fn text_or_empty<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Option<T>, D::Error> {
    Option::<String>::deserialize(input)?.map(|text| text.trim().parse()).transpose().map_err(D::Error::custom)
}

/// A whole number, perhaps in a string. Zero is absent too.
pub fn positive<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    Ok(whole(input)?.filter(|number| *number > 0))
}

/// A whole number, perhaps in a string.
pub fn whole<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    let number = match present(input)? {
        None => return Ok(None),
        Some(Value::String(text)) => text.trim().parse().ok(),
        Some(other) => other.as_f64(),
    };
    match number {
        Some(number) if number >= 0.0 && number.fract() == 0.0 => Ok(Some(number as u32)),
        _ => Err(D::Error::custom("expected a whole number that is not negative")),
    }
}

/// A whole number from 0 to 100.
pub fn percent<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u32>, D::Error> {
    match whole(input) {
        Ok(number @ (None | Some(..=100))) => Ok(number),
        _ => Err(D::Error::custom("expected a percent: a whole number from 0 to 100")),
    }
}

pub fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    let word = |value: Value| value.as_str().map(|text| text.trim().to_ascii_lowercase());
    match present(input)? {
        None => Ok(None),
        Some(Value::Bool(on)) => Ok(Some(on)),
        Some(other) => match word(other).as_deref() {
            Some("true" | "on" | "yes" | "1") => Ok(Some(true)),
            Some("false" | "off" | "no" | "0") => Ok(Some(false)),
            _ => Err(D::Error::custom("expected true or false")),
        },
    }
}

/// An array, or comma-separated text.
pub fn methods<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<Method>>, D::Error> {
    let lists = match present(input)? {
        Some(Value::String(text)) if !text.trim_start().starts_with('[') => vec![text],
        Some(other) => from_json(other)?,
        None => Vec::new(),
    };
    let mut methods = Vec::new();
    for word in lists.iter().flat_map(|list| list.split(',')).filter(|word| !word.trim().is_empty()) {
        let method = word.parse().map_err(D::Error::custom)?;
        if !methods.contains(&method) {
            methods.push(method);
        }
    }
    Ok(Some(methods).filter(|methods| !methods.is_empty()))
}

/// JSON, which a form sends as text.
pub fn json<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<Option<T>, D::Error> {
    present(input)?.map_or(Ok(None), from_json)
}

fn from_json<T: DeserializeOwned, E: serde::de::Error>(value: Value) -> Result<T, E> {
    match value {
        Value::String(text) => serde_json::from_str(&text),
        other => serde_json::from_value(other),
    }
    .map_err(E::custom)
}

fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Value>, D::Error> {
    Ok(Option::<Value>::deserialize(input)?.filter(|value| value.as_str().is_none_or(|text| !text.trim().is_empty())))
}
