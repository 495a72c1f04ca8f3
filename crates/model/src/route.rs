//! A route: the pattern of the paths that reach a function.

use std::{borrow::Cow, str::FromStr};

use percent_encoding::percent_decode_str;

use crate::error::{Error, quoted};
use crate::name::is_identifier;

const MAX_LENGTH: usize = 256;
/// With room for a tenant's prefix.
const MAX_STEM: usize = MAX_LENGTH + 32;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Literal(String),
    Parameter(String),
    Rest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    text: String,
    segments: Vec<Segment>,
}

/// What a route matched in a path.
#[derive(Debug, Default, PartialEq)]
pub struct Captures {
    /// Decoded; `*` is a wildcard's remainder.
    pub params: Vec<(String, String)>,
    /// The path below the route, as it was sent.
    pub below: String,
}

impl Captures {
    /// For a path on a function's own host name. A route with parameters matches as it does under `/fn`, without the
    /// prefix. Any other path is the function's whole, and is the `*` of a route that has one.
    pub fn on_host<'a>(routes: impl Iterator<Item = &'a Route>, prefix: &str, path: &str) -> Self {
        let mut params = Vec::new();
        for route in routes {
            if route.segments.iter().any(|segment| matches!(segment, Segment::Parameter(_)))
                && let Some(captures) = route.captures(&format!("/{prefix}{path}"))
            {
                return captures;
            }
            if route.segments.last() == Some(&Segment::Rest) {
                params = vec![("*".into(), decode(path.strip_prefix('/').unwrap_or(path)).into())];
            }
        }
        Self { params, below: if path.is_empty() { "/" } else { path }.into() }
    }
}

impl Route {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The same route with the tenant's prefix in front, never twice.
    pub fn under(&self, prefix: &str) -> Self {
        if matches!(self.segments.first(), Some(Segment::Literal(first)) if first == prefix) {
            return self.clone();
        }
        let segments = std::iter::once(Segment::Literal(prefix.into())).chain(self.segments.iter().cloned()).collect();
        Self { text: format!("/{prefix}{}", self.text.trim_end_matches('/')), segments }
    }

    /// The same route with every path below it.
    pub fn with_paths_below(&self) -> Self {
        if self.segments.last() == Some(&Segment::Rest) {
            return self.clone();
        }
        let segments = self.segments.iter().cloned().chain([Segment::Rest]).collect();
        Self { text: format!("{}/*", self.text.trim_end_matches('/')), segments }
    }

    /// Whether the two match exactly the same paths.
    pub fn same_paths(&self, other: &Self) -> bool {
        self.segments.len() == other.segments.len()
            && self
                .segments
                .iter()
                .zip(&other.segments)
                .all(|pair| matches!(pair, (Segment::Parameter(_), Segment::Parameter(_))) || pair.0 == pair.1)
    }

    /// Its start, up to the first parameter or `*`. Routes with the same paths have the same stem.
    pub fn stem(&self) -> String {
        let literal =
            |segment: &Segment| if let Segment::Literal(text) = segment { Some(format!("/{text}")) } else { None };
        self.segments.iter().map_while(literal).collect()
    }

    /// Gives `visit` each stem that a route for this percent-encoded path can have, the longest first, until it answers.
    pub fn find_by_stem<T>(path: &str, visit: impl FnMut(&str) -> Option<T>) -> Option<T> {
        let path = decode(path);
        let ends = std::iter::once(path.len()).chain(path.rmatch_indices('/').map(|(end, _)| end));
        ends.filter(|end| (1..=MAX_STEM).contains(end)).map(|end| &path[..end]).find_map(visit)
    }

    /// Of two routes that match a path, the one with the lower rank wins.
    pub fn rank(&self) -> Vec<u8> {
        let rank = |segment: &Segment| match segment {
            Segment::Literal(_) => 0,
            Segment::Parameter(_) => 1,
            Segment::Rest => 2,
        };
        self.segments.iter().map(rank).collect()
    }

    /// Matches a percent-encoded path. A final `/` makes no difference.
    pub fn captures(&self, mut path: &str) -> Option<Captures> {
        let mut params = Vec::new();
        for segment in &self.segments {
            if *segment == Segment::Rest {
                let below = path.strip_prefix('/').unwrap_or(path);
                params.push(("*".into(), decode(below).into()));
                return Some(Captures { params, below: format!("/{below}") });
            }
            let tail = path.strip_prefix('/')?;
            let (part, rest) = tail.split_at(tail.find('/').unwrap_or(tail.len()));
            match segment {
                Segment::Literal(literal) if *literal == decode(part) => {}
                Segment::Parameter(name) if !part.is_empty() => params.push((name.clone(), decode(part).into())),
                _ => return None,
            }
            path = rest;
        }
        matches!(path, "" | "/").then(|| Captures { params, below: "/".into() })
    }
}

