//! Which packages a build gets, what a change costs, and what is shown meanwhile.

use super::*;
use crate::dependencies::builder_with;
use crate::dependencies::index::{Index, VERSIONS};
use crate::dependencies::server_with;
use crate::v1::{declare, settled, upload};

const PYTHON_MAIN: &str = "import greeting\ndef main(): return greeting.TEXT";
const NODE_MAIN: &str = "module.exports = async () => require('greeting');";

#[test]
async fn a_projects_own_registry_wins_over_the_servers_mirror() {
    needs!(OwnServer, Node, Tool("npm"));
    let (mirror, own) = (Index::start(), Index::start());
    let mirrors =
        [("NPM_CONFIG_REGISTRY", format!("{}/npm/", mirror.url)), ("PIP_INDEX_URL", format!("{}/pip/", mirror.url))];
    let extra = ("PIP_EXTRA_INDEX_URL", mirrors[1].1.clone());
    let server = server_with(&[&mirrors[..], &[extra]].concat()).await;
    let [npmrc, requirements, pyproject] = [
        format!("registry={}/npm/", own.url),
        format!("--index-url {}/pip/\ngreeting", own.url),
        format!(
            "[project]\nname = 'a'\nversion = '1'\ndependencies = ['greeting']\n[[tool.uv.index]]\nurl = '{}/pip/'",
            own.url
        ),
    ];
    let package = r#"{"dependencies": {"greeting": "*"}}"#;
    let projects = [
        Project::new(Node, &[("package.json", package), (".npmrc", &npmrc), ("main.js", NODE_MAIN)]),
        Project::new(Python, &[("requirements.txt", &requirements), ("main.py", PYTHON_MAIN)]),
        Project::new(Python, &[("pyproject.toml", &pyproject), ("main.py", PYTHON_MAIN)]),
    ];
    for project in &projects {
        let user = server.user();
        project.create(&user, &[]).await.expect(201);
        assert_eq!(user.output("f").await, "hello 1.1.0");
    }
    assert_eq!((own.downloads() >= 3, mirror.downloads()), (true, 0));

    // A lock that was made elsewhere is served by the mirror.
    let locked =
        Project::new(Python, &[("pyproject.toml", pyproject.split("[[").next().unwrap()), ("main.py", PYTHON_MAIN)]);
    locked.run(&format!("uv lock --default-index {}/pip/ --upgrade-package greeting==1.0.0", own.url)).await;
    let user = server.user();
    locked.create(&user, &[]).await.expect(201);
    assert_eq!((user.output("f").await, mirror.downloads() > 0), ("hello 1.0.0".into(), true));
}

