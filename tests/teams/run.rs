//! `run`: a function on this machine, with no server.

use std::io::{PipeWriter, Write, pipe};
use std::process::Command;

use rustix::process::Signal;

use crate::cli::Shell;
use crate::support::*;

/// Runs its arguments on a terminal of their own, and passes that terminal's input and output on.
const ON_TERMINAL: &str = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/// A program that is typed at.
struct Typed {
    process: Process,
    input: PipeWriter,
}

impl Typed {
    fn spawn(command: &mut Command) -> Self {
        let (reader, input) = pipe().unwrap();
        Self { process: Process::spawn_reading(command, reader), input }
    }

    fn send(&self, text: &str) {
        (&self.input).write_all(text.as_bytes()).unwrap();
    }

    fn output(&self) -> String {
        self.process.stderr() + &self.process.stdout()
    }

    async fn shows(&self, text: &str) {
        self.shows_times(text, 1).await;
    }

    async fn shows_times(&self, text: &str, times: usize) {
        let lacking = async || Vec::from_iter(Some(self.output()).filter(|shown| shown.matches(text).count() < times));
        until_none(&format!("{text:?} is not in the output {times} times"), lacking).await;
    }

    /// Of the function that it serves.
    async fn client(&self) -> Client {
        self.shows("; Ctrl+C stops").await;
        let output = self.output();
        let url = &output[output.find("http://127.0.0.1:").unwrap()..output.find("; Ctrl+C stops").unwrap()];
        Server::at(url.into()).anonymous()
    }
}

/// No engine takes part, so one run of these tests is enough.
fn shell() -> Shell {
    needs!(OwnServer, LocalEngine);
    Shell::with([("CONSOLE_TOKEN", "the-developers-token".into()), ("TMPDIR", scratch("tmp").display().to_string())])
}

async fn start(shell: &Shell, arguments: &str) -> (Typed, Client) {
    let running = Typed::spawn(&mut shell.command(&format!("run {arguments} --port 0")));
    let client = running.client().await;
    (running, client)
}

async fn start_on_terminal(shell: &Shell) -> (Typed, Client) {
    let mut command = Command::new(&python().0);
    command.args(["-c", ON_TERMINAL]).arg(binary().get_program()).args(["run", "--port", "0"]);
    let running = Typed::spawn(command.current_dir(&shell.folder).env("TMPDIR", scratch("tmp")));
    let client = running.client().await;
    (running, client)
}

async fn answer(client: &Client, path: &str) -> String {
    client.get(path).await.expect(200).text()
}

#[test]
async fn each_language_is_served_and_a_save_mends_code_that_does_not_load() {
    let serve = async |language: Language| {
        let shell = shell().and((language == Go).then(|| ("GOCACHE", go_cache().display().to_string())));
        let file = format!("main.{}", language.extension());
        shell.write(&file, says_in(language, "first"));
        let (running, client) = start(&shell, "").await;
        assert_eq!(answer(&client, "/").await, "first");

        shell.write(&file, says_in(language, "broken") + "\n)(");
        running.shows("The next save tries again").await;
        assert!(running.output().contains(&format!("{file}:")), "{}", running.output());
        client.get("/").await.expect(500);

        shell.write(&file, says_in(language, "mended"));
        running.shows_times("Loaded ", 2).await;
        assert_eq!(answer(&client, "/").await, "mended");
    };
    futures_util::future::join_all(languages().into_iter().map(serve)).await;
}

#[test]
async fn applications_typescript_and_a_vendors_style_are_served() {
    let serve = async |(language, init): (Language, &str)| {
        let shell = shell().and((language == Go).then(|| ("GOCACHE", go_cache().display().to_string())));
        shell.ok(&format!("init --language {language} {init}")).await;
        if language == Python {
            shell.write(
                "main.py",
                "def app(environ, start_response):\n start_response('200 OK', [])\n return [b'Hello']",
            );
        } else if (language, init) == (Node, "--app") {
            shell.write("main.js", "require('node:http').createServer((_, res) => res.end('Hello')).listen(3000);");
        }
        let flags = if language == Python { "--handler-style app --entrypoint main:app" } else { "" };
        let (running, client) = start(&shell, flags).await;
        let reply = client.get("/").await;
        assert!(
            reply.text().contains(if language == Php { "Log in" } else { "Hello" }),
            "{language} {init}: {}",
            running.output()
        );
    };
    let applications = languages().into_iter().map(|language| (language, "--app"));
    futures_util::future::join_all(applications.chain(offered(Node).then_some((Node, "--typescript"))).map(serve))
        .await;

    let shell = shell();
    shell.write("aws.py", "def lambda_handler(event, context): return {'statusCode': 201, 'body': event['rawPath']}");
    let (_running, client) = start(&shell, "aws.py").await;
    assert_eq!(client.get("/a/b").await.expect(201).text(), "/a/b");
}

