//! Whether the interpreter's version is one that a manifest asks for.
//!
//! An image's version may be known only as `22` or `3.13`, so numbers are compared as far as both sides have them.

use std::cmp::Ordering;
use std::sync::LazyLock;

use fission_console_model::Language;
use fission_console_model::error::{Error, Result, quoted};
use regex::Regex;

/// The second half of `16 - 20` is an upper bound.
static BOUND: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)( - |[<>=!~^]*) *v?([0-9]+(?:\.[0-9]+)*)[\w.*]*").expect("it is fixed"));

/// Refuses a version that is too old. Only Python's own tools also refuse one that is too new, so only it is here.
pub fn check(language: Language, version: &str, place: &str, requirement: &str) -> Result<()> {
    let numbers = |text: &str| text.split('.').map_while(|number| number.parse().ok()).collect::<Vec<u32>>();
    let ours = numbers(version);
    let is_met = |bound: regex::Captures| {
        let wanted = numbers(&bound[2]);
        let order = ours.iter().zip(&wanted).map(|(a, b)| a.cmp(b)).find(|order| order.is_ne());
        let order = order.unwrap_or(Ordering::Equal);
        match (&bound[1], language == Language::Python) {
            ("<", true) => order.is_lt() || (order.is_eq() && wanted.iter().skip(ours.len()).any(|number| *number > 0)),
            ("<=", true) => order.is_le(),
            ("==", true) => order.is_eq(),
            ("~=", true) => {
                order.is_ge() && ours.iter().zip(&wanted[..wanted.len().saturating_sub(1)]).all(|(a, b)| a == b)
            }
            ("<" | "<=" | "!=" | " - ", _) => true,
            _ => order.is_ge(),
        }
    };
    let mut choices = requirement.split('|').filter(|choice| !choice.trim().is_empty()).peekable();
    if choices.peek().is_none() || choices.any(|choice| BOUND.captures_iter(choice).all(is_met)) {
        return Ok(());
    }
    let wanted = quoted(requirement);
    Err(Error::build_refused(format!("{place} needs {language} {wanted}, and this server has {version}")))
}
