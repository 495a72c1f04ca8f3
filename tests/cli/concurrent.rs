//! A command never undoes what another client does while it runs.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};

use super::*;

/// Runs a command through a proxy that holds its first request with this text in it until `meanwhile` is done.
async fn interrupted(shell: &Shell, line: &str, status: i32, text: &'static str, meanwhile: impl Future) -> Ran {
    let server = shared().await.url().replace("http://", "");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let line = format!("{line} --url http://{}", listener.local_addr().unwrap());
    let (held, (release, released)) = (Arc::new(Notify::new()), watch::channel(false));
    let arrived = held.clone();
    let proxy = tokio::spawn(async move {
        loop {
            let (mut requests, mut to_client) = listener.accept().await.unwrap().0.into_split();
            let (mut answers, mut to_server) = TcpStream::connect(&server).await.unwrap().into_split();
            let (held, mut released) = (held.clone(), released.clone());
            tokio::spawn(async move { copy(&mut answers, &mut to_client).await });
            tokio::spawn(async move {
                let mut buffer = vec![0; 65_536];
                while let Ok(size @ 1..) = requests.read(&mut buffer).await {
                    if String::from_utf8_lossy(&buffer[..size]).contains(text) {
                        held.notify_one();
                        released.wait_for(|released| *released).await.unwrap();
                    }
                    to_server.write_all(&buffer[..size]).await.ok();
                }
            });
        }
    });
    let interrupt = async {
        tokio::time::timeout(std::time::Duration::from_secs(120), arrived.notified()).await.expect(text);
        meanwhile.await;
        release.send_replace(true);
    };
    let (ran, ()) = tokio::join!(shell.run(&line, status), interrupt);
    proxy.abort();
    ran
}

/// A function of each size that `deploy` sends in a way of its own: text, a small zip and a large one.
async fn deploy_each_size(shell: &Shell) -> [&'static str; 3] {
    shell.write("small/data.txt", "1");
    shell.write("large/data.bin", random_bytes(200_000));
    let names = ["text", "small", "large"];
    for name in names {
        shell.write(&format!("{name}/main.py"), says("first"));
        shell.ok(&format!("deploy {name} -e OLD=1 -e KEY=leaked --ttl 2h")).await;
        shell.write(&format!("{name}/main.py"), says("mine"));
    }
    names
}

#[test]
async fn settings_that_another_client_changes_meanwhile_are_kept() {
    needs!(OwnServer);
    let (shell, user) = Shell::new().await;
    for name in deploy_each_size(&shell).await {
        let path = format!("functions/{name}");
        let rotate =
            async { user.patch(&path).json(json!({"env_vars": {"KEY": "rotated"}, "timeout": 7})).await.expect(200) };
        interrupted(&shell, &format!("deploy {name} -e NEW=1 --unset-env OLD --ttl never"), 0, "PATCH /", rotate).await;
        let expected = json!({"env_vars": {"KEY": "rotated", "NEW": "1"}, "timeout": 7, "expires_at": null});
        assert_has(&user.read(&path).await, expected);
        assert_eq!(user.output(name).await, "mine");
    }
    interrupted(&shell, "set text -e A=1 --unset-env NEW", 0, "PATCH /", shell.ok("set text -e B=2")).await;
    assert_eq!(user.read("functions/text").await["env_vars"], json!({"A": "1", "B": "2", "KEY": "rotated"}));
}

#[test]
async fn code_that_another_client_deploys_meanwhile_stays() {
    needs!(OwnServer);
    let (shell, user) = Shell::new().await;
    deploy_each_size(&shell).await;
    shell.ok("export saved").await;
    for (line, name, request) in [
        ("deploy text", "text", "PATCH /"),
        ("import saved --overwrite", "text", "PATCH /"),
        ("delete text", "text", "DELETE /"),
        ("deploy small", "small", "PATCH /"),
        ("deploy large", "large", "POST /v1"),
        ("deploy large", "large", "PATCH /"),
    ] {
        let word = unique("theirs");
        let deploy = async { user.put_code(name, &says(&word)).await.expect(200) };
        let ran = interrupted(&shell, line, 1, request, deploy).await;
        assert!(ran.err.contains(&format!("someone else deployed {name}")), "{line}: {}", ran.err);
        assert_eq!(user.output(name).await, word, "{line}");
    }
}
