//! OpenTelemetry traces, as a collector receives them.

use std::sync::Arc;

use actix_web::{App, HttpResponse, HttpServer, guard, http::KeepAlive, web};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{Span, span::SpanKind, status::StatusCode};
use parking_lot::Mutex;
use prost::Message;

use crate::support::*;
use crate::v1::{finished, settled, start_job};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";
const STATE: &str = "vendor=value";
const TELLS_ITS_PLACE: &str = "def main(event, context):
    return {name: context.request.headers.get(name) for name in ['traceparent', 'tracestate']}";

/// An OTLP receiver on loopback.
struct Collector {
    url: String,
    exports: Arc<Mutex<Vec<ExportTraceServiceRequest>>>,
}

impl Collector {
    fn start() -> Self {
        let exports = Arc::<Mutex<Vec<_>>>::default();
        let shared = web::Data::from(exports.clone());
        let app = move || {
            let route = web::post().guard(guard::Header("content-type", "application/x-protobuf")).to(Self::receive);
            App::new().app_data(shared.clone()).route("/v1/traces", route)
        };
        let server = HttpServer::new(app).workers(1).disable_signals().client_request_timeout(Default::default());
        let server = server.keep_alive(KeepAlive::Os).bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", server.addrs()[0]);
        tokio::spawn(server.run());
        Self { url, exports }
    }

    async fn receive(exports: web::Data<Mutex<Vec<ExportTraceServiceRequest>>>, body: web::Bytes) -> HttpResponse {
        exports.lock().push(Message::decode(body).unwrap());
        HttpResponse::Ok().content_type("application/x-protobuf").finish()
    }

    fn server(&self) -> Builder {
        Server::builder().env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url).env("OTEL_BSP_SCHEDULE_DELAY", "100")
    }

    fn spans(&self) -> Vec<Span> {
        let resources = self.exports.lock().clone().into_iter().flat_map(|export| export.resource_spans);
        resources.flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans).collect()
    }

    fn service_name(&self) -> String {
        attribute(&self.exports.lock()[0].resource_spans[0].resource.as_ref().unwrap().attributes, "service.name")
    }

    async fn find(&self, what: &str, is_wanted: impl Fn(&Span) -> bool) -> Span {
        eventually(&format!("the span {what} arrives"), async || self.spans().into_iter().find(&is_wanted)).await
    }

    /// The span of that name directly below `parent`, in the caller's trace.
    async fn below(&self, parent: &[u8], name: &str) -> Span {
        let span = self.find(name, |span| span.parent_span_id == parent && span.name == name).await;
        assert_eq!(hex::encode(&span.trace_id), TRACE);
        span
    }

    async fn request(&self, reply: &Reply) -> Span {
        let id = reply.header("x-request-id").unwrap();
        let is_its = |span: &Span| attribute(&span.attributes, "fission_console.request_id") == id;
        self.find(id, |span| span.kind() == SpanKind::Server && is_its(span)).await
    }
}

/// Empty if it is absent.
fn attribute(attributes: &[KeyValue], key: &str) -> String {
    match attributes.iter().find(|it| it.key == key).and_then(|it| it.value.clone()?.value) {
        Some(any_value::Value::StringValue(text)) => text,
        Some(any_value::Value::IntValue(number)) => number.to_string(),
        Some(any_value::Value::BoolValue(flag)) => flag.to_string(),
        other => other.map_or(String::new(), |value| format!("{value:?}")),
    }
}

fn traced(request: Request) -> Request {
    request.header("traceparent", &format!("00-{TRACE}-{CALLER}-01")).header("tracestate", STATE)
}

/// What `TELLS_ITS_PLACE` answers below that span.
fn place(span: &str) -> Value {
    json!({"traceparent": format!("00-{TRACE}-{span}-01"), "tracestate": STATE})
}

#[test]
async fn a_callers_trace_goes_through_a_handler_into_its_calls_and_jobs() {
    needs!(OwnServer);
    const STARTS_OTHERS: &str = "import json, urllib.request
def main(event, context):
    place = {name: context.request.headers[name] for name in ['traceparent', 'tracestate']}
    def send(path, data=None):
        request = urllib.request.Request(event['url'] + path, data, {**place, 'X-Auth-Token': event['token']})
        return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))
    send('/v1/jobs', json.dumps({'name': 'later', 'function': 'inner'}).encode())
    return {'outer': place, 'inner': send(event['inner'])}";
    let collector = Collector::start();
    let server = collector.server().start().await;
    let user = server.user();
    user.create_with("outer", Python, STARTS_OTHERS, json!({"methods": ["POST"], "timeout": 180})).await;
    user.create("inner", Python, TELLS_ITS_PLACE).await;
    let event = json!({"url": server.url(), "token": user.token(), "inner": user.fn_path("inner")});
    let reply = traced(user.post(&user.fn_path("outer"))).json(event).await.expect(200);

    let request = collector.below(&hex::decode(CALLER).unwrap(), "POST /fn").await;
    let outer = collector.below(&request.span_id, "call").await;
    assert_eq!(reply.json()["outer"], place(&hex::encode(&outer.span_id)));
    for span in [&request, &outer] {
        assert_eq!(attribute(&span.attributes, "fission_console.request_id"), reply.header("x-request-id").unwrap());
        assert_eq!(attribute(&span.attributes, "fission_console.namespace"), user.namespace());
    }
    assert_eq!(attribute(&request.attributes, "http.response.status_code"), "200");
    assert_eq!(attribute(&outer.attributes, "faas.name"), "outer");
    assert_eq!(attribute(&outer.attributes, "faas.coldstart"), "true");
    collector.below(&outer.span_id, "wait").await;
    collector.below(&outer.span_id, "cold start").await;

    let job = finished(&user, "later").await;
    for (route, source, seen) in [("GET /fn", "http", &reply.json()["inner"]), ("POST /v1/jobs", "job", &job["result"])]
    {
        let request = collector.below(&outer.span_id, route).await;
        let call = collector.below(&request.span_id, "call").await;
        assert_eq!(attribute(&call.attributes, "fission_console.source"), source);
        assert_eq!(*seen, place(&hex::encode(&call.span_id)));
    }
    assert_eq!(collector.service_name(), "fission-console");
}

