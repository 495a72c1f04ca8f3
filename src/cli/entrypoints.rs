//! The ways in which a project's code may be called, for `deploy` and `lint` to choose from.

use crate::code::{Bundle, entrypoint};
use crate::model::{HandlerStyle, Language};

#[derive(Clone, PartialEq)]
pub struct Candidate {
    pub entrypoint: String,
    pub style: HandlerStyle,
}

/// Likeliest first; never empty. `named` and `style` are the flags, and `deployed` is what the function has now.
pub fn candidates(
    language: Language,
    files: &Bundle,
    named: Option<&str>,
    style: Option<HandlerStyle>,
    deployed: Option<Candidate>,
) -> Vec<Candidate> {
    let app = |entrypoint| Candidate { entrypoint, style: HandlerStyle::App };
    let current = style.or(deployed.as_ref().map(|deployed| deployed.style)).unwrap_or_default();
    // A PHP script that was deployed as a handler looks like any front controller.
    let has_become_app = |entrypoint: &str| {
        style.is_none()
            && (deployed.is_none() || language != Language::Php)
            && entrypoint::names_application(language, entrypoint, files)
    };
    let by_name = |entrypoint: &str, otherwise| {
        let is_new = style.is_none() && deployed.is_none() && HandlerStyle::Lambda.check_language(language).is_ok();
        let is_lambdas = entrypoint.rsplit(['.', ':']).next() == Some(entrypoint::LAMBDA_HANDLER);
        if is_new && is_lambdas { HandlerStyle::Lambda } else { otherwise }
    };
    let as_current = |entrypoint: &str| {
        let style = if has_become_app(entrypoint) { HandlerStyle::App } else { by_name(entrypoint, current) };
        Candidate { entrypoint: entrypoint.into(), style }
    };
    if let Some(entrypoint) = named {
        return vec![as_current(entrypoint)];
    }

    let earlier = deployed.as_ref().map(|deployed| deployed.entrypoint.as_str()).filter(|text| !text.is_empty());
    let was_app = deployed.as_ref().is_some_and(|deployed| deployed.style.is_app());
    // A function with no code yet has only a default.
    let is_placeholder =
        |text: &&str| was_app && language != Language::Go && entrypoint::is_default_entrypoint(language, text);
    let kept = earlier.filter(|text| was_app == current.is_app() && !is_placeholder(text)).map(as_current);
    let earlier = earlier.unwrap_or(entrypoint::default_entrypoint(language));
    let handler = |style| {
        let entrypoint = if was_app {
            entrypoint::guess_handler(language, earlier, files)
        } else {
            entrypoint::guess(language, files)
        };
        Candidate { style: by_name(&entrypoint, style), entrypoint }
    };
    let guessed = match style.is_none().then(|| entrypoint::find_application(language, "", files)).flatten() {
        Some(found) => app(found),
        None if !current.is_app() => handler(current),
        None if style.is_none() && entrypoint::has_handler(language, files) => handler(HandlerStyle::default()),
        None => app(entrypoint::guess_application(language, earlier, files)),
    };
    let mut candidates: Vec<_> = kept.into_iter().chain([guessed]).collect();
    candidates.dedup();
    candidates
}
