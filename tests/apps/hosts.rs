//! A host name for each function.

use std::collections::HashSet;

use crate::support::*;

const MIRROR: &str = r#"
def main(event, context):
    request = context.request
    return {"name": context.function_name, "method": request.method, "path": request.path, "query": request.query_string,
            "params": dict(request.params), "headers": {name.lower(): value for name, value in request.headers.items()}}
"#;

/// A function's host name and port. Requests go to the server's address with it as their `Host`, so no DNS is needed.
struct Host(String);

impl Host {
    fn of(function: &Value) -> Self {
        Self(function["host_url"].as_str().unwrap().split_once("://").unwrap().1.into())
    }

    async fn mirror(owner: &Client, fields: Value) -> Self {
        Self::of(&owner.create_with("mirror", Python, MIRROR, fields).await)
    }

    fn request(&self, caller: &Client, method: &str, path: &str) -> Request {
        caller.request(method, path).header("Host", &self.0)
    }

    fn get(&self, caller: &Client, path: &str) -> Request {
        self.request(caller, "GET", path)
    }
}

fn public_server(public_url: &str) -> Builder {
    needs!(OwnServer);
    let builder = Server::builder().flag("--public-url", public_url).flag("--demo-logins", "true");
    builder.flag("--function-network", "none")
}

async fn private_server() -> &'static Server {
    needs!(OwnServer);
    shared().await
}

#[test]
async fn both_apis_give_the_host_url_and_take_it_back() {
    let server = private_server().await;
    let user = server.user();
    let expected = server.url().replace("127.0.0.1", &format!("hello-{}.localhost", user.prefix()));
    assert_eq!(user.create("hello", Python, &says("hello")).await["host_url"], expected);
    assert_eq!(user.read("/v1/functions").await[0]["host_url"], expected);
    for (method, path) in [("PATCH", "functions/hello"), ("PUT", "/v1/functions/hello")] {
        let mut function = user.read(path).await;
        assert_eq!(function["host_url"], expected);
        function["host_url"] = "http://elsewhere.example".into();
        assert_eq!(user.request(method, path).json(function).await.expect(200).json()["host_url"], expected);
    }
}

#[test]
async fn a_public_server_has_host_names_only_with_a_domain() {
    let mut server = public_server("https://fn.example.com:8443/faas").start().await;
    let user = server.user();
    assert_eq!(user.create("mirror", Python, MIRROR).await.get("host_url"), Some(&Value::Null));
    Host(format!("mirror-{}.localhost", user.prefix())).get(&user, "/").await.expect(302);

    server.restart_with(|builder| builder.flag("--function-domain", "Example.App")).await;
    let function = user.read("functions/mirror").await;
    let host = format!("mirror-{}.example.app:8443", user.prefix());
    assert_eq!(function["host_url"], format!("https://{host}"));
    let seen = Host::of(&function).get(&user, "/a").await.expect(200).json();
    assert_has(&seen["headers"], json!({"host": host, "x-forwarded-host": host, "x-forwarded-proto": "https"}));
    assert_eq!(seen["headers"].get("x-forwarded-prefix"), None);
    Host("example.app".into()).get(&user, "/health").await.expect(200);
}

#[test]
async fn a_domain_that_is_malformed_or_the_servers_own_is_refused() {
    for (domain, cause) in [
        ("apps.example.co.uk", "registrable domain example.co.uk"),
        ("example.co.uk", "under --function-domain"),
        ("https://example.app", "expected a domain"),
        ("*.example.app", "expected a domain"),
        ("example.app:443", "expected a domain"),
        ("192.0.2.1", "expected a domain"),
    ] {
        let refusal = public_server("https://fn.example.co.uk").flag("--function-domain", domain).refusal().await;
        assert!(refusal.contains("--function-domain") && refusal.contains(cause), "{domain}: {refusal}");
    }
}

