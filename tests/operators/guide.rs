//! Runs the commands of `docs/operators.md` in their order, with the package's settings file and its
//! `fission-console-admin`. The package's folders are scratch ones, and the test plays systemd.

use std::{
    collections::VecDeque,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use chrono::{Days, Utc};

use crate::support::*;
use crate::tokens::issuer::{Double, Key, claims};

const GUIDE: &str = include_str!("../../docs/operators.md");
const BINARY: &str = env!("CARGO_BIN_EXE_fission-console");

struct Operator {
    /// The fenced blocks that are still to come.
    blocks: VecDeque<&'static str>,
    folder: PathBuf,
    server: Server,
}

impl Operator {
    async fn install() -> Self {
        let folder = scratch("guide");
        for name in ["bin", "etc", "lib"] {
            fs::create_dir(folder.join(name)).unwrap();
        }
        fs::write(folder.join("etc/server.env"), relocate(include_str!("../../packaging/server.env"), &folder))
            .unwrap();
        for (name, script) in [
            ("fission-console-admin", include_str!("../../packaging/fission-console-admin")),
            ("fission-console", "#!/bin/sh\nexec /usr/bin/fission-console \"$@\""),
            // The test stays the user that it is.
            ("sudo", "#!/bin/sh\nexec \"$@\""),
            ("setpriv", "#!/bin/sh\nshift 3; exec \"$@\""),
        ] {
            let path = folder.join("bin").join(name);
            fs::write(&path, relocate(script, &folder)).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let server = Server::builder().data_dir(folder.join("lib/data")).envs(settings(&folder)).start().await;
        let blocks = GUIDE.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1).collect();
        Self { blocks, folder, server }
    }

    /// The next block, which must have this text.
    fn read(&mut self, text: &str) -> &'static str {
        let block = self.blocks.pop_front().expect("the guide goes on");
        assert!(block.contains(text), "expected a block with {text:?}, found:\n{block}");
        block
    }

    /// Runs the next block, and returns what it printed.
    async fn follow(&mut self, text: &str) -> String {
        let mut printed = String::new();
        for line in self.read(text).lines() {
            match line {
                "sudo systemctl stop fission-console" => self.stop().await,
                "sudo systemctl start fission-console" => self.start().await,
                "sudo systemctl restart fission-console" => {
                    self.stop().await;
                    self.start().await;
                }
                line => printed += &self.shell(line).await,
            }
        }
        printed
    }

    async fn stop(&mut self) {
        self.server.terminate();
        assert!(self.server.wait().await.success(), "{}", self.server.log());
    }

    async fn start(&mut self) {
        self.server.restart_with(|server| server.envs(settings(&self.folder))).await;
    }

    async fn shell(&self, line: &str) -> String {
        let today = Utc::now().date_naive();
        let period = format!("--from {} --to {}", today - Days::new(1), today + Days::new(2));
        let line = relocate(line, &self.folder)
            .replace("--from 2026-11-01 --to 2026-12-01", &period)
            .replace("https://fn.example.com", &self.server.url());
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", &line]).current_dir(&self.folder).env_clear();
        shell.env("PATH", format!("{}/bin:{}", self.folder.display(), path_with_tools()));
        shell.env("HOME", &self.folder).env("CONSOLE_URL", self.server.url());
        if line.contains("--url") {
            shell.envs(settings(&self.folder).into_iter().filter(|(name, _)| name == "CONSOLE_ADMIN_TOKEN"));
        }
        // Off this thread, which serves the issuer's keys.
        let output = tokio::process::Command::from(shell).output().await.unwrap();
        let [printed, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(output.status.success(), "{line}\n{printed}{errors}");
        printed
    }
}

fn relocate(text: &str, folder: &Path) -> String {
    text.replace("/etc/fission-console", &format!("{}/etc", folder.display()))
        .replace("/var/lib/fission-console", &format!("{}/lib", folder.display()))
        .replace("/usr/bin/fission-console", BINARY)
}

fn settings(folder: &Path) -> Vec<(String, String)> {
    let file = fs::read_to_string(folder.join("etc/server.env")).unwrap();
    let pairs = file.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

/// The words of the first line that has this text.
fn row<'a>(printed: &'a str, text: &str) -> Vec<&'a str> {
    let line = printed.lines().find(|line| line.contains(text));
    line.unwrap_or_else(|| panic!("no {text:?} in:\n{printed}")).split_whitespace().collect()
}

