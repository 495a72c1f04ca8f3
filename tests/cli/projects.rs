//! A name that `deploy` only inferred never replaces another project's function.

use super::*;

impl Shell {
    pub fn git(&self, line: &str) {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        run(git.args(line.split(' ')).current_dir(&self.folder));
    }

    /// A repository with a function in `api`, which answers with the repository's name.
    fn repository(&self, name: &str, remote: Option<&str>) {
        self.write(&format!("{name}/api/main.py"), says(name));
        for line in ["init", "add .", "commit -m first"] {
            self.git(&format!("-C {name} {line}"));
        }
        if let Some(remote) = remote {
            self.git(&format!("-C {name} remote add origin {remote}"));
        }
    }
}

#[test]
async fn another_folder_of_the_same_name_replaces_nothing() {
    let (shell, user) = Shell::new().await;
    shell.write("shop/api/main.py", says("shop"));
    shell.write("payroll/api/main.py", says("payroll"));
    shell.write("payroll/api.py", says("payroll"));
    shell.write("payroll/api.zip", zip(&[("main.py", &says("payroll"))]));
    shell.ok("deploy shop/api --public -e KEY=shop").await;
    for path in ["payroll/api", "payroll/api/main.py", "payroll/api.py", "payroll/api.zip"] {
        shell.fails(&format!("deploy {path}"), &["another project", "--name"]).await;
    }
    assert_eq!(user.output("api").await, "shop");
    assert_eq!(shell.json("deploy payroll/../shop/api/main.py").await["version"], "2");

    shell.ok("deploy payroll/api --name api").await;
    shell.ok("deploy payroll/api").await;
    shell.fails("deploy shop/api", &["another project"]).await;
    assert_eq!(user.output("api").await, "payroll");
}

#[test]
async fn a_function_of_no_known_project_must_be_named_once() {
    let (shell, user) = Shell::new().await;
    user.create("api", Python, &says("old")).await;
    shell.write("api/main.py", says("new"));
    shell.fails("deploy api", &["no record of the project", "--name api"]).await;
    assert_eq!(user.output("api").await, "old");
    shell.ok("deploy api --name api").await;
    user.put_code("api", &says("edited")).await.expect(200);
    shell.ok("deploy api").await;
    assert_eq!(user.output("api").await, "new");

    user.post("/v1/functions").json(json!({"name": "blank", "runtime": "python"})).await.expect(201);
    shell.write("blank.py", says("filled"));
    shell.ok("deploy blank.py").await;
    user.patch("functions/api").json(json!({"project": "x".repeat(5001)})).await.expect_error(400, "project");
}

#[test]
async fn checkouts_of_one_remote_are_one_project() {
    needs!(Tool("git"));
    let (shell, user) = Shell::new().await;
    shell.repository("laptop", Some("https://ci:hunter2@git.example.com/Acme/shop.git"));
    shell.ok("deploy laptop/api").await;
    let stored = user.read("functions/api").await.to_string();
    assert!(!stored.contains("hunter2") && !stored.contains("git.example.com"), "{stored}");
    for (name, remote) in [("scp", "git@git.example.com:acme/shop"), ("ssh", "ssh://git@git.example.com:22/acme/shop/")]
    {
        shell.repository(name, Some(remote));
        shell.ok(&format!("deploy {name}/api")).await;
        assert_eq!(user.output("api").await, name);
    }

    shell.write("ssh/payroll/api/main.py", says("payroll"));
    shell.fails("deploy ssh/payroll/api", &["another project"]).await;
    shell.git("-C ssh remote set-url origin git@git.example.com:acme/payroll");
    shell.fails("deploy ssh/api", &["another project"]).await;
}

#[test]
async fn local_clones_and_worktrees_are_one_project() {
    needs!(Tool("git"));
    let (shell, _) = Shell::new().await;
    shell.write("shop/api/main.py", says("before Git"));
    shell.ok("deploy shop/api").await;
    shell.repository("shop", None);
    shell.git("clone shop clone");
    shell.git(&format!("clone --depth 1 file://{}/clone shallow", shell.folder.display()));
    shell.git("-C shop worktree add ../branch");
    for checkout in ["clone", "shallow", "branch", "shop"] {
        shell.ok(&format!("deploy {checkout}/api")).await;
    }
    shell.repository("payroll", None);
    shell.fails("deploy payroll/api", &["another project"]).await;
}
