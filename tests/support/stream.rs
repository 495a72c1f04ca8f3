//! Answers that are read as they arrive, and a small WebSocket client.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Client, Request};

/// An answer whose body is still arriving. Dropping it closes its connection.
pub struct Streaming {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Request {
    /// Returns with the answer's head.
    pub async fn stream(self) -> Streaming {
        let response = self.into_builder().send().await.unwrap();
        Streaming {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            response,
            unread: Vec::new(),
        }
    }
}

impl Streaming {
    /// Reads up to the end of `text`, which must come, and gives all that.
    pub async fn until(&mut self, text: &str) -> String {
        loop {
            if let Some(start) = memchr::memmem::find(&self.unread, text.as_bytes()) {
                return String::from_utf8_lossy(self.unread.drain(..start + text.len()).as_slice()).into();
            }
            match self.response.chunk().await {
                Ok(Some(chunk)) => self.unread.extend(chunk),
                end => panic!("{end:?} before {text:?}, after {:?}", String::from_utf8_lossy(&self.unread)),
            }
        }
    }

    /// The rest; `Err` with what came if the connection was cut.
    pub async fn rest(mut self) -> Result<Vec<u8>, Vec<u8>> {
        loop {
            match self.response.chunk().await {
                Ok(Some(chunk)) => self.unread.extend(chunk),
                Ok(None) => return Ok(self.unread),
                Err(_) => return Err(self.unread),
            }
        }
    }
}

impl Client {
    /// A connection on which this request's head has been sent, with the token. `headers` are whole lines.
    pub async fn send_head(&self, method: &str, path: &str, headers: &str) -> TcpStream {
        let request = self.request(method, path).into_builder().build().unwrap();
        let (url, token) = (request.url(), request.headers().get("x-auth-token"));
        let token = token.map_or(String::new(), |token| format!("x-auth-token: {}\r\n", token.to_str().unwrap()));
        let (host, port) = (url.host_str().unwrap(), url.port_or_known_default().unwrap());
        let address = if host.ends_with(".localhost") { "127.0.0.1" } else { host };
        let mut socket = TcpStream::connect((address, port)).await.unwrap();
        let target = &url[url::Position::BeforePath..];
        let head = format!("{method} {target} HTTP/1.1\r\nhost: {host}:{port}\r\n{token}{headers}\r\n");
        socket.write_all(head.as_bytes()).await.unwrap();
        socket
    }

    /// `Err` has the head of a refusal.
    pub async fn websocket(&self, path: &str) -> Result<WebSocket, String> {
        // The key and its answer are RFC 6455's example.
        let headers = "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n\
                       sec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==\r\n";
        let mut socket = self.send_head("GET", path, headers).await;
        let head = read_head(&mut socket).await;
        if !head.starts_with("HTTP/1.1 101") {
            return Err(head);
        }
        assert!(head.contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="), "{head}");
        Ok(WebSocket(socket))
    }
}

/// Reads an answer's head, and nothing after it.
pub async fn read_head(socket: &mut TcpStream) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(
            socket.read_u8().await.unwrap_or_else(|error| panic!("{error} after {:?}", String::from_utf8_lossy(&head))),
        );
    }
    String::from_utf8(head).unwrap()
}

/// Text messages of under 64 KB.
#[derive(Debug)]
pub struct WebSocket(TcpStream);

impl WebSocket {
    pub async fn send(&mut self, text: &str) {
        let length = match u16::try_from(text.len()).unwrap() {
            short @ ..126 => vec![0x80 | short as u8],
            long => [&[0x80 | 126][..], &long.to_be_bytes()].concat(),
        };
        // A mask of zeros leaves the text as it is.
        self.0.write_all(&[&[0x81][..], &length, &[0; 4], text.as_bytes()].concat()).await.unwrap();
    }

    /// `None` once it has closed.
    pub async fn receive(&mut self) -> Option<String> {
        loop {
            let (kind, length) = (self.0.read_u8().await.ok()? & 0x0f, self.0.read_u8().await.ok()?);
            let mut payload = vec![0; if length == 126 { self.0.read_u16().await.ok()?.into() } else { length.into() }];
            self.0.read_exact(&mut payload).await.ok()?;
            match kind {
                1 => return Some(String::from_utf8(payload).unwrap()),
                8 => return None,
                _ => {}
            }
        }
    }
}
