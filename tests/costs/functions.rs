//! A request about one function reads the same, however many others its tenant has.

use std::time::Duration;

use futures_util::{StreamExt, future::join_all, stream};

use super::*;
use crate::cli::Shell;
use crate::support::fission::cluster;

async fn server() -> Server {
    needs!(OwnServer);
    Server::builder()
        .flag("--quota-functions", "100")
        .flag("--quota-httptriggers", "100")
        .flag("--quota-packages", "200")
        .start()
        .await
}

async fn objects_read(server: &Server) -> u64 {
    let metrics = server.anonymous().get("/metrics").await.expect(200).text();
    metrics.lines().find_map(|line| line.strip_prefix("fission_console_objects_read_total ")).unwrap().parse().unwrap()
}

async fn cost(server: &Server, work: impl Future<Output = impl Sized>) -> u64 {
    let before = objects_read(server).await;
    work.await;
    objects_read(server).await - before
}

/// How many objects are in the lists that the work has servers ask Kubernetes for. Each is asked for again, to count it.
async fn listed(user: &Client, work: impl Future<Output = impl Sized>) -> u64 {
    if !on_fission() {
        work.await;
        return 0;
    }
    let kubernetes = &cluster().await.kubernetes;
    let (api, before, mut count) = (kubernetes.api(), kubernetes.requests_about(&user.namespace()).len(), 0);
    work.await;
    for request in &kubernetes.requests_about(&user.namespace())[before..] {
        if let Some(path) = request.strip_prefix("list ") {
            count += api.list(path).await.len() as u64;
        }
    }
    count
}

/// Functions with routes that begin alike.
async fn tenant_of(server: &Server, count: usize) -> Client {
    let user = server.user();
    let create = async |number| {
        let route = json!({"route": format!("/api/f{number}/{{id}}")});
        user.create_with(&format!("f{number}"), Python, &says("hello"), route).await;
    };
    stream::iter(0..count).for_each_concurrent(4, create).await;
    user
}

/// Fewer objects than the tenant has functions, so nothing has listed them.
#[test]
async fn no_request_about_one_function_reads_the_others() {
    const COUNT: u64 = 40;
    let server = server().await;
    let user = tenant_of(&server, COUNT as usize).await;
    assert_eq!(user.get("/fn/api/f1/7").await.expect(200).text(), "hello");
    let id = user.read("/v1/functions/f1").await["id"].as_str().unwrap().to_owned();
    let timer = json!({"name": "nightly", "function": "f1", "cron": "0 3 1 1 *"});
    let gone = user.read("/v1/functions/f3").await["id"].take();
    let (gone, host) = (gone.as_str().unwrap(), format!("none-{}.localhost", user.prefix()));
    user.create_with("alone", Python, &says("hello"), json!({"memory_mb": 128})).await;
    let requests = [
        ("delete the last of its size", user.delete("functions/alone"), 200),
        ("create", user.post_code("new", &says("new")), 201),
        (
            "create on a taken route",
            user.post("functions")
                .json(json!({"name": "rival", "language": "python", "code": says("x"), "route": "/api/f2/{other}"})),
            409,
        ),
        ("read", user.get("functions/f1"), 200),
        ("read by id", user.get(&format!("/v1/functions/{id}")), 200),
        ("change a setting", user.patch("functions/f2").json(json!({"description": "changed"})), 200),
        ("change a route", user.patch("functions/f2").json(json!({"route": "/moved"})), 200),
        ("deploy", user.put_code("f1", &says("again")), 200),
        ("call after a change", user.get("/fn/api/f1/7"), 200),
        ("roll back", user.post("/v1/functions/f1/rollback"), 200),
        ("quota", user.get("quota"), 200),
        ("read none", user.get("functions/none"), 404),
        ("invoke none", user.post("functions/none/invoke").json(json!({})), 404),
        ("call the old route", user.get("/fn/api/f2/7"), 404),
        ("add a schedule", user.post("timetriggers").json(timer), 201),
        ("run it", user.post("timetriggers/nightly/run"), 200),
        ("read it", user.get("/v1/triggers/nightly"), 200),
        ("its function's triggers", user.get("/v1/functions/f1/triggers"), 200),
        ("the first page", user.get("/v1/functions?limit=3"), 200),
        ("a later page", user.get("/v1/functions?limit=3&before=f30"), 200),
        ("delete", user.delete("functions/f3"), 200),
        ("read none by id", user.get(&format!("/v1/functions/{gone}")), 404),
        ("read no trigger by id", user.get(&format!("/v1/triggers/{gone}")), 404),
        ("call no host name", user.get("/").header("Host", &host), 404),
    ];
    let check = async |what: &str, request: Request, status| {
        let mut read = 0;
        let listed = listed(&user, async { read = cost(&server, async { request.await.expect(status) }).await }).await;
        assert!(read < COUNT && listed < COUNT, "{what} read {read} objects, and Kubernetes listed {listed}");
    };
    for (what, request, status) in requests {
        check(what, request, status).await;
    }
    let anyone = server.anonymous();
    for (what, request, status) in [
        ("anyone calls no route", anyone.get(&user.fn_path("none")), 401),
        ("anyone calls no id", anyone.get(&format!("/invoke/{gone}")), 404),
        ("anyone calls no host name", anyone.get("/").header("Host", &host), 404),
    ] {
        // Within a second of the last, nothing would be read.
        tokio::time::sleep(Duration::from_secs(1)).await;
        check(what, request, status).await;
    }
    assert_eq!(user.usage().await, [COUNT, COUNT, COUNT, 1]);
}

