//! What a function learns of its caller, and the headers that a caller cannot send.

use super::handlers::*;
use crate::support::*;

/// What proxies send beside the four headers that we set.
const PROXY_HEADERS: [&str; 6] =
    ["forwarded", "x-real-ip", "x-forwarded-port", "x-forwarded-ssl", "true-client-ip", "x-original-url"];

/// The owner of a public `mirror`, on a server that is meant to be behind a proxy.
async fn behind_a_proxy(trusted: &str) -> (Server, Client) {
    needs!(OwnServer);
    let builder = Server::builder().flag("--public-url", "https://fn.example.com/faas/").flag("--demo-logins", "true");
    let server = builder.flag("--function-network", "none").flag("--trusted-proxies", trusted).start().await;
    let user = server.user();
    user.create_with("mirror", Python, ECHO_REQUEST, json!({"public": true})).await;
    (server, user)
}

async fn headers_seen(request: Request, sent: &[(&str, &str)]) -> Value {
    let request = sent.iter().fold(request, |request, (name, value)| request.header(name, value));
    request.await.expect(200).json()["headers"].take()
}

#[test]
async fn a_function_learns_its_caller_and_the_address_that_was_called() {
    needs!(OwnServer);
    let server = shared().await;
    let (user, host) = (server.user(), server.url().replace("http://", ""));
    user.create_with("mirror", Python, ECHO_REQUEST, json!({"route": "/shops/{shop}/*", "public": true})).await;
    let by_id = format!("/invoke/{}", user.read("functions/mirror").await["id"].as_str().unwrap());
    for prefix in [&user.fn_path("shops/a%20b"), "/fn/shops/1", &by_id] {
        for below in ["", "/", "/a/b/?x=1"] {
            let seen = headers_seen(user.get(&format!("{prefix}{below}")), &[]).await;
            assert_has(&seen, json!({"x-forwarded-for": "127.0.0.1", "x-forwarded-proto": "http"}));
            assert_has(&seen, json!({"host": host, "x-forwarded-host": host, "x-forwarded-prefix": prefix}));
        }
    }
    let seen: Value = serde_json::from_str(&user.output("mirror").await).unwrap();
    assert_eq!(seen["headers"]["x-forwarded-for"], "127.0.0.1");
}

#[test]
async fn a_callers_own_claims_are_removed() {
    let (server, user) = behind_a_proxy("10.0.0.0/8").await;
    let mut sent = vec![("X-Forwarded-For", "10.0.0.1"), ("X-Forwarded-Proto", "http"), ("Host", "forged")];
    sent.extend(
        PROXY_HEADERS.into_iter().chain(["X-Forwarded-Host", "X-Forwarded-Prefix"]).map(|name| (name, "forged")),
    );
    let seen = headers_seen(server.anonymous().get(&user.fn_path("mirror")), &sent).await;
    assert!(!seen.to_string().contains("forged"), "{seen:#}");
    assert_has(&seen, json!({"x-forwarded-for": "127.0.0.1", "x-forwarded-proto": "https", "host": "fn.example.com"}));
    let prefix = format!("/faas{}", user.fn_path("mirror"));
    assert_has(&seen, json!({"x-forwarded-host": "fn.example.com", "x-forwarded-prefix": prefix}));
}

#[test]
async fn a_trusted_proxy_is_believed_up_to_the_first_address_that_is_not() {
    let (_server, user) = behind_a_proxy("127.0.0.1,10.0.0.0/8").await;
    for (lines, address) in [
        (&[][..], "127.0.0.1"),
        (&["192.0.2.1"], "192.0.2.1"),
        (&["198.51.100.9, 192.0.2.1, 10.1.1.1"], "192.0.2.1"),
        (&["198.51.100.9", "192.0.2.1:5000", "::ffff:10.1.1.1"], "192.0.2.1"),
        (&["[2001:db8::1]:443"], "2001:db8::1"),
        (&["192.0.2.1, unknown, 10.1.1.1"], "10.1.1.1"),
    ] {
        let sent: Vec<_> = lines.iter().map(|line| ("X-Forwarded-For", *line)).collect();
        assert_eq!(headers_seen(user.call("mirror"), &sent).await["x-forwarded-for"], address, "{lines:?}");
    }
    for (scheme, host, expected) in [
        ("https, HTTP", "first.example, other.example:81", ["http", "other.example:81"]),
        ("gopher", "a/b", ["https", "fn.example.com"]),
    ] {
        let seen =
            headers_seen(user.call("mirror"), &[("X-Forwarded-Proto", scheme), ("X-Forwarded-Host", host)]).await;
        assert_has(
            &seen,
            json!({"x-forwarded-proto": expected[0], "x-forwarded-host": expected[1], "host": expected[1]}),
        );
    }
    let seen = headers_seen(user.call("mirror"), &PROXY_HEADERS.map(|name| (name, "told"))).await;
    assert!(PROXY_HEADERS.iter().all(|name| seen[name] == "told"), "{seen:#}");
}

#[test]
async fn nobody_can_send_the_headers_that_we_set_in_any_spelling() {
    let (server, user) = behind_a_proxy("127.0.0.1").await;
    let ours = ["X-Job-Id", "X-Job-Attempt", "X-Console-Call", "X-Console-Params", "X-Forwarded-Prefix", "Proxy"];
    let odd = ["X_Forwarded_For", "X-Forwarded_Host", "X.Forwarded.Proto", "X_Real_IP", "X_Job_Id", "X_Console_Call"];
    let names = ours.into_iter().chain(odd).chain(["X_Fission_Params_Id", "Content_Length"]);
    let mut sent: Vec<_> = names.map(|name| (name, "forged")).collect();
    sent.extend([("X-Job-Title", "cook"), ("Connection", "X-Forwarded-For")]);
    let seen = headers_seen(server.anonymous().get(&user.fn_path("mirror")), &sent).await;
    assert!(!seen.to_string().contains("forged"), "{seen:#}");
    assert_has(&seen, json!({"x-job-title": "cook", "x-forwarded-for": "127.0.0.1"}));

    let invoked = user.post("functions/mirror/invoke").header("X-Job-Id", "forged").header("Api_Key", "mine").await;
    let invoked = invoked.expect(200).text();
    assert!(!invoked.contains("forged") && invoked.contains("mine"), "{invoked}");
}

#[test]
async fn a_list_of_proxies_that_cannot_work_is_refused() {
    needs!(OwnServer);
    for (ranges, cause) in [("10.0.0.0/33", "expected an address"), ("127.0.0.1", "--public-url")] {
        let refusal = Server::builder().flag("--trusted-proxies", ranges).refusal().await;
        assert!(refusal.contains("--trusted-proxies") && refusal.contains(cause), "{refusal}");
    }
}
