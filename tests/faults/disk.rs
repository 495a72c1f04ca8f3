//! A disk that fills up, and empties again.

use std::{io::Write, process::Command};

use super::*;

/// Mounts a small disk that only it and its children see, then becomes the server.
const ON_A_SMALL_DISK: &str = r#"mount -t tmpfs -o size=16m small "$0" && exec "$@""#;

#[test]
async fn a_full_disk_is_a_clear_error_that_loses_nothing_and_recovers() {
    needs!(OwnServer, LocalEngine, Tool("unshare"));
    let disk = scratch("disk");
    let mut launcher = Command::new("unshare");
    launcher.args(["--mount", "--map-root-user", "sh", "-c", ON_A_SMALL_DISK]).arg(&disk);
    // Inside, the only user is root, whom the sandbox would have to leave for another.
    let server =
        Server::builder().data_dir(disk.join("data")).flag("--sandbox", "off").through(&launcher).start().await;
    let user = server.user();
    user.create("kept", Python, &says("one")).await;
    user.output("kept").await;

    let filler = Path::new("/proc")
        .join(server.pid().to_string())
        .join("root")
        .join(disk.strip_prefix("/").unwrap())
        .join("filler");
    let mut file = fs::File::create(&filler).unwrap();
    assert!((0..8192).any(|_| file.write_all(&[0; 4096]).is_err()), "the disk did not fill");
    drop(file);
    let create = || user.post_code("new", &says("new"));
    let update = || user.put_code("kept", &says("two"));
    create().await.expect_error(507, "disk is full");
    update().await.expect_error(507, "disk is full");
    assert_eq!(user.output("kept").await, "one");
    assert_eq!(user.names("functions").await, ["kept"]);
    assert_eq!(user.read("functions/kept").await["code"], says("one"));

    fs::remove_file(filler).unwrap();
    create().await.expect(201);
    update().await.expect(200);
    assert_eq!([user.output("new").await, user.output("kept").await], ["new", "two"]);
    assert_eq!(user.read("functions/kept/invocations").await.as_array().unwrap().len(), 3);
}
