//! Decodes a compressed request body, for a handler whose body we parse.

use std::io::Read;

use actix_web::{HttpRequest, http::header};
use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use super::{AppState, buffer_budget::Reservation};
use crate::error::{Code, Error, Result, quoted};

const CHUNK: usize = 32 * 1024;

#[derive(Clone, Copy)]
enum Encoding {
    Gzip,
    Deflate,
}

/// `limit` is for the decoded bytes.
pub async fn decode(request: &HttpRequest, body: Bytes, limit: u64) -> Result<Bytes> {
    if body.is_empty() {
        return Ok(body);
    }
    let Some(encoding) = encoding_of(request)? else { return Ok(body) };
    let reservation = AppState::of(request).buffer_budget.reserve(request);
    tokio::task::spawn_blocking(move || inflate(encoding, &body, limit, reservation)).await?
}

fn encoding_of(request: &HttpRequest) -> Result<Option<Encoding>> {
    let mut names = Vec::new();
    for line in request.headers().get_all(header::CONTENT_ENCODING) {
        let line = String::from_utf8_lossy(line.as_bytes()).to_ascii_lowercase();
        names.extend(line.split(',').map(str::trim).filter(|name| !matches!(*name, "" | "identity")).map(String::from));
    }
    match names.join(", ").as_str() {
        "" => Ok(None),
        "gzip" | "x-gzip" => Ok(Some(Encoding::Gzip)),
        "deflate" => Ok(Some(Encoding::Deflate)),
        other => {
            let message = format!("the Content-Encoding {} is not supported; use gzip, deflate or none", quoted(other));
            Err(Error::new(Code::UnsupportedEncoding, message))
        }
    }
}

fn inflate(encoding: Encoding, mut input: &[u8], limit: u64, mut reservation: Reservation) -> Result<Bytes> {
    let (name, mut decoder): (_, Box<dyn Read>) = match encoding {
        Encoding::Gzip => ("gzip", Box::new(MultiGzDecoder::new(&mut input))),
        Encoding::Deflate if has_zlib_header(input) => ("deflate", Box::new(ZlibDecoder::new(&mut input))),
        // Some clients leave the header out.
        Encoding::Deflate => ("deflate", Box::new(DeflateDecoder::new(&mut input))),
    };
    let broken = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("the request's body is not the {name} that its Content-Encoding names: {cause}"))
    };
    let (mut decoded, mut chunk) = (Vec::new(), [0; CHUNK]);
    while let length @ 1.. = decoder.read(&mut chunk).map_err(|error| broken(&error))? {
        if (decoded.len() + length) as u64 > limit {
            return Err(Error::too_large("the request's decoded body", limit));
        }
        reservation.grow_to(decoded.len() + length)?;
        decoded.extend_from_slice(&chunk[..length]);
    }
    drop(decoder);
    if input.is_empty() { Ok(reservation.attach(decoded.into())) } else { Err(broken(&"more bytes follow its end")) }
}

fn has_zlib_header(bytes: &[u8]) -> bool {
    matches!(*bytes, [method, flags, ..] if method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}
