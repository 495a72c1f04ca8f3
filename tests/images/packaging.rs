//! The packaging `image`.

use super::*;
use crate::dependencies::{builder_with, index::Index};
use crate::support::images::{PASSWORD, logins};
use crate::v1::column;

fn in_registry(version: &Value) -> String {
    format!("docker://{}", version["image"].as_str().unwrap_or_else(|| panic!("no image in {version:#}")))
}

#[test]
async fn each_version_has_its_image_and_a_rollback_builds_nothing() {
    let pushing = Pushing::start(Server::builder().flag("--versions-kept", "3")).await;
    let (user, registry) = (pushing.user().await, pushing.registry);
    user.patch("functions/app").json(json!({"env_vars": {"KEY": "a variable"}})).await.expect(200);
    let first = upload_saying(&user, "one").await;
    let image = first["image"].as_str().unwrap_or_else(|| panic!("{first:#}"));
    assert!(image.starts_with(&format!("{}/functions/{}/app@sha256:", registry.host, user.sless())), "{image}");
    assert!(first["build_log"].as_str().unwrap().contains(&format!("Pushed {image}")), "{first:#}");
    assert_eq!(user.output("app").await, "one");
    let spec = &user.read("functions/app").await["raw"]["spec"];
    assert_has(&spec["InvokeStrategy"]["ExecutionStrategy"], json!({"ExecutorType": "container", "MinScale": 0}));
    assert_eq!(spec["podspec"]["containers"][0]["image"], image);
    let archive = user.get("/v1/functions/app/image").await.expect(200);
    assert_eq!(archive.header("docker-content-digest"), image.split('@').nth(1));

    let code = "import os\ndef handle(event): return os.environ['KEY']";
    user.put_code("app", code).await.expect(200);
    assert_eq!(user.output("app").await, "a variable");
    let versions = user.read("functions/app/versions").await;
    user.post("functions/app/rollback").await.expect(200);
    assert_eq!(user.output("app").await, "one");
    for field in ["image", "build_log"] {
        assert_eq!(
            column(&user, "functions/app/versions", field).await,
            [versions[0][field].clone(), first[field].clone()]
        );
    }

    user.patch("functions/app").json(json!({"packaging": "package"})).await.expect(200);
    let function = user.read("functions/app").await;
    assert_has(&function, json!({"packaging": "package", "version": "3"}));
    assert!(function["raw"]["spec"]["podspec"].is_null());
    assert_eq!(user.output("app").await, "one");
    assert_has(
        &user.post("functions/app/rollback").await.expect(200).json(),
        json!({"packaging": "image", "active_version": "1"}),
    );

    assert!(registry.inspect(&in_registry(&versions[0])).await.is_some());
    user.delete("functions/app").await.expect(200);
    for version in [&first, &versions[0]] {
        eventually("its image is deleted", async || {
            registry.inspect(&in_registry(version)).await.is_none().then_some(())
        })
        .await;
    }
    assert!(!pushing.server.log().contains(PASSWORD));
}

#[test]
async fn a_first_version_and_a_candidate_may_use_state_in_their_load_check() {
    let pushing = Pushing::start(Server::builder()).await;
    let user = pushing.user().await;
    let code = "from fission_console import kv\nkv.add('loads')\ndef handle(event): return 'loaded'";
    let first = outcome(&user, &upload(&user, "app", &[("handler.py", code)]).await).await;
    assert_eq!(first["active"], true, "{first:#}");
    assert_eq!(user.read("/v1/kv/loads").await, 1);
    let candidate = json!({"code": code.replace("loads", "candidate"), "candidate_percent": 0});
    user.patch("functions/app").json(candidate).await.expect(200);
    assert_eq!(user.read("/v1/kv/candidate").await, 1);
}

#[test]
async fn a_candidate_runs_its_own_image_or_none() {
    let pushing = Pushing::start(Server::builder()).await;
    let user = pushing.user().await;
    upload_saying(&user, "one").await;
    let code = "import os\ndef handle(event): return os.environ['KEY']";
    for (version, packaging) in [("2", "image"), ("3", "package")] {
        let fields = json!({"code": code, "packaging": packaging, "candidate_percent": 0});
        assert_eq!(user.patch("functions/app").json(fields).await.expect(200).json()["packaging"], "image");
        user.patch("functions/app").json(json!({"env_vars": {"KEY": packaging}})).await.expect(200);
        let answer = user.post(&format!("functions/app/invoke?version={version}")).await.expect(200).json();
        assert_eq!(answer["response_raw"], packaging);
    }
    assert_eq!(user.output("app").await, "one");
}

