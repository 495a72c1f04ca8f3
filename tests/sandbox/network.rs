//! What each `--function-network` can reach. Every address here is in a network that the test makes for itself.

use std::net::{TcpListener, UdpSocket};
use std::process::Command;

use super::*;
use crate::dependencies::{index::Index, project};

/// Set by `two-machines.sh`, whose header explains the addresses.
const INSIDE: &str = "CONSOLE_TEST_TWO_MACHINES";

/// Answers with the names of the addresses at which something listens.
const PROBE: &str = r#"
import socket
def reaches(host, port):
    try:
        if not host.startswith("224."):
            socket.create_connection((host, port), timeout=20).close()
            return True
        # With its interface named, a datagram needs no route.
        udp = socket.socket(type=socket.SOCK_DGRAM)
        udp.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, bytes(8) + socket.if_nameindex()[-1][0].to_bytes(4, "little"))
        udp.settimeout(20)
        udp.sendto(b"hello", (host, port))
        return udp.recv(5) == b"hello"
    except OSError:
        return False
def main(event):
    return " ".join(name for name, address in sorted(event.items()) if reaches(*address))
"#;

/// Listeners on this machine, and the addresses of those and of the other machine's.
struct Network {
    port: u16,
    addresses: Value,
    _listener: TcpListener,
}

impl Network {
    fn new() -> Self {
        let (listener, echo) = (TcpListener::bind("0.0.0.0:0").unwrap(), UdpSocket::bind("0.0.0.0:0").unwrap());
        let (port, echo_port) = (listener.local_addr().unwrap().port(), echo.local_addr().unwrap().port());
        std::thread::spawn(move || {
            let mut datagram = [0; 5];
            while let Ok((_, sender)) = echo.recv_from(&mut datagram) {
                echo.send_to(&datagram, sender).unwrap();
            }
        });
        let addresses = json!({
            "loopback": ["127.0.0.1", port],
            "own-public": ["198.51.100.1", port],
            "own-private": ["10.9.0.1", port],
            "multicast": ["224.0.0.1", echo_port],
            "link-local": ["169.254.7.2", 8000],
            "public": ["198.51.100.2", 8000],
            "10": ["10.0.2.15", 8000],
            "10-other-port": ["10.0.2.15", 8001],
            "100": ["100.64.0.2", 8000],
            "172": ["172.16.0.2", 8000],
            "192": ["192.168.0.2", 8000],
        });
        Self { port, addresses, _listener: listener }
    }

    async fn reached_from(&self, server: Builder) -> String {
        let server = server.start().await;
        let user = server.user();
        user.create("probe", Python, PROBE).await;
        let answer = user.invoke("probe", self.addresses.clone()).await;
        assert_eq!(answer["status"], 200, "{answer:#}");
        answer["response_raw"].as_str().unwrap().into()
    }
}

fn public() -> Builder {
    Server::builder().flag("--public-url", "https://functions.example").flag("--demo-logins", "true")
}

/// The server is not root, whoever runs the tests.
fn as_plain_user(server: Builder) -> Builder {
    server.through(Command::new("unshare").args(["--user", "--map-user=1000", "--map-group=1000"]))
}

#[test]
async fn private_addresses_are_refused_unless_the_server_is_private_and_checks_no_jwts() {
    if !is_in_test_network().await {
        return;
    }
    let network = Network::new();
    let all = "10 10-other-port 100 172 192 link-local loopback multicast own-private own-public public";
    assert_eq!(network.reached_from(Server::builder()).await, all);
    assert_eq!(network.reached_from(public()).await, "public");
    assert_eq!(network.reached_from(as_plain_user(public())).await, "public");
    assert_eq!(network.reached_from(Server::builder().flag("--deck-url-test", "http://127.0.0.1:1/")).await, "public");
    assert_eq!(network.reached_from(public().flag("--function-network-deny", "198.51.100.0/24")).await, "");
    assert_eq!(network.reached_from(public().flag("--function-network", "none")).await, "");
}

