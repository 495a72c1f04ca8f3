//! Secrets, a deploy's message, and the setting `on_failure`.

use crate::dependencies::index::{Index, USER, basic};
use crate::support::*;
use crate::v1::{column, declare, settled};

const VALUE: &str = "hunter2-it's-$ecret";

/// Answers with the variables whose names begin with `V_`, as they were when it loaded.
const SHOWS: &str = "import os
seen = ' '.join(f'{name}={value}' for name, value in sorted(os.environ.items()) if name.startswith('V_'))
def main(): return seen";

#[track_caller]
fn assert_hidden(text: &str) {
    assert!(!text.contains("hunter2"), "{text}");
}

#[test]
async fn a_secret_reaches_its_function_and_no_answer() {
    let user = shared().await.user();
    let (secrets, variables) = (json!({"V_KEY": VALUE, "V_B": "b"}).to_string(), json!({"V_PLAIN": "1"}).to_string());
    let fields = [("secrets", &*secrets), ("env_vars", &*variables)];
    assert_hidden(&user.upload("f", Python, &zip(&[("main.py", SHOWS)]), &fields).await.expect(201).text());
    assert_eq!(user.output("f").await, format!("V_B=b V_KEY={VALUE} V_PLAIN=1"));

    for path in ["functions/f", "/v1/functions/f"] {
        let model = user.read(path).await;
        assert_eq!((&model["secrets"], &model["env_vars"]), (&json!(["V_B", "V_KEY"]), &json!({"V_PLAIN": "1"})));
    }
    for path in ["functions", "functions/f", "/v1/functions", "/v1/functions/f/versions", "/v1/audit"] {
        assert_hidden(&user.get(path).await.expect(200).text());
    }

    let changed = user.patch("functions/f").json(json!({"secrets": {"V_KEY": "hunter2", "V_B": null}})).await;
    assert_hidden(&changed.expect(200).text());
    assert_eq!(user.read("/v1/audit?limit=1").await[0]["fields"], json!(["secrets.V_B", "secrets.V_KEY"]));
    assert_eq!(user.output("f").await, "V_KEY=hunter2 V_PLAIN=1");
}

#[test]
async fn secrets_merge_and_outlast_other_changes() {
    let user = shared().await.user();
    user.create_with("f", Python, SHOWS, json!({"secrets": {"V_A": "old"}})).await;
    user.put_code("f", &format!("{SHOWS} + '!'")).await.expect(200);
    for change in [json!({"secrets": {"V_A": "new"}}), json!({"secrets": {"V_B": "b"}}), json!({"env_vars": {}})] {
        user.put("/v1/functions/f").json(change).await.expect(200);
    }
    user.put("/v1/functions/f").json(user.read("/v1/functions/f").await).await.expect(200);
    user.patch("functions/f").json(json!({"env_vars": {"V_A": null}})).await.expect(200);
    let model = user.post("/v1/functions/f/rollback").await.expect(200).json();
    assert_eq!((&model["secrets"], &model["env_vars"]), (&json!(["V_A", "V_B"]), &json!({})));
    assert_eq!(user.output("f").await, "V_A=new V_B=b");

    // A name changes sides only with a new value.
    let swap = json!({"secrets": {"V_A": null}, "env_vars": {"V_A": "plain"}});
    assert_has(&user.patch("functions/f").json(swap).await.expect(200).json(), json!({"secrets": ["V_B"]}));
    assert_eq!(user.output("f").await, "V_A=plain V_B=b");
}

#[test]
async fn bad_secrets_are_refused_without_their_values() {
    let user = shared().await.user();
    let fields = json!({"secrets": {"V_KEY": VALUE}, "env_vars": {"V_PLAIN": "x".repeat(40_000)}});
    user.create_with("f", Python, SHOWS, fields).await;
    let before = user.read("functions/f").await;
    for (change, cause) in [
        (json!({"env_vars": {"V_KEY": ""}}), "both a variable and a secret"),
        (json!({"secrets": {"V_PLAIN": VALUE}, "code": says("new")}), "both a variable and a secret"),
        (json!({"secrets": {"1A": VALUE}}), "1A"),
        (json!({"secrets": {"A=hunter2": ""}}), "name"),
        (json!({"secrets": {"A": [VALUE]}}), "string"),
        (json!({"secrets": {"A": "hunter2\0"}}), "NUL"),
        (json!({"secrets": {"A": "hunter2".repeat(5000)}}), "64 KB"),
        (json!({"secrets": "\"hunter2\""}), "expected an object"),
        (json!({"secrets": ["A=hunter2"]}), "differs"),
        (json!({"secrets": []}), "differs"),
    ] {
        assert_hidden(&user.patch("functions/f").json(change).await.expect_error(400, cause).text());
    }
    assert_has(&user.read("functions/f").await, json!({"secrets": ["V_KEY"], "updated_at": before["updated_at"]}));
}

#[test]
async fn the_load_check_has_the_secrets_and_does_not_show_them() {
    let user = shared().await.user();
    user.create("f", Python, &says("old")).await;
    let code = "import os\nraise Exception('refused ' + os.environ['KEY'])\ndef main(): pass";
    let failure = user.patch("functions/f").json(json!({"code": code, "secrets": {"KEY": VALUE}})).await;
    assert_hidden(&failure.expect_error(400, "refused ***").text());
    assert_eq!(user.read("functions/f").await["secrets"], json!([]));
}

