//! `login`, `doctor` and `completions`.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
async fn a_login_is_private_and_goes_to_its_own_server_alone() {
    let (shell, server) = (Shell::offline(), shared().await);
    let (user, url) = (server.user(), server.url());
    let file = shell.folder.join(".config/logins.json");
    shell.fails(&format!("list --url {url}"), &["not signed in", "fission-console login"]).await;
    shell.fails(&format!("login short --url {url}"), &["6 characters"]).await;
    assert!(!file.exists());

    shell.write("token", format!("{}\r\n", user.token()));
    let piped = fs::File::open(shell.folder.join("token")).unwrap();
    let said = shell.command(&format!("login --url {url}/console/")).stdin(piped).output().unwrap().stdout;
    let said = String::from_utf8(said).unwrap();
    assert!(said.contains(&user.namespace()) && !said.contains(user.token()), "{said}");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    user.create("mine", Python, &says("hi")).await;
    assert_eq!(shell.json("list").await[0]["name"], "mine");
    assert_eq!(shell.json("list --token someone-else").await, json!([]));
    shell.fails(&format!("list --url {url}/another"), &["not signed in"]).await;

    shell.ok("logout").await;
    assert!(!fs::read_to_string(file).unwrap().contains(user.token()));
}

#[test]
async fn doctor_names_what_is_wrong() {
    needs!(OwnServer, LocalEngine);
    let mut server = Server::builder().flag("--ruby", "/nowhere/ruby").start().await;
    let shell = Shell::of(&server, &server.user());
    let verdict = |report: &str, name: &str| {
        let line = report.lines().find(|line| line.split_whitespace().nth(1) == Some(name));
        line.unwrap_or_else(|| panic!("no {name} in\n{report}")).starts_with("ok")
    };
    let report = shell.run("doctor", 1).await.out;
    assert_eq!(["server", "token", "python", "ruby"].map(|name| verdict(&report, name)), [true, true, true, false]);

    server.kill();
    shell.fails("list", &["no answer from", "fission-console serve"]).await;
    let report = shell.run("doctor --php /nowhere/php", 1).await.out;
    assert_eq!(["server", "python", "php"].map(|name| verdict(&report, name)), [false, true, false]);
}

#[test]
async fn bash_completes_a_command() {
    let shell = Shell::offline();
    shell.write("completions", shell.ok("completions bash").await);
    let script = r#"source ./completions; COMP_WORDS=(fission-console roll); COMP_CWORD=1
        $(complete -p fission-console | sed 's/.*-F //; s/ .*//') fission-console roll fission-console; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash").args(["-c", script]).current_dir(&shell.folder).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "rollback\n", "{output:?}");
}