#[test]
async fn the_newest_is_resolved_for_a_new_function_and_a_reinstall_alone() {
    needs!(OwnServer, Node, Tool("npm"));
    let [old, new] = VERSIONS.map(|version| format!("hello {version}"));
    for (language, files) in [
        (Node, [("package.json", r#"{"dependencies": {"greeting": "*"}}"#), ("main.js", NODE_MAIN)]),
        (Python, [("requirements.txt", "greeting"), ("main.py", PYTHON_MAIN)]),
    ] {
        let index = Index::start();
        let mirrors =
            [("NPM_CONFIG_REGISTRY", format!("{}/npm/", index.url)), ("PIP_INDEX_URL", format!("{}/pip/", index.url))];
        let (server, project) = (server_with(&mirrors).await, Project::new(language, &files));
        let user = server.user();
        index.publish(&VERSIONS[..1]);
        project.create(&user, &[]).await.expect(201);
        index.publish(&VERSIONS);
        project.write("note.txt", "");
        project.update(&user).await.expect(200);
        assert_eq!(user.output("f").await, old);

        user.patch("functions/f").json(json!({"reinstall": true})).await.expect(200);
        assert_eq!(user.output("f").await, new);
        user.post("functions/f/rollback").await.expect(200);
        assert_eq!((user.output("f").await, &user.read("functions/f").await["version"]), (old.clone(), &json!("2")));

        user.delete("functions/f").await.expect(200);
        project.create(&user, &[]).await.expect(201);
        assert_eq!(user.output("f").await, new);
    }
}

/// Its dependencies hold 3 MB that do not compress.
fn with_large_dependency() -> Project {
    needs!(Tool("npm"));
    let script = "mkdir -p node_modules && node -e \"fs.writeFileSync('node_modules/data', require('crypto').pbkdf2Sync('a', 'b', 1, 3e6, 'sha512'))\"";
    let main = "module.exports = async () => 'one ' + require('fs').statSync('node_modules/data').ino;";
    Project::new(Node, &[("package.json", &json!({"scripts": {"postinstall": script}}).to_string()), ("main.js", main)])
}

#[test]
async fn a_change_of_code_stores_only_the_code() {
    let project = with_large_dependency();
    let (user, _) = project.deploy(&[]).await;
    let stored = async || number(&user.read("quota").await["stored_bytes"]["used"]);
    let before = stored().await;
    project.replace("main.js", "one", "two");
    project.update(&user).await.expect(200);
    assert!(before > 3_000_000 && stored().await - before < 10_000);
    assert!(user.output("f").await.starts_with("two"));
}

#[test]
async fn making_room_keeps_the_dependencies_that_new_code_shares() {
    needs!(OwnServer);
    let index = Index::start();
    let mirror = ("PIP_INDEX_URL", format!("{}/pip/", index.url));
    let server = builder_with(&[mirror]).env("QUOTA_STORED_BYTES", "330Ki").start().await;
    let (user, project) = (server.user(), Project::new(Python, &[("main.py", PYTHON_MAIN)]));
    for (round, version) in ["1.0.0", "1.1.0", "1.1.0", "1.0.0"].into_iter().enumerate() {
        project.write("requirements.txt", &format!("greeting=={version}"));
        project.run("head -c 90000 /dev/urandom >data").await;
        if round == 0 {
            project.create(&user, &[]).await.expect(201)
        } else {
            project.update(&user).await.expect(200)
        };
    }
    assert_eq!(user.output("f").await, "hello 1.0.0");
    assert_eq!(user.read("functions/f/versions").await.as_array().unwrap().len(), 3);
}

#[test]
async fn unpacked_dependencies_outlive_workers_changes_and_restarts() {
    needs!(OwnServer, LocalEngine);
    for sandbox in ["auto", "off"] {
        let (mut server, project) =
            (Server::builder().flag("--sandbox", sandbox).start().await, with_large_dependency());
        let user = server.user();
        project.create(&user, &[]).await.expect(201);
        let (first, cache) = (user.output("f").await, server.data_dir().join("unpacked"));
        // A second name keeps the inode from being used again.
        let data = files_under(&cache).into_iter().find(|file| file.ends_with("data")).unwrap();
        fs::hard_link(data, project.folder.with_extension("kept")).unwrap();

        user.patch("functions/f").json(json!({"timeout": 7})).await.expect(200);
        assert_eq!(user.output("f").await, first);
        let count_durable =
            || files_under(&cache).iter().filter(|file| file.extension() == Some("size".as_ref())).count();
        eventually("both folders are on the disk", async || (count_durable() == 2).then_some(())).await;
        server.restart().await;
        project.replace("main.js", "one", "two");
        project.update(&user).await.expect(200);
        assert_eq!(user.output("f").await, first.replace("one", "two"));
    }
}

#[test]
async fn code_that_unpacks_past_the_quota_is_refused() {
    needs!(OwnServer, Node, Tool("npm"));
    let server = Server::builder().env("QUOTA_UNPACKED_BYTES", "2Mi").start().await;
    let user = server.user();
    declare(&user, "zeros").await;
    let archive = zip(&[("handler.py", "def handle(event): pass"), ("zeros", &"0".repeat(3 << 20))]);
    let refusal = user.post("/v1/functions/zeros/upload").form(form(&[], "code", archive)).await;
    refusal.expect_error(403, "takes 4 MB, and the quota of unpacked bytes is 2 MB");
    with_large_dependency().create(&user, &[]).await.expect_error(403, "quota of unpacked bytes");
    assert_eq!(user.read("quota").await["stored_bytes"]["used"], 0);
}

#[test]
async fn a_running_builds_log_is_its_owners_to_read() {
    // The test cluster has no node that could give a pod's log.
    needs!(LocalEngine, Node, Tool("npm"));
    let (user, neighbour) = (shared().await.user(), shared().await.user());
    let archive = with_install_script(&says_in(Node, "hello"), "sleep 600");
    user.post("/v1/functions")
        .json(json!({"name": "slow", "runtime": "nodejs", "entrypoint": "main"}))
        .await
        .expect(201);
    user.post("/v1/functions/slow/upload").form(form(&[], "code", archive)).await.expect(200);
    let has_printed = async || {
        Some(user.read("functions/slow/build").await)
            .filter(|build| build["log"].as_str().unwrap().contains("sleep 600"))
    };
    assert_has(&eventually("the build prints", has_printed).await, json!({"running": true, "offset": 0}));
    assert_eq!(neighbour.read("functions/slow/build").await, json!({"running": false, "log": "", "offset": 0}));
    user.delete("functions/slow").await.expect(200);
}

#[test]
async fn a_failed_upload_names_its_cause() {
    let user = shared().await.user();
    declare(&user, "f").await;
    upload(&user, "f", &[("handler.py", "def handle(event): pass"), ("pyproject.toml", "[project\n")]).await;
    let message = settled(&user, "f").await["message"].take();
    assert!(
        message.as_str().unwrap().starts_with("version 1: the build failed: pyproject.toml is not valid TOML"),
        "{message}"
    );
}

#[test]
async fn dependencies_are_built_again_for_another_interpreter() {
    needs!(OwnServer);
    let index = Index::start();
    let mut server = server_with(&[("PIP_INDEX_URL", format!("{}/pip/", index.url))]).await;
    let main = "import greeting, os\ndef main(): return greeting.TEXT + ' one'";
    let (user, project) = (server.user(), Project::new(Python, &[("requirements.txt", "greeting"), ("main.py", main)]));
    index.publish(&VERSIONS[..1]);
    project.create(&user, &[]).await.expect(201);
    project.replace("main.py", "one", "two");
    project.update(&user).await.expect(200);
    assert_eq!(user.output("f").await, "hello 1.0.0 two");

    // The same interpreter under another version, since a machine need have only one. The new release shows the rebuild.
    index.publish(&VERSIONS);
    project.write("python", &format!("#!/bin/sh\necho 3.99.0\necho {}\n", python().0.display()));
    let as_newer = |server: Builder| match on_fission() {
        true => server.flag("--image-versions", "python=3.99"),
        false => server.flag("--python", project.folder.join("python")),
    };
    server.restart_with(as_newer).await;
    assert_eq!(user.output("f").await, "hello 1.1.0 two");
    user.post("functions/f/rollback").await.expect(200);
    assert_eq!(user.output("f").await, "hello 1.1.0 one");
    eventually("no rebuild is left", async || (user.read("rebuilds").await == json!([])).then_some(())).await;
}
