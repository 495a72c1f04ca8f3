//! HTTP/1.1 as we speak it to workers: one form of request, and any response. No I/O.
//!
//! A general client would cost a task and two buffers for each connection, and thousands of them may be idle streams.

use std::io::Write;
use std::mem::MaybeUninit;

use bytes::{Buf, Bytes, BytesMut};
use fission_console_model::is_hop_by_hop;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use url::form_urlencoded::Serializer;
use uuid::Uuid;

use crate::message::{Call, HEADERS_LIMIT, MALFORMED, UploadKind, check_head, headers_too_large};

const MAX_HEADERS: usize = 512;
const MAX_HEAD: usize = HEADERS_LIMIT + 4 * MAX_HEADERS + 1024;
/// For a chunk's size with its extensions, or a trailer.
const MAX_LINE: usize = 8 * 1024;

/// Appends all of a request but its body.
pub fn put_request_head(buffer: &mut Vec<u8>, call: &Call) {
    let mut put = |parts: &[&str]| parts.iter().for_each(|part| buffer.extend_from_slice(part.as_bytes()));
    put(&[&call.method, " ", &call.path, if call.query.is_empty() { "" } else { "?" }, &call.query]);
    put(&[" HTTP/1.1\r\nx-console-call: ", call.id.hyphenated().encode_lower(&mut Uuid::encode_buffer()), "\r\n"]);
    if !call.params.is_empty() {
        put(&["x-console-params: ", &Serializer::new(String::new()).extend_pairs(&call.params).finish(), "\r\n"]);
    }
    if !call.headers.contains_key(header::HOST) {
        put(&["host: localhost\r\n"]);
    }
    for (name, value) in call.headers.iter().filter(|(name, _)| !is_hop_by_hop(name.as_str())) {
        for part in [name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"] {
            buffer.extend_from_slice(part);
        }
    }
    let whole = Some(call.body.len() as u64).filter(|size| *size > 0 || !matches!(&*call.method, "GET" | "HEAD"));
    match call.upload.as_ref().map(|upload| upload.kind).or(whole.map(UploadKind::Sized)) {
        None => {}
        Some(UploadKind::Sized(size)) => write!(buffer, "content-length: {size}\r\n").expect("a Vec takes any text"),
        Some(UploadKind::Chunked) => buffer.extend_from_slice(b"transfer-encoding: chunked\r\n"),
        Some(UploadKind::WebSocket) => buffer.extend_from_slice(b"connection: upgrade\r\nupgrade: websocket\r\n"),
    }
    buffer.extend_from_slice(b"\r\n");
}

#[derive(Debug, Default)]
pub struct Head {
    pub status: u16,
    /// Without those of the connection, and the supervisor's own.
    pub headers: HeaderMap,
    pub size: Option<u64>,
    pub is_done: bool,
    pub has_failed: bool,
    is_chunked: bool,
    closes: bool,
}

impl Head {
    /// Takes the head from `input`, once all of it is there. Interim responses are skipped.
    pub fn parse(input: &mut BytesMut, may_upgrade: bool) -> Result<Option<Self>, String> {
        loop {
            let (mut slots, mut response) = ([MaybeUninit::uninit(); MAX_HEADERS], httparse::Response::new(&mut []));
            let parser = httparse::ParserConfig::default();
            let length = match parser.parse_response_with_uninit_headers(&mut response, input, &mut slots) {
                Ok(httparse::Status::Complete(length)) => length,
                Ok(httparse::Status::Partial) if input.len() <= MAX_HEAD => return Ok(None),
                Ok(httparse::Status::Partial) => return Err(headers_too_large()),
                Err(httparse::Error::TooManyHeaders) => {
                    return Err(format!("the response has over {MAX_HEADERS} headers"));
                }
                Err(error) => return Err(format!("{MALFORMED}: {error}")),
            };
            let head = Self::of(&response)?;
            input.advance(length);
            match head.status {
                100 | 102 | 103 => continue,
                101 if may_upgrade => check_head(200, &head.headers)?,
                status => check_head(status.into(), &head.headers)?,
            }
            return Ok(Some(head));
        }
    }

