//! The agent's answer to an envelope: the function's response, with its log in between.
//!
//! A record is one byte for its kind, four for its length, big-endian, and that many more. The function's code shares
//! the agent's container, so the server trusts none of it.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use fission_console_model::error::{Code, Error};
use fission_console_supervisor::{Log, MALFORMED, failure};
use serde::{Deserialize, Serialize};

use crate::envelope::Headers;

/// A body's longer chunks are split.
pub const MAX_DATA: usize = 256 * 1024;
/// Enough for the largest head or trace, with every byte escaped.
const MAX_LENGTH: usize = 1024 * 1024;
const PREFIX: usize = 5;

#[derive(Debug)]
pub enum Record {
    /// The call is its worker's first.
    Cold,
    /// What it has printed since the last such record.
    Log(Log),
    /// Its first failure, which may follow a complete response.
    Error(Failure),
    /// A part of its changes to PHP's sessions.
    Sessions(Bytes),
    Head(Head),
    Data(Bytes),
    /// The response is complete. More of the log may follow.
    End,
    /// That failure has ended the response, or took its place.
    Abort,
    /// It only makes the answer begin. Kinds that a later agent may add are read as this.
    Empty,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Head {
    pub status: u16,
    pub headers: Headers,
    pub size: Option<u64>,
    /// As [`fission_console_supervisor::Body::is_ready`].
    pub is_ready: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    message: String,
    trace: String,
    is_timeout: bool,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self { message: error.message.clone(), trace: error.log().into(), is_timeout: error.code == Code::Timeout }
    }
}

impl From<Failure> for Error {
    fn from(Failure { message, trace, is_timeout }: Failure) -> Self {
        let error = failure(&message, &trace);
        if is_timeout { Self::new(Code::Timeout, error.message) } else { error }
    }
}

impl Record {
    pub const MAX_SIZE: usize = PREFIX + MAX_LENGTH;

    pub fn encode(&self, output: &mut BytesMut) {
        fn json(value: &impl Serialize) -> Bytes {
            serde_json::to_vec(value).expect("it is plain data").into()
        }
        let (kind, payload) = match self {
            Self::Cold => (b'C', Bytes::new()),
            Self::Log(log) => (b'L', log.to_bytes().into()),
            Self::Error(failure) => (b'F', json(failure)),
            Self::Sessions(changes) => (b'S', changes.clone()),
            Self::Head(head) => (b'H', json(head)),
            Self::Data(data) => (b'D', data.clone()),
            Self::End => (b'E', Bytes::new()),
            Self::Abort => (b'A', Bytes::new()),
            Self::Empty => (b'.', Bytes::new()),
        };
        output.put_u8(kind);
        output.put_u32(payload.len() as u32);
        output.put_slice(&payload);
    }

    /// Takes the first record from `input`, once all of it is there.
    pub fn decode(input: &mut BytesMut) -> Result<Option<Self>, Error> {
        let malformed = || failure(MALFORMED, "");
        let Some(mut prefix) = input.get(..PREFIX) else { return Ok(None) };
        let (kind, length) = (prefix.get_u8(), prefix.get_u32() as usize);
        if length > MAX_LENGTH {
            return Err(malformed());
        }
        if input.len() < PREFIX + length {
            return Ok(None);
        }
        input.advance(PREFIX);
        let payload = input.split_to(length).freeze();
        Ok(Some(match kind {
            b'C' => Self::Cold,
            b'L' => Self::Log(Log::from_bytes(&payload)),
            b'F' => Self::Error(serde_json::from_slice(&payload).map_err(|_| malformed())?),
            b'S' => Self::Sessions(payload),
            b'H' => Self::Head(serde_json::from_slice(&payload).map_err(|_| malformed())?),
            b'D' => Self::Data(payload),
            b'E' => Self::End,
            b'A' => Self::Abort,
            _ => Self::Empty,
        }))
    }
}

#[cfg(test)]
mod tests {
    use fission_console_supervisor::timed_out;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_length_over_the_limit_is_refused_before_its_bytes_arrive() {
        assert!(Record::decode(&mut BytesMut::from(&b"D\x7f\0\0\0"[..])).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn records_arrive_whole_however_the_reads_fall(text: String, read_size in 1..40usize) {
            let head = Head { status: 200, headers: Headers::default(), size: None, is_ready: false };
            let error = Failure::from(&timed_out(std::time::Duration::from_secs(1)));
            let sent = [Record::Cold, Record::Head(head), Record::Log(Log::from(&*text)), Record::Data(text.into())];
            let sent: Vec<_> = sent.into_iter().chain([Record::Error(error), Record::Abort]).collect();
            let (mut wire, mut input, mut arrived) = (BytesMut::new(), BytesMut::new(), Vec::new());
            sent.iter().for_each(|record| record.encode(&mut wire));
            for read in wire.chunks(read_size) {
                input.extend_from_slice(read);
                arrived.extend(std::iter::from_fn(|| Record::decode(&mut input).unwrap()));
            }
            prop_assert_eq!(format!("{arrived:?}"), format!("{sent:?}"));
        }
    }
}
