use fission_console_model::HandlerStyle::App;
use fission_console_model::Language::{Go, Nodejs, Php, Python, Ruby};

use super::*;
use crate::entrypoint::{self, default_entrypoint};

const FASTAPI: &str = "main.py=from fastapi import FastAPI\r\napp = FastAPI()\r\n";
const EXPRESS: &str = "const app = require('express')();\n";

/// Each file is `name` or `name=contents`.
fn bundle(files: &[&str]) -> Bundle {
    Bundle::from_files(files.iter().map(|file| file.split_once('=').unwrap_or((file, "")))).unwrap()
}

fn found(language: Language, files: &[&str]) -> Option<String> {
    find_application(language, default_entrypoint(language), &bundle(files))
}

#[test]
fn an_entrypoint_gives_a_file_and_a_symbol() {
    let cases: &[(Language, &str, &[&str], &str)] = &[
        (Python, "main.app", &["main.py"], "main.py#app"),
        (Python, "main:app", &["shop/main.py"], "main.py#app"),
        (Python, "site.wsgi:application", &["manage.py", "site/wsgi.py"], "site/wsgi.py#application"),
        (Python, "main:create_app()", &["main.py"], "main.py#create_app()"),
        (Python, "shop:create_app()", &["shop/__init__.py"], "shop/__init__.py#create_app()"),
        (Python, "main.py", &["main.py=api = FastAPI()"], "main.py#api"),
        (Python, "site/wsgi", &["site/wsgi.py=application = x", "a.py"], "site/wsgi.py#application"),
        (Python, "main", &[FASTAPI], "main.py#app"),
        (Python, "app", &[FASTAPI], "main.py#app"),
        (Nodejs, "server.js", &["server.js", "index.js"], "server.js#"),
        (Nodejs, "main", &["index.mjs"], "index.mjs#"),
        (Nodejs, "src/app.js:app", &["src/app.js", "a.js"], "src/app.js#app"),
        (Go, "Mux", &["a.go", "b.go=var Mux = http.NewServeMux()"], "b.go#Mux"),
        (Php, "public/index.php", &["shop/public/index.php", "shop/composer.json"], "public/index.php#"),
        (Php, "index", &["index.php=<?php function handler() {}"], "index.php#"),
        (Ruby, "config.ru", &["shop/config.ru", "shop/app.rb"], "config.ru#"),
        (Ruby, "app.App", &["app.rb"], "app.rb#App"),
        (Ruby, "app.rb::App", &["app.rb"], "app.rb#App"),
        (Ruby, "lib/shop.rb:Shop::App", &["lib/shop.rb", "a.rb"], "lib/shop.rb#Shop::App"),
        (Ruby, "Shop::App", &["app.rb", "b.rb=module Shop\n  class App\n"], "b.rb#Shop::App"),
    ];
    for &(language, entrypoint, files, expected) in cases {
        let (root, entry) = entrypoint::locate(language, App, entrypoint, bundle(files)).unwrap();
        assert_eq!(format!("{}#{}", entry.file, entry.symbol), expected, "{entrypoint}");
        assert_eq!(entrypoint::locate(language, App, entrypoint, root).unwrap().1, entry);
        let (inline, entry) = entrypoint::single_file(language, App, entrypoint, "").unwrap();
        assert_eq!(inline.names(), [entry.file]);
    }
}

