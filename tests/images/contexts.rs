//! What is stored at `s3_key`, and a server that has no registry.

use sha2::{Digest, Sha256};

use super::*;
use crate::v1::{ECHO, column, declare, deploy};

#[test]
async fn a_context_has_our_dockerfile_and_the_users_own_is_one_of_their_files() {
    needs!(OwnServer);
    let server = Server::builder().flag("--runtime-image", "registry.test/{runtime}:7").start().await;
    let (user, own) = (server.user(), "FROM scratch\nRUN false\n");
    declare(&user, "app").await;
    let queued = upload(&user, "app", &[("Dockerfile", own), ("function/x", ""), ("handler.py", ECHO)]).await;
    let (version, context) = (outcome(&user, &queued).await, stored(&server, &queued["s3_key"]));

    let files = files_in(&context);
    let names = ["Dockerfile", "function/Dockerfile", "function/function/x", "function/handler.py"];
    assert_eq!(files.keys().collect::<Vec<_>>(), names);
    assert!(files["Dockerfile"].starts_with("FROM registry.test/python:7\nCOPY function/ /app/function/\nCMD ["));
    assert_eq!(files["function/Dockerfile"], own);
    let sha256 = hex::encode(Sha256::digest(&context));
    assert_has(&version, json!({"active": true, "sha256": sha256, "size": context.len(), "packaging": "package"}));
    for path in ["/v1/functions/app/source", "/v1/functions/app/source?version=1"] {
        assert_eq!(column(&user, path, "name").await, ["Dockerfile", "function/x", "handler.py"]);
    }
}

#[test]
async fn with_no_runtime_image_a_dockerfile_names_one_that_nobody_else_can_publish() {
    needs!(OwnServer);
    let server = shared().await;
    let user = server.user();
    declare(&user, "app").await;
    let queued = upload(&user, "app", &[("handler.py", ECHO)]).await;
    let dockerfile = &files_in(&stored(server, &queued["s3_key"]))["Dockerfile"];
    assert!(dockerfile.starts_with("FROM localhost/fission-console-python\n"), "{dockerfile}");
}

#[test]
async fn without_the_settings_an_image_is_refused_by_their_names() {
    needs!(OwnServer);
    let user = shared().await.user();
    let fields = json!({"name": "app", "runtime": "python", "packaging": "image"});
    user.post("/v1/functions").json(fields).await.expect_error(400, "--registry");
    deploy(&user, "app", ECHO).await;
    user.patch("functions/app").json(json!({"packaging": "image"})).await.expect_error(400, "--registry");
    user.patch("functions/app").json(json!({"packaging": "zip"})).await.expect_error(400, "neither package nor image");
    let sent = form(&[("packaging", "image")], "code", zip(&[("handler.py", ECHO)]));
    user.post("/v1/functions/app/upload").form(sent).await.expect_error(400, "--registry");
    user.get("functions/app/image").await.expect_error(400, "--runtime-image");
    assert_eq!(column(&user, "functions/app/versions", "version").await, ["1"]);

    let broken = scratch("logins").join("config.json");
    std::fs::write(&broken, r#"{"auths": "a-secret"}"#).unwrap();
    for (flag, value, cause) in [
        ("--registry", "registry.test", "--runtime-image"),
        ("--registry", "functions", "HOST"),
        ("--registry", "https://registry.test", "https://"),
        ("--runtime-image", "registry.test/python", "{runtime}"),
        ("--default-packaging", "image", "--registry"),
        ("--registry-auth-file", broken.to_str().unwrap(), "is no .dockerconfigjson"),
        ("--registry-ca-file", broken.to_str().unwrap(), "no certificate"),
    ] {
        let said = Server::builder().flag(flag, value).refusal().await;
        assert!(said.contains(cause) && !said.contains("a-secret"), "{flag}: {said}");
    }
}