#[test]
async fn the_function_owns_every_path() {
    let server = private_server().await;
    let (user, nobody) = (server.user(), server.anonymous());
    let host = Host::mirror(&user, json!({"public": true})).await;
    user.create_with("other", Python, &says("other"), json!({"public": true})).await;
    let others = ["/", "/a%2Fb/%20/", "/console/", "/console/api/functions", "/v1/functions", "/funcs", "/invoke/x"];
    for path in others.into_iter().chain(["/health", "/metrics", "/docs/", "/openapi.json", &user.fn_path("other")]) {
        let seen = host.get(&nobody, &format!("{path}?x=%26")).await.expect(200).json();
        assert_has(&seen, json!({"name": "mirror", "path": path, "query": "x=%26"}));
    }
    let (name, port) = host.0.split_once(':').unwrap();
    for spelling in [name.into(), name.to_uppercase(), format!("{name}.:{port}")] {
        assert_eq!(Host(spelling).get(&nobody, "/health").await.expect(200).json()["name"], "mirror");
    }
}

#[test]
async fn an_unknown_host_name_answers_nothing() {
    let server = private_server().await;
    let user = server.user();
    let host = Host::mirror(&user, json!({"public": true})).await;
    let unknown = [format!("nothing-{}.localhost", user.prefix()), format!("www.{}", host.0)];
    user.create("gone", Python, MIRROR).await;
    user.delete("functions/gone").await.expect(200);
    let others = [format!("gone-{}.localhost", user.prefix()), "a-0123456789ab.localhost".into(), "a.localhost".into()];
    for host in unknown.into_iter().chain(others).map(Host) {
        for caller in [&user, &server.anonymous(), &server.login("aaaa.bbbb.cccc")] {
            for path in ["/", "/health", "/console/", "/v1/functions", &user.fn_path("mirror")] {
                host.get(caller, path).await.expect_error(404, "host name");
            }
        }
    }
}

#[test]
async fn long_names_get_distinct_labels_that_fit() {
    let user = private_server().await.user();
    let long = "a".repeat(56);
    let mut names = vec![format!("{long}1"), format!("{long}2"), "a".repeat(51), "a".repeat(50), "xn--a".into()];
    let mut labels = HashSet::new();
    while let Some(name) = names.pop() {
        let function = user.create(&name, Python, MIRROR).await;
        url::Url::parse(function["host_url"].as_str().unwrap()).unwrap();
        let host = Host::of(&function);
        let label = host.0.split('.').next().unwrap().to_owned();
        assert!(label.len() <= 63 && labels.insert(label.clone()), "{label}");
        assert_eq!(host.get(&user, "/").await.expect(200).json()["name"], name);
        // The name that comes closest to a shortened label must not take it over.
        if name.ends_with("a1") {
            names.push(label[..50].trim_end_matches('-').into());
        }
    }
    assert!(labels.contains(&format!("{}-{}", "a".repeat(50), user.prefix())), "{labels:?}");
}

#[test]
async fn access_is_as_under_fn() {
    let server = private_server().await;
    let owner = server.user();
    let host = Host::mirror(&owner, json!({})).await;
    let callers = [owner.clone(), server.anonymous(), server.login("aaaa.bbbb.cccc"), server.user()];
    let check = async |expected: [u16; 4]| {
        for (caller, status) in callers.iter().zip(expected) {
            for (method, status) in
                [("GET", status), ("HEAD", status), ("PUT", if status == 200 { 405 } else { status })]
            {
                caller.request(method, &owner.fn_path("mirror")).await.expect(status);
                let reply = host.request(caller, method, "/").await.expect(status);
                assert!(!reply.text().contains(owner.token()), "{reply:?}");
            }
        }
    };
    check([200, 401, 401, 404]).await;
    assert_eq!(host.get(&owner, "/").await.header("cache-control"), Some("private"));

    owner.post("/v1/functions/mirror/triggers").json(json!({"name": "hook", "type": "http"})).await.expect(201);
    check([200, 401, 401, 404]).await;
    owner.patch("functions/mirror").json(json!({"public_route": true})).await.expect(200);
    check([200; 4]).await;
    owner.patch("/v1/triggers/mirror-route").json(json!({"enabled": false})).await.expect(200);
    check([404, 401, 401, 404]).await;
}

