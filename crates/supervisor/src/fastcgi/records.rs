//! FastCGI's records, for one request at a time on a connection that is kept. No I/O.

use bytes::{Buf, BytesMut};

pub const MAX_CONTENT: usize = u16::MAX as usize;
const HEADER: usize = 8;

const VERSION: u8 = 1;
const BEGIN_REQUEST: u8 = 1;
const END_REQUEST: u8 = 3;
const PARAMS: u8 = 4;
const STDIN: u8 = 5;
const STDOUT: u8 = 6;
const STDERR: u8 = 7;
/// The role of a responder, and the flag that keeps the connection.
const RESPONDER: [u8; 8] = [0, 1, 1, 0, 0, 0, 0, 0];

/// A variable that no record can hold. PHP reads none that is split between two.
#[derive(Debug, PartialEq)]
pub struct TooLong;

#[derive(Debug, PartialEq)]
pub struct Malformed;

/// A request up to its body.
pub struct Request {
    bytes: Vec<u8>,
    /// Where the record that is being filled starts.
    open: usize,
}

impl Request {
    pub fn new() -> Self {
        let mut bytes = Vec::with_capacity(2048);
        bytes.extend(header(BEGIN_REQUEST, RESPONDER.len()));
        bytes.extend(RESPONDER);
        let open = bytes.len();
        bytes.extend([0; HEADER]);
        Self { bytes, open }
    }

    /// Adds a variable, whose value is these parts together.
    pub fn put(&mut self, name: &str, parts: &[&[u8]]) -> Result<(), TooLong> {
        let length = parts.iter().map(|part| part.len()).sum();
        // Each of the two lengths takes four bytes at most.
        let most = 8 + name.len() + length;
        if most > MAX_CONTENT {
            return Err(TooLong);
        }
        if self.filled() + most > MAX_CONTENT {
            self.close();
            self.open = self.bytes.len();
            self.bytes.extend([0; HEADER]);
        }
        for length in [name.len(), length] {
            match length {
                0..128 => self.bytes.push(length as u8),
                _ => self.bytes.extend((length as u32 | 1 << 31).to_be_bytes()),
            }
        }
        self.bytes.extend_from_slice(name.as_bytes());
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        Ok(())
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.close();
        self.bytes.extend(header(PARAMS, 0));
        self.bytes
    }

    fn filled(&self) -> usize {
        self.bytes.len() - self.open - HEADER
    }

    fn close(&mut self) {
        let header = header(PARAMS, self.filled());
        self.bytes[self.open..][..HEADER].copy_from_slice(&header);
    }
}

pub fn put_body(bytes: &mut Vec<u8>, body: &[u8]) {
    for part in body.chunks(MAX_CONTENT) {
        bytes.extend(header(STDIN, part.len()));
        bytes.extend_from_slice(part);
    }
}

pub fn put_end_of_body(bytes: &mut Vec<u8>) {
    bytes.extend(header(STDIN, 0));
}

fn header(kind: u8, length: usize) -> [u8; HEADER] {
    let [high, low] = (length as u16).to_be_bytes();
    [VERSION, kind, 0, 1, high, low, 0, 0]
}

#[derive(Debug, PartialEq)]
pub enum Record {
    Output(BytesMut),
    End,
}

/// Takes the next record from `input`, once all of it is there.
pub fn take(input: &mut BytesMut) -> Result<Option<Record>, Malformed> {
    let Some(&[version, kind, _, _, high, low, padding, _]) = input.first_chunk::<HEADER>() else { return Ok(None) };
    if version != VERSION || !matches!(kind, STDOUT | STDERR | END_REQUEST) {
        return Err(Malformed);
    }
    let length = usize::from(u16::from_be_bytes([high, low]));
    if input.len() < HEADER + length + usize::from(padding) {
        return Ok(None);
    }
    input.advance(HEADER);
    let content = input.split_to(length);
    input.advance(padding.into());
    Ok(Some(match kind {
        STDOUT => Record::Output(content),
        // PHP logs to its pipe instead.
        STDERR => Record::Output(BytesMut::new()),
        _ => Record::End,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_variable_is_split_between_records() {
        let (mut request, value) = (Request::new(), vec![b'x'; 40_000]);
        request.put("A", &[&value]).unwrap();
        request.put("B", &[&value[..100], &value[100..]]).unwrap();
        assert_eq!(request.put("C", &[&value, &value]), Err(TooLong));
        let record = |name: &[u8]| [&header(PARAMS, 40_006)[..], &[1, 0x80, 0, 0x9c, 0x40], name, &value].concat();
        assert!(request.finish()[16..] == [record(b"A"), record(b"B"), header(PARAMS, 0).into()].concat());
    }

    #[test]
    fn a_record_is_taken_only_with_its_padding() {
        let mut input = BytesMut::new();
        for byte in [VERSION, STDOUT, 0, 1, 0, 2, 1, 0, b'h', b'i', 0] {
            assert_eq!(take(&mut input), Ok(None));
            input.extend([byte]);
        }
        assert_eq!(take(&mut input), Ok(Some(Record::Output("hi".into()))));
        assert!(input.is_empty());
        assert_eq!(take(&mut "HTTP/1.1 200 OK".into()), Err(Malformed));
    }
}
