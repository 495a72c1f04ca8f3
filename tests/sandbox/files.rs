//! What a function, and a build, can see and change.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use super::*;

/// A server with secrets in its data folder, its environment and a neighbour's code; and a script that looks for them.
async fn server_with_secrets(sandbox: &str) -> (Server, String) {
    let server = Server::builder().flag("--sandbox", sandbox).env("A_SECRET", "secret-of-the-server").start().await;
    let (data, pid) = (server.data_dir(), server.pid());
    write_for_all(&data.join("note"), "secret-of-the-data-folder");
    let neighbour = server.user();
    neighbour.create("next-door", Python, "def main(): return 'hello' # secret-of-the-neighbour").await;
    neighbour.output("next-door").await;

    let data = data.display();
    let places = format!("{data}/note {data}/run/*/main.py /proc/{pid}/environ /proc/1/environ /proc/self/environ");
    (server, format!("grep -ahos 'secret-of-the-[a-z][a-z-]*' {places} | sort -u"))
}

const ALL_SECRETS: &str = "secret-of-the-data-folder\nsecret-of-the-neighbour\nsecret-of-the-server";

fn write_for_all(path: &Path, text: &str) {
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o644)).unwrap();
}

#[test]
async fn a_function_finds_nothing_of_the_server_or_a_neighbour() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    for (sandbox, found) in [("off", ALL_SECRETS), ("required", "")] {
        let (server, search) = server_with_secrets(sandbox).await;
        assert_eq!(Shell::on(&server).await.run(&search).await, found);
    }
}

#[test]
async fn an_install_script_finds_nothing_of_the_server_or_a_neighbour() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"), Node, Tool("npm"));
    for (sandbox, found) in [("off", ALL_SECRETS), ("required", "")] {
        let (server, search) = server_with_secrets(sandbox).await;
        // A link is the other way in: the server, which can read its target, packs what the build leaves.
        let note = server.data_dir().join("note");
        let script = format!("({search}) >node_modules/found; ln -s {} node_modules/link", note.display());
        let main = "const fs = require('fs');
            module.exports = async () => [fs.readFileSync('node_modules/found', 'utf8').trim(), fs.existsSync('node_modules/link')];";
        let (user, archive) = (server.user(), with_install_script(main, &script));
        user.upload("probe", Node, &archive, &[]).await.expect(201);
        assert_eq!(user.output("probe").await, json!([found, false]).to_string());
    }
}

#[test]
async fn the_data_folder_stays_hidden_within_a_folder_that_is_shown() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    let shown = scratch("shown");
    let server = Server::builder().flag("--sandbox-paths", &shown).data_dir(shown.join("data")).start().await;
    for folder in [&shown, &server.data_dir()] {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
        write_for_all(&folder.join("note"), "text");
    }
    let found = Shell::on(&server).await.run(&format!("cd {} && find . -type f", shown.display())).await;
    assert_eq!(found, "./note");
}

#[test]
async fn only_a_private_and_bounded_tmp_can_be_written() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    let server = Server::builder().flag("--sandbox", "required").flag("--worker-tmp", "2Mi").start().await;
    let (shell, neighbour) = (Shell::on(&server).await, Shell::on(&server).await);

    let write =
        "for folder in / . /dev /etc /runtime /usr/lib /tmp; do touch $folder/mine 2>/dev/null && echo $folder; done";
    assert_eq!(shell.run(write).await, "/tmp");
    assert_eq!(shell.run("ls /tmp").await, "mine");
    assert!(shell.run("true >/proc/1/mem").await.contains("Read-only"));
    assert_eq!(neighbour.run("ls /tmp").await, "");

    let filled = shell.run("head -c 8M /dev/zero >/tmp/mine; wc -c </tmp/mine").await;
    assert!(filled.contains("No space left") && filled.ends_with("\n2097152"), "{filled}");
    assert_eq!(neighbour.run("head -c 1M /dev/zero >/tmp/mine; wc -c </tmp/mine").await, "1048576");
}

#[test]
async fn a_function_is_not_root_and_cannot_become_it() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    let server = sandboxed().await;
    let shell = Shell::on(&server).await;
    // Whose a file is shows as the function's own user only if that is who the function is on the host.
    assert_eq!(shell.run("id -un; stat -c %u /tmp /usr/bin").await, "function\n1000\n65534");
    let status = shell.run("grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2").await;
    assert_eq!(status, "0000000000000000\n1\n2");
    assert!(shell.run("unshare --user true").await.contains("unshare failed"));
}

#[test]
async fn a_function_of_many_files_runs_and_its_files_go_with_it() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"));
    let server = sandboxed().await;
    let names: Vec<_> = (0..200).map(|number| format!("many/{number}.txt")).collect();
    let mut files: Vec<_> = names.iter().map(|name| (&**name, "")).collect();
    files.push(("main.py", "import os\ndef main(): return str(len(os.listdir('many')))"));
    let user = server.user();
    user.upload("many", Python, &zip(&files), &[]).await.expect(201);
    assert_eq!(user.output("many").await, "200");

    let tenant =
        server.data_dir().join("unpacked").join(user.read("functions/many").await["namespace"].as_str().unwrap());
    let is_unpacked = || fs::read_dir(&tenant).unwrap().flatten().any(|entry| entry.path().join("many").exists());
    assert!(is_unpacked());
    user.delete("functions/many").await.expect(200);
    eventually("its files are removed", async || (!is_unpacked()).then_some(())).await;
}
