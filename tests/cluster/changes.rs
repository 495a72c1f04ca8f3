//! What a change stores, and what it leaves when it fails.

use futures_util::future::join_all;
use sqlx::{Connection, Executor, SqliteConnection};

use super::*;

#[test]
async fn a_function_is_stored_as_fission_reads_it_and_owns_the_rest() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    user.create_with("hello", Python, &says("hello"), json!({"timeout": 9, "route": "/a/*", "methods": ["PUT"]})).await;
    user.create_with("big", Python, &large("big"), json!({"memory_mb": 512})).await;
    let schedule = json!({"name": "nightly", "functionName": "hello", "cron": "0 1 * * *", "subpath": "/x"});
    user.post("timetriggers").json(schedule).await.expect(201);

    // The API server silently drops a field whose name is misspelt.
    let (named, to) =
        (|name: &str| json!({"namespace": namespace.name, "name": name}), json!({"type": "name", "name": "hello"}));
    let limits = |memory: &str| json!({"limits": {"cpu": "500m", "memory": memory}});
    for (object, spec) in [
        (
            "environments/python-agent-256",
            json!({"version": 3, "poolsize": 1, "terminationGracePeriod": 2,
            "runtime": {"image": "ghcr.io/fission/python-env:1.35.0",
                "container": {"command": ["/agent/agent", "run", "python", "256"]},
                "podspec": {"securityContext": {"runAsUser": 10001}, "terminationGracePeriodSeconds": 932}},
            "resources": limits("288Mi")}),
        ),
        ("packages/hello-pkg", json!({"environment": named("python-agent-256"), "deployment": {"type": "literal"}})),
        ("packages/big-pkg", json!({"deployment": {"type": "url", "checksum": {"type": "sha256"}}})),
        (
            "functions/hello",
            json!({"environment": named("python-agent-256"), "functionTimeout": 9, "concurrency": 9, "requestsPerPod": 1,
            "streaming": {"idleTimeoutSeconds": 144},
            "package": {"packageref": named("hello-pkg"), "functionName": "main.main"},
            "InvokeStrategy": {"StrategyType": "execution", "ExecutionStrategy": {"ExecutorType": "poolmgr", "SpecializationTimeout": 120}}}),
        ),
        ("functions/big", json!({"environment": named("python-agent-512"), "concurrency": 6})),
        ("environments/python-agent-512", json!({"poolsize": 1, "resources": limits("544Mi")})),
        ("httptriggers/hello-route", json!({"methods": ["PUT"], "functionref": to})),
        ("timetriggers/nightly", json!({"cron": "0 1 * * *", "method": "POST", "subpath": "/x", "functionref": to})),
    ] {
        assert_has(&namespace.get(object).await["spec"], spec);
    }
    assert_eq!(namespace.get("packages/hello-pkg").await["status"]["buildstatus"], "none");

    let function = namespace.get("functions/hello").await;
    let secret = format!("secrets/{}", function["spec"]["secrets"][0]["name"].as_str().unwrap());
    for object in [&secret, "packages/hello-pkg", "httptriggers/hello-route", "timetriggers/nightly"] {
        assert_eq!(
            namespace.get(object).await["metadata"]["ownerReferences"][0]["uid"],
            function["metadata"]["uid"],
            "{object}"
        );
    }
}

#[test]
async fn a_schedule_that_moves_to_another_function_outlives_the_first() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    for name in ["first", "second"] {
        user.create(name, Python, &says(name)).await;
    }
    user.post("timetriggers")
        .json(json!({"name": "tick", "functionName": "first", "cron": "@daily"}))
        .await
        .expect(201);
    user.put("timetriggers/tick").json(json!({"functionName": "second"})).await.expect(200);
    let owners = namespace.get("timetriggers/tick").await["metadata"]["ownerReferences"].take();
    assert_eq!((owners.as_array().unwrap().len(), &owners[0]["name"]), (1, &json!("second")));
}

#[test]
async fn every_write_to_a_function_changes_its_spec() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    let generation = async || namespace.get("functions/hello").await["metadata"]["generation"].take();
    user.create("hello", Python, &says("hello")).await;
    assert_eq!(generation().await, 2);
    for (change, expected) in [(json!({"public": true}), 3), (json!({"ttl": "1d"}), 4)] {
        user.patch("functions/hello").json(change).await.expect(200);
        assert_eq!(generation().await, expected);
    }
}

