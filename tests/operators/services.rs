//! Outside services as a cloud runs them: PgBouncer, and TLS to PostgreSQL and S3.

use futures_util::future::join_all;

use crate::support::*;
use crate::v1::{ECHO, column, deploy, finished, start_job};

#[test]
async fn records_work_through_pgbouncer_in_transaction_mode() {
    needs!(OwnServer, LocalEngine, Tool("postgres"), Tool("pgbouncer"));
    const JOBS: usize = 4;
    let mut postgres = Postgres::new().await;
    postgres.start().await;
    // The server's ten connections take turns on these two.
    let (pgbouncer, url) = postgres.pgbouncer(2).await;
    let mut server = Server::builder().env("CONSOLE_DATABASE_URL", url).start().await;
    let users = [(); 3].map(|()| server.user());

    let work = async |user: &Client| {
        deploy(user, "echo", ECHO).await;
        let job = async |number: usize| {
            let name = format!("job-{number}");
            start_job(user, json!({"name": name, "function": "echo", "event": [number]})).await;
            assert_has(&finished(user, &name).await, json!({"phase": "Succeeded", "attempts": 1, "result": [number]}));
        };
        join_all((0..JOBS).map(job)).await;
    };
    join_all(users.iter().map(work)).await;
    server.terminate();
    assert!(server.wait().await.success());
    assert!(!server.log().contains("ERROR"), "{}\n{}", server.log(), pgbouncer.stderr());

    // It finds its migrations done, on connections that the last server has used.
    server.restart().await;
    for user in &users {
        assert_eq!(user.read("/v1/usage?from=2020-01-01").await["total"]["calls"], JOBS);
        assert_eq!(column(user, "/v1/functions/echo/invocations", "id").await.len(), JOBS);
        assert!(column(user, "/v1/audit?name=echo", "action").await.contains(&json!("create")));
    }
}

#[test]
async fn a_database_with_a_given_authority_is_used_only_over_tls_and_under_its_name() {
    needs!(OwnServer, LocalEngine, Tool("postgres"), Tool("openssl"));
    let (mut postgres, mut plain) = tokio::join!(Postgres::new(), Postgres::new());
    let authority = postgres.with_tls();
    tokio::join!(postgres.start(), plain.start());
    let server =
        |url: String| Server::builder().env("CONSOLE_DATABASE_URL", url).flag("--database-ca-file", &authority);
    for (url, cause) in [
        (plain.url(), "does not support TLS"),
        (postgres.url().replace("127.0.0.1", "localhost"), "not valid for name"),
    ] {
        let refusal = server(url).refusal().await;
        assert!(refusal.contains(cause), "{refusal}");
    }

    let server = server(format!("{}?application_name=server", postgres.url())).start().await;
    server.user().create("hello", Python, &says("hello")).await;
    assert_eq!(postgres.query("SELECT COUNT(*) FROM versions"), "1");
    let sql =
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'server'";
    assert_eq!(postgres.query(sql), "t");
}

#[test]
async fn s3_over_tls_needs_a_known_authority() {
    needs!(OwnServer, LocalEngine, Tool("weed"), Tool("openssl"));
    let mut s3 = S3::new();
    let authority = s3.with_tls();
    s3.resume().await;
    let mut server = Server::builder().envs(s3.settings()).start().await;
    let user = server.user();
    let is_logged = async || {
        user.post_code("hello", &says("hello")).await.expect_error(502, "object store");
        server.log().contains("invalid peer certificate: UnknownIssuer").then_some(())
    };
    eventually("the log has the cause", is_logged).await;
    server.check("object store", false).await;
    assert_eq!(s3.keys().await, [""; 0]);

    server.restart_with(|server| server.flag("--s3-ca-file", &authority)).await;
    server.check("object store", true).await;
    // A new SeaweedFS may refuse a file.
    let create = async || (user.post_code("hello", &says("hello")).await.status == 201).then_some(());
    eventually("the function is stored", create).await;
    assert_eq!(s3.keys().await.len(), 1);
}
