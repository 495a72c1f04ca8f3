//! Keeps each tenant's cookies from the others' functions.
//!
//! Under `/fn/<prefix>` a cookie's `Path` is narrowed to that, so the browser sends it nowhere else. Other paths are
//! shared by tenants: there its name gets the tag `~<prefix>`, and only that tenant's functions get it back.

use actix_web::HttpRequest;

use super::{AppState, session_cookie};
use crate::auth::{Tenant, is_prefix};

const TAG_SEPARATOR: char = '~';

/// The cookie rules for one request to one tenant's function.
pub struct Cookies<'a> {
    request: &'a HttpRequest,
    prefix: &'a str,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    FunctionHost,
    OwnPath,
    /// A route that was called without its prefix, and starts with what may be another tenant's.
    OthersPath,
    SharedPath,
}

impl<'a> Cookies<'a> {
    pub fn of(request: &'a HttpRequest, tenant: &'a Tenant, is_function_host: bool) -> Self {
        let first_segment = request.path().strip_prefix("/fn/").and_then(|path| path.split('/').next());
        let place = match first_segment {
            _ if is_function_host => Place::FunctionHost,
            Some(segment) if segment == tenant.prefix() => Place::OwnPath,
            Some(segment) if is_prefix(segment) => Place::OthersPath,
            _ => Place::SharedPath,
        };
        Self { request, prefix: tenant.prefix(), place }
    }

    /// A `Cookie` header as the function gets it; `None` if nothing is left. Malformed cookies are kept verbatim.
    pub fn for_function(&self, line: &str) -> Option<String> {
        let mut kept = String::with_capacity(line.len() + 1);
        for cookie in line.split(';').filter(|cookie| !session_cookie::is_ours(cookie)) {
            let (name, value) = split_name(cookie);
            let name = match name.rsplit_once(TAG_SEPARATOR).filter(|(_, tag)| is_prefix(tag)) {
                _ if self.place == Place::FunctionHost => name,
                Some((name, tag)) if tag == self.prefix && self.is_tagged(name) => name,
                None if self.place != Place::OthersPath => name,
                _ => continue,
            };
            kept.extend([name, value, ";"]);
        }
        kept.pop().map(|_| kept.trim_start().into())
    }

    /// A function's `Set-Cookie` header as the caller gets it.
    pub fn for_caller(&self, line: &str) -> Option<String> {
        if session_cookie::is_ours(line) {
            return None;
        }
        let mut parts = line.split(';');
        let (name, value) = split_name(parts.next()?);
        let is_tagged = self.is_tagged(name);
        let mut cookie =
            if is_tagged { format!("{name}{TAG_SEPARATOR}{}{value}", self.prefix) } else { [name, value].concat() };

        let root = (self.place == Place::OwnPath && !is_tagged)
            .then(|| format!("{}/fn/{}", AppState::of(self.request).settings.base_path(), self.prefix));
        // A cookie with no usable `Path` belongs to the request's folder, which for `/fn/<prefix>` itself is `/fn`.
        if let Some(root) = root.as_ref().filter(|root| root.ends_with(self.request.path())) {
            cookie.extend(["; Path=", root]);
        }
        for attribute in parts {
            let (key, value) = attribute.split_once('=').unwrap_or((attribute, ""));
            match &root {
                _ if key.trim().eq_ignore_ascii_case("domain") => {}
                Some(root) if key.trim().eq_ignore_ascii_case("path") && !is_within(value.trim(), root) => {
                    cookie.extend(["; Path=", root]);
                }
                _ => cookie.extend([";", attribute]),
            }
        }
        Some(cookie)
    }

    fn is_tagged(&self, name: &str) -> bool {
        match self.place {
            Place::FunctionHost => false,
            // Browsers take such a cookie only with `Path=/`.
            Place::OwnPath => name.trim_start().get(..7).is_some_and(|start| start.eq_ignore_ascii_case("__Host-")),
            Place::OthersPath | Place::SharedPath => true,
        }
    }
}

/// `name =value` as `name` and ` =value`.
fn split_name(cookie: &str) -> (&str, &str) {
    cookie.split_at(cookie.split('=').next().unwrap_or_default().trim_end().len())
}

fn is_within(path: &str, root: &str) -> bool {
    path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
