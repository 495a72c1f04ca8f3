//! Nothing sent is silently ignored: a field or a query parameter that a request does not know is refused by name.
//!
//! The names come from what the OpenAPI document is made of, so a route accepts what it documents.

use actix_web::HttpRequest;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use utoipa::PartialSchema;
use utoipa::openapi::{Object, RefOr, Schema};

use super::{AppState, route_table};
use crate::error::{Error, Result, quoted};

/// What people send, and the name that they are after, where spelling does not lead from one to the other.
const SYNONYMS: [(&str, &[&str]); 9] = [
    ("private", &["public"]),
    ("payload", &["event"]),
    ("timezone", &["cron", "schedule"]),
    ("schedule", &["cron"]),
    ("cron", &["schedule"]),
    ("runtime", &["language"]),
    ("handler", &["entrypoint"]),
    ("from", &["since"]),
    ("offset", &["before"]),
];

/// The fields of a JSON body or a form. Those that its schema does not list are unknown.
pub trait Fields: DeserializeOwned + PartialSchema {
    /// The fields of the model that these set. They may be sent back, and those that cannot be set change nothing.
    fn model() -> Vec<String> {
        Vec::new()
    }
}

pub fn names<T: PartialSchema>() -> Vec<String> {
    as_object(&T::schema()).map(|object| object.properties.into_keys().collect()).unwrap_or_default()
}

/// A struct's schema as one object: with a flattened field, it is generated as an `allOf`.
pub fn as_object(schema: &RefOr<Schema>) -> Option<Object> {
    match schema {
        RefOr::T(Schema::Object(object)) => Some(object.clone()),
        RefOr::T(Schema::AllOf(parts)) => {
            let mut merged = Object::new();
            merged.description = parts.description.clone();
            for part in &parts.items {
                let part = as_object(part)?;
                merged.properties.extend(part.properties);
                merged.required.extend(part.required);
            }
            Some(merged)
        }
        _ => None,
    }
}

pub fn parse<T: Fields>(request: &HttpRequest, object: Map<String, Value>) -> Result<T> {
    let known = names::<T>();
    let unknown: Vec<_> = object.keys().filter(|name| !known.contains(name)).cloned().collect();
    let fields = serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| {
        // serde repeats the offending value, which may be long.
        let message = if error.path().iter().next().is_some() { error.to_string() } else { error.inner().to_string() };
        let refusal = Error::invalid(&message[..message.floor_char_boundary(400)]);
        // The path of a flattened field is only in the message, which begins with it.
        let path_start = message.split([':', '.', '[']).next();
        match known.iter().find(|field| Some(field.as_str()) == path_start) {
            Some(field) => refusal.of_field(field),
            None => refusal,
        }
    })?;
    if !unknown.is_empty() {
        let model = T::model();
        refuse_unknown(request, "field", unknown.iter().filter(|name| !model.contains(name)), &known)?;
    }
    Ok(fields)
}

pub fn check_query(request: &HttpRequest) -> Result<()> {
    let sent = url::form_urlencoded::parse(request.query_string().as_bytes());
    let sent: Vec<_> = sent.map(|(name, _)| name.into_owned()).collect();
    let Some(endpoint) = (!sent.is_empty()).then(|| route_table::endpoint(request)).flatten() else { return Ok(()) };
    match &endpoint.query {
        Some(known) => {
            refuse_unknown(request, "query parameter", sent.iter().filter(|name| !known.contains(name)), known)
        }
        None => Ok(()),
    }
}

pub fn refuse_unknown<'a>(
    request: &HttpRequest,
    noun: &str,
    mut unknown: impl Iterator<Item = &'a String>,
    known: &[String],
) -> Result<()> {
    let Some(name) = unknown.find(|name| !is_ignored(request, name)) else { return Ok(()) };
    let advice = match nearest(name, known) {
        Some(nearest) => {
            format!("the nearest known one is {}. This request takes {}", quoted(nearest), known.join(", "))
        }
        None => "this request takes none".into(),
    };
    Err(Error::invalid(format!("unknown {noun} {}; {advice}", quoted(name))))
}

fn is_ignored(request: &HttpRequest, name: &str) -> bool {
    AppState::of(request).settings.ignore_fields.iter().any(|ignored| ignored.trim() == name)
}

fn nearest<'a>(name: &str, known: &'a [String]) -> Option<&'a String> {
    // The name may be megabytes long.
    let name = name[..name.floor_char_boundary(64)].to_lowercase();
    let mut synonyms = SYNONYMS.iter().filter(|(sent, _)| *sent == name).flat_map(|(_, meant)| *meant);
    let likeness = |known: &String| strsim::jaro_winkler(&name, &known.to_lowercase());
    synonyms
        .find_map(|meant| known.iter().find(|known| known == meant))
        .or_else(|| known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))))
}
