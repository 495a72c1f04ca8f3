//! Demo logins are for the machine's own user: not for a proxy's visitors, nor for another site's page.

use crate::support::*;

#[test]
async fn a_private_server_refuses_what_a_proxy_forwards() {
    needs!(OwnServer);
    let public = Server::builder().flag("--public-url", "https://fn.example.com").flag("--demo-logins", "true");
    let public = public.flag("--function-network", "none").start().await;
    let (user, public_user) = (shared().await.user(), public.user());
    for (name, value) in [
        ("Forwarded", "for=192.0.2.1"),
        ("X-Forwarded-For", "192.0.2.1"),
        ("Via", "1.1 proxy"),
        ("X-Forwarded-Host", "fn.example.com"),
        ("X-Forwarded-Proto", "https"),
        ("X-Real-IP", "192.0.2.1"),
    ] {
        for path in ["functions", "/v1/functions", "/fn/any", "/invoke/any", "/funcs", "/console/"] {
            user.get(path).header(name, value).await.expect_error(403, "--public-url");
        }
        public_user.get("functions").header(name, value).await.expect(200);
    }
    public_user.post_code("hello", &says("hello")).header("Origin", "https://other.example").await.expect(201);
}

#[test]
async fn a_private_server_takes_changes_only_from_its_own_and_listed_pages() {
    needs!(OwnServer);
    let server = shared().await;
    let (user, nobody) = (server.user(), server.anonymous());
    user.create_with("hook", Python, &says("hello"), json!({"public": true, "methods": ["POST"]})).await;
    let login_path = format!("/funcs?token={}", user.token());
    for origin in ["https://other.example", "null", "http://127.0.0.1:1", &server.url().replace("http:", "https:")] {
        for (request, flag) in [
            (user.post_code("planted", &says("hello")), "--cors-origins"),
            (user.delete("/v1/functions/hook"), "--cors-origins"),
            (nobody.post("auth").json(json!({"token": user.token()})), "--cors-origins"),
            (nobody.get(&login_path), "--cors-origins"),
            (nobody.post(&user.fn_path("hook")), "--fn-cors-origins"),
        ] {
            request.header("Origin", origin).await.expect_error(403, "--public-url").expect_error(403, flag);
        }
    }
    assert_eq!(user.names("functions").await, ["hook"]);

    for origin in [&server.url(), ALLOWED_ORIGIN] {
        user.put_code("hook", &says(origin)).header("Origin", origin).await.expect(200);
        assert_eq!(nobody.post(&user.fn_path("hook")).header("Origin", origin).await.expect(200).text(), origin);
    }
    let hidden_origin = user.post("functions/hook/invoke").header("Origin", "null");
    hidden_origin.header("Sec-Fetch-Site", "same-origin").await.expect(200);

    let from_another_site = || nobody.get(&login_path).header("Sec-Fetch-Site", "cross-site");
    from_another_site().await.expect_error(403, "--public-url");
    from_another_site().header("Sec-Fetch-User", "?1").await.expect(302);
}
