//! State: the key-value store, on SQLite and on PostgreSQL.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::cli::Shell;
use crate::support::*;

const MB: usize = 1 << 20;
/// What a key takes of the quota beside its own bytes and its value's.
const ROW_BYTES: u64 = 128;

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn path(key: &str) -> String {
    format!("/v1/kv/{}", encoded(key))
}

fn etag(reply: Reply) -> String {
    reply.header("etag").unwrap().into()
}

/// Gives the ETag.
async fn put(user: &Client, key: &str, value: impl Into<Vec<u8>>) -> String {
    etag(user.put(&path(key)).body(value.into()).await.expect(204))
}

async fn get(user: &Client, key: &str) -> String {
    user.get(&path(key)).await.expect(200).text()
}

fn add(user: &Client, key: &str, amount: i64) -> Request {
    user.post(&path(key)).json(json!({"add": amount}))
}

async fn keys(user: &Client, query: &str) -> Vec<String> {
    let entries = user.read(&format!("/v1/kv?{query}")).await;
    entries.as_array().unwrap().iter().map(|entry| entry["key"].as_str().unwrap().into()).collect()
}

async fn stored_bytes(user: &Client) -> u64 {
    number(&user.read("/v1/quota").await["stored_bytes"]["used"])
}

async fn values_come_back_as_they_were_sent(server: &Server) {
    let (user, neighbour) = (server.user(), server.user());
    for value in [b"\0\xff\r\n".to_vec(), random_bytes(MB), b"007".to_vec(), Vec::new()] {
        let tag = put(&user, "a/b", value.clone()).await;
        let reply = user.get("/v1/kv/a/b").await.expect(200);
        assert_eq!(reply.header("content-type"), Some("application/octet-stream"));
        assert!(reply.bytes == value && etag(reply) == tag);
        let entry = json!({"key": "a/b", "size": value.len(), "etag": tag.trim_matches('"'), "expires_at": null});
        assert_eq!(user.read("/v1/kv").await, json!([entry]));
        assert_eq!(stored_bytes(&user).await, 3 + value.len() as u64 + ROW_BYTES);
    }
    neighbour.get("/v1/kv/a/b").await.expect_error(404, "a/b");
    neighbour.delete("/v1/kv/a/b").await.expect(404);
    assert_eq!(neighbour.read("/v1/kv").await, json!([]));
    neighbour.get(&format!("/v1/namespaces/{}/kv/a/b", user.sless())).await.expect(403);
    user.delete(&format!("/v1/namespaces/{}/kv/a/b", user.sless())).await.expect(204);
    user.get("/v1/kv/a/b").await.expect(404);
    assert_eq!(stored_bytes(&user).await, 0);
}

async fn keys_are_listed_in_the_order_of_their_bytes(server: &Server) {
    let (user, longest) = (server.user(), "я".repeat(256));
    let odd = [
        "a", "A", "a b", "a+b", "a%", "a%2F", "a/", "/a", "a//b", "a/../b", "a_", "ab", "a\\", "a'?#", "é", "e\u{301}",
    ];
    let mut all: Vec<_> = odd.into_iter().chain(["10", "9", "a\u{10ffff}", "😀", "\u{ffff}", &longest]).collect();
    all.sort();
    join_all(all.iter().map(|key| put(&user, key, *key))).await;
    assert_eq!(join_all(all.iter().map(|key| get(&user, key))).await, all);
    for prefix in ["", "a", "a%", "a_", "a/", "a ", "a\\", "я", "z", "\0"] {
        let (mut listed, mut after) = (Vec::new(), String::new());
        while let page @ [.., last] =
            &keys(&user, &format!("limit=4&prefix={}&after={after}", encoded(prefix))).await[..]
        {
            assert!(page.len() <= 4);
            listed.extend_from_slice(page);
            after = encoded(last);
        }
        assert_eq!(listed, all.iter().copied().filter(|key| key.starts_with(prefix)).collect::<Vec<_>>(), "{prefix}");
    }
    assert_eq!(keys(&user, "prefix=ab&after=A").await, ["ab"]);
    assert!(keys(&user, "prefix=a&after=b").await.is_empty());
    join_all(all.iter().map(async |key| user.delete(&path(key)).await.expect(204))).await;
    assert_eq!(stored_bytes(&user).await, 0);
}

