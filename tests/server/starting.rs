//! What a server refuses to start with, and which host names and URLs it uses.

use std::{fs, net::TcpListener, process::Command};

use crate::support::*;

#[test]
async fn a_second_server_on_the_same_data_folder_is_refused() {
    needs!(OwnServer, LocalEngine);
    let first = Server::builder().start().await;
    let user = first.user();
    user.create("hello", Python, &says("hello")).await;
    user.output("hello").await;
    let refusal = Server::builder().data_dir(first.data_dir()).refusal().await;
    assert!(refusal.contains(first.data_dir().to_str().unwrap()) && refusal.contains("another"), "{refusal}");
    assert_eq!(user.output("hello").await, "hello");
}

#[test]
async fn a_low_limit_on_open_files_is_enough() {
    needs!(OwnServer, LocalEngine);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 256 && exec "$@""#, "sh"]);
    let server = Server::builder().through(&limited).start().await;
    let user = server.user();
    user.create("hello", Python, "async def main(): return 'hello'").await;
    assert_eq!(user.output("hello").await, "hello");
}

#[test]
async fn a_bad_setting_is_refused_by_name() {
    needs!(OwnServer, LocalEngine);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let file = scratch("file").join("plain-file");
    fs::write(&file, "").unwrap();
    for (flag, value, named) in [
        ("--listen", "nowhere", "--listen"),
        ("--listen", &taken, &taken),
        ("--engine", "docker", "--engine"),
        ("--data-dir", file.to_str().unwrap(), "plain-file"),
        ("--public-url", "example.com", "--public-url"),
        ("--cors-origins", "not an origin", "--cors-origins"),
        ("--rate-limit", "-1", "--rate-limit"),
        ("--max-body", "plenty", "--max-body"),
        ("--max-timeout", "0", "--max-timeout"),
        ("--max-memory-mb", "128", "--default-memory-mb"),
        ("--database-url", "mysql://localhost/db", "--database-url"),
        ("--demo-logins", "false", "--demo-logins"),
    ] {
        let refusal = Server::builder().flag(flag, value).refusal().await;
        assert!(refusal.contains(named) && !refusal.contains("panicked"), "{flag} {value}: {refusal}");
    }
    for (variable, value) in [("QUOTA_FUNCTIONS", "many"), ("QUOTA_LIM_MEMORY", "6 gigs")] {
        let refusal = Server::builder().env(variable, value).refusal().await;
        assert!(refusal.contains(value), "{variable}: {refusal}");
    }
}

#[test]
async fn a_private_server_answers_only_to_local_names() {
    needs!(OwnServer);
    let user = shared().await.user();
    for host in ["localhost:9090", "LOCALHOST", "127.0.0.1", "[::1]:9090"] {
        user.get("functions").header("Host", host).await.expect(200);
    }
    for host in ["rebound.example", "localhost.rebound.example:9090", "127.0.0.1.rebound.example"] {
        for path in ["functions", "/fn/any", "/console/"] {
            let request = user.get(path).header("Host", host).header("X-Forwarded-Host", "localhost");
            request.await.expect_error(403, "--public-url");
        }
    }
}

#[test]
async fn a_public_url_is_the_base_of_the_urls_handed_out() {
    needs!(OwnServer);
    let builder = Server::builder().flag("--public-url", "https://fn.example.com/").flag("--demo-logins", "true");
    let server = builder.flag("--function-network", "none").start().await;
    let user = server.user();
    let created = user.post_code("hello", &says("hello")).header("Host", "other.example").await.expect(201).json();
    assert_eq!(created["url"], format!("https://fn.example.com{}", user.fn_path("hello")));
}

#[test]
async fn a_database_is_verified_against_the_systems_authorities_or_a_given_one() {
    needs!(OwnServer, LocalEngine, Tool("postgres"), Tool("openssl"));
    let mut postgres = Postgres::new().await;
    let authority = postgres.with_tls();
    postgres.start().await;
    // On loopback that must be asked for.
    let server = || Server::builder().env("CONSOLE_DATABASE_URL", format!("{}?sslmode=verify-full", postgres.url()));
    let refusal = server().refusal().await;
    assert!(refusal.contains("--database-ca-file") && !refusal.contains(Postgres::PASSWORD), "{refusal}");
    for trusting in [server().flag("--database-ca-file", &authority), server().env("SSL_CERT_FILE", &authority)] {
        trusting.start().await.check("database", true).await;
    }
}
