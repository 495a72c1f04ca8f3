//! What a release stored opens whole. `make-data` made each archive here, with the release that its format names.

mod dependencies;
mod go;

use std::{fs, path::Path, path::PathBuf};

use sha2::{Digest, Sha256};

use crate::images::files_in;
use crate::support::*;
use crate::v1::{column, settled};

/// They depend on the machine or on its port.
const UNSTORED: [&str; 2] = ["url", "runtime_version"];
/// They name the Package and the Secret, which are made again without the adapter, or count the Function's writes.
const REPACKED: [&str; 5] = ["package", "secrets", "fission-console/revision", "generation", "resourceVersion"];
/// They describe a version's tar.gz, which becomes a context.
const OF_THE_CONTEXT: [&str; 2] = ["sha256", "size"];

pub fn unpack(name: &str) -> PathBuf {
    let (folder, archives) = (scratch(name), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/upgrade"));
    let packed = fs::File::open(archives.join(format!("{name}.tar.gz"))).unwrap();
    tar::Archive::new(flate2::read::GzDecoder::new(packed)).unpack(&folder).unwrap();
    folder
}

/// A server on the data folder of format 1, and what the release answered about it.
async fn open_format_1() -> (Server, String) {
    let folder = unpack("format-1");
    (Server::builder().data_dir(folder.join("data")).start().await, fs::read_to_string(folder.join("answers")).unwrap())
}

/// The places where `now` lacks something of `then`.
fn losses(place: &str, then: &Value, now: &Value) -> Vec<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => (then.iter())
            .filter(|(name, _)| !UNSTORED.contains(&name.as_str()) && !REPACKED.contains(&name.as_str()))
            .filter(|(name, _)| !(place.contains("/versions") && OF_THE_CONTEXT.contains(&name.as_str())))
            .flat_map(|(name, part)| losses(&format!("{place} {name}"), part, &now[name]))
            .collect(),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).flat_map(|(then, now)| losses(place, then, now)).collect()
        }
        _ if then == now => Vec::new(),
        _ => vec![format!("{place}: {then} is now {now}")],
    }
}

/// What the server no longer says of the release's `answers`.
async fn differences(user: &Client, answers: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (path, then) in answers.lines().map(|line| line.split_once(' ').unwrap()) {
        found.extend(losses(path, &serde_json::from_str(then).unwrap(), &user.read(path).await));
    }
    found
}

#[test]
async fn a_data_folder_of_format_1_reads_as_it_did() {
    needs!(OwnServer, LocalEngine);
    let (server, answers) = open_format_1().await;
    let user = server.login("dev-user-1");
    let unexpected = async || {
        let mut found = differences(&user, &answers).await;
        // The release showed it as private, though its `http` trigger was open.
        found.retain(|loss| loss != "/v1/functions/hook public: false is now true");
        found
    };
    assert!(answers.lines().count() > 10);
    until_none("answers differ", unexpected).await;
}

#[test]
async fn a_backup_does_not_upgrade_format_1() {
    needs!(OwnServer, LocalEngine);
    let folder = unpack("format-1").join("data");
    let shell = crate::cli::Shell::with([("CONSOLE_DATA_DIR", folder.display().to_string())]);
    // After an upgrade, the second would succeed.
    for _ in 0..2 {
        shell.fails("backup all.tar.gz", &["earlier release"]).await;
    }
}

#[test]
async fn the_functions_of_format_1_run_and_roll_back() {
    needs!(OwnServer, LocalEngine, Node, Go, Php, Ruby);
    let (server, _) = open_format_1().await;
    let (user, anyone) = (server.login("dev-user-1"), server.anonymous());
    assert_eq!(anyone.get(&user.fn_path("py")).await.expect(200).text(), "two тайна");
    anyone.get(&user.fn_path("shop/7")).await.expect(401);
    for (path, text) in [("shop/7", "node"), ("php", "php"), ("ruby", "ruby")] {
        assert_eq!(user.call(path).await.expect(200).text(), text);
    }
    let hook = user.read("/v1/triggers/open").await;
    let share = anyone.post(hook["url"].as_str().unwrap()).json(json!({"n": 2})).await.expect(200).json();
    assert_eq!(share, json!({"share": 3.0}));

    let accepted = async || Some(settled(&user, "building").await).filter(|function| function["status"] != "pending");
    assert_has(&eventually("the accepted upload is built", accepted).await, json!({"active_version": "1"}));
    assert_eq!(user.output("building").await.trim().trim_matches('"'), "built");

    // Good, bad, rollback, bad: only history tells which code worked.
    user.post("functions/mended/rollback").await.expect(200);
    assert_eq!(user.output("mended").await, "good code");

    user.put_code("py", &says("four")).await.expect(200);
    for text in ["two тайна", "one тайна"] {
        user.post("functions/py/rollback").await.expect(200);
        assert_eq!(user.output("py").await, text);
    }
    assert_eq!(column(&user, "functions/py/versions", "version").await, ["4", "3", "2", "1"]);
}

#[test]
async fn the_stored_source_of_format_1_becomes_contexts_under_the_same_keys() {
    needs!(OwnServer, LocalEngine);
    let data = unpack("format-1").join("data");
    let read = |path: &PathBuf| files_in(&fs::read(path).unwrap());
    let stored: Vec<_> =
        files_under(&data.join("objects/contexts")).into_iter().map(|path| (read(&path), path)).collect();
    assert!(stored.len() > 10);
    let server = Server::builder().data_dir(&data).start().await;
    for (then, path) in &stored {
        let mut now = eventually("it is migrated", async || Some(read(path)).filter(|now| now != then)).await;
        assert!(now.remove("Dockerfile").unwrap().contains("\nCOPY function/ /app/function/\n"), "{path:?}");
        assert_eq!(now, then.iter().map(|(name, text)| (format!("function/{name}"), text.clone())).collect());
    }
    let user = server.login("dev-user-1");
    let hashes: Vec<_> =
        stored.iter().map(|(_, path)| json!(hex::encode(Sha256::digest(fs::read(path).unwrap())))).collect();
    let unknown = async || {
        column(&user, "functions/py/versions", "sha256")
            .await
            .into_iter()
            .filter(|hash| !hashes.contains(hash))
            .collect()
    };
    until_none("hashes are not those of the files", unknown).await;
    assert_eq!(column(&user, "functions/py/source?version=1", "name").await, ["main.py"]);
}