/// `replicas` are one tenant's clients.
async fn of_racing_writes_one_wins_and_every_add_counts(replicas: &[Client]) {
    let (user, callers) = (&replicas[0], || replicas.iter().cycle().take(32));
    let race = async |name: &str, value: &str| {
        let replies = join_all(callers().map(async |user| user.put("/v1/kv/lock").header(name, value).await)).await;
        let (won, lost): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 204);
        lost.into_iter().for_each(|reply| drop(reply.expect_error(412, name)));
        let [winner] = <[Reply; 1]>::try_from(won).unwrap();
        etag(winner)
    };
    let first = race("If-None-Match", "*").await;
    let second = race("If-Match", &first).await;
    user.delete("/v1/kv/lock").header("If-Match", &first).await.expect(412);
    user.delete("/v1/kv/lock").header("If-Match", &format!("{first}, W/{second}")).await.expect(204);
    user.put("/v1/kv/lock").header("If-Match", "*").await.expect(412);
    assert!(![first, second].contains(&put(user, "lock", "").await));
    user.put("/v1/kv/lock").header("If-Match", "*").await.expect(204);

    let sums = join_all(callers().map(async |caller| {
        let mut sums = Vec::new();
        for _ in 0..5 {
            let sum = number(&add(caller, "n", 1).await.expect(200).json()["value"]);
            assert!(get(user, "n").await.parse::<u64>().unwrap() >= sum);
            sums.push(sum);
        }
        sums
    }));
    assert_eq!(sums.await.concat().into_iter().collect::<BTreeSet<_>>(), (1..=160).collect());
    assert_eq!(stored_bytes(user).await, (4 + ROW_BYTES) + (1 + 3 + ROW_BYTES));
}

async fn an_expired_key_is_absent_and_frees_its_bytes(server: &Server) {
    let user = server.user();
    user.put("/v1/kv/kept?ttl=1").await.expect(204);
    put(&user, "kept", "").await;
    user.put("/v1/kv/long?ttl=2d").body("1").await.expect(204);
    let expiry = async || user.get("/v1/kv/long").await.header("x-console-expires-at").unwrap().to_owned();
    let end = expiry().await;
    user.post("/v1/kv/long?ttl=1").json(json!({"add": 1})).await.expect(200);
    assert_eq!(expiry().await, end);
    let tag = etag(user.put("/v1/kv/short?ttl=1s").body("text").await.expect(204));
    user.post("/v1/kv/counter?ttl=1").json(json!({"add": 5})).await.expect(200);

    eventually("they expire", async || (keys(&user, "").await == ["kept", "long"]).then_some(())).await;
    user.get("/v1/kv/short").await.expect(404);
    user.put("/v1/kv/short").header("If-Match", &tag).await.expect(412);
    assert_eq!(add(&user, "counter", 1).header("If-None-Match", "*").await.json(), json!({"value": 1}));
    let left = 4 + (4 + 1) + (7 + 1) + 3 * ROW_BYTES;
    eventually("their bytes are freed", async || (stored_bytes(&user).await == left).then_some(())).await;
}

async fn a_suspension_stops_writes_and_a_removal_deletes_all(server: &Server) {
    let (user, neighbour) = (server.user(), server.user());
    for start in (0..1100).step_by(50) {
        join_all((start..start + 50).map(async |number: u32| put(&user, &number.to_string(), "1").await)).await;
    }
    put(&neighbour, "0", "mine").await;
    assert_eq!(Shell::of(server, &user).json("kv list -n 1050").await.as_array().unwrap().len(), 1050);
    let tenant = format!("/v1/admin/tenants/{}", user.namespace());
    server.admin().patch(&tenant).json(json!({"suspended": "unpaid"})).await.expect(200);
    for request in [user.put("/v1/kv/0"), user.delete("/v1/kv/0"), add(&user, "0", 1)] {
        request.await.expect_error(403, "unpaid");
    }
    assert_eq!(get(&user, "0").await, "1");
    server.admin().delete(&tenant).await.expect(200);
    eventually("the tenant is made again", async || (user.get("/v1/kv").await.status == 200).then_some(())).await;
    assert_eq!((keys(&user, "").await, stored_bytes(&user).await), (Vec::new(), 0));
    put(&user, "0", "anew").await;
    assert_eq!(get(&neighbour, "0").await, "mine");
}

