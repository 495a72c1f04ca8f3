//! `ETag` and `If-Match`.

use futures_util::future::join_all;

use super::*;

async fn etag(user: &Client, path: &str) -> String {
    user.get(path).await.expect(200).header("etag").expect("an ETag").to_owned()
}

fn changes(user: &Client) -> Vec<Request> {
    let archive = |field| form(&[], field, zip(&[("main.py", says(field))]));
    vec![
        user.patch("functions/app").json(json!({"description": "patched"})),
        user.patch("functions/app").json(json!({"methods": ["POST"]})),
        user.put_code("app", &says("two")),
        user.put("functions/app/archive").form(archive("archive")),
        user.put("functions/app/timeout").json(json!({"timeout": 7})),
        user.put("/v1/functions/app").json(json!({"env_vars": {"A": "1"}})),
        user.post("functions/app/rollback"),
        user.post("/v1/functions/app/versions/1/activate"),
        user.post("/v1/functions/app/upload").form(archive("code")),
    ]
}

#[test]
async fn every_change_takes_if_match_and_answers_with_the_new_etag() {
    let user = shared().await.user();
    let created = user.post_code("app", &says("one")).await.expect(201);
    let mut current = created.header("etag").unwrap().to_owned();
    for (stale, fresh) in changes(&user).into_iter().zip(changes(&user)) {
        assert_eq!([etag(&user, "functions/app").await, etag(&user, "/v1/functions/app").await], [&*current; 2]);
        let versions = user.read("functions/app/versions").await;
        let refused = stale.header("If-Match", "\"another\"").await.expect_error(412, "has changed");
        assert_eq!(refused.json()["code"], "precondition_failed");
        assert_eq!(user.read("functions/app/versions").await, versions);

        let changed = fresh.header("If-Match", &current).await.expect(200);
        assert_ne!(changed.header("etag").unwrap(), current, "{changed:?}");
        current = changed.header("etag").unwrap().to_owned();
    }

    settled(&user, "app").await;
    let (stale, current) = (created.header("etag").unwrap(), etag(&user, "functions/app").await);
    let stage = || user.post("/v1/functions/app/versions").form(form(&[], "code", zip(&[("main.py", says("x"))])));
    stage().header("If-Match", stale).await.expect(412);
    stage().header("If-Match", &current).await.expect(201);
    user.delete("functions/app").header("If-Match", stale).await.expect(412);
    user.delete("/v1/functions/app").header("If-Match", stale).await.expect(412);
    user.delete("/v1/functions/app").header("If-Match", current.trim_matches('"')).await.expect_error(400, "quotes");
    // A proxy that compresses an answer makes its ETag weak.
    user.delete("/v1/functions/app").header("If-Match", &format!("{stale}, W/{current}")).await.expect(204);
}

#[test]
async fn of_changes_that_share_an_etag_one_is_made() {
    let user = shared().await.user();
    user.create("app", Python, &says("first")).await;
    let read = etag(&user, "functions/app").await;
    let change = |number: usize| {
        let code = says(&number.to_string());
        let request = match number % 2 {
            0 => user.put_code("app", &code),
            _ => user.post("/v1/functions/app/upload").form(form(&[], "code", zip(&[("main.py", code)]))),
        };
        request.header("If-Match", &read).into_future()
    };
    let statuses: Vec<_> = join_all((0..6).map(change)).await.iter().map(|reply| reply.status).collect();
    assert_eq!(statuses.iter().filter(|status| **status == 412).count(), 5, "{statuses:?}");
    settled(&user, "app").await;
    assert_eq!(user.output("app").await, statuses.iter().position(|status| *status == 200).unwrap().to_string());
    assert_eq!(column(&user, "functions/app/versions", "version").await.len(), 2);
}

#[test]
async fn an_upload_that_is_building_is_shown_and_a_later_deploy_supersedes_it() {
    needs!(Node);
    let user = shared().await.user();
    user.create("app", Node, &says_in(Node, "one")).await;
    let slow = with_install_script(&says_in(Node, "two"), "sleep 8");
    let accepted = user.post("/v1/functions/app/upload").form(form(&[], "code", slow)).await.expect(200);
    assert_has(&user.read("functions/app").await, json!({"version": "1", "pending_version": "2"}));
    assert_has(&user.read("/v1/functions/app").await, json!({"status": "building", "pending_version": "2"}));
    assert!(column(&user, "functions/app/source?version=2", "name").await.contains(&json!("package.json")));

    let deploy = user.put_code("app", &says_in(Node, "three"));
    deploy.header("If-Match", accepted.header("etag").unwrap()).await.expect(200);
    assert_has(&user.read("/v1/functions/app").await, json!({"status": "active", "pending_version": null}));
    let ready = async || (user.read("functions/app/versions/2").await["status"] == "ready").then_some(());
    eventually("version 2 is built", ready).await;
    assert_eq!(user.output("app").await, "three");
}

#[test]
async fn an_upload_that_is_building_keeps_its_entrypoint_and_can_be_rolled_back() {
    needs!(Node);
    let user = shared().await.user();
    user.create_with("app", Node, &says_in(Node, "one"), json!({"entrypoint": "main.js"})).await;
    user.put_code("app", &says_in(Node, "two")).await.expect(200);
    let slow = with_install_script(&named(Node, "other", "three"), "sleep 8");
    user.post("/v1/functions/app/upload").form(form(&[("entrypoint", "main.other")], "code", slow)).await.expect(200);
    for entrypoint in ["main.js", "main.other"] {
        user.patch("functions/app").json(json!({"entrypoint": entrypoint})).await.expect_error(409, "still building");
    }
    let rolled_back = user.post("functions/app/rollback").await.expect(200).json();
    assert_has(&rolled_back, json!({"active_version": "2", "pending_version": null}));
}