#[test]
async fn a_queued_build_is_in_the_trace_of_its_upload() {
    needs!(OwnServer, Node);
    let collector = Collector::start();
    let server = collector.server().start().await;
    let user = server.user();
    user.post("/v1/functions")
        .json(json!({"name": "app", "runtime": "nodejs", "entrypoint": "main"}))
        .await
        .expect(201);
    let archive = with_install_script(&says_in(Node, "hello"), "exit 1");
    let reply = traced(user.post("/v1/functions/app/upload")).form(form(&[], "code", archive)).await.expect(200);
    settled(&user, "app").await;

    let build = collector.below(&collector.request(&reply).await.span_id, "build").await;
    assert_eq!(attribute(&build.attributes, "faas.name"), "app");
    assert_eq!(build.status.unwrap().code(), StatusCode::Error);
}

#[test]
async fn a_shutdown_sends_the_spans_and_none_holds_a_token_or_a_functions_output() {
    needs!(OwnServer);
    let collector = Collector::start();
    let server = collector.server().env("OTEL_BSP_SCHEDULE_DELAY", "3600000").env("OTEL_SERVICE_NAME", "functions");
    let mut server = server.start().await;
    let (user, nobody) = (server.user(), server.anonymous());
    let (token, output) = (user.token(), "what-the-function-said");
    user.create("broken", Python, &format!("def main(event, context): raise ValueError('{output}')")).await;
    nobody.get(&format!("/funcs?token={token}")).await.expect(302);
    nobody.get(&format!("/{token}")).await.expect(404);
    let call = nobody.get(&user.fn_path("broken")).header("Authorization", &format!("Bearer {token}"));
    let failed = call.header("traceparent", "not-valid").await.expect(500);
    user.get("functions").header("traceparent", &format!("00-{TRACE}-{CALLER}-00")).await.expect(200);
    server.terminate();
    assert!(server.wait().await.success());

    let request = collector.request(&failed).await;
    assert!(request.parent_span_id.is_empty());
    let call = collector.find("call", |span| span.parent_span_id == request.span_id).await;
    for (span, kind) in [(request, "500"), (call, "function_error")] {
        assert_eq!(attribute(&span.attributes, "error.type"), kind);
        assert_eq!(span.status.unwrap().code(), StatusCode::Error);
    }
    assert!(collector.spans().iter().all(|span| hex::encode(&span.trace_id) != TRACE), "that trace was not sampled");
    assert_eq!(collector.service_name(), "functions");
    let all = format!("{:?}", collector.exports.lock());
    assert!(all.contains("/funcs") && !all.contains(token) && !all.contains(output), "{all}");
}

#[test]
async fn with_no_collector_handlers_get_the_callers_own_place() {
    let user = shared().await.user();
    user.create("inner", Python, TELLS_ITS_PLACE).await;
    assert_eq!(traced(user.call("inner")).await.expect(200).json(), place(CALLER));
    let invoked = traced(user.post("functions/inner/invoke")).json(json!({})).await.expect(200).json();
    assert_eq!(serde_json::from_str::<Value>(invoked["response_raw"].as_str().unwrap()).unwrap(), place(CALLER));
    traced(user.post("/v1/jobs")).json(json!({"name": "traced", "function": "inner"})).await.expect(201);
    start_job(&user, json!({"name": "plain", "function": "inner"})).await;
    assert_eq!(finished(&user, "traced").await["result"], place(CALLER));
    assert_eq!(finished(&user, "plain").await["result"], json!({"traceparent": null, "tracestate": null}));
}

#[test]
async fn a_collector_that_is_down_is_logged_and_fails_no_request() {
    needs!(OwnServer, LocalEngine);
    let collector = Collector { url: format!("http://127.0.0.1:{}", free_port()), exports: Arc::default() };
    for (name, value, cause) in
        [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"), ("OTEL_TRACES_EXPORTER", "zipkin", "otlp or none")]
    {
        let refusal = collector.server().env(name, value).refusal().await;
        assert!(refusal.contains(cause), "{refusal}");
    }
    let server = collector.server().start().await;
    eventually("the log has the failure", async || server.log().contains("ExportError").then_some(())).await;
    server.user().get("functions").await.expect(200);
}
