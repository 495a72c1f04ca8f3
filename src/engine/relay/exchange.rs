//! One connection from a build: its one request, and the mirror's or proxy's answer.

use std::{io, time::Duration};

use reqwest::header::{AUTHORIZATION, CONTENT_ENCODING};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::TcpStream;

use super::mirror::{self, Mirror};

pub const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
const MAX_HEAD: u64 = 32 << 10;
const MAX_HEADERS: usize = 64;
/// With no `Range` and no `Accept-Encoding`, an answer comes whole and plain, and so can be rewritten.
const REQUEST_HEADERS: [&str; 2] = ["accept", "user-agent"];
const RESPONSE_HEADERS: [&str; 7] =
    ["content-type", "content-encoding", "content-disposition", "etag", "last-modified", "location", "repr-digest"];

type Connection = BufReader<TcpStream>;

pub struct Upstream {
    /// The variable that holds its URL.
    pub variable: String,
    pub client: Client,
    /// `None` for a proxy, whose password the client has.
    pub mirror: Option<Mirror>,
}

impl Upstream {
    pub async fn answer(&self, stream: TcpStream) -> io::Result<()> {
        let mut build = BufReader::new(stream);
        let Some((method, request)) = self.request(&read_head(&mut build).await?) else {
            return refuse(&mut build, StatusCode::METHOD_NOT_ALLOWED, "a build may only download from here").await;
        };
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => {
                let cause = format!("{:#}", anyhow::Error::new(error.without_url()));
                tracing::warn!(variable = self.variable, cause, "a mirror or proxy cannot be reached");
                return refuse(&mut build, StatusCode::BAD_GATEWAY, "the server's log has the cause").await;
            }
        };
        let status = response.status();
        if status.is_client_error() || status.is_server_error() {
            // An error page may repeat the request's headers.
            return refuse(&mut build, status, &format!("the answer from the server's {}", self.variable)).await;
        }
        if method == Method::CONNECT {
            let mut tunnel = response.upgrade().await.map_err(io::Error::other)?;
            build.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            return copy_bidirectional(&mut build, &mut tunnel).await.map(drop);
        }
        self.forward(response, method == Method::GET && status != StatusCode::NO_CONTENT, &mut build).await
    }

    /// `None` for anything but a download. The operator's account may have the right to publish.
    fn request(&self, head: &[u8]) -> Option<(Method, RequestBuilder)> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(head).ok().filter(|status| status.is_complete())?;
        let (method, target) = (parsed.method?.parse::<Method>().ok()?, parsed.path?);
        let url = match (method.as_str(), &self.mirror) {
            ("GET" | "HEAD", Some(mirror)) => mirror.locate(target)?,
            ("GET" | "HEAD", None) => target.parse().ok()?,
            ("CONNECT", None) => format!("http://{target}").parse().ok()?,
            _ => return None,
        };
        // The client would send any other scheme past the proxy.
        if self.mirror.is_none() && url.scheme() != "http" {
            return None;
        }
        let mut request = self.client.request(method.clone(), url.clone());
        if let Some(authorization) = self.mirror.as_ref().and_then(|mirror| mirror.authorization_for(&url)) {
            request = request.header(AUTHORIZATION, authorization);
        }
        for header in parsed.headers.iter() {
            let name = header.name.to_lowercase();
            if REQUEST_HEADERS.contains(&name.as_str()) || self.mirror.is_none() && name == "authorization" {
                request = request.header(name, header.value);
            }
        }
        Some((method, request))
    }

    async fn forward(&self, mut response: Response, has_body: bool, build: &mut Connection) -> io::Result<()> {
        let mut head = format!("HTTP/1.1 {}\r\nconnection: close\r\n", response.status()).into_bytes();
        for (name, value) in RESPONSE_HEADERS.iter().filter_map(|name| Some((name, response.headers().get(*name)?))) {
            let value = value.as_bytes();
            let value = self.mirror.as_ref().map_or_else(|| value.to_vec(), |mirror| mirror.rewrite(value));
            head.extend([name.as_bytes(), b": ", &value, b"\r\n"].concat());
        }
        head.extend_from_slice(if has_body { "transfer-encoding: chunked\r\n\r\n" } else { "\r\n" }.as_bytes());
        build.write_all(&head).await?;
        if !has_body {
            return Ok(());
        }

        let is_text = !mirror::is_package(response.url()) && !response.headers().contains_key(CONTENT_ENCODING);
        let (rewriter, mut pending) = (self.mirror.as_ref().filter(|_| is_text), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(io::Error::other)? {
            let Some(rewriter) = rewriter else {
                write_chunk(build, &chunk).await?;
                continue;
            };
            pending.extend_from_slice(&chunk);
            let rest = pending.split_off(mirror::complete_part(&pending));
            write_chunk(build, &rewriter.rewrite(&std::mem::replace(&mut pending, rest))).await?;
        }
        if let Some(rewriter) = rewriter {
            write_chunk(build, &rewriter.rewrite(&pending)).await?;
        }
        build.write_all(b"0\r\n\r\n").await
    }
}

async fn read_head(build: &mut Connection) -> io::Result<Vec<u8>> {
    let (mut limited, mut head) = (build.take(MAX_HEAD), Vec::new());
    while !head.ends_with(b"\r\n\r\n") {
        if limited.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

async fn write_chunk(build: &mut Connection, bytes: &[u8]) -> io::Result<()> {
    // An empty one would end the body.
    if bytes.is_empty() {
        return Ok(());
    }
    let chunk = [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat();
    build.write_all(&chunk).await
}

async fn refuse(build: &mut Connection, status: StatusCode, detail: &str) -> io::Result<()> {
    let body = format!("{status}: {detail}\n");
    let head = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: text/plain\r\n");
    build.write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await
}
