//! The events of the `lambda` and `yandex` styles. A worker gets one as its call's body, in either language.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chrono::{DateTime, SecondsFormat, Utc};
use fission_console_model::HandlerStyle;
use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::message::{Call, TIMER_NAME, as_text};

/// Tells the worker how to read the result: `http`, `raw` or `direct`. `docs/worker-protocol.md` has the rules.
const INTEGRATION: HeaderName = HeaderName::from_static("x-console-integration");
const LOG_TIME: &str = "%d/%b/%Y:%H:%M:%S +0000";
/// In the place of an AWS account, which libraries expect to be there.
const ACCOUNT: &str = "000000000000";

type Lists = BTreeMap<String, Vec<String>>;

/// The call as a handler of that style is to get it. `None` for the other styles.
pub fn with_event(style: HandlerStyle, call: &Call) -> Option<Call> {
    let is_lambda = match style {
        HandlerStyle::Lambda => true,
        HandlerStyle::Yandex => false,
        _ => return None,
    };
    let request = Request::of(call, Utc::now());
    let is_raw =
        !is_lambda && request.query.get("integration").is_some_and(|values| values.iter().any(|value| value == "raw"));
    let (integration, event) = match request.header(TIMER_NAME) {
        _ if call.is_direct => ("direct", None),
        Some(trigger) if is_lambda => ("direct", Some(request.event_bridge(trigger))),
        Some(trigger) => ("direct", Some(request.timer_message(trigger))),
        None if is_raw => ("raw", None),
        None if is_lambda => ("http", Some(request.lambda())),
        None => ("http", Some(request.yandex())),
    };
    let mut headers = HeaderMap::from_iter([(INTEGRATION, HeaderValue::from_static(integration))]);
    // It says how to read a body that is the event itself.
    headers.extend(call.headers.get(CONTENT_TYPE).filter(|_| event.is_none()).map(|kind| (CONTENT_TYPE, kind.clone())));
    Some(Call {
        id: call.id,
        method: call.method.clone(),
        path: "/".into(),
        headers,
        body: event.map_or_else(|| call.body.clone(), |event| event.to_string().into()),
        max_response_bytes: call.max_response_bytes,
        progress: call.progress.clone(),
        ..Call::default()
    })
}

struct Request<'a> {
    call: &'a Call,
    now: DateTime<Utc>,
    headers: Lists,
    query: Lists,
}

impl<'a> Request<'a> {
    fn of(call: &'a Call, now: DateTime<Utc>) -> Self {
        let (mut headers, mut query) = (Lists::new(), Lists::new());
        for (name, value) in as_text(&call.headers).filter(|(name, _)| *name != "x-fission-full-url") {
            headers.entry(name.into()).or_default().push(value.into());
        }
        if !call.body.is_empty() {
            headers.insert("content-length".into(), vec![call.body.len().to_string()]);
        }
        for (name, value) in form_urlencoded::parse(call.query.as_bytes()) {
            query.entry(name.into()).or_default().push(value.into());
        }
        Self { call, now, headers, query }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.last().map(String::as_str)
    }

    /// With whether it is in Base64. It is text if it is UTF-8 and `is_text` accepts its media type.
    fn body(&self, is_text: fn(&str) -> bool) -> (String, bool) {
        let kind = self.header("content-type").unwrap_or_default().split(';').next().unwrap_or_default();
        match str::from_utf8(&self.call.body) {
            Ok(text) if text.is_empty() || is_text(&kind.trim().to_lowercase()) => (text.into(), false),
            _ => (BASE64_STANDARD.encode(&self.call.body), true),
        }
    }

    fn params(&self) -> Option<Value> {
        let params = &self.call.params;
        (!params.is_empty()).then(|| params.iter().map(|(name, value)| (name, value.as_str())).collect())
    }

