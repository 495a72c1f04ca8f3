//! The `/funcs` pages, their ticket and their cookie.

use super::*;

#[test]
async fn the_overview_is_a_table_for_curl_and_escaped_html_for_a_browser() {
    let user = shared().await.user();
    deploy(&user, "hello", ECHO).await;
    user.put("/v1/functions/hello").json(json!({"description": "<script>x</script>\u{1b}[2J"})).await.expect(200);
    user.post("/v1/triggers")
        .json(json!({"name": "nightly", "type": "cron", "function": "hello", "schedule": "0 1 * * *"}))
        .await
        .expect(201);
    let path = format!("/funcs/{}", user.sless());

    let table = user.get(&path).await.expect(200);
    assert!(table.header("content-type").unwrap().starts_with("text/plain"));
    let table = table.text();
    assert!(["hello", "active", "nightly", "0 1 * * *"].iter().all(|word| table.contains(word)), "{table}");
    assert!(!table.contains('\u{1b}'));

    let page = user.get(&path).header("Accept", "text/html,*/*;q=0.8").await.expect(200);
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
    assert!(page.text().contains("&lt;script&gt;x") && !page.text().contains("<script>x"), "{}", page.text());
    assert_eq!(column(&user, &format!("{path}/source/hello"), "content").await, [ECHO]);
    let source = user.get(&format!("{path}/source/hello?format=text")).await.expect(200);
    assert_eq!(source.header("content-type"), Some("text/plain; charset=utf-8"));
    assert!(source.text().starts_with("==> ") && source.text().contains(ECHO.trim_end()), "{}", source.text());

    for (wanted, title) in [("de, ru-RU;q=0.8, en;q=0.5", "Функции"), ("ru;q=0.1, en", "Functions"), ("?", "Functions")]
    {
        let page = user.get(&path).header("Accept", "text/html").header("Accept-Language", wanted).await.expect(200);
        assert!(page.text().contains(&format!("<h2>{title}</h2>")), "{wanted}: {}", page.text());
    }
}

#[test]
async fn a_ticket_or_cookie_opens_its_own_overview_and_nothing_else() {
    let server = shared().await;
    let (user, stranger, anyone) = (server.user(), server.user(), server.anonymous());
    user.create("hello", Python, &says("hi")).await;
    let (path, strangers) = (format!("/funcs/{}", user.sless()), format!("/funcs/{}", stranger.sless()));
    let toggle = format!("{path}/triggers/hello-route");
    for (method, path) in [("GET", &path), ("GET", &format!("{path}/source/hello")), ("PATCH", &toggle)] {
        anyone.request(method, path).await.expect_error(401, "token");
        stranger.request(method, path).await.expect_error(403, "namespace");
    }
    anyone.get("/funcs").await.expect_error(401, "token");
    anyone.get("/funcs?token=eyJ.bad.token").await.expect(401);

    let redirect = anyone.get(&format!("/funcs?token={}", user.token())).await.expect(302);
    let (location, cookie) = (redirect.header("location").unwrap(), redirect.header("set-cookie").unwrap());
    assert!(["HttpOnly", "SameSite=Lax", "Path=/funcs"].iter().all(|word| cookie.contains(word)), "{cookie}");
    assert!(!location.contains(user.token()) && !cookie.contains(user.token()));
    let (ticket, cookie) = (location.split_once("?ticket=").unwrap().1, cookie.split(';').next().unwrap());
    assert!(anyone.get(location).await.expect(200).text().contains("hello"));
    let toggled = anyone.patch(&toggle).header("Cookie", cookie).json(json!({"enabled": false})).await.expect(200);
    assert_eq!(toggled.json()["enabled"], false);

    anyone.get(&format!("{strangers}?ticket={ticket}")).await.expect(403);
    anyone.get(&strangers).header("Cookie", cookie).await.expect(403);
    anyone.get(&format!("{strangers}?ticket={}", ticket.replace(&user.prefix(), &stranger.prefix()))).await.expect(401);
    anyone.get("/v1/functions").header("Cookie", cookie).await.expect(401);
    anyone.get(&format!("/v1/functions?ticket={ticket}")).await.expect(401);
    if offered(OwnServer) {
        assert!(!server.log().contains(user.token()) && !server.log().contains(ticket));
    }
}
