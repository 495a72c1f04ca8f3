//! Errors that only HTTP has.

use crate::error::{Code, Detail, Error};

pub fn wrong_method(method: &str, allow: &[impl std::borrow::Borrow<str>]) -> Error {
    let allow = allow.join(", ");
    Error::new(Code::MethodNotAllowed, format!("the method {method} is not allowed here; use {allow}"))
        .with(Detail::Allow(allow))
}