    fn of(response: &httparse::Response) -> Result<Self, String> {
        let mut head =
            Self { status: response.code.unwrap_or_default(), closes: response.version != Some(1), ..Self::default() };
        for header in response.headers.iter() {
            let name = HeaderName::from_bytes(header.name.as_bytes()).map_err(|_| MALFORMED)?;
            let text = || str::from_utf8(header.value).unwrap_or_default();
            let lists = |word| text().split(',').any(|listed| listed.trim().eq_ignore_ascii_case(word));
            match name.as_str() {
                "content-length" => match text().parse() {
                    Ok(size) if head.size.is_none_or(|earlier| earlier == size) => head.size = Some(size),
                    _ => return Err("the response's Content-Length is not one number".into()),
                },
                "transfer-encoding" => head.is_chunked |= lists("chunked"),
                "connection" => head.closes |= lists("close"),
                "x-console-done" => head.is_done = true,
                "x-console-failed" => head.has_failed = true,
                name if is_hop_by_hop(name) => {}
                _ => _ = head.headers.append(name, HeaderValue::from_bytes(header.value).map_err(|_| MALFORMED)?),
            }
        }
        head.size = head.size.filter(|_| !head.is_chunked);
        Ok(head)
    }

    /// How its body ends, and whether the connection can then take another call.
    pub fn decoder(&self, method: &str) -> (Decoder, bool) {
        let declares_body = self.is_chunked || self.size.is_some_and(|size| size > 0);
        let (decoder, is_clean) = match self.size {
            // An application may send the bytes all the same, and they would be taken for the next answer.
            _ if method == "HEAD" => (Decoder::Sized(0), false),
            _ if matches!(self.status, 204 | 304) => (Decoder::Sized(0), !declares_body),
            _ if self.status == 101 => (Decoder::UntilClose, false),
            _ if self.is_chunked => (Decoder::ChunkSize, true),
            Some(size) => (Decoder::Sized(size), true),
            None => (Decoder::UntilClose, false),
        };
        (decoder, is_clean && !self.closes)
    }
}

/// What a body's next bytes are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decoder {
    Sized(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
}

impl Decoder {
    pub fn has_ended(self) -> bool {
        self == Self::Sized(0)
    }

    /// Takes from `input` as much of the body as is there.
    pub fn decode(&mut self, input: &mut BytesMut) -> Result<Bytes, String> {
        let mut body = BytesMut::new();
        while !input.is_empty() && !self.has_ended() {
            let mut take = |most: u64| {
                let count = input.len().min(most.try_into().unwrap_or(usize::MAX));
                body.unsplit(input.split_to(count));
                most - count as u64
            };
            *self = match *self {
                Self::Sized(left) => Self::Sized(take(left)),
                Self::UntilClose => {
                    take(u64::MAX);
                    Self::UntilClose
                }
                Self::Chunk(left) => Some(take(left)).filter(|left| *left > 0).map_or(Self::ChunkEnd, Self::Chunk),
                Self::ChunkSize | Self::ChunkEnd | Self::Trailers => match memchr::memchr(b'\n', input) {
                    Some(end) => self.after_line(&input.split_to(end + 1)).ok_or(MALFORMED)?,
                    None if input.len() > MAX_LINE => return Err(MALFORMED.into()),
                    None => break,
                },
            };
        }
        Ok(body.freeze())
    }

