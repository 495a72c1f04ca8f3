//! What each `--function-network` can reach. Every address here is in a network that the test makes for itself.

use std::io::Write;
use std::net::TcpListener;
use std::process::Command;

use super::*;

/// Set by `two-machines.sh`, whose header explains the addresses.
const INSIDE: &str = "CONSOLE_TEST_TWO_MACHINES";

/// Answers with the names of the addresses at which something listens.
const PROBE: &str = r#"
import socket
def reaches(address):
    try: socket.create_connection(tuple(address), timeout=20).close()
    except OSError: return False
    return True
def main(event):
    return " ".join(name for name, address in sorted(event.items()) if reaches(address))
"#;

#[tokio::test]
async fn each_network_reaches_what_it_says() {
    needs!(OwnServer, LocalEngine, Tool("bwrap"), Tool("slirp4netns"), Tool("ip"));
    if std::env::var_os(INSIDE).is_none() {
        return run_again_between_two_machines().await;
    }
    let listener = TcpListener::bind("0.0.0.0:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let addresses = json!({
        "loopback": ["127.0.0.1", port],
        "own-address": ["198.51.100.1", port],
        // The two that slirp4netns could map to the host's loopback.
        "gateway": ["10.0.2.2", port],
        "resolver": ["10.0.2.3", port],
        "link-local": ["169.254.7.2", 8000],
        "other-machine": ["198.51.100.2", 8000],
    });
    for (network, deny, reached) in [
        ("host", "203.0.113.0/24", "link-local loopback other-machine own-address"),
        ("isolated", "203.0.113.0/24", "other-machine"),
        ("isolated", "198.51.100.0/24", ""),
        ("none", "203.0.113.0/24", ""),
    ] {
        let server =
            Server::builder().flag("--function-network", network).flag("--function-network-deny", deny).start().await;
        let user = server.user();
        user.create("probe", Python, PROBE).await;
        assert_eq!(user.invoke("probe", addresses.clone()).await["response_raw"], reached, "{network}, denying {deny}");
    }
}

async fn run_again_between_two_machines() {
    if let Err(error) = std::fs::File::options().write(true).open("/dev/net/tun") {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "/dev/net/tun: {error}");
        let line = format!("left out: the isolated network needs /dev/net/tun: {error}\n");
        return std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.args(["--user", "--map-current-user", "--keep-caps"]);
    }
    command.args(["--net", "sh", "-c", include_str!("two-machines.sh"), "sh"]).arg(std::env::current_exe().unwrap());
    let mut run = Process::spawn(command.args(["--exact", "sandbox::network::each_network_reaches_what_it_says"]));
    let status = eventually_within(std::time::Duration::from_secs(300), "it ends", async || run.exited()).await;
    assert!(status.success() && run.stdout().contains("1 passed"), "{}\n{}", run.stdout(), run.stderr());
}