#[test]
async fn deleting_a_version_leaves_the_image_of_another_with_the_same_code() {
    needs!(LocalEngine);
    let builder = Server::builder().flag("--versions-kept", "1").flag("--default-packaging", "image");
    let pushing = Pushing::start(builder).await;
    let (user, registry) = (pushing.server.user(), pushing.registry);
    user.create("app", Python, &says("same")).await;
    let first = user.read("functions/app/versions/1").await;
    user.put_code("app", &says("same")).await.expect(200);
    eventually("the first is deleted", async || registry.inspect(&in_registry(&first)).await.is_none().then_some(()))
        .await;
    assert!(registry.inspect(&in_registry(&user.read("functions/app/versions/2").await)).await.is_some());
}

#[test]
async fn dependencies_lie_under_the_code_and_another_builder_makes_the_same_of_the_context() {
    let index = Index::start();
    let pushing = Pushing::start(builder_with(&[("PIP_INDEX_URL", format!("{}/pip/", index.url))])).await;
    let (user, registry) = (pushing.user().await, pushing.registry);
    let files = [
        ("requirements.txt", "greeting==1.0.0"),
        ("handler.py", "import greeting\ndef handle(e): return greeting.TEXT"),
    ];
    let queued = upload(&user, "app", &files).await;
    let (version, context) = (outcome(&user, &queued).await, pushing.stored(&queued["s3_key"]).await);
    let dockerfile = &files_in(&context)["Dockerfile"];
    assert!(dockerfile.contains("\nCOPY dependencies/ /app/function/\nCOPY function/ /app/function/\n"), "{version:#}");
    assert_eq!(version["size"], context.len());
    assert_eq!(column(&user, "functions/app/source?version=1", "name").await, ["handler.py", "requirements.txt"]);
    let answer = user.output("app").await;
    assert!(answer.contains("1.0.0"), "{answer}");
    // There, buildah has made the version's own.
    if on_fission() {
        return;
    }

    let theirs = format!("{}/buildah/{}:1", registry.host, user.sless());
    registry.build(&context, &theirs).await.unwrap();
    let [ours, theirs] =
        [Unpacked::of(&in_registry(&version)).await, Unpacked::of(&format!("docker://{theirs}")).await];
    let listing = "find . -printf '%p %y %m %l\\n' | sort; find . -type f -exec sha256sum {} + | sort";
    let list = |image: &Unpacked| {
        run(std::process::Command::new("sh").args(["-c", listing]).current_dir(image.root.join("app/function")))
    };
    assert_eq!(list(&ours), list(&theirs));
    assert_eq!(ours.process["args"], theirs.process["args"]);
    assert_eq!(ours.run(&[]).await.server.anonymous().get("/").await.expect(200).text(), answer);
}

#[test]
async fn a_registry_or_a_base_that_is_at_fault_fails_the_version_and_the_old_one_serves() {
    needs!(LocalEngine);
    let pushing = Pushing::start(Server::builder()).await;
    let user = pushing.user().await;
    let Pushing { mut server, registry, .. } = pushing;
    upload_saying(&user, "old").await;
    let (down, host) = (format!("127.0.0.1:{}", free_port()), &registry.host);
    for (variable, value, cause) in [
        ("CONSOLE_REGISTRY", down.clone(), format!("the registry {down} cannot be reached")),
        (
            "CONSOLE_REGISTRY_AUTH_FILE",
            logins(host, "wrong").display().to_string(),
            "refuses the server's login".into(),
        ),
        ("CONSOLE_RUNTIME_IMAGE", format!("{host}/none/{{runtime}}:1"), format!("does not have {host}/none/python:1")),
        (
            "CONSOLE_RUNTIME_IMAGE",
            registry.relabelled(Python, "fission-console.language=ruby").await,
            "is not one for python".into(),
        ),
    ] {
        server.restart_with(|server| server.envs(registry.for_pushes()).env(variable, value)).await;
        assert_failed(&upload_saying(&user, "new").await, &cause);
        let versions = user.read("functions/app/versions").await;
        user.put_code("app", "def handle(event): return 'new'").await.expect_error(400, &cause);
        assert_eq!(user.read("functions/app/versions").await, versions);
        assert_eq!(user.output("app").await, "old");
    }
}

#[test]
async fn dependencies_that_do_not_suit_the_base_fail_the_build() {
    needs!(LocalEngine);
    let pushing = Pushing::start(Server::builder()).await;
    let user = pushing.user().await;
    let Pushing { mut server, registry, .. } = pushing;
    let files = [("requirements.txt", "markupsafe==3.0.2"), ("handler.py", "def handle(event): return 'x'")];
    for (label, cause) in [
        ("interpreter=3.2.1", r#"has python "3.2", and the dependencies are built for 3."#),
        ("libc=musl", "has musl, and \".venv/"),
        ("libc=glibc 2.1", "needs glibc 2."),
    ] {
        let base = registry.relabelled(Python, &format!("fission-console.{label}")).await;
        server.restart_with(|server| server.env("CONSOLE_RUNTIME_IMAGE", base)).await;
        assert_failed(&outcome(&user, &upload(&user, "app", &files).await).await, cause);
    }
    // Code with no dependencies needs neither.
    assert_eq!(upload_saying(&user, "plain").await["active"], true);
}
