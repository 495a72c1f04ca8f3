//! The one list of a function's settings, and their defaults.
//!
//! Both APIs, the command line and export embed these two structs, so a field that is added here appears in all of
//! them. `translate/function_settings.rs` stores it. The fields' doc comments go into the OpenAPI document.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use utoipa::ToSchema;

use crate::error::{Detail, Error};
use crate::{EnvChanges, FunctionName, HandlerStyle, Language, Packaging, SecretChanges, Ttl, input};

/// Seconds.
pub const DEFAULT_TIMEOUT: u32 = 60;
/// Seconds, for a function that `/v1` creates.
pub const V1_DEFAULT_TIMEOUT: u32 = 30;
pub const DEFAULT_MEMORY_MB: u32 = 256;
pub const MAX_CONCURRENCY: u32 = 1000;

/// The settings as they are read. The variables are not among them, since they are stored in a Secret.
///
/// A field that older exports lack needs `#[serde(default)]`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FunctionSettings {
    pub description: String,
    /// Where its code comes from, as `fission-console deploy` records it; else empty.
    #[serde(default)]
    #[schema(required)]
    pub project: String,
    pub entrypoint: String,
    pub handler_style: HandlerStyle,
    #[serde(default)]
    #[schema(required)]
    pub packaging: Packaging,
    /// How many calls one process takes at once.
    #[serde(default = "one")]
    #[schema(required)]
    pub concurrency: u32,
    pub timeout: u32,
    pub memory_mb: u32,
    /// Whether its route needs no token.
    pub public_route: bool,
    pub expires_at: Option<DateTime<Utc>>,
    /// The function that is started when a job or a schedule's call of this one finally fails; else empty.
    #[serde(default)]
    #[schema(required)]
    pub on_failure: String,
}

/// The settings as they are written. `None` leaves one as it is, or at its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FunctionChanges {
    /// Each API has its own field for this and `runtime`.
    #[serde(skip)]
    pub language: Option<Language>,
    #[serde(skip)]
    pub runtime: Option<String>,
    /// For a create: an Environment that someone else made, whose own server is to run the code.
    #[serde(skip)]
    pub environment: Option<String>,
    /// The style of code that names none and is no application, if not `fission`.
    #[serde(skip)]
    pub default_style: Option<HandlerStyle>,
    pub description: Option<String>,
    /// Where its code comes from, as `fission-console deploy` records it.
    pub project: Option<String>,
    /// Such as `main.handler`. In `/v1`, `handler.handle` by default; for Go, `Handle`.
    #[serde(default, deserialize_with = "input::text")]
    pub entrypoint: Option<String>,
    /// By default `app` if the first code is plainly an application; else `fission`, and in `/v1`, `event`.
    #[serde(default, deserialize_with = "input::text")]
    pub handler_style: Option<HandlerStyle>,
    /// `image` needs a server that has a registry. A change makes a new version.
    #[serde(default, deserialize_with = "input::text")]
    pub packaging: Option<Packaging>,
    /// How many calls one process takes at once, from 1 to 1,000: by default 256 for an `app`, else 1. PHP stays at 1.
    #[serde(default, deserialize_with = "input::whole")]
    pub concurrency: Option<u32>,
    /// `false` closes the route and disables the `http` triggers. `true` opens the route, unless a trigger is open already.
    #[serde(default, deserialize_with = "input::flag")]
    pub public: Option<bool>,
    /// Whether the route needs no token, whatever the triggers do.
    #[serde(default, deserialize_with = "input::flag")]
    pub public_route: Option<bool>,
    /// Seconds; 60 by default, and 30 in `/v1`.
    #[serde(default, deserialize_with = "input::positive")]
    pub timeout: Option<u32>,
    #[serde(default, deserialize_with = "input::positive")]
    pub memory_mb: Option<u32>,
    /// How long from now the function lives, such as `15m`, `12h` or `2d`. `null` removes it.
    #[serde(default, deserialize_with = "input::clearable", serialize_with = "serialize_ttl")]
    #[schema(value_type = Option<String>, pattern = "^([0-9]+[mhd])*$")]
    pub ttl: Option<Option<Ttl>>,
    /// Another function, which is started as a job when a job or a schedule's call of this one finally fails. `""`
    /// removes it.
    #[serde(default, deserialize_with = "name_or_empty")]
    pub on_failure: Option<String>,
    /// A PATCH sets these, removes those that are `null`, and keeps the rest. A PUT replaces all of them.
    #[serde(default, deserialize_with = "input::json")]
    #[schema(value_type = Option<BTreeMap<String, Option<String>>>)]
    pub env_vars: Option<EnvChanges>,
    /// Variables that cannot be read back. Every change sets these, removes those that are `null`, and keeps the rest.
    /// The list of names that a read gave changes nothing.
    #[serde(default, deserialize_with = "input::json")]
    #[schema(value_type = Option<BTreeMap<String, Option<String>>>)]
    pub secrets: Option<SecretChanges>,
    /// What is new in the version that this request makes, in at most 1,000 characters. The version shows it.
    #[serde(default, deserialize_with = "input::text")]
    pub message: Option<String>,
    /// The version that this request would activate becomes the candidate instead, with this share of the route's calls.
    /// Where it would activate none, this is the present candidate's new share.
    #[serde(default, deserialize_with = "input::percent")]
    #[schema(maximum = 100)]
    pub candidate_percent: Option<u32>,
    /// `false` lets new code take traffic without being loaded first. It is not stored.
    #[serde(default, deserialize_with = "input::flag")]
    pub check: Option<bool>,
    /// `true` makes a new version whose dependencies are resolved and installed afresh. It is not stored.
    #[serde(default, deserialize_with = "input::flag")]
    pub reinstall: Option<bool>,
}