    fn after_line(self, line: &[u8]) -> Option<Self> {
        Some(match (self, line) {
            (Self::ChunkEnd, b"\r\n") => Self::ChunkSize,
            (Self::Trailers, b"\r\n") => Self::Sized(0),
            (Self::Trailers, _) => Self::Trailers,
            (Self::ChunkSize, [first, ..]) if first.is_ascii_hexdigit() => match httparse::parse_chunk_size(line) {
                Ok(httparse::Status::Complete((_, 0))) => Self::Trailers,
                Ok(httparse::Status::Complete((_, size))) => Self::Chunk(size),
                _ => return None,
            },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::RngSeed;
    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn head(text: &str) -> Result<Option<Head>, String> {
        Head::parse(&mut text.replace('\n', "\r\n").as_str().into(), false)
    }

    #[test]
    fn a_request_has_one_form_whatever_its_headers_claim() {
        let call = Call {
            method: "POST".into(),
            path: "/a%20b".into(),
            query: "x=1".into(),
            headers: HeaderMap::from_iter([(header::AGE, 1.into()), (header::CONTENT_LENGTH, 9.into())]),
            params: vec![("*".into(), "a/b".into())],
            body: "ping".into(),
            ..Call::default()
        };
        let mut request = Vec::new();
        put_request_head(&mut request, &call);
        let expected = format!(
            "POST /a%20b?x=1 HTTP/1.1\nx-console-call: {}\nx-console-params: *=a%2Fb\nhost: localhost\nage: 1\n\
             content-length: 4\n\n",
            call.id
        );
        assert_eq!(String::from_utf8(request).unwrap(), expected.replace('\n', "\r\n"));
    }

    #[test]
    fn a_head_that_we_cannot_pass_on_says_why() {
        for (text, cause) in [
            ("HTTP/1.1 101 Switching\n\n".into(), "status 101"),
            ("HTTP/1.1 600 Odd\n\n".into(), "status 600"),
            ("HTTP/1.1 200 OK\ncontent-length: 1\ncontent-length: 2\n\n".into(), "Content-Length"),
            ("HTTP/1.1 200 OK\nx a: 1\n\n".into(), "cannot be read"),
            (format!("HTTP/1.1 200 OK\na: {}\n\n", "a".repeat(HEADERS_LIMIT)), "64 KB"),
            (format!("HTTP/1.1 200 OK\na: {}", "a".repeat(MAX_HEAD)), "64 KB"),
        ] {
            assert!(head(&text).unwrap_err().contains(cause), "{cause}");
        }
    }

    #[test]
    fn interim_responses_are_skipped_and_a_body_that_cannot_be_closes_the_connection() {
        let head = head("HTTP/1.1 103 Hints\nlink: x\n\nHTTP/1.1 204 None\ncontent-length: 5\n\n").unwrap().unwrap();
        assert_eq!((head.status, head.headers.len(), head.decoder("GET")), (204, 0, (Decoder::Sized(0), false)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_chunked_body_arrives_whole_however_the_reads_fall(chunks in vec("[a-z\\r\\n]{1,40}", 0..6), read_size in 1..99usize) {
            let sent: String = chunks.iter().map(|chunk| format!("{:x};a=b\r\n{chunk}\r\n", chunk.len())).collect();
            let (mut decoder, mut input, mut body) = (Decoder::ChunkSize, BytesMut::new(), Vec::new());
            for read in format!("{sent}0\r\nx-sum: 1\r\n\r\n").as_bytes().chunks(read_size) {
                prop_assert!(!decoder.has_ended());
                input.extend_from_slice(read);
                body.extend(decoder.decode(&mut input).unwrap());
            }
            prop_assert!(decoder.has_ended() && input.is_empty());
            prop_assert_eq!(body, chunks.concat().into_bytes());
        }

        #[test]
        fn any_bytes_are_refused_or_read(bytes in "[0-9a-f;\\r\\nxyz]{0,60}") {
            let mut input = BytesMut::from(bytes.as_str());
            if let Ok(body) = Decoder::ChunkSize.decode(&mut input) {
                prop_assert!(body.len() + input.len() <= bytes.len());
            }
        }
    }
}
