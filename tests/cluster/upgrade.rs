//! The objects that the release made keep answering, and move to the agent.

use std::io::{Cursor, read_to_string};

use base64::prelude::*;
use sqlx::{Connection, SqliteConnection};

use super::*;
use crate::v1::column;

/// The release stored the same objects on both engines, so these come from its data folder.
async fn copy_objects(data: &std::path::Path, namespace: &Namespace, is_wanted: impl Fn(&str) -> bool) {
    let mut store = SqliteConnection::connect(&format!("sqlite:{}/engine.db", data.display())).await.unwrap();
    let rows: Vec<(String, String)> =
        sqlx::query_as("SELECT kind, data FROM objects").fetch_all(&mut store).await.unwrap();
    for (kind, text) in rows {
        let stored: Value = serde_json::from_str(&text).unwrap();
        let text = text.replace(stored["metadata"]["namespace"].as_str().unwrap(), &namespace.name);
        let mut object: Value = serde_json::from_str(&text).unwrap();
        for field in ["uid", "resourceVersion", "creationTimestamp", "generation"] {
            object["metadata"].as_object_mut().unwrap().remove(field);
        }
        if is_wanted(object["metadata"]["name"].as_str().unwrap()) {
            namespace.create(&kind, object).await;
        }
    }
    let has_status = |package: &Value| package.get("status").is_some();
    let are_loadable =
        async || namespace.api.list(&namespace.path("packages")).await.iter().all(has_status).then_some(());
    eventually("each Package has its status", are_loadable).await;
}

#[test]
async fn the_releases_functions_answer_before_while_and_after_they_move() {
    needs!(FissionEngine, OwnServer, Node, Php, Ruby);
    let (cluster, data) = (exclusive().await, crate::upgrade::unpack("format-1").join("data"));
    let mut server = cluster.server().data_dir(&data).flag("--retire-delay", "1d").start().await;
    let user = server.login("dev-user-1");
    user.read("functions").await;
    let namespace = Namespace::of(&user, &cluster);
    copy_objects(&data, &namespace, |name| !["failed", "building"].contains(&name)).await;
    let environment =
        async |name: &str| namespace.get(&format!("functions/{name}")).await["spec"]["environment"]["name"].take();

    let answers = async || {
        assert_eq!(user.call("py").await.expect(200).text(), "two тайна");
        assert_eq!(user.call("shop/7").await.expect(200).text(), "node");
    };
    eventually("the routes are known", async || (user.call("shop/7").await.status != 404).then_some(())).await;
    answers().await;
    assert_eq!(environment("py").await, "python-env");
    assert_eq!(environment("node").await, "nodejs-agent-256", "its adapter would not have had the route's parameter");
    let shown = user.read("functions/py").await;
    assert_has(
        &shown,
        json!({"environment": "python-env", "raw": {"spec": {"package": {"functionName": shown["entrypoint"]}}}}),
    );

    server.restart_with(|server| server.flag("--retire-delay", "2s")).await;
    let have_moved = async || {
        answers().await;
        let functions = namespace.api.list(&namespace.path("functions")).await;
        let has_moved =
            |function: &Value| function["spec"]["environment"]["name"].as_str().unwrap().contains("-agent-");
        functions.iter().all(has_moved).then_some(())
    };
    eventually("every function has moved", have_moved).await;
    answers().await;
    for name in ["php", "ruby"] {
        assert_eq!(user.call(name).await.expect(200).text(), name);
    }
    let moved = user.read("functions/py").await;
    assert_has(&moved, json!({"environment": "python-env", "updated_at": shown["updated_at"], "code": shown["code"]}));
    assert_eq!(column(&user, "functions/py/versions", "version").await, ["3", "2", "1"]);
    assert_eq!(user.read("timetriggers").await.as_array().unwrap().len(), 2);

    let package = namespace.get(&format!("packages/{}", moved["package"].as_str().unwrap())).await;
    let zip = BASE64_STANDARD.decode(package["spec"]["deployment"]["literal"].as_str().unwrap()).unwrap();
    assert_eq!(zip::ZipArchive::new(Cursor::new(zip)).unwrap().len(), 1, "the adapter is gone");
    assert_eq!(namespace.find("environments/python-env").await, None);
    user.post("functions/py/rollback").await.expect(200);
    assert_eq!(user.output("py").await, "one тайна");
}

#[test]
async fn leaving_the_releases_adapter_waits_for_its_running_call() {
    needs!(FissionEngine, OwnServer);
    let (cluster, data) = (exclusive().await, crate::upgrade::unpack("format-1").join("data"));
    let server = cluster.server().flag("--retire-delay", "1d").start().await;
    let (user, namespace) = tenant_of(&server, &cluster).await;
    copy_objects(&data, &namespace, |name| name.starts_with("py") && name != "py-route").await;

    let package = format!("packages/{}", user.read("functions/py").await["package"].as_str().unwrap());
    let literal = namespace.get(&package).await["spec"]["deployment"]["literal"].take();
    let mut old =
        zip::ZipArchive::new(Cursor::new(BASE64_STANDARD.decode(literal.as_str().unwrap()).unwrap())).unwrap();
    let adapter: Vec<_> =
        old.file_names().map(|name| name.unwrap().to_string()).filter(|name| name != "main.py").collect();
    let mut files: Vec<_> =
        adapter.iter().map(|name| (name.as_str(), read_to_string(old.by_name(name).unwrap()).unwrap())).collect();
    files.push(("main.py", "import time\ndef main(event, context): return time.sleep(12) or 'slow'".into()));
    namespace.patch(&package, json!({"spec": {"deployment": {"literal": BASE64_STANDARD.encode(zip(&files))}}})).await;

    // A deploy takes the same step as the move, at a time that the test chooses.
    let deploy = async {
        eventually("the call has a pod", async || namespace.names("pods").await.pop()).await;
        user.put_code("py", &says("new")).await.expect(200);
    };
    assert_eq!(tokio::join!(user.output("py"), deploy).0, "slow");
    assert_eq!(user.output("py").await, "new");
}