#[test]
async fn a_function_with_no_route_takes_every_method() {
    let server = private_server().await;
    let (user, nobody) = (server.user(), server.anonymous());
    let fields = json!({"name": "mirror", "runtime": "python", "entrypoint": "main.main"});
    let host = Host::of(&user.post("/v1/functions").json(fields).await.expect(201).json());
    host.get(&user, "/").await.expect_error(409, "no code");
    user.put_code("mirror", MIRROR).await.expect(200);
    assert_eq!(host.request(&user, "DELETE", "/a").await.expect(200).json()["method"], "DELETE");
    host.get(&nobody, "/").await.expect_error(401, "token");
    user.put("/v1/functions/mirror").json(json!({"public": true})).await.expect(200);
    host.get(&nobody, "/").await.expect(200);
}

#[test]
async fn a_route_with_parameters_matches_there_too() {
    let user = private_server().await.user();
    let host = Host::mirror(&user, json!({})).await;
    for (route, called, path, params, prefix) in [
        ("/items/{id}", "/items/a%20b", "/", json!({"id": "a b"}), json!("/items/a%20b")),
        ("/items/{id}", "/other", "/other", json!({}), Value::Null),
        ("/shops/{id}/*", "/shops/1/a/b", "/a/b", json!({"id": "1", "*": "a/b"}), json!("/shops/1")),
        ("/files/*", "/files/a", "/files/a", json!({"*": "files/a"}), Value::Null),
        ("/plain", "/plain", "/plain", json!({}), Value::Null),
    ] {
        user.patch("functions/mirror").json(json!({"route": route})).await.expect(200);
        let seen = host.get(&user, called).await.expect(200).json();
        let seen = [&seen["path"], &seen["params"], &seen["headers"]["x-forwarded-prefix"]];
        assert_eq!(seen, [&json!(path), &params, &prefix], "{called} on {route}");
    }
}

#[test]
async fn a_page_is_not_sandboxed_and_its_cookies_stay_on_its_host() {
    let user = private_server().await.user();
    let code = "def main(event): return 'page', 200, [tuple(header) for header in event]";
    let host = Host::of(&user.create_with("page", Python, code, json!({"methods": ["POST"]})).await);
    let headers = json!([
        ["Set-Cookie", "a=1; Domain=localhost; Path=/; HttpOnly"],
        ["Set-Cookie", "b=domain=x;dOmain = .localhost;Secure; DOMAIN=localhost"],
        ["Service-Worker-Allowed", "/"],
        ["Clear-Site-Data", "\"cookies\""],
    ]);
    let reply = host.request(&user, "POST", "/").json(headers).await.expect(200);
    let cookies: Vec<_> = reply.headers.get_all("set-cookie").iter().collect();
    assert_eq!(cookies, ["a=1; Path=/; HttpOnly", "b=domain=x;Secure"]);
    let others =
        ["content-security-policy", "clear-site-data", "service-worker-allowed"].map(|name| reply.header(name));
    assert_eq!(others, [None, None, Some("/")]);
}

#[test]
async fn a_private_server_takes_a_functions_own_forms_and_no_other_pages() {
    let server = private_server().await;
    let (user, nobody) = (server.user(), server.anonymous());
    let host = Host::mirror(&user, json!({"public": true, "methods": ["GET", "POST"]})).await;
    let own = format!("http://{}", host.0);
    let socket = |request: Request| request.header("Connection", "Upgrade").header("Upgrade", "websocket");

    for origin in [&own, ALLOWED_ORIGIN] {
        host.request(&nobody, "POST", "/login").header("Origin", origin).await.expect(200);
    }
    for origin in ["https://other.example", "null", &server.url(), &own.replace("mirror", "other")] {
        for request in [host.request(&nobody, "POST", "/login"), socket(host.get(&nobody, "/chat"))] {
            request.header("Origin", origin).await.expect_error(403, "--fn-cors-origins");
        }
        host.get(&nobody, "/funcs").header("Origin", origin).await.expect(200);
    }
    user.delete("functions/mirror").header("Origin", &own).await.expect_error(403, "--cors-origins");
    socket(nobody.get(&user.fn_path("mirror"))).header("Origin", &own).await.expect_error(403, "WebSocket");
    host.get(&nobody, "/").header("X-Forwarded-For", "192.0.2.1").await.expect_error(403, "--public-url");
}