#[test]
async fn a_build_gets_only_the_secrets_that_its_registry_settings_name() {
    needs!(Node, Tool("npm"));
    let user = shared().await.user();
    let secrets = json!({"NAMED": VALUE, "OTHER": "for-calls-only"}).to_string();
    let project = |script: &str| {
        let package = json!({"scripts": {"build": script}}).to_string();
        let npmrc = "//registry.invalid/:_authToken=${NAMED}\n//other.invalid/:_authToken=${MISSING}";
        zip(&[("package.json", &*package), (".npmrc", npmrc), ("main.js", "module.exports = async () => 'hi'")])
    };
    let prints = project(r#"echo "named: $NAMED, other: ${OTHER:-unset}""#);
    user.upload("f", Node, &prints, &[("secrets", &secrets)]).await.expect(201);
    let log = user.read("/v1/functions/f/versions/1").await["build_log"].to_string();
    assert!(log.contains("named: ***, other: unset") && log.contains("name MISSING"), "{log}");

    let writes = form(&[], "archive", project(r#"echo "$NAMED" >token.txt"#));
    let refused = user.put("functions/f/archive").form(writes).await;
    assert_hidden(&refused.expect_error(400, r#"the secret NAMED into "token.txt""#).text());

    let fails = form(&[], "code", project(r#"echo "Error: bad $NAMED"; exit 1"#));
    user.post("/v1/functions/f/upload").form(fails).await.expect(200);
    let message = settled(&user, "f").await["message"].to_string();
    assert!(message.contains("bad ***"), "{message}");
    assert_hidden(&user.get("/v1/functions/f/versions").await.expect(200).text());
}

#[test]
async fn a_secret_opens_a_private_registry() {
    needs!(OwnServer, Node, Tool("npm"));
    const PASSWORD: &str = "hunter2-index";
    let (index, user) = (Index::start_at("127.0.0.1", Some(PASSWORD)), shared().await.user());
    let host = index.url.rsplit('@').next().unwrap();

    let list = format!("--index-url http://{USER}:${{PASSWORD}}@{host}/pip/\ngreeting==1.0.0");
    let python = zip(&[("requirements.txt", &*list), ("main.py", "import greeting\ndef main(): return greeting.TEXT")]);
    user.upload("uv", Python, &python, &[]).await.expect_error(400, "build failed");
    user.upload("uv", Python, &python, &[("secrets", &json!({"PASSWORD": PASSWORD}).to_string())]).await.expect(201);
    assert_eq!(user.output("uv").await, "hello 1.0.0");

    let npmrc = format!("registry=http://{host}/npm/\n//{host}/npm/:_auth=${{LOGIN}}");
    let secrets = json!({"LOGIN": basic(PASSWORD).replace("Basic ", "")}).to_string();
    for (manager, mark) in [("npm", "notes.txt"), ("pnpm", "pnpm-workspace.yaml")] {
        let node = zip(&[
            ("package.json", r#"{"dependencies": {"greeting": "1.0.0"}}"#),
            (".npmrc", &*npmrc),
            (mark, "packages: []"),
            ("main.js", "module.exports = async () => require('greeting')"),
        ]);
        user.upload(manager, Node, &node, &[("secrets", &secrets)]).await.expect(201);
        assert_eq!(user.output(manager).await, "hello 1.0.0");
    }
}

#[test]
async fn a_version_shows_its_deploys_message() {
    let user = shared().await.user();
    let long = "я".repeat(1000);
    let upload = |path: &str, message: &str, code: &str| {
        let archive = zip(&[("main.py", code)]);
        user.post(&format!("/v1/functions/f/{path}")).form(form(&[("message", message)], "code", archive))
    };
    user.create_with("f", Python, &says("1"), json!({"message": "First"})).await;
    user.put_code("f", &says("2")).await.expect(200);
    user.put("/v1/functions/f").json(json!({"reinstall": true, "message": long})).await.expect(200);
    assert_eq!(upload("versions", "Staged", &says("4")).await.expect(201).json()["message"], "Staged");
    upload("upload", "Queued", "raise Exception('broken')\ndef main(): pass").await.expect(200);

    // The model's own `message` says why that upload failed.
    let mut model = settled(&user, "f").await;
    assert_eq!(model["status"], "failed");
    model["reinstall"] = json!(true);
    user.put("/v1/functions/f").json(model).await.expect(200);
    assert_eq!(column(&user, "functions/f/versions", "message").await, ["", "Queued", "Staged", &*long, "", "First"]);

    upload("upload", &format!("{long}!"), &says("7")).await.expect_error(400, "1000 characters");
    user.patch("functions/f").json(json!({"timeout": 5, "message": "Lost"})).await.expect_error(400, "makes none");
}

#[test]
async fn on_failure_names_another_function() {
    let user = shared().await.user();
    assert_eq!(declare(&user, "f").await["on_failure"], "");
    let set = |name: &str| user.put("/v1/functions/f").json(json!({"on_failure": name}));
    set("alert").await.expect(200);
    set("f").await.expect_error(400, "another function");
    set("No Name").await.expect_error(400, "on_failure");
    assert_eq!(user.patch("functions/f").json(json!({"timeout": 5})).await.expect(200).json()["on_failure"], "alert");
    assert_eq!(set("").await.expect(200).json()["on_failure"], "");

    let own = json!({"name": "g", "runtime": "python", "on_failure": "g"});
    user.post("/v1/functions").json(own).await.expect_error(400, "another function");
}