/// A replica's watch may be behind, and must not decide what it answers.
#[test]
async fn a_page_and_the_quota_have_what_another_replica_has_just_done() {
    needs!(FissionEngine);
    let (first, mut second) = (server().await, server().await);
    let here = tenant_of(&first, 12).await;
    let there = second.login(here.token());
    let all = crate::v1::column(&there, "/v1/functions", "name").await;
    let changes = async {
        for name in &all[..5] {
            here.delete(&format!("functions/{}", name.as_str().unwrap())).await.expect(200);
        }
        here.create("new", Python, &says("new")).await;
        here.read("/v1/functions/new").await["id"].take()
    };
    let by_id = format!("/v1/functions/{}", second.pause(changes).await.as_str().unwrap());
    let (page, usage, _) =
        tokio::join!(crate::v1::column(&there, "/v1/functions?limit=3", "name"), there.usage(), there.read(&by_id));
    assert_eq!((page, usage), (vec![json!("new"), all[5].clone(), all[6].clone()], [8, 8, 8, 0]));
}

#[test]
async fn pages_of_functions_add_up_to_the_list() {
    let user = tenant_of(shared().await, 7).await;
    let names = async |query: &str| crate::v1::column(&user, &format!("/v1/functions{query}"), "name").await;
    let (all, mut paged) = (names("").await, names("?limit=2").await);
    for _ in 0..4 {
        paged.extend(names(&format!("?limit=2&before={}", paged.last().unwrap().as_str().unwrap())).await);
    }
    assert_eq!((all.len(), &all), (7, &paged));
    user.get("/v1/functions?limit=2&before=none").await.expect_error(400, "before must be");
}

#[test]
async fn export_and_import_read_each_function_a_fixed_number_of_times() {
    let (server, mut costs) = (server().await, Vec::new());
    for count in [2, 10] {
        let (user, folder) = (tenant_of(&server, count).await, scratch("export"));
        let run = async |user: &Client, command: &str| {
            let line = format!("{command} '{}'", folder.display());
            let mut process = Process::spawn(&mut Shell::of(&server, user).command(&line));
            assert!(process.wait().await.success(), "{}", process.stderr());
        };
        let (export, import) =
            (cost(&server, run(&user, "export")).await, cost(&server, run(&server.user(), "import")).await);
        costs.push([export, import].map(|read| read / count as u64));
    }
    assert!(
        costs[0].iter().zip(costs[1]).all(|(few, many)| many * 2 <= few * 3),
        "objects for each function: {costs:?}"
    );
}

#[test]
async fn a_tick_reads_only_its_own_schedule() {
    const COUNT: u64 = 30;
    let server = server().await;
    let user = tenant_of(&server, 1).await;
    for number in 0..COUNT {
        let timer = json!({"name": format!("t{number}"), "function": "f0", "cron": "0 3 1 1 *"});
        user.post("timetriggers").json(timer).await.expect(201);
    }
    user.put("timetriggers/t0").json(json!({"cron": "@every 1s"})).await.expect(200);
    let ticks = async || user.read("functions/f0/invocations").await.as_array().unwrap().len() as u64;
    eventually("it has run three times", async || (ticks().await >= 3).then_some(())).await;
    let before = ticks().await;
    let read = cost(&server, tokio::time::sleep(Duration::from_secs(3))).await;
    let ran = ticks().await - before;
    assert!(read < (ran + 1) * COUNT / 3, "{ran} ticks read {read} objects");
}

#[test]
async fn rollbacks_take_turns() {
    needs!(OwnServer);
    let (server, data) = (Server::builder().start().await, random_bytes(1 << 20));
    let user = server.user();
    let mut bytes_read = Vec::new();
    for (name, count) in [("alone", 1), ("together", 12)] {
        crate::v1::declare(&user, name).await;
        for text in ["one", "two"] {
            let archive = zip(&[("main.py", says(text).as_bytes()), ("data", &data)]);
            let upload = form(&[("entrypoint", "main.main")], "code", archive);
            user.post(&format!("/v1/functions/{name}/upload")).form(upload).await.expect(200);
            assert_eq!(crate::v1::settled(&user, name).await["status"], "active");
        }
        let read = || procfs::process::Process::new(server.pid() as i32).unwrap().io().unwrap().rchar;
        let (before, path) = (read(), format!("/v1/functions/{name}/rollback"));
        let answers = join_all((0..count).map(|_| user.post(&path).into_future())).await;
        // Each sees the one before it, so only the first has a version to return to.
        assert_eq!(answers.iter().filter(|answer| answer.status == 200).count(), 1, "{answers:?}");
        bytes_read.push(read() - before);
    }
    assert!(bytes_read[1] < bytes_read[0] * 3, "one rollback and twelve read {bytes_read:?} bytes");
}
