//! The three forms of a token, and a JWT's unverified claims.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api_key::is_key;
use crate::error::{Error, Result};

const MIN_CHARACTERS: usize = 6;
const MAX_BYTES: usize = 16 << 10;
/// A token is used the moment that it is issued, and the issuer's clock may be ahead of ours.
const CLOCK_SKEW_SECONDS: f64 = 60.0;

pub enum Token<'a> {
    Demo(&'a str),
    Jwt(&'a str),
    Key(&'a str),
}

impl<'a> Token<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let text = text.trim();
        if text.len() > MAX_BYTES {
            Err(Error::unauthorized(format!("the token is too long: {MAX_BYTES} bytes at most")))
        } else if text.chars().take(MIN_CHARACTERS).count() < MIN_CHARACTERS {
            Err(Error::unauthorized(format!("the token is too short: it needs {MIN_CHARACTERS} characters or more")))
        } else if text.starts_with("eyJ") || parts(text).is_some() {
            Ok(Self::Jwt(text))
        } else if is_key(text) {
            Ok(Self::Key(text))
        } else {
            Ok(Self::Demo(text))
        }
    }
}

fn parts(text: &str) -> Option<[&str; 3]> {
    let (header, rest) = text.split_once('.')?;
    let (claims, signature) = rest.split_once('.')?;
    let parts = [header, claims, signature];
    let is_base64url = |part: &&str| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    parts.iter().all(is_base64url).then_some(parts)
}

fn json<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
}

#[derive(serde::Deserialize)]
pub struct Claims {
    #[serde(default)]
    pub sub: String,
    #[serde(default)]
    pub email: Value,
    #[serde(default)]
    pub iss: Value,
    #[serde(default)]
    aud: Value,
    exp: Option<f64>,
    nbf: Option<f64>,
}

impl Claims {
    /// The claims of any JWT, even one that has expired.
    pub fn decode(jwt: &str) -> Option<Self> {
        json(parts(jwt)?[1])
    }

    /// Refuses what no checker should accept. The claims are not to be trusted until one has.
    pub fn unchecked(jwt: &str) -> Result<Self> {
        let malformed = || {
            Error::unauthorized(
                "the token is not a well-formed JWT (a demo login may not start with eyJ, or be three words joined by dots)",
            )
        };
        let [header, claims, signature] = parts(jwt).ok_or_else(malformed)?;
        let (header, claims): (Value, Self) = json(header).zip(json(claims)).ok_or_else(malformed)?;
        if signature.is_empty() || header["alg"].as_str().is_none_or(|alg| alg.eq_ignore_ascii_case("none")) {
            Err(Error::unauthorized("the JWT is not signed"))
        } else if claims.sub.is_empty() {
            Err(Error::unauthorized("the JWT has no sub claim"))
        } else if claims.nbf.is_some_and(|nbf| nbf > now() + CLOCK_SKEW_SECONDS) {
            Err(Error::unauthorized("the JWT is not valid yet"))
        } else {
            claims.time_left().map(|_| claims)
        }
    }

    pub fn time_left(&self) -> Result<Duration> {
        match self.exp.map(|exp| exp - now()) {
            Some(left) if left <= 0.0 => Err(Error::unauthorized("the JWT has expired; get a new one")),
            left => Ok(left.and_then(|left| Duration::try_from_secs_f64(left).ok()).unwrap_or(Duration::MAX)),
        }
    }

    pub fn expires_at(&self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp(self.exp? as i64, 0)
    }

    pub fn is_for(&self, audience: &str) -> bool {
        self.aud == audience || self.aud.as_array().is_some_and(|all| all.iter().any(|one| one == audience))
    }
}

fn now() -> f64 {
    Utc::now().timestamp_millis() as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_decides_the_kind() {
        for jwt in ["aaa.b-b.c_c", "eyJanything at all", "abc.def.", " first.middle.last "] {
            assert!(matches!(Token::parse(jwt), Ok(Token::Jwt(_))), "{jwt}");
        }
        for login in ["dev-user-1", "first.last@example.com", "a.b.c.d", "abc.def", "привет"] {
            assert!(matches!(Token::parse(login), Ok(Token::Demo(_))), "{login}");
        }
        for refused in ["", "12345", "  123  ", "пять5", &"x".repeat(MAX_BYTES + 1)] {
            assert!(Token::parse(refused).is_err(), "{refused}");
        }
    }
}