/// Makes the cluster refuse every new HTTPTrigger, as another quota in an adopted namespace might.
async fn refuse_routes(namespace: &Namespace) {
    let quota = json!({"metadata": {"name": "theirs"}, "spec": {"hard": {"count/httptriggers.fission.io": "0"}}});
    namespace.create("ResourceQuota", quota).await;
    eventually("it is counted", async || namespace.get("resourcequotas/theirs").await["status"].get("used").cloned())
        .await;
}

#[test]
async fn a_create_whose_last_write_is_refused_leaves_nothing() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    refuse_routes(&namespace).await;
    let refused = user.post_code("hello", &says("hello")).await;
    refused.expect_error(403, "count/httptriggers.fission.io is used up: its limit is 0");
    namespace.wait_for_no_functions().await;

    namespace.api.delete(&namespace.path("resourcequotas/theirs")).await;
    user.create("hello", Python, &says("hello")).await;
}

#[test]
async fn a_change_whose_last_write_is_refused_leaves_the_function_as_it_was() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    let code = "import os\ndef main():\n    return os.environ['WORD']\n";
    user.create_with("hello", Python, code, json!({"env_vars": {"WORD": "hello"}})).await;
    namespace.api.delete(&namespace.path("httptriggers/hello-route")).await;
    refuse_routes(&namespace).await;
    let (before, secrets) = (namespace.get("functions/hello").await, namespace.names("secrets").await);

    user.patch("functions/hello").json(json!({"timeout": 5, "route": "/new"})).await.expect_error(403, "httptriggers");
    let after = namespace.get("functions/hello").await;
    assert_eq!(
        (&after["spec"], &after["metadata"]["annotations"]),
        (&before["spec"], &before["metadata"]["annotations"])
    );
    assert_eq!(namespace.names("secrets").await, secrets);
    assert_eq!(user.output("hello").await, "hello");
    user.patch("functions/hello").json(json!({"timeout": 50})).await.expect(200);
    assert_eq!(user.output("hello").await, "hello");
}

#[test]
async fn a_new_image_reaches_an_environment_at_the_next_deploy() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    let environment = async || namespace.get("environments/python-agent-256").await;
    user.create("first", Python, &says("hello")).await;
    let before = environment().await;
    user.create("second", Python, &says("hello")).await;
    assert_eq!(environment().await, before);

    let upgraded = cluster().await.server().flag("--image-python", "example/python").start().await;
    upgraded.login(user.token()).create("third", Python, &says("hello")).await;
    assert_eq!(environment().await["spec"]["runtime"]["image"], "example/python");
}

#[test]
async fn a_quota_that_counted_a_failed_create_is_counted_again() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let server = cluster.server().env("QUOTA_FUNCTIONS", "2").start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;
    user.create("first", Python, &says("first")).await;
    let mut duplicate = namespace.get("functions/first").await;
    duplicate["metadata"] = json!({"name": "first"});
    // A recount that the first create asked for may come late, and undo one try.
    let is_miscounted = async || {
        namespace.api.send("POST", &namespace.path("functions"), Some(duplicate.clone())).await.unwrap_err();
        let quota = namespace.get("resourcequotas/fission-console").await;
        (quota["status"]["used"]["count/functions.fission.io"] == "2").then_some(())
    };
    eventually("the quota counts a create that failed", is_miscounted).await;
    user.create("second", Python, &says("second")).await;
}

#[test]
async fn a_finalizer_is_waited_for_and_never_removed() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let (user, namespace) = tenant().await;
    user.create("hello", Python, &says("old")).await;
    let finalizers = async || namespace.get("functions/hello").await["metadata"].get("finalizers").cloned();
    eventually("Fission adds its finalizer", finalizers).await;
    cluster.fission.stalled.lock().insert(user.namespace());

    user.delete("functions/hello").await.expect(200);
    user.get("functions/hello").await.expect(404);
    assert_eq!(user.usage().await, [0; 4]);
    let short_timeout = cluster.server().flag("--cluster-patience", "2s").start().await;
    short_timeout.login(user.token()).post_code("hello", &says("new")).await.expect_error(502, "not finished deleting");
    assert!(finalizers().await.is_some());

    cluster.fission.stalled.lock().remove(&user.namespace());
    user.create("hello", Python, &says("new")).await;
    assert_eq!(user.output("hello").await, "new");
}

#[test]
async fn replaced_packages_stay_until_the_quota_is_full_or_their_function_is_deleted() {
    needs!(FissionEngine, OwnServer);
    let cluster = cluster().await;
    let server = cluster.server().env("QUOTA_PACKAGES", "3").start().await;
    let (user, namespace) = tenant_of(&server, cluster).await;
    user.create("hello", Python, &says("0")).await;
    for version in 1..=5 {
        user.put_code("hello", &says(&version.to_string())).await.expect(200);
        assert_eq!(namespace.names("packages").await.len(), 3.min(version + 1));
    }
    assert_eq!(user.output("hello").await, "5");
    assert_eq!(user.usage().await[1], 1);
    user.delete("functions/hello").await.expect(200);
    namespace.wait_for_no_functions().await;
}