async fn until_status(user: &Client, path: &str, status: u16) {
    let answers = async || (user.get(path).await.status == status).then_some(());
    eventually(&format!("a call answers {status}"), answers).await;
}

#[test]
async fn an_operator_gets_from_the_package_to_a_bill_a_suspension_and_a_restore() {
    needs!(OwnServer, LocalEngine, TunDevice, Tool("bwrap"), Tool("slirp4netns"), Tool("openssl"));
    // `doctor` fails for a language that is missing.
    needs!(Node, Go, Php, Ruby);
    let mut operator = Operator::install().await;
    // Its commands change this machine, and reach registries.
    operator.read("apt install");
    assert!(operator.follow("invoke hello").await.contains("Hello, Ada!"));

    let key = Key::ed();
    let keys = json!({"keys": [key.jwk()]}).to_string();
    let issuer = Double::start(move |_| (200, keys.clone())).await;
    let added = operator.read("CONSOLE_PUBLIC_URL").replace("https://id.example.com/jwks.json", &issuer.url);
    let file = operator.folder.join("etc/server.env");
    fs::write(&file, fs::read_to_string(&file).unwrap() + &added).unwrap();
    assert_eq!(row(&operator.follow("CONSOLE_ADMIN_TOKEN").await, "sandbox")[0], "ok");
    operator.server.login("first-try").get("functions").await.expect(401);

    let ada = operator.server.login(&key.sign(&claims(json!({"sub": "ada", "email": "ada@example.com"}))));
    let namespace = namespace_of("ada");
    let shop = operator.server.login("ada").fn_path("shop");
    ada.create("shop", Python, &says("open")).await;
    for _ in 0..3 {
        ada.get(&shop).await.expect(200);
    }
    assert_eq!(row(&operator.follow("tenants list").await, "ada@example.com")[0], namespace);
    assert!(row(&operator.follow("tenants quota").await, "functions").ends_with(&["100", "its", "own"]));

    // The command reads the database, and this has the server write its counts there.
    ada.get("/v1/usage").await.expect(200);
    operator.follow("--csv").await;
    let (usage_file, sample) = (operator.folder.join("usage.csv"), operator.read("gb_seconds"));
    let usage = fs::read_to_string(&usage_file).unwrap();
    assert_eq!(usage.lines().next(), sample.lines().next());
    assert!(usage.contains(&format!("\n{namespace},3,0,")), "{usage}");
    assert!(usage.contains(&format!("\n{},1,0,", namespace_of("first-try"))), "a deleted function counts: {usage}");
    fs::write(usage_file, sample).unwrap();
    assert_eq!(operator.follow("awk").await, format!("{namespace} 1.60\n"));
    assert_eq!(row(&operator.follow("--by function").await, "shop")[..3], [&namespace, "shop", "3"]);

    operator.follow("tenants suspend").await;
    until_status(&ada, &shop, 403).await;
    ada.get(&shop).await.expect_error(403, "The invoice for November is unpaid");
    assert_eq!(ada.names("functions").await, ["shop"]);
    let audit = operator.follow("tenants unsuspend").await;
    assert_eq!(
        audit.lines().filter(|line| line.contains("operator") && line.contains("suspend")).count(),
        2,
        "{audit}"
    );
    assert!(row(&audit, "shop").contains(&"ada@example.com"), "{audit}");
    until_status(&ada, &shop, 200).await;

    operator.follow("backup -").await;
    assert_eq!(fs::metadata(operator.folder.join("backup.tar.gz")).unwrap().permissions().mode() & 0o777, 0o600);
    ada.delete("functions/shop").await.expect(200);
    operator.follow("restore -").await;
    assert_eq!(ada.get(&shop).await.expect(200).text(), "open");
    assert_eq!(operator.follow("resume").await, "Schedules and jobs run again.\n");
    eventually("/status is ok", async || (ada.read("/status").await["ok"] == true).then_some(())).await;
    assert_eq!(row(&operator.follow("doctor").await, "every active version")[0], "ok");

    assert_eq!(row(&operator.follow("--url").await, "ada@example.com")[0], namespace);
    assert!(operator.blocks.is_empty(), "not followed: {:?}", operator.blocks);
}
