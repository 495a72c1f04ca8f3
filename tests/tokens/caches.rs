//! No cache may give one caller's answer to another.

use crate::support::*;

#[test]
async fn the_servers_answers_to_a_token_are_not_stored() {
    let (user, stranger, nobody) = (shared().await.user(), shared().await.user(), shared().await.anonymous());
    user.create("hello", Python, &says("hello")).await;
    let funcs = format!("/funcs/{}", user.sless());
    for (caller, path, status) in [
        (&user, "functions", 200),
        (&user, "functions/hello", 200),
        (&user, "functions/missing", 404),
        (&user, "quota", 200),
        (&user, "/v1/functions/hello", 200),
        (&user, "/v1/functions/hello/source", 200),
        (&user, "/funcs", 302),
        (&user, &funcs, 200),
        (&user, &format!("{funcs}/source/hello"), 200),
        (&stranger, "/fn/hello", 404),
        (&stranger, &user.fn_path("hello"), 404),
        (&nobody, &user.fn_path("hello"), 401),
    ] {
        let reply = caller.get(path).await.expect(status);
        assert_eq!(reply.header("cache-control"), Some("no-store"), "{reply:?}");
    }
}

#[test]
async fn a_private_functions_answer_is_private_whatever_it_says() {
    let user = shared().await.user();
    let code = "def main(event): return 'mine', 200, event";
    user.create_with("page", Python, code, json!({"methods": ["POST"]})).await;
    let shared_for_a_day = json!({"Cache-Control": "Public, max-age=60, s-maxage=86400", "Vary": "Accept",
        "CDN-Cache-Control": "max-age=86400", "Surrogate-Control": "max-age=86400", "X-Accel-Expires": "86400"});
    let overrides = ["cdn-cache-control", "surrogate-control", "x-accel-expires"];
    for (headers, policy) in [
        (json!({}), "private"),
        (json!({"Cache-Control": "no-store"}), "private, no-store"),
        (json!({"Cache-Control": "private=\"a, b\", no-cache=\"c, d\""}), "private, no-cache"),
        (shared_for_a_day.clone(), "private, max-age=60"),
    ] {
        let reply = user.post("/fn/page").json(headers).await.expect(200);
        assert_eq!(reply.headers.get_all("cache-control").iter().collect::<Vec<_>>(), [policy]);
        assert!(reply.header("vary").is_some_and(|vary| vary.ends_with("Authorization, X-Auth-Token")), "{reply:?}");
        assert!(overrides.iter().all(|name| reply.header(name).is_none()), "{reply:?}");
    }

    user.patch("functions/page").json(json!({"public": true})).await.expect(200);
    let reply = shared().await.anonymous().post(&user.fn_path("page")).json(shared_for_a_day).await.expect(200);
    assert_eq!(reply.header("cache-control"), Some("Public, max-age=60, s-maxage=86400"));
    assert!(overrides.iter().all(|name| reply.header(name).is_some()), "{reply:?}");
}