impl FunctionSettings {
    /// The changes that turn `current` into these settings, except for two: `project` belongs with the code, and an
    /// expiry time has no exact TTL.
    pub fn changes_from(&self, current: &Self) -> FunctionChanges {
        fn changed<T: Clone + PartialEq>(wanted: &T, current: &T) -> Option<T> {
            (wanted != current).then(|| wanted.clone())
        }
        // No `..`, so that a new field does not compile until it is compared.
        let Self {
            description,
            entrypoint,
            handler_style,
            packaging,
            concurrency,
            timeout,
            memory_mb,
            public_route,
            on_failure,
            project: _,
            expires_at: _,
        } = self;
        FunctionChanges {
            description: changed(description, &current.description),
            entrypoint: changed(entrypoint, &current.entrypoint),
            handler_style: changed(handler_style, &current.handler_style),
            packaging: changed(packaging, &current.packaging),
            // Another style brings another default.
            concurrency: (*concurrency != current.concurrency
                || handler_style.is_app() != current.handler_style.is_app())
            .then_some(*concurrency),
            timeout: changed(timeout, &current.timeout),
            memory_mb: changed(memory_mb, &current.memory_mb),
            public_route: changed(public_route, &current.public_route),
            on_failure: changed(on_failure, &current.on_failure),
            ..FunctionChanges::default()
        }
    }
}

impl FunctionChanges {
    /// Fills in the defaults in which `/v1` differs. `timeout` is [`V1_DEFAULT_TIMEOUT`], within the server's limit.
    pub fn set_v1_defaults(&mut self, language: Language, timeout: u32) {
        self.entrypoint.get_or_insert_with(|| v1_default_entrypoint(language).into());
        self.default_style = Some(HandlerStyle::Event);
        self.timeout.get_or_insert(timeout);
    }

    /// Refuses a message that no version would show.
    pub fn check_message(&self, makes_version: bool) -> Result<(), Error> {
        if self.message.is_some() && !makes_version {
            return Err(Error::invalid(
                "message describes a new version, and this request makes none; send it with code",
            ));
        }
        Ok(())
    }

    /// Refuses a function that would handle its own failures.
    pub fn check_on_failure(&self, function: &str) -> Result<(), Error> {
        if self.on_failure.as_deref() == Some(function) {
            return Err(Error::invalid("on_failure must name another function, not this one").of_field("on_failure"));
        }
        Ok(())
    }

    /// Refuses a style or a concurrency that the language cannot have.
    pub fn check_for(&self, language: Option<Language>) -> Result<(), Error> {
        if let Some((style, language)) = self.handler_style.zip(language) {
            style.check_language(language)?;
        }
        input::within("concurrency", self.concurrency, 1..=MAX_CONCURRENCY, " calls")?;
        if self.concurrency > Some(1) && language == Some(Language::Php) {
            let message = "concurrency must be 1 for php: a PHP process runs one call at a time, and more processes start under load";
            return Err(Error::invalid(message).with(Detail::Range("concurrency", 1, 1)));
        }
        Ok(())
    }
}

pub fn v1_default_entrypoint(language: Language) -> &'static str {
    if language == Language::Go { "Handle" } else { "handler.handle" }
}

fn one() -> u32 {
    1
}

fn name_or_empty<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let name: Option<String> = input::text_or_empty(input)?;
    if let Some(name) = name.as_deref().filter(|name| !name.is_empty()) {
        name.parse::<FunctionName>().map_err(D::Error::custom)?;
    }
    Ok(name)
}

/// A removal is the empty string, since a form has no `null`.
fn serialize_ttl<S: Serializer>(ttl: &Option<Option<Ttl>>, serializer: S) -> Result<S::Ok, S::Error> {
    ttl.map(|ttl| ttl.map(|ttl| ttl.to_string()).unwrap_or_default()).serialize(serializer)
}