#[test]
async fn a_breakpoint_has_the_terminal_and_outlasts_the_timeout_and_its_caller() {
    let shell = shell();
    shell.write("console.toml", "name = 'p'\nfunctions.stop = { path = '.', timeout = 1 }");
    shell.write(
        "main.py",
        "def main():\n    word = 'before'\n    breakpoint()\n    print('left with', word)\n    return word",
    );
    let (running, client) = start_on_terminal(&shell).await;
    let (reply, ()) = tokio::join!(answer(&client, "/"), async {
        running.shows("(Pdb) ").await;
        running.send("!import time; time.sleep(2.2); word = word.upper()\ncontinue\n");
    });
    assert_eq!(reply, "BEFORE");
    running.shows("once deployed, it would time out after 1 s").await;

    tokio::select! {
        reply = answer(&client, "/") => panic!("it did not stop: {reply}"),
        () = running.shows_times("(Pdb) ", 3) => {}
    }
    running.send("!time = __import__('time'); time.sleep(0.3); word = word[::-1]\ncontinue\n");
    running.shows("left with erofeb").await;
}

#[test]
async fn a_save_and_ctrl_c_end_a_breakpoint_and_leave_no_process() {
    let shell = shell();
    shell.write("main.py", "breakpoint()\ndef main(): pass");
    let (mut running, client) = start_on_terminal(&shell).await;
    running.shows("(Pdb) ").await;
    shell.write("main.py", "import subprocess\ndef main():\n    subprocess.Popen(['sleep', '600'])\n    breakpoint()");
    running.shows("Loaded ").await;
    let (_, processes) = tokio::join!(client.get("/").try_send(), async {
        running.shows_times("(Pdb) ", 2).await;
        let processes = proc::descendants(running.process.id());
        running.send("\x03");
        processes
    });
    assert!(processes.len() >= 3, "the command, its worker and that one's child: {processes:?}");
    assert!(running.process.wait().await.success(), "{}", running.output());
    until_none("these still run", async || processes.iter().filter(|id| proc::is_alive(**id)).collect()).await;
}

#[test]
async fn nodes_debugger_stops_a_call_and_its_port_is_opened_again_after_a_save() {
    needs!(Node);
    let (shell, port) = (shell(), free_port());
    shell.write(
        "main.js",
        "module.exports = async () => {\n let word = 'before';\n debugger;\n return { body: word };\n};",
    );
    let (running, client) = start(&shell, &format!("--inspect={port}")).await;
    running.shows("Loaded ").await;
    let debugger = Typed::spawn(Command::new("node").args(["inspect", &format!("127.0.0.1:{port}")]));
    debugger.shows("debug> ").await;
    debugger.send("exec 6 * 7 + ' attached'\n");
    debugger.shows("42 attached").await;
    let (reply, ()) = tokio::join!(answer(&client, "/"), async {
        debugger.shows("main.js:3").await;
        debugger.send("exec word = word.toUpperCase()\n");
        debugger.shows("BEFORE").await;
        debugger.send("cont\n");
    });
    assert_eq!(reply, "BEFORE");

    shell.write("main.js", says_in(Node, "saved"));
    running.shows_times(&format!("Debugger listening on ws://127.0.0.1:{port}/"), 2).await;
    assert_eq!(answer(&client, "/").await, "saved");
}

#[test]
async fn pythons_packages_come_from_the_virtual_environment_and_a_missing_one_is_named() {
    let shell = shell();
    shell.write("requirements.txt", "greeting\n");
    shell.write("main.py", "import greeting\ndef main(): return greeting.TEXT");
    let (running, _) = start(&shell, "").await;
    running.shows("No module named 'greeting'").await;
    running.shows("has no .venv. Install them there: python3 -m venv").await;
    drop(running);

    run(Command::new(&python().0).args(["-m", "venv", "--without-pip", ".venv"]).current_dir(&shell.folder));
    let version = python().1.rsplit_once('.').unwrap().0;
    shell.write(&format!(".venv/lib/python{version}/site-packages/greeting.py"), "TEXT = 'installed here'");
    let (_running, client) = start(&shell, "").await;
    assert_eq!(answer(&client, "/").await, "installed here");
}

