//! On the origin that tenants share, a cookie returns only to the tenant that set it.

use cookie::Cookie;

use crate::support::*;

/// Sets the cookies in the query's `set`, or else Flask's own, and answers with those that it was sent.
const COOKIES: &str = r#"
import flask
def main():
    response = flask.make_response(flask.request.headers.get("Cookie", ""))
    for line in flask.request.args.getlist("set"):
        response.headers.add("Set-Cookie", line)
    if "login" in flask.request.args:
        response.set_cookie("session", "secret", httponly=True)
    if "logout" in flask.request.args:
        response.delete_cookie("session")
    return response
"#;

/// Keeps and sends cookies by their paths, as RFC 6265 has a browser do.
#[derive(Default)]
struct Browser(Vec<Cookie<'static>>);

impl Browser {
    async fn visit(&mut self, caller: &Client, url: &str) -> String {
        let path = url.split('?').next().unwrap();
        let applies = |cookie: &&Cookie| format!("{path}/").starts_with(&format!("{}/", cookie.path().unwrap()));
        let sent: Vec<_> = self.0.iter().filter(applies).map(|cookie| cookie.stripped().to_string()).collect();
        let request =
            if sent.is_empty() { caller.get(url) } else { caller.get(url).header("Cookie", &sent.join("; ")) };
        let reply = request.await.expect(200);
        for line in reply.headers.get_all("set-cookie") {
            let mut cookie = Cookie::parse(line.to_str().unwrap().to_owned()).unwrap();
            let own = cookie.path().filter(|path| path.starts_with('/'));
            cookie.set_path(own.unwrap_or(path.rsplit_once('/').unwrap().0).trim_end_matches('/').to_owned());
            self.0.retain(|kept| (kept.name(), kept.path()) != (cookie.name(), cookie.path()));
            self.0.extend(Some(cookie).filter(|cookie| cookie.max_age().is_none_or(|age| !age.is_zero())));
        }
        reply.text()
    }
}

/// A tenant whose one function takes every path, and the addresses of that function.
async fn tenant() -> (Client, Vec<String>) {
    let user = shared().await.user();
    user.create_with("site", Python, COOKIES, json!({"route": "/*", "public": true})).await;
    let by_id = format!("/invoke/{}", user.read("functions/site").await["id"].as_str().unwrap());
    let paths = vec![format!("/fn/{}", user.prefix()), user.fn_path("a/b"), "/fn/page".into(), by_id];
    (user, paths)
}

#[test]
async fn a_session_returns_to_its_own_tenant_and_reaches_no_other() {
    let ((alice, alices), (bob, bobs)) = (tenant().await, tenant().await);
    let invoke = "functions/site/invoke";
    for path in &alices {
        for (query, cookie) in [
            ("login", "session=secret"),
            ("set=a=secret", "a=secret"),
            ("set=a=secret%3BpAth+=+/", "a=secret"),
            ("set=__Host-a=secret%3BSecure%3BPath=/", "__Host-a=secret"),
        ] {
            let mut browser = Browser::default();
            browser.visit(&alice, &format!("{path}?{query}")).await;
            assert_eq!(browser.visit(&alice, path).await, cookie, "{path}?{query}");
            for other in &bobs {
                assert_eq!(browser.visit(&bob, other).await, "", "from {path}?{query} to {other}");
            }
            let everywhere = browser.0.iter().find(|cookie| cookie.path() == Some(""));
            if let Some(cookie) = everywhere.map(|cookie| cookie.stripped().to_string()) {
                assert_eq!(bob.post(invoke).header("Cookie", &cookie).await.expect(200).json()["response_raw"], "");
            }
        }
        let mut browser = Browser::default();
        browser.visit(&alice, &format!("{path}?login")).await;
        browser.visit(&alice, &format!("{path}?logout")).await;
        assert_eq!(browser.visit(&alice, path).await, "");
    }
}

#[test]
async fn a_route_that_starts_with_anothers_prefix_gets_none_of_their_cookies() {
    let (alice, (bob, _)) = (shared().await.user(), tenant().await);
    alice.create("site", Python, COOKIES).await;
    let mut browser = Browser::default();
    browser.visit(&alice, &alice.fn_path("site?login")).await;
    assert_eq!(browser.visit(&bob, &alice.fn_path("site")).await, "");
}

#[test]
async fn a_function_cannot_plant_a_cookie_for_another_tenant() {
    let ((alice, alices), (bob, bobs)) = (tenant().await, tenant().await);
    let (tag, mut browser) = (alice.prefix(), Browser::default());
    for path in &bobs {
        let planted = format!("set=a~{tag}=1%3BPath=/&set=__Host-a~{tag}=1%3BPath=/&set=b=1%3BPath=/fn/{tag}");
        browser.visit(&bob, &format!("{path}?{planted}")).await;
    }
    for path in &alices {
        assert_eq!(browser.visit(&alice, path).await, "", "{path}");
    }
}

#[test]
async fn cookies_that_are_sent_by_hand_arrive() {
    let (user, paths) = tenant().await;
    let line = "session=mine;a~b=\"x y\"; flag";
    for path in &paths {
        assert_eq!(user.get(path).header("Cookie", line).await.expect(200).text(), line);
    }
    assert_eq!(
        user.post("functions/site/invoke").header("Cookie", line).await.expect(200).json()["response_raw"],
        line
    );
}

#[test]
async fn under_the_prefix_only_a_wider_path_and_the_domain_change() {
    let (user, _) = tenant().await;
    let root = format!("/fn/{}", user.prefix());
    for (given, sent) in [
        ("a=1; HttpOnly".into(), "a=1; HttpOnly".into()),
        (format!("a=1; Path={root}/site"), format!("a=1; Path={root}/site")),
        (format!("a=1; Path={root}0"), format!("a=1; Path={root}")),
        ("a=1; Domain=example.com; Path=/; Secure".to_owned(), format!("a=1; Path={root}; Secure")),
    ] {
        let reply = user.call(&format!("site?set={}", given.replace(';', "%3B"))).await.expect(200);
        assert_eq!(reply.header("set-cookie"), Some(&*sent));
    }
}
