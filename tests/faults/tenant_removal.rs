//! `tenants delete` beside a running server, and killed halfway.

use std::net::TcpListener;
use std::process::Command;

use super::*;
use crate::support::fission::{Cluster, Namespace, exclusive};

const NAMES: [&str; 3] = ["first", "second", "third"];

fn operator(server: &Server, cluster: Option<&Cluster>, arguments: &[&str]) -> Command {
    let mut command = binary();
    command.arg("tenants").args(arguments).env("CONSOLE_DATA_DIR", server.data_dir());
    command.envs(cluster.map(Cluster::settings).unwrap_or_default());
    command
}

async fn tenant_with_public_functions(server: &Server) -> Client {
    let user = server.user();
    for name in NAMES {
        user.create_with(name, Python, &large(name), json!({"public": true})).await;
        assert_eq!(server.anonymous().get(&user.fn_path(name)).await.expect(200).text(), name);
    }
    user
}

async fn until_none_answers(server: &Server, user: &Client) {
    for name in NAMES {
        let is_closed = async || (server.anonymous().get(&user.fn_path(name)).await.status != 200).then_some(());
        eventually("the public function is closed", is_closed).await;
    }
}

async fn until_it_is_recreated(server: &Server, user: &Client) {
    let functions = async || Some(user.get("functions").await).filter(|reply| reply.status == 200);
    assert_eq!(eventually("the login gets a new tenant", functions).await.json(), json!([]));
    until_none("the old code is still stored", async || code_files(server)).await;
}

#[test]
async fn nothing_answers_once_delete_has_said_deleted() {
    needs!(OwnServer, LocalEngine);
    let server = Server::builder().start().await;
    let user = tenant_with_public_functions(&server).await;
    assert!(run(&mut operator(&server, None, &["delete", &user.namespace()])).contains("Deleted"));
    for name in NAMES {
        server.anonymous().get(&user.fn_path(name)).await.expect(401);
    }
}

#[test]
async fn a_killed_delete_has_closed_the_tenant_and_the_server_finishes_it() {
    needs!(OwnServer);
    let cluster = if on_fission() { Some(exclusive().await) } else { None };
    let mut server = cluster.as_deref().map_or_else(Server::builder, Cluster::server).start().await;
    let user = tenant_with_public_functions(&server).await;

    // An object store that never answers holds the command before it has deleted any function.
    let store = TcpListener::bind("127.0.0.1:0").unwrap();
    store.set_nonblocking(true).unwrap();
    let mut command = operator(&server, cluster.as_deref(), &["delete", &user.namespace()]);
    command.envs(S3::new().settings()).env("CONSOLE_S3_ENDPOINT", format!("http://{}", store.local_addr().unwrap()));
    let mut delete = Process::spawn(&mut command);
    let _connection = eventually("the command is under way", async || store.accept().ok()).await;
    delete.kill();

    until_none_answers(&server, &user).await;
    assert!(!run(&mut operator(&server, cluster.as_deref(), &["list"])).contains(&user.namespace()));
    server.restart().await;
    assert_ne!(server.anonymous().get(&user.fn_path(NAMES[0])).await.status, 200);
    until_it_is_recreated(&server, &user).await;
}

#[test]
async fn a_delete_killed_among_fissions_objects_refuses_the_login_and_can_be_run_again() {
    needs!(OwnServer, FissionEngine);
    let cluster = exclusive().await;
    let server = cluster.server().start().await;
    let user = tenant_with_public_functions(&server).await;
    let namespace = Namespace::of(&user, &cluster);

    cluster.fission.stalled.lock().insert(user.namespace());
    let delete = || operator(&server, Some(&cluster), &["delete", &user.namespace()]);
    let mut killed = Process::spawn(&mut delete());
    namespace.wait_for_names("httptriggers", &[]).await;
    killed.kill();
    until_none_answers(&server, &user).await;
    user.get("functions").await.expect_error(409, "this tenant is being removed");

    cluster.fission.stalled.lock().remove(&user.namespace());
    // The server may be quicker.
    let again = delete().output().unwrap();
    assert!(again.status.success() || String::from_utf8_lossy(&again.stderr).contains("no tenant has"), "{again:?}");
    until_it_is_recreated(&server, &user).await;
    assert_eq!(cluster.fission.archives_of(&namespace.name), [""; 0]);
}