#[test]
async fn state_holds_on_sqlite() {
    let server = shared().await;
    values_come_back_as_they_were_sent(server).await;
    keys_are_listed_in_the_order_of_their_bytes(server).await;
    of_racing_writes_one_wins_and_every_add_counts(&[server.user()]).await;
    an_expired_key_is_absent_and_frees_its_bytes(server).await;
}

#[test]
async fn state_follows_its_tenant_on_sqlite() {
    needs!(Operator);
    a_suspension_stops_writes_and_a_removal_deletes_all(shared().await).await;
}

#[test]
async fn state_holds_on_postgresql_and_across_replicas() {
    needs!(OwnServer, FissionEngine, Tool("postgres"), Tool("weed"));
    let (mut postgres, mut s3) = (Postgres::new().await, S3::new());
    tokio::join!(postgres.start(), s3.start());
    let start = || Server::builder().with_admin().envs(postgres.settings()).envs(s3.settings()).start();
    let (first, second) = tokio::join!(start(), start());
    let user = first.user();
    user.read("/v1/kv").await;
    values_come_back_as_they_were_sent(&first).await;
    keys_are_listed_in_the_order_of_their_bytes(&first).await;
    of_racing_writes_one_wins_and_every_add_counts(&[user.clone(), second.login(user.token())]).await;
    an_expired_key_is_absent_and_frees_its_bytes(&first).await;
    a_suspension_stops_writes_and_a_removal_deletes_all(&first).await;

    postgres.stop();
    let (read, added) = tokio::join!(user.get("/v1/kv/n"), add(&user, "n", 1));
    read.expect_error(502, "database");
    added.expect_error(502, "database");
    postgres.start().await;
    first.check("database", true).await;
    assert_eq!(add(&user, "n", 1).await.expect(200).json()["value"], 161);
}

#[test]
async fn bad_requests_for_state_name_their_cause_and_change_nothing() {
    let user = shared().await.user();
    put(&user, "text", "1.5").await;
    put(&user, "long", format!("{}1", "0".repeat(100))).await;
    put(&user, "most", format!("{}\n", i64::MAX)).await;
    let before = user.read("/v1/kv").await;
    for (request, status, cause) in [
        (user.put(&path(&"k".repeat(513))), 400, "512"),
        (user.put("/v1/kv/a%00"), 400, "control"),
        (user.put("/v1/kv/a%FF"), 400, "UTF-8"),
        (user.put("/v1/kv/"), 404, "no such path"),
        (user.put("/v1/kv/a").body(vec![0; MB + 1]), 413, "1 MB"),
        (user.put("/v1/kv/a/b?tll=1"), 400, "ttl"),
        (user.put("/v1/kv/a?ttl=0"), 400, "zero"),
        (user.put("/v1/kv/a?ttl=-1"), 400, "ttl"),
        (user.put("/v1/kv/a?ttl=5ms"), 400, "ttl"),
        (user.put("/v1/kv/a?ttl=4000d"), 400, "ten years"),
        (user.put("/v1/kv/a").header("If-Match", "unquoted"), 400, "quotes"),
        (user.put("/v1/kv/a").header("If-None-Match", "\"a\""), 400, "*"),
        (user.put("/v1/kv/a").header("If-Match", "*").header("If-None-Match", "*"), 400, "both"),
        (user.patch("/v1/kv/a/b"), 405, "PUT"),
        (user.post("/v1/kv/a").json(json!({})), 400, "add"),
        (user.post("/v1/kv/a").json(json!({"add": 0.5})), 400, "add"),
        (user.post("/v1/kv/a").json(json!({"add": u64::MAX})), 400, "add"),
        (add(&user, "text", 1), 409, "whole number"),
        (add(&user, "long", 1), 409, "whole number"),
        (add(&user, "most", 1), 409, "overflow"),
        (user.get("/v1/kv?limit=1001"), 400, "1000"),
    ] {
        request.await.expect_error(status, cause);
    }
    assert_eq!(user.read("/v1/kv").await, before);
    assert_eq!(add(&user, "most", i64::MIN).await.json(), json!({"value": -1}));
}

