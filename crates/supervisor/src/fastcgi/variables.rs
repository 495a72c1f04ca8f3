//! A call as CGI's variables, and those that only our PHP files read.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use fission_console_model::is_hop_by_hop;
use http::header::{self, HeaderValue};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use uuid::Uuid;

use super::records::{Request, TooLong};
use crate::message::{Call, as_text};
use crate::php_sessions::Sessions;

/// The size of each part of a long value.
const PART: usize = 60_000;
/// PHP holds several copies of a variable, so only a multipart body up to this size is also sent as one.
const MAX_COPIED_BODY: usize = 6 << 20;

/// What `LoadCheck.php` found. PHP forgets it after each request, so all of it goes with every call. These are the
/// parts that decide which other variables a call gets.
#[derive(Deserialize)]
pub struct Plan {
    kind: Kind,
    file: String,
    /// Whether the code is given a PSR-7 request.
    context: bool,
    env: BTreeMap<String, IgnoredAny>,
    #[serde(skip)]
    whole: Vec<u8>,
    #[serde(skip)]
    program: String,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Function,
    Script,
    App,
}

impl Plan {
    pub fn parse(json: &[u8], programs: &str) -> Option<Self> {
        Some(Self {
            whole: json.into(),
            program: format!("{programs}/serve.php"),
            ..serde_json::from_slice(json).ok()?
        })
    }

    /// `getenv` reads a request's variables first, so none may have the name of one of the function's own.
    fn put(&self, request: &mut Request, name: &str, parts: &[&[u8]]) -> Result<(), TooLong> {
        if self.env.contains_key(name) { Ok(()) } else { request.put(name, parts) }
    }
}

/// Where the caller sent the call.
#[derive(Serialize)]
struct Origin<'a> {
    scheme: &'a str,
    host: &'a str,
    port: u16,
}

/// What CGI's variables lose, for `Context.php`.
#[derive(Serialize)]
struct Details<'a> {
    #[serde(flatten)]
    origin: Origin<'a>,
    path: &'a str,
    headers: Vec<(&'a str, Cow<'a, str>)>,
    params: &'a [(String, String)],
}

pub fn put_load(request: &mut Request, programs: &str, length: usize) -> Result<(), TooLong> {
    request.put("SCRIPT_FILENAME", &[programs.as_bytes(), b"/load.php"])?;
    request.put("REQUEST_METHOD", &[b"POST"])?;
    request.put("CONTENT_LENGTH", &[length.to_string().as_bytes()])?;
    request.put("CONSOLE_CALL", &[b"-"])
}

pub fn put_call(request: &mut Request, plan: &Plan, sessions: Option<&Sessions>, call: &Call) -> Result<(), TooLong> {
    let header = |name| str::from_utf8(call.headers.get(name)?.as_bytes()).ok();
    request.put("SCRIPT_FILENAME", &[plan.program.as_bytes()])?;
    request.put("REQUEST_METHOD", &[call.method.as_bytes()])?;
    request.put("QUERY_STRING", &[call.query.as_bytes()])?;
    if !call.body.is_empty() || !matches!(&*call.method, "GET" | "HEAD") {
        request.put("CONTENT_LENGTH", &[call.body.len().to_string().as_bytes()])?;
    }
    let content_type = call.headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    if let Some(content_type) = content_type {
        request.put("CONTENT_TYPE", &[content_type])?;
    }
    put_paths(request, plan, call, header("x-forwarded-prefix").unwrap_or(""))?;
    put_headers(request, plan, call)?;

    let authority = header("x-forwarded-host").or(header("host")).unwrap_or("localhost");
    let origin = origin(header("x-forwarded-proto") == Some("https"), authority);
    for (name, value) in [
        ("GATEWAY_INTERFACE", Some("CGI/1.1")),
        ("SERVER_PROTOCOL", Some("HTTP/1.1")),
        ("SERVER_SOFTWARE", Some("fission-console")),
        ("SERVER_NAME", Some(origin.host)),
        ("SERVER_PORT", Some(&*origin.port.to_string())),
        ("REQUEST_SCHEME", Some(origin.scheme)),
        ("HTTPS", (origin.scheme == "https").then_some("on")),
        ("HTTP_HOST", Some(authority)),
        ("REMOTE_ADDR", header("x-forwarded-for")),
    ] {
        value.map_or(Ok(()), |value| plan.put(request, name, &[value.as_bytes()]))?;
    }

    request.put("CONSOLE_CALL", &[call.id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes()])?;
    put_long(request, "CONSOLE_PLAN", &plan.whole)?;
    let sessions = sessions.map_or_else(|| call.sessions.clone(), |sessions| sessions.for_call(call));
    put_long(request, "CONSOLE_SESSIONS", &sessions)?;
    if plan.context {
        let headers = as_text(&call.headers).collect();
        let details = Details { origin, path: &call.path, headers, params: &call.params };
        put_long(request, "CONSOLE_REQUEST", &serde_json::to_vec(&details).expect("it holds only text and numbers"))?;
        let is_multipart =
            content_type.is_some_and(|name| name.to_ascii_lowercase().starts_with(b"multipart/form-data"));
        if is_multipart && call.body.len() <= MAX_COPIED_BODY {
            put_long(request, "CONSOLE_BODY", BASE64_STANDARD.encode(&call.body).as_bytes())?;
        }
    }
    Ok(())
}