#[test]
async fn nodes_packages_come_from_node_modules_also_for_typescript() {
    needs!(Node);
    let shell = shell();
    shell.write("package.json", r#"{"dependencies": {"greeting": "1"}}"#);
    shell.write(
        "main.ts",
        "import text from 'greeting';\nexport default async (): Promise<object> => ({ body: text });",
    );
    let (running, client) = start(&shell, "").await;
    running.shows("has no node_modules. Install them there: npm install").await;
    running.shows("The next save tries again").await;
    shell.write(".new/greeting/index.js", "module.exports = 'installed here';");
    std::fs::rename(shell.folder.join(".new"), shell.folder.join("node_modules")).unwrap();
    running.shows("Loaded ").await;
    assert_eq!(answer(&client, "/").await, "installed here");
}

#[test]
async fn a_project_file_gives_variables_secrets_shared_code_and_the_route() {
    const FILE: &str = r#"
name = "shop"
functions.api = { shared = ["prices"], route = "/items/{id}", secrets = ["KEY", "UNSET"], env_vars = { A = "own" } }
functions.other = {}
environments.test = { suffix = "", defaults.env_files = ["test.env"] }
"#;
    const CODE: &str = r#"
import os, prices
def main(event, context):
    return [context.request.params["id"], prices.TEA, *map(os.environ.get, ["A", "B", "C", "KEY", "CONSOLE_TOKEN"])]
"#;
    let shell = shell().also(&[("KEY", "secret")]);
    for (path, text) in
        [("console.toml", FILE), ("api/main.py", CODE), ("prices/__init__.py", "TEA = 3"), ("test.env", "B=file")]
    {
        shell.write(path, text);
    }
    shell.fails("run --env test", &["say which function", "api, other"]).await;
    shell.fails("run apy --env test", &["has no function apy", "api, other"]).await;
    shell.fails("run api", &["give --env with one of: test"]).await;

    let (mut running, client) = start(&shell, "api --env test --env C=flag").await;
    assert_eq!(client.read("/items/7").await, json!(["7", 3, "own", "file", "flag", "secret", null]));
    running.shows("the secret UNSET is not set").await;
    shell.write("prices/__init__.py", "TEA = 40");
    running.shows_times("Loaded ", 2).await;
    shell.write("console.toml", FILE.replace("route", "rout"));
    running.shows("console.toml, line 3").await;
    shell.write("test.env", "B=changed");
    running.shows_times("console.toml, line 3", 2).await;
    shell.write("console.toml", FILE);
    running.shows_times("Loaded ", 3).await;
    assert_eq!(client.read("/items/8").await, json!(["8", 40, "own", "changed", "flag", "secret", null]));
    running.process.signal(Signal::TERM);
    assert!(running.process.wait().await.success());
}

#[test]
async fn state_outlasts_a_reload_and_goes_with_the_command() {
    let (temporary, real_data) = (scratch("tmp"), scratch("data"));
    let shell =
        shell().also(&[("TMPDIR", temporary.to_str().unwrap()), ("CONSOLE_DATA_DIR", real_data.to_str().unwrap())]);
    let shell = shell.also(&[("CONSOLE_DATABASE_URL", "not a database")]);
    shell.write("main.py", "def main(event, context): return [context.kv.add('calls')]");
    let (mut running, client) = start(&shell, "").await;
    assert_eq!([client.read("/").await, client.read("/").await], [json!([1]), json!([2])]);
    shell.write("main.py", "def main(event, context): return [context.kv.get('calls'), context.kv.get('none')]");
    running.shows_times("Loaded ", 2).await;
    assert_eq!(client.read("/").await, json!([2, null]));
    running.process.signal(Signal::INT);
    assert!(running.process.wait().await.success());
    assert!([temporary, real_data].iter().all(|folder| files_under(folder).is_empty()));
}

#[test]
async fn what_cannot_work_says_why() {
    let shell = shell();
    shell.fails("run nowhere", &["nowhere does not exist"]).await;
    if offered(Node) {
        shell.write(".web/main.js", "module.exports = require('hono');");
        start(&shell, ".web/main.js --libraries-dir none").await.0.shows("`fission-console setup` installs it").await;
    }
    shell.write("main.py", "def main(event, context): return context.invoke('other', {})");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    shell.fails(&format!("run --port {}", taken.local_addr().unwrap().port()), &["cannot listen", "--port"]).await;
    start(&shell, "--inspect").await.0.shows("--inspect is for Node, and this is python").await;
    start(&shell, "--python ./absent").await.0.shows("name the program with --python").await;
    let (running, client) = start(&shell, "").await;
    client.get("/").await.expect(500);
    running.shows("deploy it to start jobs or call others").await;
}
