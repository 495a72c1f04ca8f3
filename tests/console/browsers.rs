//! Functions share the web console's origin, and other origins may call them: CORS, CSP and cookies.

use super::handlers::*;
use crate::support::*;

async fn preflight(path: &str, origin: &str) -> Reply {
    let request = shared().await.anonymous().request("OPTIONS", path).header("Origin", origin);
    let request = request.header("Access-Control-Request-Method", "POST");
    request.header("Access-Control-Request-Headers", "x-auth-token, content-type").await
}

/// The `name=value` of the cookie that the overview pages set.
async fn our_cookie(user: &Client) -> String {
    let redirect = shared().await.anonymous().get(&format!("/funcs?token={}", user.token())).await;
    let cookie = redirect.header("set-cookie").unwrap_or_else(|| panic!("no cookie in {redirect:?}"));
    cookie.split(';').next().unwrap().to_owned()
}

#[test]
async fn an_allowed_origin_passes_preflight_and_still_needs_the_token() {
    needs!(OwnServer);
    let (user, nobody) = (shared().await.user(), shared().await.anonymous());
    user.create_with("hello", Python, &says("hello"), json!({"methods": ["POST"]})).await;
    for path in ["functions/hello/invoke", "/v1/functions/hello/invoke", &user.fn_path("hello")] {
        let reply = preflight(path, ALLOWED_ORIGIN).await.expect(204);
        let allows = |what: &str| reply.header(&format!("access-control-allow-{what}")).unwrap_or("").to_lowercase();
        assert_eq!(allows("origin"), ALLOWED_ORIGIN);
        assert!(allows("methods").contains("post") && allows("headers").contains("x-auth-token"), "{reply:?}");

        for (caller, status) in [(&nobody, 401), (&user, 200)] {
            let reply = caller.post(path).header("Origin", ALLOWED_ORIGIN).await.expect(status);
            assert_eq!(reply.header("access-control-allow-origin"), Some(ALLOWED_ORIGIN), "{reply:?}");
            assert!(reply.header("vary").is_some_and(|vary| vary.to_lowercase().contains("origin")), "{reply:?}");
        }
    }
}

#[test]
async fn any_other_origin_is_allowed_nothing() {
    let user = user_with_hello().await;
    for origin in ["https://other.example", "null", &format!("{ALLOWED_ORIGIN}.other.example")] {
        for path in ["functions", &user.fn_path("hello")] {
            for reply in [preflight(path, origin).await, user.get(path).header("Origin", origin).await] {
                assert_eq!(reply.header("access-control-allow-origin"), None, "{reply:?}");
            }
        }
    }
}

#[test]
async fn a_page_from_a_function_runs_outside_our_origin() {
    let code = "def main(event): return '<script>alert(localStorage.token)</script>', 200, event";
    let user = shared().await.user();
    user.create_with("page", Python, code, json!({"public": true, "methods": ["POST"]})).await;
    for headers in [
        json!({}),
        json!({"Content-Type": "TEXT/HTML; charset=utf-8"}),
        json!({"Content-Type": "image/svg+xml"}),
        json!({"Content-Type": "application/xhtml+xml"}),
        json!({"Content-Type": "application/json, text/html"}),
        json!({"Content-Type": "text/html", "Content-Security-Policy": "sandbox allow-scripts allow-same-origin"}),
    ] {
        let reply = shared().await.anonymous().post(&user.fn_path("page")).json(headers).await.expect(200);
        // A browser enforces every policy, so one strict policy is enough.
        let mut policies = reply.headers.get_all("content-security-policy").iter().map(|value| value.to_str().unwrap());
        assert!(
            policies.any(|policy| policy.starts_with("sandbox") && !policy.contains("allow-same-origin")),
            "{reply:?}"
        );
    }
}

#[test]
async fn a_function_can_neither_read_nor_set_our_cookie() {
    let user = shared().await.user();
    let cookie = our_cookie(&user).await;
    user.create("mirror", Python, ECHO_REQUEST).await;
    let seen = user.call("mirror").header("Cookie", &format!("a=1; {cookie}; b=2")).await.expect(200).json();
    assert_eq!(seen["headers"]["cookie"], "a=1; b=2");

    let name = cookie.split('=').next().unwrap();
    let forged = [format!("{name}=forged; Path=/funcs"), format!("{name} =forged"), format!("={name}=forged")];
    let headers: Vec<_> = forged.iter().map(String::as_str).chain(["own=1"]).map(|line| ["Set-Cookie", line]).collect();
    user.create("setter", Python, &format!("def main(): return '', 200, [tuple(h) for h in {}]", json!(headers))).await;
    let reply = user.call("setter").await.expect(200);
    assert_eq!(reply.headers.get_all("set-cookie").iter().collect::<Vec<_>>(), ["own=1"]);
}

#[test]
async fn our_cookie_is_not_a_token() {
    let (user, nobody) = (user_with_hello().await, shared().await.anonymous());
    let cookie = our_cookie(&user).await;
    for path in ["functions", "/v1/functions", &user.fn_path("hello")] {
        nobody.get(path).header("Cookie", &cookie).await.expect_error(401, "token");
    }
}

#[test]
async fn a_functions_headers_cannot_break_the_response() {
    let user = shared().await.user();
    let code = "def main(): return 'whole body', 200, {'Content-Length': '2', 'Transfer-Encoding': 'chunked'}";
    user.create("framing", Python, code).await;
    assert_eq!(user.call("framing").await.expect(200).text(), "whole body");
    user.create("split", Python, r"def main(): return 'x', 200, {'X-Mine': 'a\r\nX-Injected: 1'}").await;
    assert_eq!(user.call("split").await.header("x-injected"), None);
}