fn decode(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

impl FromStr for Route {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        let refuse = |reason: &str| Error::invalid(format!("the route {} {reason}", quoted(given)));
        let text = rooted(given).map_err(|reason| refuse(&reason))?;
        let mut segments = Vec::new();
        for part in text[1..].split_terminator('/') {
            let segment = parse_segment(part).map_err(|reason| refuse(&reason))?;
            if segments.last() == Some(&Segment::Rest) || (segment == Segment::Rest && text.ends_with('/')) {
                return Err(refuse("may have * only at its end"));
            }
            if matches!(segment, Segment::Parameter(_)) && segments.contains(&segment) {
                return Err(refuse(&format!("has the parameter {part} twice")));
            }
            segments.push(segment);
        }
        Ok(Self { text, segments })
    }
}

/// Adds the leading `/` if it is missing.
pub(super) fn rooted(given: &str) -> Result<String, String> {
    if given.len() > MAX_LENGTH {
        return Err(format!("is longer than {MAX_LENGTH} bytes"));
    }
    Ok(format!("/{}", given.strip_prefix('/').unwrap_or(given)))
}

fn parse_segment(part: &str) -> Result<Segment, String> {
    if part == "*" {
        return Ok(Segment::Rest);
    }
    let Some(name) = part.strip_prefix('{').and_then(|part| part.strip_suffix('}')) else {
        return check_literal(part).map(|()| Segment::Literal(part.into()));
    };
    if is_identifier(name) {
        Ok(Segment::Parameter(name.into()))
    } else {
        Err("has a parameter that is not a plain name such as {id}; {name:regexp} is not supported".into())
    }
}

pub(super) fn check_literal(part: &str) -> Result<(), String> {
    if matches!(part, "" | "." | "..") {
        return Err("has an empty, \".\" or \"..\" segment".into());
    }
    match part.chars().find(|c| !c.is_alphanumeric() && !"-._~@:+,=".contains(*c)) {
        Some(bad) => Err(format!("may not have the character {bad:?} there")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn route(text: &str) -> Route {
        text.parse().unwrap()
    }

    #[test]
    fn routes_that_could_escape_are_refused() {
        for bad in [
            "/{",
            "/a/{x:(}",
            "/{x:a)|(.*}",
            "/a/../b",
            "//a",
            "/a/*/b",
            "/*/",
            "/a*",
            "/a?b",
            "/a%2fb",
            "/{a}/{a}",
            "/a b",
        ] {
            assert!(bad.parse::<Route>().is_err(), "{bad}");
        }
    }

    #[test]
    fn the_prefix_goes_in_front_once() {
        for (given, full) in
            [("hello", "/abc/hello"), ("/abc/hello", "/abc/hello"), ("/abcd", "/abc/abcd"), ("/", "/abc")]
        {
            assert_eq!(route(given).under("abc"), route(full));
        }
    }

    #[test]
    fn parameters_and_wildcards_capture() {
        let found = route("/a/{id}/*").captures("/a/x%20y/b/c%2F").unwrap();
        assert_eq!(found.params, [("id".into(), "x y".into()), ("*".into(), "b/c/".into())]);
        assert_eq!(found.below, "/b/c%2F");
        assert!(route("/a/*").captures("/a").is_some() && route("/a").captures("/a/").is_some());
        for miss in ["/ab", "/a/b", "/a//", "/"] {
            assert_eq!(route("/a").captures(miss), None, "{miss}");
        }
        assert_eq!(route("/a/{id}").captures("/a/"), None);
    }

    #[test]
    fn the_most_specific_route_ranks_first() {
        let ranks = ["/a/b", "/a/{x}", "/a/*", "/{x}/b", "/*"].map(|text| route(text).rank());
        assert!(ranks.is_sorted_by(|a, b| a < b));
        assert!(route("/a/{x}").same_paths(&route("/a/{y}/")) && !route("/a/{x}").same_paths(&route("/a/x")));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_matching_route_is_found_by_its_stem(text in r"(/(a|я|\{a\}|\*)){0,3}", path in "(/(a|%61|я|%D1%8F|%2F|)){0,4}") {
            let path = format!("/p{path}");
            if let Some(route) = text.parse::<Route>().ok().map(|route| route.under("p")).filter(|route| route.captures(&path).is_some()) {
                prop_assert_eq!(Route::find_by_stem(&path, |stem| (stem == route.stem()).then_some(())), Some(()));
            }
        }

        #[test]
        fn no_route_matches_a_path_of_another_prefix(text in r"(/(a|p|q|\{a\}|\{a:.*\}|\*|\.\.|я|))+", path in "(/(a|p|q|%2F|%|я|))*") {
            if let Ok(route) = text.parse::<Route>() {
                let full = route.under("p");
                prop_assert_eq!(full.captures(&format!("/q{path}")), None);
                prop_assert_eq!(&full.as_str().parse::<Route>().unwrap(), &full);
            }
        }
    }
}
