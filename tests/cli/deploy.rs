//! `init`, `lint` and `deploy`.

use super::*;

#[test]
async fn each_template_deploys_and_answers() {
    let (shell, user) = Shell::new().await;
    for language in languages() {
        shell.ok(&format!("init hi-{language} --language {language}")).await;
        shell.fails(&format!("init hi-{language} --language {language}"), &["exists already"]).await;
        let url = shell.ok(&format!("deploy hi-{language}")).await;
        assert!(url.trim().ends_with(&user.fn_path(&format!("hi-{language}"))), "{url}");
        assert_eq!(user.read(&format!("functions/hi-{language}")).await["source_type"], "code");
        assert_eq!(user.call(&format!("hi-{language}")).await.expect(200).json()["message"], "Hello, world!");

        let ran = shell.run(&format!(r#"invoke hi-{language} -d '{{"name": "Ада"}}'"#), 0).await;
        assert_eq!(serde_json::from_str::<Value>(&ran.out).unwrap()["message"], "Hello, Ада!", "{language}");
        assert!(ran.err.contains("greeting Ада"), "{language}: {}", ran.err);
    }
}

#[test]
async fn name_language_and_entrypoint_come_from_the_files() {
    needs!(Node);
    let (shell, user) = Shell::new().await;
    let windows = "\u{feff}def handler(event):\r\n    return 'ok'";
    shell.write("Image Resizer.py", windows);
    shell.write("my_api/helper.py", "WORD = 'ok'");
    shell.write("my_api/service.py", "import helper\ndef handle(event): return helper.WORD");
    shell.write("my_api/static/page.js", "<not> javascript");
    shell.write("hook/index.js", "module.exports = async () => 'ok'");
    shell.write("named.mjs", "export const handler = async () => 'ok'");
    shell.write("packed.zip", zip(&[("app/main.py", &says("ok"))]));
    for (path, name, entrypoint) in [
        ("'Image Resizer.py'", "image-resizer", "main.handler"),
        ("my_api/", "my-api", "service.handle"),
        ("hook/index.js", "hook", "index.js"),
        ("named.mjs", "named", "named.mjs::handler"),
        ("packed.zip", "packed", "app/main.main"),
    ] {
        assert_has(&shell.json(&format!("deploy {path}")).await, json!({"name": name, "entrypoint": entrypoint}));
        assert_eq!(user.output(name).await, "ok");
    }
    assert_eq!(shell.ok("get image-resizer --code").await, windows);
    shell.fails("deploy named.mjs --name packed", &["python function", "--name"]).await;
    shell.fails("deploy nowhere", &["nowhere does not exist"]).await;
    shell.write("mixed/a.py", "");
    shell.write("mixed/a.rb", "");
    shell.fails("deploy mixed", &["python and ruby", "--language"]).await;
}

#[test]
async fn ignored_hidden_and_outside_files_are_not_sent() {
    let shell = Shell::offline();
    shell.write("app/main.py", says("ok"));
    shell.write("app/.gitignore", "*.log\nbuild/\n");
    shell.write("app/.consoleignore", "!.kept\nnotes.txt\n");
    for file in
        [".env", ".kept", "a.log", "build/x.py", "notes.txt", "__pycache__/m.pyc", "venv/pyvenv.cfg", "data/a.csv"]
    {
        shell.write(&format!("app/{file}"), "");
    }
    shell.write("secret", "");
    std::os::unix::fs::symlink("../secret", shell.folder.join("app/outside")).unwrap();
    std::os::unix::fs::symlink("data/a.csv", shell.folder.join("app/inside")).unwrap();
    let ran = shell.run("lint app --files", 0).await;
    assert!(ran.out.starts_with(".kept\ndata/a.csv\ninside\nmain.py\nNo errors"), "{}", ran.out);
    let said = "Left out (hidden): .env
Left out (ignored): a.log, build/, notes.txt
Left out (the server installs dependencies): venv/
Left out (neither files nor links that stay in this folder): outside
To send one, add a line such as !/.env to .consoleignore in the deployed folder.
";
    assert_eq!(ran.err, said);
}

#[test]
async fn exports_and_private_keys_are_left_out_until_they_are_named() {
    let (shell, user) = Shell::new().await;
    let pem = |kind: &str| format!("-----BEGIN {kind}-----\nbm90IGEga2V5\n-----END {kind}-----\n");
    let deployed = async || {
        let files = user.read("functions/app/source").await;
        files.as_array().unwrap().iter().map(|file| file["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    shell.write("app/main.py", format!("{}\nSAMPLE = '''{}'''", says("ok"), pem("PRIVATE KEY")));
    shell.ok("deploy app -e PASSWORD=hunter2").await;
    shell.ok("export app/backup").await;
    shell.ok("export app/old/unfinished").await;
    fs::remove_file(shell.folder.join("app/old/unfinished/export.json")).unwrap();
    shell.write("app/id_rsa", "any");
    shell.write("app/tls/both.pem", pem("CERTIFICATE") + &pem("EC PRIVATE KEY"));
    shell.write("app/tls/ca.pem", pem("CERTIFICATE"));
    shell.write("app/tls/key.der", [0x30, 0x82, 0x04, 0xbe, 0x02, 0x01, 0x00, 0x30, 0x0d]);
    shell.write("app/account.json", json!({"private_key": pem("PRIVATE KEY")}).to_string());
    shell.write("app/export.json", r#"{"format": "csv"}"#);
    shell.write("app/prices.csv", "1");
    shell.write("app/.env", "A=1");
    shell.write("app/.gitignore", "*.csv\n.env\n");
    shell.write("app/.consoleignore", "!*.pem\n");

    let said = shell.run("deploy app", 0).await.err;
    for line in [
        "(hidden): .env\n",
        "(ignored): prices.csv\n",
        "(private keys): account.json, id_rsa, tls/both.pem, tls/key.der\n",
        "(exports): backup/, old/unfinished/\n",
        "!/.env to .consoleignore",
    ] {
        assert!(said.contains(line), "{line} is not in\n{said}");
    }
    assert_eq!(deployed().await, "export.json main.py tls/ca.pem");
    for part in ["app/backup", "app/backup/functions", "app/backup/functions/app"] {
        shell.fails(&format!("deploy {part} --name copy"), &["is an export", "import"]).await;
    }

    shell.write("app/.consoleignore", "!/.env\n!/prices.csv\n!/tls/both.pem\n");
    shell.ok("deploy app").await;
    assert_eq!(deployed().await, ".env export.json main.py prices.csv tls/both.pem tls/ca.pem");
}

#[test]
async fn an_update_keeps_the_settings_and_lint_guards_it() {
    let (shell, user) = Shell::new().await;
    shell.write("app.py", "import os\ndef run(): return os.environ['A'] + os.environ.get('B', '')");
    shell.fails("deploy app.py -n app", &["does not define", "--entrypoint"]).await;
    let first =
        shell.json("deploy app.py -n app --entrypoint app.run -e A=1=1 -e B=2 --timeout 7 --ttl 2h --public").await;
    assert!(first["expires_at"].is_string() && first.get("env_vars").is_none(), "{first:#}");
    let second = shell.json("deploy app.py -n app --unset-env B --ttl never").await;
    assert_has(
        &second,
        json!({"version": "2", "entrypoint": "app.run", "timeout": 7, "public": true, "expires_at": null}),
    );

    shell.write("app.py", "def run():\n    return (");
    shell.fails("deploy app.py -n app", &["app.py", "2", "Nothing was deployed"]).await;
    assert!(shell.run("lint app.py --json", 1).await.out.contains(r#""ok": false"#));
    assert_eq!(user.output("app").await, "1=1");
    shell.ok("deploy app.py -n app --no-lint --no-check").await;
    shell.fails("invoke app", &["SyntaxError"]).await;
}

#[test]
async fn a_large_folder_deploys_as_a_small_one_does() {
    let (shell, user) = Shell::new().await;
    shell.write("big/data.bin", random_bytes(200_000));
    shell.write("big/main.py", says("one"));
    shell.fails("deploy big --route /a/../b", &["route"]).await;
    assert_eq!(user.read("functions").await, json!([]));

    assert_has(&shell.json("deploy big").await, json!({"timeout": 60, "methods": ["GET", "POST"], "version": "1"}));
    assert_eq!(user.call("big").await.expect(200).text(), "one");
    shell.write("big/main.py", says("two"));
    assert_has(&shell.json("deploy big --timeout 9").await, json!({"timeout": 9, "version": "2"}));
    assert_eq!(user.output("big").await, "two");
}

#[test]
async fn watch_deploys_each_save_and_survives_an_error() {
    let (shell, user) = Shell::new().await;
    shell.write("live/main.py", says("one"));
    let watcher = Process::spawn(&mut shell.command("deploy live --watch"));
    let answers = async |text: &str| {
        eventually(text, async || (user.call("live").await.text() == text).then_some(())).await;
    };
    answers("one").await;
    shell.write("live/main.py", "def main(:");
    eventually("the error is shown", async || watcher.stderr().contains("main.py").then_some(())).await;
    shell.write("live/main.py", says("two"));
    answers("two").await;
}
