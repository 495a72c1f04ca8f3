//! An HTTP proxy on loopback that wants a password. For it, every host is this machine's loopback.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use super::index::{USER, basic, userinfo};

/// Returns its URL, with the password.
pub fn start(password: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}{}", userinfo(Some(password)), listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(move || answer(stream, password));
        }
    });
    url
}

fn answer(mut client: TcpStream, password: &str) -> Option<()> {
    let head: Vec<_> =
        BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (own, passed): (Vec<_>, Vec<_>) =
        head.iter().skip(1).cloned().partition(|line| line.to_lowercase().starts_with("proxy-authorization:"));
    if !own.iter().any(|line| line.ends_with(&basic(password))) {
        return client.write_all(b"HTTP/1.1 407 \r\nconnection: close\r\n\r\n").ok();
    }
    let [method, target, _] = head.first()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    let url: url::Url = if method == "CONNECT" { format!("http://{target}") } else { target.into() }.parse().ok()?;
    let Ok(mut server) = TcpStream::connect(("127.0.0.1", url.port()?)) else {
        // As Squid's error page does.
        let page = format!("{USER} sent {}", head.join("\n"));
        return write!(client, "HTTP/1.1 503 \r\nconnection: close\r\n\r\n{page}").ok();
    };
    match method {
        "CONNECT" => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?,
        _ => write!(server, "{method} {} HTTP/1.1\r\n{}\r\n\r\n", url.path(), passed.join("\r\n")).ok()?,
    }
    let (mut from_client, mut to_server) = (client.try_clone().ok()?, server.try_clone().ok()?);
    std::thread::spawn(move || io::copy(&mut from_client, &mut to_server));
    io::copy(&mut server, &mut client).ok()?;
    client.shutdown(Shutdown::Both).ok()
}