    /// API Gateway's format 2.0, which function URLs use too. It leaves out what the request lacks.
    fn lambda(&self) -> Value {
        let Call { id, method, path, query, .. } = self.call;
        let joined = |lists: &Lists| lists.iter().map(|(name, values)| (name, values.join(","))).collect::<Value>();
        let mut headers = self.headers.clone();
        let cookies = headers.remove("cookie").unwrap_or_default().join(";");
        let cookies: Vec<_> = cookies.split(';').map(str::trim).filter(|cookie| !cookie.is_empty()).collect();
        let host = self.header("host").unwrap_or("localhost");
        let (domain, port) = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((host, ""));
        let usual_port = if self.header("x-forwarded-proto") == Some("https") { "443" } else { "80" };
        headers.insert("x-forwarded-port".into(), vec![if port.is_empty() { usual_port } else { port }.into()]);
        let label = domain.split('.').next();
        let is_text = |kind: &str| {
            kind.starts_with("text/")
                || ["/json", "+json", "/xml", "+xml", "/javascript"].iter().any(|end| kind.ends_with(end))
        };
        let (body, is_base64) = self.body(is_text);
        let mut event = json!({
            "version": "2.0",
            "routeKey": "$default",
            "rawPath": path,
            "rawQueryString": query,
            "cookies": (!cookies.is_empty()).then_some(cookies),
            "headers": joined(&headers),
            "queryStringParameters": (!self.query.is_empty()).then(|| joined(&self.query)),
            "pathParameters": self.params(),
            "requestContext": {
                "accountId": "anonymous",
                "apiId": label,
                "domainName": domain,
                "domainPrefix": label,
                "http": {
                    "method": method,
                    "path": percent_encoding::percent_decode_str(path).decode_utf8_lossy(),
                    "protocol": "HTTP/1.1",
                    "sourceIp": self.header("x-forwarded-for").unwrap_or_default(),
                    "userAgent": self.header("user-agent").unwrap_or_default(),
                },
                "requestId": id.to_string(),
                "routeKey": "$default",
                "stage": "$default",
                "time": self.now.format(LOG_TIME).to_string(),
                "timeEpoch": self.now.timestamp_millis(),
            },
            "body": (!body.is_empty()).then_some(body),
            "isBase64Encoded": is_base64,
        });
        event.as_object_mut().expect("it is one").retain(|_, value| !value.is_null());
        event
    }

    fn event_bridge(&self, trigger: &str) -> Value {
        json!({
            "version": "0",
            "id": self.call.id.to_string(),
            "detail-type": "Scheduled Event",
            "source": "aws.events",
            "account": ACCOUNT,
            "time": self.now.to_rfc3339_opts(SecondsFormat::Secs, true),
            "region": "local",
            "resources": [format!("arn:aws:events:local:{ACCOUNT}:rule/{trigger}")],
            "detail": {},
        })
    }

    fn yandex(&self) -> Value {
        let Call { id, method, path, .. } = self.call;
        let headers: Lists = self.headers.iter().map(|(name, values)| (title_case(name), values.clone())).collect();
        let last = |lists: &Lists| lists.iter().map(|(name, values)| (name, values.last().cloned())).collect::<Value>();
        let (body, is_base64) = self.body(|kind| kind == "application/json");
        let mut event = json!({
            "httpMethod": method,
            "path": if path == "/" { "" } else { path },
            "headers": last(&headers),
            "multiValueHeaders": headers,
            "queryStringParameters": last(&self.query),
            "multiValueQueryStringParameters": self.query,
            "requestContext": {
                "identity": {
                    "sourceIp": self.header("x-forwarded-for").unwrap_or_default(),
                    "userAgent": self.header("user-agent").unwrap_or_default(),
                },
                "httpMethod": method,
                "requestId": id.to_string(),
                "requestTime": self.now.format(LOG_TIME).to_string(),
                "requestTimeEpoch": self.now.timestamp(),
            },
            "body": body,
            "isBase64Encoded": is_base64,
        });
        // Where Yandex's API Gateway puts them.
        if let Some(params) = self.params() {
            event["pathParams"] = params;
        }
        event
    }

    fn timer_message(&self, trigger: &str) -> Value {
        let metadata = json!({
            "event_id": self.call.id.to_string(),
            "event_type": "yandex.cloud.events.serverless.triggers.TimerMessage",
            "created_at": self.now.to_rfc3339_opts(SecondsFormat::Micros, true),
            "cloud_id": "",
            "folder_id": "",
        });
        json!({"messages": [{"event_metadata": metadata, "details": {"trigger_id": trigger, "payload": ""}}]})
    }
}

fn title_case(name: &str) -> String {
    let mut name = name.as_bytes().to_vec();
    name.split_mut(|byte| *byte == b'-').flat_map(|word| word.first_mut()).for_each(u8::make_ascii_uppercase);
    String::from_utf8_lossy(&name).into()
}