#[test]
fn a_malformed_entrypoint_is_refused() {
    let files = bundle(&["a.py", "a.rb", "a.php", "a.go", "a.js"]);
    for (language, entrypoint, words) in [
        (Python, "a:make(1)", "may not contain '('"),
        (Python, "b:app", "not in the archive"),
        (Nodejs, "a.js:make()", "may not contain '('"),
        (Go, "Make()", "may not contain '('"),
        (Php, "a.php::run", "names a function"),
        (Ruby, "a.handler", "names no Rack application"),
        (Ruby, "../config.ru", r#"may not contain "..""#),
        (Ruby, "config.ru", "not in the archive"),
    ] {
        let error = entrypoint::locate(language, App, entrypoint, files.clone()).expect_err(entrypoint);
        assert!(error.code.status() == 400 && error.message.contains(words), "{error}");
    }
}

#[test]
fn a_plain_application_is_found() {
    let django = [
        "manage.py=def main():\n    pass\nif __name__ == '__main__':\n    main()",
        "site/asgi.py=application = get_asgi_application()",
        "site/wsgi.py=application = get_wsgi_application()",
        "polls/views.py=def main(request): pass",
    ];
    let channels = "site/asgi.py=django = get_asgi_application()\napplication = ProtocolTypeRouter({})";
    let cases: &[(Language, &[&str], &str)] = &[
        (Python, &[FASTAPI], "main:app"),
        (Python, &["hello.py=site: Flask = flask.Flask(__name__)"], "hello:site"),
        (Python, &["shop/app/main.py=app = Starlette()", "shop/requirements.txt"], "app.main:app"),
        (Python, &["app/__init__.py", "app/main.py=app = FastAPI()"], "app.main:app"),
        (Python, &["app/db.py", "app/main.py=from app.db import x\napp = FastAPI()"], "app.main:app"),
        (Python, &["blog/__init__.py=def create_app(config=None):\n  return Flask(__name__)"], "blog:create_app()"),
        (Python, &["blog.py=def create_app():\n  Flask(1)", "wsgi.py=app = blog.create_app()"], "wsgi:app"),
        (Python, &["tests/app.py=app = Flask(1)", "web.py=app = Flask(2)"], "web:app"),
        (Python, &django, "site.wsgi:application"),
        (Python, &[django[0], channels, django[2]], "site.asgi:application"),
        (Python, &[FASTAPI, "seed.py=def main(): 1\nif __name__ == '__main__': main()"], "main:app"),
        (Python, &[&format!("{FASTAPI}def main():\n\n    uvicorn.run(app)")], "main:app"),
        (Python, &[&format!("{FASTAPI}@app.get(\n  '/'\n)\nasync def main(): return 1")], "main:app"),
        (Python, &[&format!("{FASTAPI}handler = logging.StreamHandler()")], "main:app"),
        (Nodejs, &[&format!("main.js={EXPRESS}module.exports = app;")], "main.js"),
        (Nodejs, &[&format!("main.js={EXPRESS}// module.exports = () => 1\napp.listen(3000)")], "main.js"),
        (Nodejs, &["index.mjs=const app = new Hono()\nexport default app\n"], "index.mjs"),
        (Nodejs, &["index.mjs=export const app = new Hono()"], "index.mjs:app"),
        (Nodejs, &["a.js=export default { async fetch(request) { return new Response() } }"], "a.js"),
        (Nodejs, &["a.js=http.createServer(serve).listen(80)"], "a.js"),
        (Nodejs, &[&format!("app.js={EXPRESS}module.exports = app"), "server.js=app.listen(1)"], "server.js"),
        (Nodejs, &["index.js=a.listen(1)", "src/w.js=b.listen(2)", r#"package.json={"main": "src/w"}"#], "src/w.js"),
        (
            Nodejs,
            &["go.js=require('./b')", "b.js=b.listen(2)", r#"package.json={"scripts": {"start": "node go.js"}}"#],
            "go.js",
        ),
        (Php, &["public/index.php=<?php $app->get('/', fn ($request) => $request->x());"], "public/index.php"),
        (Go, &["main.go=var App http.Handler = routes()"], "App"),
        (Php, &["shop/public/index.php", "shop/bootstrap/app.php"], "public/index.php"),
        (Ruby, &["config.ru", "app.rb=class App\n  def handle\n"], "config.ru"),
        (Ruby, &["main.rb=require 'sinatra/base'\nclass Shop < Sinatra::Base"], "main.rb:Shop"),
        (Ruby, &["main.rb=require 'sinatra'"], "main.rb:Sinatra::Application"),
    ];
    for &(language, files, expected) in cases {
        assert_eq!(found(language, files).as_deref(), Some(expected), "{files:?}");
        entrypoint::locate(language, App, expected, bundle(files)).unwrap();
    }
}

#[test]
fn the_outermost_wrapper_is_found() {
    let flask = |rest: &str| format!("main.py=api = Flask(__name__)\r\n{rest}");
    let wsgi = |text: &str| format!("site/wsgi.py={text}");
    let asgi = "site/asgi.py=application = get_asgi_application()";
    let sinatra = "main.rb=require 'sinatra/base'\nclass Shop < Sinatra::Base\nend\n";
    let cases: &[(Language, &[&str], &str)] = &[
        (Python, &[&flask("app = RequireKey(api)")], "main:app"),
        (Python, &[&flask("app = socketio.ASGIApp(\r\n    sio,\r\n    other_asgi_app=api,\r\n)")], "main:app"),
        (Python, &[&flask("inner = A(api.wsgi_app)\napp = B(inner)\napplication = C(app, {})")], "main:application"),
        (Python, &[&flask("if KEY:\n    app = RequireKey(api)\nelse:\n    app = api")], "main:app"),
        (Python, &[&flask("def app(environ, start):\n    return api(environ, start)")], "main:app"),
        (Python, &[&flask("site = CORSMiddleware(api)")], "main:site"),
        (Python, &[&flask("db = SQLAlchemy(api)\napp = Dash(server=api)")], "main:api"),
        (Python, &[&flask("app = Typer(help='the api', api=1)  # api")], "main:api"),
        (Python, &[&flask(""), "wsgi.py=from main import api as inner\napplication = A(inner)"], "wsgi:application"),
        (Python, &[&flask(""), "server.py=import main\napp = A(main.api)"], "server:app"),
        (Python, &[&flask(""), "server.py=from main import api\ndb = SQLAlchemy(api)"], "main:api"),
        (Python, &["main.py=def create_app():\n  Flask(1)\napp = A(create_app())"], "main:app"),
        (Python, &["main.py=def create_app():\n  Flask(1)\ninner = create_app()\napp = A(inner)"], "main:app"),
        (Python, &["manage.py", asgi, &wsgi("application = A(get_wsgi_application())")], "site.wsgi:application"),
        (
            Python,
            &["manage.py", asgi, &wsgi("inner = get_wsgi_application()\napplication = A(inner)")],
            "site.wsgi:application",
        ),
        (
            Nodejs,
            &[&format!("app.js={EXPRESS}module.exports = app"), "start.js=serve(guard(require('./app'))).listen(1)"],
            "start.js",
        ),
        (Nodejs, &[&format!("app.js={EXPRESS}module.exports = app"), "mock.js=other.listen(1)"], "app.js"),
        (Go, &["main.go=var Mux = routes()\nvar App = guard(Mux)"], "App"),
        (Go, &["main.go=var Mux = routes()\nvar Router http.Handler\nfunc init() { Router = guard(Mux) }"], "Router"),
        (Ruby, &[&format!("{sinatra}App = Guard.new(Shop)")], "main.rb:App"),
        (Ruby, &[&format!("{sinatra}Site = Rack::Builder.new do\n  use Guard\n  run Shop\nend")], "main.rb:Site"),
        (Ruby, &[&format!("{sinatra}ROOT = Shop.root")], "main.rb:Shop"),
    ];
    for &(language, files, expected) in cases {
        assert_eq!(found(language, files).as_deref(), Some(expected), "{files:?}");
        entrypoint::locate(language, App, expected, bundle(files)).unwrap();
    }
    let hono = bundle(&["index.mjs=export const app = new Hono()\nexport default guard(app)"]);
    assert_eq!(guess_application(Nodejs, "main", &hono), "index.mjs");
}

#[test]
fn a_go_application_that_main_sets_up_is_refused() {
    for (statement, is_refused) in [
        ("Mux.Use(guard)", true),
        ("log.Fatal(http.ListenAndServe(\":80\", guard(Mux)))", true),
        ("server := http.Server{Handler: guard(Mux)}", true),
        ("log.Fatal(http.ListenAndServe(\":80\", Mux))", false),
        ("Mux.Run()", false),
    ] {
        let code =
            format!("main.go=var Mux = routes()\nfunc main() {{\n\t{statement}\n}}\nfunc init() {{\n\tMux.Use(a)\n}}");
        let error = entrypoint::locate(Go, App, "Mux", bundle(&[&code])).err();
        assert_eq!(error.is_some_and(|error| error.message.contains("main never runs")), is_refused, "{statement}");
    }
}

#[test]
fn code_that_has_a_handler_stays_one() {
    let cases: &[(Language, &[&str])] = &[
        (Python, &["main.py=def main(): return 1"]),
        (Python, &["main.py=app = create_app()"]),
        (Python, &[&format!("{FASTAPI}def main(event, context): return 1")]),
        (Python, &[&format!("{FASTAPI}def main():\n  return 1\nif __name__ == '__main__':\n  uvicorn.run(app)")]),
        (Python, &[&format!("{FASTAPI}main = wrap(app)")]),
        (Python, &[&format!("{FASTAPI}from lib import main")]),
        (Python, &[FASTAPI, "handler.py=def handle(body): return 1"]),
        (Python, &[FASTAPI, "src/jobs/a.py=def handler(event): return 1"]),
        (Python, &["main.py=app = Flask(__name__)\n@app.get('/')\ndef main(): return 'a'"]),
        (Nodejs, &["main.js=module.exports = async () => fetch('a')"]),
        (Nodejs, &[&format!("main.js={EXPRESS}app.listen(0);\nmodule.exports = async (context) => 1")]),
        (Nodejs, &[&format!("main.js={EXPRESS}module.exports = wrap(app)\napp.listen(0)")]),
        (Nodejs, &[&format!("main.js={EXPRESS}app.listen(0); exports.handler = () => 1")]),
        (Nodejs, &["index.js=const run = () => 1\nexport default run", "server.js=app.listen(1)"]),
        (Nodejs, &["handler.js=exports.handle = () => 1", "index.js=app.listen(1)"]),
        (Go, &["main.go=var Handler http.Handler = Mux\nvar Mux = http.NewServeMux()"]),
        (Php, &["index.php", "public/index.php"]),
        (Php, &["public/index.php", "src/a.php=<?php function handler() {}"]),
        (Php, &["public/index.php=<?php $response->getBody()->write('a');"]),
        (Ruby, &["config.ru", "main.rb=def handler\nend"]),
    ];
    for &(language, files) in cases {
        assert_eq!(found(language, files), None, "{files:?}");
    }
}

#[test]
fn a_named_entrypoint_is_an_application_only_if_it_names_one() {
    let python =
        bundle(&[&format!("{FASTAPI}def main(): 1\ndef run(event): 1\nasync def raw(scope, receive, send): 1")]);
    let node = bundle(&[&format!("a.js={EXPRESS}app.listen(0)\nexports.run = () => 1\nexports.app = app")]);
    let ruby = bundle(&["a.rb=class App; end\ndef Run; end"]);
    for (language, files, entrypoint, expected) in [
        (Python, &python, "main.app", true),
        (Python, &python, "main:raw", true),
        (Python, &python, "main:make()", true),
        (Python, &python, "main.run", false),
        (Python, &python, "main.py", false),
        (Nodejs, &node, "a.js", true),
        (Nodejs, &node, "a.app", true),
        (Nodejs, &node, "a.run", false),
        (Nodejs, &node, "run", false),
        (Ruby, &ruby, "a.App", true),
        (Ruby, &ruby, "a.Run", false),
    ] {
        assert_eq!(find_application(language, entrypoint, files).is_some(), expected, "{entrypoint}");
    }
}

#[test]
fn code_that_is_said_to_be_an_application_gets_an_entrypoint() {
    let cases: &[(Language, &str, &[&str], &str)] = &[
        (Python, "main.main", &[&format!("{FASTAPI}def main(): 1")], "main:app"),
        (Python, "main.main", &["main.py=def application(e, s): 1"], "main:application"),
        (Python, "b.api", &[FASTAPI, "b.py=api = Flask(1)"], "b.api"),
        (Nodejs, "main.handle", &["main.js=module.exports = (req, res) => 1"], "main.js"),
        (Go, "Handler", &["main.go=var App = mux"], "App"),
        (Go, "Serve", &["main.go=var App = mux\nvar Serve = App"], "Serve"),
        (Php, "handler", &["lib.php", "index.php"], "index.php"),
        (Ruby, "handler", &["main.rb=App = ->(env) { 1 }"], "main.rb:App"),
        (Ruby, "handler", &["main.rb=run ->(env) { 1 }"], "config.ru"),
    ];
    for &(language, earlier, files, expected) in cases {
        assert_eq!(guess_application(language, earlier, &bundle(files)), expected, "{files:?}");
    }
}