#[test]
async fn an_environment_outlasts_a_delete_that_races_a_create_on_another_replica() {
    needs!(FissionEngine, OwnServer);
    let second = cluster().await.server().start().await;
    let race = async |_| {
        let (here, namespace) = tenant().await;
        let there = second.login(here.token());
        there.create("f0", Python, &says("hello")).await;
        for round in 1..=5 {
            let (old, new, code) = (format!("functions/f{}", round - 1), format!("f{round}"), says("hello"));
            let (deleted, _) = tokio::join!(here.delete(&old).into_future(), there.create(&new, Python, &code));
            deleted.expect(200);
            assert_eq!(namespace.names("environments").await, ["python-agent-256"]);
        }
    };
    join_all((0..3).map(race)).await;
}

#[test]
async fn a_copy_of_one_of_our_functions_keeps_their_package() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    for name in ["changed", "deleted", "last"] {
        user.create(name, Python, &says(name)).await;
    }
    for name in ["changed", "deleted"] {
        let spec = namespace.get(&format!("functions/{name}")).await["spec"].take();
        let metadata =
            json!({"name": format!("{name}-copy"), "labels": {"app.kubernetes.io/managed-by": "fission-console"}});
        namespace.create("Function", json!({"metadata": metadata, "spec": spec})).await;
    }
    // Once this is deleted, the watch has seen the copies.
    let expired = json!({"metadata": {"annotations": {"fission-console/expires-at": "2020-01-01T00:00:00Z"}}});
    namespace.patch("functions/last", expired).await;
    eventually("the expired one is deleted", async || (user.usage().await[0] == 4).then_some(())).await;

    user.put_code("changed", &says("new")).await.expect(200);
    let package = namespace.get("packages/changed-pkg").await;
    assert!(package["metadata"]["annotations"].get("fission-console/retired-at").is_none(), "{package}");
    // Or else the garbage collector would take it with its owner.
    namespace.patch("packages/deleted-pkg", json!({"metadata": {"ownerReferences": null}})).await;
    user.delete("functions/deleted").await.expect(200);
    namespace.get("packages/deleted-pkg").await;
}

#[test]
async fn a_change_lists_its_functions_routes_once() {
    needs!(FissionEngine, OwnServer);
    let (user, namespace) = tenant().await;
    let kubernetes = &cluster().await.kubernetes;
    let lists = || {
        let requests = kubernetes.requests_about(&namespace.name);
        requests.iter().filter(|request| request.starts_with("list") && request.contains("/httptriggers")).count()
    };
    user.create("hello", Python, &says("hello")).await;
    // A late watch event of the previous change, or a slow machine, rightly makes it read again.
    let reads_once = async || {
        let before = lists();
        user.put("/v1/functions/hello").json(json!({"description": "new"})).await.expect(200);
        // Those with its label, and those with none.
        (lists() == before + 2).then_some(())
    };
    eventually("an update reads the routes once", reads_once).await;
}

#[test]
async fn a_slow_replica_does_not_delete_a_function_that_another_has_recreated() {
    needs!(FissionEngine, OwnServer);
    // In this order, so that the slow one is not the leader.
    let (here, namespace) = tenant().await;
    let slow = cluster().await.server().start().await;
    let there = slow.login(here.token());
    for name in ["first", "second"] {
        here.create(name, Python, &says("old")).await;
    }
    there.read("functions").await;

    // It deletes the first, and then waits for its database before it goes on to the second.
    let records = format!("sqlite:{}", slow.data_dir().join("records.db").display());
    let mut database = SqliteConnection::connect(&records).await.unwrap();
    database.execute("BEGIN IMMEDIATE").await.unwrap();
    let expired = json!({"metadata": {"annotations": {"fission-console/expires-at": "2020-01-01T00:00:00Z"}}});
    for function in ["functions/second", "functions/first"] {
        namespace.patch(function, expired.clone()).await;
    }
    let meanwhile = async {
        eventually("the first is deleted", async || namespace.find("functions/first").await.is_none().then_some(()))
            .await;
        here.create("second", Python, &says("new")).await;
        database.close().await.unwrap();
    };
    tokio::join!(there.get("quota").into_future(), meanwhile).0.expect(200);
    assert_eq!(here.call("second").await.expect(200).text(), "new");
    assert_eq!(here.usage().await, [1, 1, 1, 0]);
}
