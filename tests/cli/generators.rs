//! What the usual generators make deploys with `deploy`, and so do the hidden files that its tools need.

use super::*;
use crate::projects::run_with_tools;

#[test]
async fn a_project_of_uv_init() {
    let (shell, user) = Shell::new().await;
    run_with_tools(&shell.folder, "uv init --vcs none shop && cd shop && uv add --no-sync bottle").await;
    shell.write(
        "shop/src/shop/web.py",
        "import bottle, shop\napp = bottle.Bottle()\napp.get('/')(lambda: shop.__name__)\n",
    );
    shell.ok("deploy shop").await;
    assert_eq!(user.call("shop").await.expect(200).text(), "shop");
}

#[test]
async fn a_project_of_django_admin() {
    needs!(LocalEngine, OwnServer);
    let (shell, user) = Shell::new().await;
    let route =
        "from django.http import HttpResponse\nurlpatterns += [path('', lambda request: HttpResponse('home'))]\n";
    run_with_tools(&shell.folder, "uv tool run --from django django-admin startproject shop").await;
    shell.write("shop/shop/urls.py", fs::read_to_string(shell.folder.join("shop/shop/urls.py")).unwrap() + route);
    shell.write("shop/requirements.txt", "django\n");
    shell.ok("deploy shop").await;
    assert_eq!(user.call("shop").await.expect(200).text(), "home");
}

#[test]
async fn a_project_of_express_generator() {
    needs!(Node, Tool("npm"));
    let (shell, user) = Shell::new().await;
    run_with_tools(&shell.folder, "npx --yes express-generator@4 --no-view shop").await;
    let deployed = shell.json("deploy shop").await;
    assert_has(&deployed, json!({"entrypoint": "bin/www", "handler_style": "app"}));
    assert_eq!(user.call("shop/users").await.expect(200).text(), "respond with a resource");
    assert!(user.call("shop/").await.expect(200).text().contains("Welcome to Express"));
}

/// `npm create hono` downloads its template from a Git host, so this has that layout, written by hand.
#[test]
async fn a_project_like_honos_node_template() {
    needs!(LocalEngine, Node, Tool("npm"));
    let (shell, user) = Shell::new().await;
    let manifest = json!({"name": "shop", "type": "module",
        "scripts": {"dev": "tsx watch src/index.ts", "build": "tsc", "start": "node dist/index.js"},
        "dependencies": {"@hono/node-server": "^1", "hono": "^4"}, "devDependencies": {"@types/node": "^20", "typescript": "^5"}});
    let options = json!({"target": "ESNext", "module": "NodeNext", "strict": true, "skipLibCheck": true, "types": ["node"], "outDir": "./dist"});
    let main = "import { serve } from '@hono/node-server'\nimport { Hono } from 'hono'\n\nconst app = new Hono()\n\
        app.get('/', (c) => c.text('home'))\nserve({ fetch: app.fetch, port: 3000 }, (info) => console.log(info.port))\n";
    shell.write("shop/package.json", manifest.to_string());
    shell.write("shop/tsconfig.json", json!({"compilerOptions": options, "exclude": ["node_modules"]}).to_string());
    shell.write("shop/.gitignore", "node_modules/\ndist/\n");
    shell.write("shop/src/index.ts", main);
    let Ran { err, .. } = shell.run("deploy shop", 0).await;
    assert!(err.contains("Found the application dist/index.js") && err.contains("> tsc"), "{err}");
    assert_eq!(user.call("shop").await.expect(200).text(), "home");
    shell.write("shop/src/index.ts", main.replace("info.port", "info.harbour"));
    shell.fails("deploy shop", &["the build failed: src/index.ts(6,68): error TS2339"]).await;
}

#[test]
async fn typescript_and_a_lambda_handler_are_recognised() {
    needs!(Node);
    let (shell, user) = Shell::new().await;
    shell.ok("init typed --typescript").await;
    shell.ok("deploy typed").await;
    assert_eq!(user.output("typed").await, r#"{"message":"Hello, world!"}"#);
    shell.write("typed/main.ts", "export { default } from './lib/greet';");
    shell.write("typed/lib/greet.ts", "export default async (): Promise<string> => 'two files';");
    shell.ok("deploy typed").await;
    assert_eq!(user.output("typed").await, "two files");

    shell.write("aws/lambda_function.py", "def lambda_handler(event, context): return event['rawPath']");
    assert_eq!(shell.json("deploy aws").await["handler_style"], "lambda");
    assert_eq!(user.call("aws").await.expect(200).text(), r#""/""#);
    assert_eq!(shell.json("deploy aws --reinstall").await["version"], "2");
}

#[test]
async fn registry_settings_are_sent_without_their_tokens() {
    needs!(Node, Tool("npm"));
    let (mut shell, user) = Shell::new().await;
    shell.env.push(("HOME", shell.folder.display().to_string()));
    shell.write(".npmrc", "@acme:registry=http://127.0.0.1:1/\n@other:registry=http://127.0.0.1:2/\n_authToken=home\n");
    shell.write("shop/.npmrc", "fetch-retries=0\n//127.0.0.1:1/:_authToken=secret\n");
    shell.write("shop/.gitignore", ".npmrc\n");
    shell.write("shop/main.js", says_in(Node, "shop"));
    shell.write("shop/package.json", r#"{"dependencies": {"@acme/tax": "1"}}"#);
    shell
        .fails("deploy shop", &["only the tokens and passwords): .npmrc", "the build failed", "127.0.0.1:1/@acme"])
        .await;

    shell.write("shop/package.json", r#"{"name": "@acme/shop"}"#);
    let sent = async || user.read("functions/shop/source").await[0]["content"].take();
    shell.ok("deploy shop").await;
    assert_eq!(sent().await, "@acme:registry=http://127.0.0.1:1/\nfetch-retries=0\n");
    shell.write("shop/.consoleignore", "!/.npmrc\n");
    shell.ok("deploy shop").await;
    assert!(sent().await.as_str().unwrap().contains("secret"));
}