#[test]
async fn function_egress_opens_the_listed_addresses_and_ports() {
    if !is_in_test_network().await {
        return;
    }
    let network = Network::new();
    let listed = format!("10.0.2.15:8000,172.16.0.0/12:8001,192.168.0.0/24,10.9.0.1,127.0.0.1:{}", network.port);
    for server in [Server::builder(), as_plain_user(public())] {
        assert_eq!(
            network.reached_from(server.flag("--function-egress", &listed)).await,
            "10 192 loopback own-private public"
        );
    }
    // A range opens neither this machine nor link-local addresses.
    let everything = public().flag("--function-egress", "0.0.0.0/0").flag("--function-network-deny", "172.16.0.2");
    assert_eq!(network.reached_from(everything).await, "10 10-other-port 100 192 public");
}

#[test]
async fn a_function_resolves_names_and_cannot_remove_the_firewall_rules() {
    if !is_in_test_network().await {
        return;
    }
    for server in [public(), as_plain_user(public())] {
        let server = server.flag("--sandbox-paths", "/usr/sbin").start().await;
        let shell = Shell::on(&server).await;
        assert!(shell.run("getent ahostsv4 db.test").await.starts_with("10.9.0.1"));
        for attempt in ["/usr/sbin/nft flush ruleset", "unshare --map-root-user /usr/sbin/nft flush ruleset"] {
            let said = shell.run(&format!("{attempt} || echo failed")).await;
            assert!(said.ends_with("failed") && !said.contains("not found"), "{attempt}: {said}");
        }
        let connect = "curl --silent --max-time 20 --interface tap0 10.9.0.2:8000; echo $?";
        assert_eq!(shell.run(connect).await, "7", "curl's status for a refused connection");
        // The two that slirp4netns could map to the host's loopback.
        let port = server.url().rsplit(':').next().unwrap().to_owned();
        for address in ["192.0.0.2", "192.0.0.3"] {
            assert_eq!(shell.run(&format!("curl --silent --max-time 20 {address}:{port}; echo $?")).await, "7");
        }
    }
}

#[test]
async fn builds_reach_the_mirrors_and_functions_do_not() {
    if !is_in_test_network().await {
        return;
    }
    for (host, password, is_root) in
        [("mirror.test", None, true), ("127.0.0.1", None, false), ("mirror.test", Some("secret"), false)]
    {
        let index = Index::start_at(host, password);
        let server = public().env("PIP_INDEX_URL", format!("{}/pip/", index.url));
        let server = if password.is_none() { server.env("PIP_TRUSTED_HOST", host) } else { server };
        let server = if is_root { server } else { as_plain_user(server) }.start().await;
        let user = server.user();
        user.upload("greet", Python, &project(Python, "1.0.0", ""), &[]).await.expect(201);
        assert_eq!(user.output("greet").await, "hello 1.0.0");

        let port = url::Url::parse(&index.url).unwrap().port();
        user.create("probe", Python, PROBE).await;
        assert_eq!(user.invoke("probe", json!({"mirror": [host, port]})).await["response_raw"], "");
    }
}

/// If it is not, this runs the test again where it is, and passes on its result.
async fn is_in_test_network() -> bool {
    needs!(OwnServer, LocalEngine, Tool("bwrap"), Tool("slirp4netns"), Tool("ip"), Tool("curl"));
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    needs!(TunDevice, Tool("unshare"));
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.args(["--user", "--map-current-user", "--keep-caps"]);
    }
    command.args(["--net", "--mount", "sh", "-c", include_str!("two-machines.sh"), "sh"]);
    command.arg(std::env::current_exe().unwrap()).args(["--exact", std::thread::current().name().unwrap()]);
    let mut run = Process::spawn(command.env("TMPDIR", scratch("two-machines")));
    let status = eventually_within(std::time::Duration::from_secs(600), "it ends", async || run.exited()).await;
    // Indented, so that `scripts/test` does not add its totals to ours.
    let output = format!("{}\n{}", run.stdout(), run.stderr()).replace('\n', "\n    ");
    assert!(status.success() && run.stdout().contains("1 passed"), "{output}");
    false
}