#[test]
async fn state_shares_the_quota_with_versions_and_has_no_other_rate_or_record() {
    needs!(OwnServer);
    let builder = Server::builder().flag("--quota-stored-bytes", "100Ki").flag("--log", "fission_console=debug");
    let server = builder.flag("--rate-limit", "5").flag("--max-daily-changes", "5").start().await;
    let user = server.user();
    let fill = (0..20).map(async |number| user.put(&format!("/v1/kv/private-{number}")).body(vec![0; 10_000]).await);
    let (stored, refused): (Vec<_>, Vec<_>) = join_all(fill).await.into_iter().partition(|reply| reply.status == 204);
    assert_eq!(stored.len(), 9);
    refused.into_iter().for_each(|reply| drop(reply.expect_error(403, "stored bytes")));
    assert!(!user.read("/v1/audit").await.to_string().contains("private-") && !server.log().contains("private-"));

    let code = |number| format!("# {}\n{}", hex::encode(random_bytes(10_000)), says(&format!("{number}")));
    user.post_code("f", &code(1)).await.expect_error(403, "stored bytes");
    for key in keys(&user, "").await {
        put(&user, &key, vec![1; 10_000]).await;
        user.delete(&path(&key)).await.expect(204);
    }
    user.post_code("f", &code(1)).await.expect(201);
    user.put_code("f", &code(2)).await.expect(200);
    user.put_code("f", &code(3)).await.expect(200);
    let too_large = vec![0; 90 * 1024 - stored_bytes(&user).await as usize];
    let fits = async || (user.put("/v1/kv/large").body(too_large.clone()).await.status == 204).then_some(());
    eventually("an old version makes room", fits).await;
    user.get("/v1/functions/f/versions/1").await.expect(404);
    assert_eq!(user.output("f").await, "3");
}

#[test]
async fn state_is_migrated_backed_up_and_restored() {
    needs!(OwnServer, LocalEngine, Tool("postgres"));
    let mut postgres = Postgres::new().await;
    let (mut server, ()) = tokio::join!(Server::builder().start(), postgres.start());
    let (user, value) = (server.user(), random_bytes(MB));
    put(&user, "ключ/%", value.clone()).await;
    user.put("/v1/kv/empty?ttl=1d").await.expect(204);
    let read = async || {
        assert!(user.get(&path("ключ/%")).await.bytes == value);
        (user.read("/v1/kv").await, stored_bytes(&user).await)
    };
    let before = read().await;
    server.kill();

    let shell_on = |folder: &std::path::Path| Shell::with([("CONSOLE_DATA_DIR", folder.display().to_string())]);
    let operator = shell_on(&server.data_dir()).and(postgres.settings());
    operator.ok("migrate").await;
    server.restart_with(|builder| builder.envs(postgres.settings())).await;
    assert_eq!(read().await, before);

    let (file, folder) = (scratch("backup").join("all.tar.gz"), scratch("restored"));
    operator.ok(&format!("backup {}", file.display())).await;
    shell_on(&folder).ok(&format!("restore {}", file.display())).await;
    let restored = Server::builder().data_dir(&folder).start().await;
    let copy = restored.login(user.token());
    assert!(copy.get(&path("ключ/%")).await.bytes == value);
    assert_eq!((copy.read("/v1/kv").await, stored_bytes(&copy).await), before);
}

#[test]
async fn the_command_line_reads_and_writes_state_with_a_key() {
    let (owner, _) = Shell::new().await;
    let key = owner.ok("keys create bot --scopes state").await;
    let shell = owner.also(&[("CONSOLE_TOKEN", key.trim())]);
    shell.write("value", "two\nlines\n");
    let stored = shell.json("kv put 'a/b c' @value --ttl 1h --if-absent").await;
    assert_eq!(shell.ok("kv get 'a/b c'").await, "two\nlines\n");
    assert_has(&shell.json("kv get 'a/b c'").await, stored.clone());
    assert!(shell.ok("kv list a/").await.contains("in 60m"));
    shell.fails("kv put 'a/b c' x --if-absent", &["exists"]).await;
    let swap = format!("kv put 'a/b c' -5 --if-match {}", stored["etag"].as_str().unwrap());
    shell.ok(&swap).await;
    shell.fails(&swap, &["has changed"]).await;
    assert_eq!(shell.ok("kv add 'a/b c' -2").await, "-7\n");
    assert_eq!(shell.ok("kv add visits").await, "1\n");
    shell.ok("kv delete 'a/b c'").await;
    shell.fails("kv get 'a/b c'", &["not found", "kv list"]).await;
    shell.fails("list", &["scope"]).await;
}
