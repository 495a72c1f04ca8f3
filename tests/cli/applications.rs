//! Deploying applications.

use super::*;

const FLASK: &str = "from flask import Flask, request
app = Flask(__name__)
app.before_request(lambda: f'{request.method} {request.path}')
";

/// A project that is too large for one request, and one that is not.
fn write_projects(shell: &Shell) -> [&'static str; 2] {
    for name in ["small", "large"] {
        shell.write(&format!("{name}/shop/__init__.py"), "");
        shell.write(&format!("{name}/shop/main.py"), FLASK);
        shell.write(&format!("{name}/seed.py"), "def main(): pass\nif __name__ == '__main__': main()");
        shell.write(&format!("{name}/tailwind.config.js"), "module.exports = {}");
    }
    shell.write("large/data.txt", noise(200_000));
    ["small", "large"]
}

#[test]
async fn each_template_deploys_with_the_command_that_init_prints() {
    needs!(Node);
    let (shell, user) = Shell::new().await;
    let init_and_deploy = async |arguments: &str| {
        let printed = shell.ok(&format!("init {arguments}")).await;
        shell.json(printed.split_once("Next: fission-console ").unwrap().1.trim()).await
    };
    assert_eq!(init_and_deploy("handler --language nodejs").await["concurrency"], 50);
    // Python's would install FastAPI from a registry.
    shell.ok("init python --app").await;
    assert!(shell.ok("lint python").await.contains("main.py defines the application app"));
    for language in languages().into_iter().filter(|language| *language != Python) {
        assert_eq!(init_and_deploy(&format!("{language} --app --language {language}")).await["handler_style"], "app");
        let page = user.call(language.name()).await.expect(200).text();
        assert!(page.contains(if language == Php { "Log in" } else { "Hello, world!" }), "{language}: {page}");
    }
}

#[test]
async fn an_existing_project_deploys_as_it_is() {
    let (shell, user) = Shell::new().await;
    for name in write_projects(&shell) {
        assert!(shell.ok(&format!("lint {name}")).await.contains("shop/main.py defines the application app"));
        let ran = shell.run(&format!("deploy {name}"), 0).await;
        assert!(ran.err.contains("Found the application shop.main:app. It takes every method"), "{}", ran.err);
        let shown = shell.ok(&format!("get {name}")).await;
        assert!(shown.contains("256 calls in each process"), "{shown}");
        let url = ran.out.lines().next().unwrap();
        assert_eq!(user.delete(&format!("{url}/items/7")).await.expect(200).text(), "DELETE /items/7");
        let again = shell.json(&format!("deploy {name} --concurrency 9")).await;
        assert_has(&again, json!({"version": "2", "handler_style": "app", "concurrency": 9}));
    }
}

#[test]
async fn a_deploy_follows_the_code_from_a_handler_to_an_application_and_back() {
    let (shell, user) = Shell::new().await;
    shell.write("large/data.txt", noise(200_000));
    for name in ["text", "large"] {
        let deploy = async |code: &str| {
            shell.write(&format!("{name}/main.py"), code);
            shell.json(&format!("deploy {name}")).await
        };
        let handler = json!({"handler_style": "fission", "concurrency": 1, "methods": ["GET", "POST"]});
        assert_has(&deploy(&says("one")).await, handler.clone());
        assert_has(&deploy(FLASK).await, json!({"handler_style": "app", "concurrency": 256, "version": "2"}));
        assert_eq!(user.put(&user.fn_path(&format!("{name}/x"))).await.expect(200).text(), "PUT /x");
        assert_has(&deploy(&says("three")).await, handler);
        assert_eq!(user.output(name).await, "three");
    }
}

#[test]
async fn a_handler_beside_an_application_runs_until_the_style_is_named() {
    let (shell, user) = Shell::new().await;
    shell.write("both.py", format!("{FLASK}{}", says("handler")));
    assert!(shell.run("deploy both.py", 0).await.err.contains("both:app, give --handler-style app"));
    assert_eq!(user.output("both").await, "handler");
    shell.ok("deploy both.py --handler-style app").await;
    assert_has(&shell.json("deploy both.py").await, json!({"handler_style": "app", "entrypoint": "both:app"}));
    assert_eq!(user.output("both").await, "POST /");
}

#[test]
async fn defaults_still_follow_the_style_after_an_import() {
    let (shell, _) = Shell::new().await;
    for name in write_projects(&shell) {
        shell.ok(&format!("deploy {name}")).await;
    }
    shell.ok("set small --concurrency 1").await;
    shell.ok("export saved").await;
    let other = shared().await.user();
    let import = format!("import saved --token {}", other.token());
    shell.ok(&import).await;
    assert_eq!(shell.json(&import).await["unchanged"], json!(["large", "small"]));
    assert_has(&other.read("functions/small").await, json!({"handler_style": "app", "concurrency": 1}));
    assert_has(&other.read("functions/large").await, json!({"entrypoint": "shop.main:app", "concurrency": 256}));
    let handler = json!({"code": says("a"), "handler_style": "fission"});
    let changed = other.patch("functions/large").json(handler).await.expect(200).json();
    assert_has(&changed, json!({"concurrency": 1, "methods": ["GET", "POST"]}));
}

#[test]
async fn code_that_does_not_load_is_deployed_only_with_no_check() {
    let (shell, user) = Shell::new().await;
    shell.write("large/data.txt", noise(200_000));
    for name in ["text", "large"] {
        shell.write(&format!("{name}/main.py"), says("old"));
        shell.ok(&format!("deploy {name}")).await;
        shell.write(&format!("{name}/main.py"), format!("import os\nos.environ['NEEDED']\n{}", says("new")));
        shell.fails(&format!("deploy {name} --timeout 7"), &["NEEDED", "main.py", "--no-check"]).await;
        assert_has(&user.read(&format!("functions/{name}")).await, json!({"version": "1", "timeout": 60}));
        shell.ok(&format!("deploy {name} --no-check")).await;
        assert_eq!(user.invoke(name, json!({})).await["status"], 500);
        shell.ok(&format!("deploy {name} -e NEEDED=1")).await;
        assert_eq!(user.output(name).await, "new");
    }
}