fn origin(is_secure: bool, authority: &str) -> Origin<'_> {
    let (scheme, usual_port) = if is_secure { ("https", 443) } else { ("http", 80) };
    let with_port = authority.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = with_port.unwrap_or((authority, usual_port));
    Origin { scheme, host, port }
}

/// An application lies in a folder of a site, whose name is the prefix. A handler's path is what lies below its route.
fn put_paths(request: &mut Request, plan: &Plan, call: &Call, prefix: &str) -> Result<(), TooLong> {
    let (folder, path) = (decode(prefix), decode(&call.path));
    let (mark, query) = (if call.query.is_empty() { &b""[..] } else { b"?" }, call.query.as_bytes());
    if plan.kind == Kind::App {
        let name = plan.file.rsplit('/').next().unwrap_or_default().as_bytes();
        let below_script = path.strip_prefix(b"/").and_then(|rest| rest.strip_prefix(name));
        let info = below_script.filter(|rest| matches!(rest, [] | [b'/', ..])).unwrap_or(&path);
        request.put("PATH_INFO", &[info])?;
        plan.put(request, "SCRIPT_NAME", &[&folder, b"/", name])?;
        plan.put(request, "REQUEST_URI", &[prefix.as_bytes(), call.path.as_bytes(), mark, query])
    } else {
        // PHP_SELF is the two together, and a form is often posted to it.
        if call.path != "/" || prefix.is_empty() {
            plan.put(request, "PATH_INFO", &[&path])?;
        }
        plan.put(request, "SCRIPT_NAME", &[&folder])?;
        plan.put(request, "REQUEST_URI", &[call.path.as_bytes(), mark, query])
    }
}

/// PHP ends a variable at a NUL, which would make it another path. So one that has a NUL stays as it was sent.
fn decode(path: &str) -> Cow<'_, [u8]> {
    if path.contains("%00") { path.as_bytes().into() } else { percent_decode_str(path).into() }
}

fn put_headers(request: &mut Request, plan: &Plan, call: &Call) -> Result<(), TooLong> {
    let mut variable = String::new();
    for name in call.headers.keys().filter(|name| is_passed(plan, name.as_str())) {
        variable.replace_range(.., "HTTP_");
        variable
            .extend(name.as_str().chars().map(|letter| if letter == '-' { '_' } else { letter.to_ascii_uppercase() }));
        let separator: &[u8] = if name == header::COOKIE { b"; " } else { b", " };
        let parts: Vec<_> = call.headers.get_all(name).iter().flat_map(|value| [separator, value.as_bytes()]).collect();
        plan.put(request, &variable, &parts[1..])?;
    }
    Ok(())
}

fn is_passed(plan: &Plan, name: &str) -> bool {
    match name {
        // HTTP_PROXY would tell HTTP clients where to send the function's own requests.
        "proxy" | "host" => false,
        // Symfony and Laravel would add it to the prefix that they find in SCRIPT_NAME.
        "x-forwarded-prefix" => plan.kind != Kind::App,
        // `x_forwarded_for` would pass for the header that can be trusted. Route parameters are named by the owner.
        _ => {
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            (is_plain || name.starts_with("x-fission-params-")) && !is_hop_by_hop(name)
        }
    }
}

/// In the parts that `Call::take` joins. An empty value is not sent.
fn put_long(request: &mut Request, name: &str, value: &[u8]) -> Result<(), TooLong> {
    value.chunks(PART).enumerate().try_for_each(|(index, part)| match index {
        0 => request.put(name, &[part]),
        _ => request.put(&format!("{name}_{index}"), &[part]),
    })
}
