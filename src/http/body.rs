//! Reading request bodies, with a size limit and a stall timeout. A handler takes the raw payload and reads it here,
//! so that nothing is read before authentication.

use std::collections::HashMap;

use actix_multipart::{Field, Multipart};
use actix_web::{FromRequest, HttpMessage, HttpRequest, dev, http::header, web::Payload};
use bytes::{Bytes, BytesMut};
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Map, Value, value::RawValue};

use super::fields::{self, Fields};
use super::{AppState, content_encoding, route_table};
use crate::code::{ArchiveLimits, Blob, Bundle, text::without_bom};
use crate::error::{Code, Error, Result, quoted};
use crate::model::SourceType;
use crate::model::json::{MAX_DEPTH, Shape};
use crate::service::{Callable, SubmittedCode};

/// Fits the largest inline code even if every byte of it is escaped.
const JSON_LIMIT: u64 = 8 << 20;
/// A parsed value can take a hundred times the memory of its text.
const JSON_VALUES: usize = 50_000;
/// For all of a form's text fields together.
const FORM_TEXT_LIMIT: u64 = 2 << 20;
const FORM_FIELDS: usize = 64;
const UNEXPECTED_BODY_LIMIT: u64 = 32 << 10;

pub fn declared_length(request: &HttpRequest) -> Option<u64> {
    request.headers().get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

pub async fn bytes(request: &HttpRequest, payload: Payload, limit: u64) -> Result<Bytes> {
    const WHAT: &str = "the request's body";
    if declared_length(request).is_some_and(|length| length > limit) {
        return Err(Error::too_large(WHAT, limit));
    }
    match payload.into_inner() {
        dev::Payload::None => Ok(Bytes::new()),
        payload => collect(request, payload, WHAT, limit).await,
    }
}

/// A call's whole body. An `app` gets it as it was sent, and a handler decoded.
pub async fn of_call(request: &HttpRequest, payload: Payload, function: &Callable) -> Result<Bytes> {
    let limit = AppState::of(request).service.limits.max_body;
    let body = bytes(request, payload, limit).await?;
    if function.is_app { Ok(body) } else { content_encoding::decode(request, body, limit).await }
}

/// Whatever its content type says, since `curl -d` does not say JSON.
pub async fn json<T: Fields>(request: &HttpRequest, payload: Payload) -> Result<T> {
    json_within(request, payload, JSON_LIMIT).await
}

pub async fn json_within<T: Fields>(request: &HttpRequest, payload: Payload, limit: u64) -> Result<T> {
    parse_json(request, &bytes(request, payload, limit).await?)
}

/// As [`json`], and one member's own text, in which long numbers have all their digits.
pub async fn json_with_raw<T: Fields>(
    request: &HttpRequest,
    payload: Payload,
    member: &str,
) -> Result<(T, Option<String>)> {
    let body = bytes(request, payload, JSON_LIMIT).await?;
    let fields = parse_json(request, &body)?;
    let text = without_bom(&body);
    let members: HashMap<String, Option<&RawValue>> = serde_json::from_slice(text).map_err(Error::internal)?;
    Ok((fields, members.get(member).copied().flatten().map(|raw| raw.get().into())))
}

fn parse_json<T: Fields>(request: &HttpRequest, body: &[u8]) -> Result<T> {
    let shape = Shape::of(body);
    if shape.values > JSON_VALUES {
        return Err(Error::invalid(format!("the body has more than {JSON_VALUES} JSON values")));
    }
    if shape.depth > MAX_DEPTH + 1 {
        return Err(Error::invalid(format!("a field of the body nests JSON more than {MAX_DEPTH} levels deep")));
    }
    let text = without_bom(body);
    match serde_json::from_slice(text) {
        Ok(Value::Object(object)) => fields::parse(request, object),
        Ok(_) => Err(Error::invalid("the body must be a JSON object")),
        Err(_) if text.trim_ascii().is_empty() => Err(Error::invalid("the body is empty; send a JSON object")),
        Err(_) if str::from_utf8(text).is_err() => Err(Error::invalid("the body is not UTF-8; send JSON as UTF-8")),
        Err(error) => Err(Error::invalid(format!("the body is not valid JSON: {error}"))),
    }
}

/// Checks what no handler reads: the query's names, and the body of a request that takes none. An extractor calls
/// this at once, to take such a body, and awaits it after the token has been checked.
pub fn check_unread(request: &HttpRequest, payload: &mut dev::Payload) -> impl Future<Output = Result<()>> + use<> {
    let takes_no_body = route_table::endpoint(request).is_some_and(|endpoint| !endpoint.takes_body);
    let (request, payload) = (request.clone(), takes_no_body.then(|| Payload::from_request(request, payload)));
    async move {
        fields::check_query(&request)?;
        let Some(Ok(payload)) = payload.map(|ready| ready.into_inner()) else { return Ok(()) };
        fields::refuse_unknown(&request, "field", unexpected_fields(&request, payload).await?.iter(), &[])
    }
}

/// The names of the fields sent to a request that takes no body. Some clients always send `{}` or `null`.
async fn unexpected_fields(request: &HttpRequest, payload: Payload) -> Result<Vec<String>> {
    let body = bytes(request, payload, UNEXPECTED_BODY_LIMIT).await?;
    match serde_json::from_slice::<Option<Map<String, Value>>>(&body) {
        Ok(object) => Ok(object.into_iter().flatten().map(|(name, _)| name).collect()),
        Err(_) if body.trim_ascii().is_empty() => Ok(Vec::new()),
        Err(_) => Err(Error::invalid("this request takes no body")),
    }
}

pub fn is_form(request: &HttpRequest) -> bool {
    request.content_type().eq_ignore_ascii_case("multipart/form-data")
}

/// A zip that has been checked, and the name that it was sent under.
pub struct Zip {
    pub bundle: Bundle,
    pub filename: String,
}

impl From<Zip> for SubmittedCode {
    fn from(Zip { bundle, filename }: Zip) -> Self {
        Self::Files { bundle, source_type: SourceType::Archive, filename }
    }
}

/// A multipart form's text fields, and the zip in `zip_field`.
pub async fn form<T: Fields>(
    request: &HttpRequest,
    payload: Payload,
    zip_field: &str,
    limits: ArchiveLimits,
) -> Result<(T, Zip)> {
    let missing =
        || Error::invalid(format!("{zip_field} is required: send a zip in that field of a multipart/form-data body"));
    if !is_form(request) {
        return Err(missing());
    }
    let mut parts = std::pin::pin!(with_stall_timeout(request, Multipart::new(request.headers(), payload)).enumerate());
    let (mut texts, mut text_left, mut upload) = (Map::new(), FORM_TEXT_LIMIT, None);
    while let Some((index, field)) = parts.next().await {
        let field = field?;
        let name = field.name().unwrap_or_default().to_owned();
        if index >= FORM_FIELDS {
            return Err(Error::invalid(format!("the form has more than {FORM_FIELDS} fields")));
        } else if name != zip_field && filename(&field).to_ascii_lowercase().ends_with(".zip") {
            return Err(Error::invalid(format!("send the zip in the field {zip_field}, not in {}", quoted(&name))));
        } else if name != zip_field {
            let text = collect(request, field, "the form's text", text_left).await?;
            text_left -= text.len() as u64;
            add_text(&mut texts, name, &text)?;
        } else if upload.is_some() {
            return Err(Error::invalid(format!("the form has {zip_field} twice")));
        } else {
            upload = Some((
                filename(&field),
                Blob::collect(with_stall_timeout(request, field), "the archive", limits.packed).await?,
            ));
        }
    }
    let (filename, blob) = upload.ok_or_else(missing)?;
    let fields = fields::parse(request, texts)?;
    let code_page = AppState::of(request).service.limits.zip_code_page;
    let bundle = tokio::task::spawn_blocking(move || Bundle::from_upload(&blob, &limits, code_page)).await??;
    Ok((fields, Zip { bundle, filename }))
}

/// A field that comes twice is a list, as browsers send a multiple choice.
fn add_text(texts: &mut Map<String, Value>, name: String, bytes: &[u8]) -> Result<()> {
    let text =
        str::from_utf8(bytes).map_err(|_| Error::invalid(format!("the field {} is not UTF-8 text", quoted(&name))))?;
    let value = match texts.remove(&name) {
        None => text.into(),
        Some(Value::Array(earlier)) => earlier.into_iter().chain([text.into()]).collect(),
        Some(earlier) => vec![earlier, text.into()].into(),
    };
    texts.insert(name, value);
    Ok(())
}

/// Some clients send the file's whole path.
fn filename(field: &Field) -> String {
    let disposition = field.content_disposition();
    let extended =
        disposition.and_then(|header| header.get_filename_ext()).and_then(|name| str::from_utf8(&name.value).ok());
    let path = extended.or_else(|| disposition?.get_filename()).unwrap_or_default();
    path.rsplit(['/', '\\']).next().unwrap_or_default().chars().filter(|c| !c.is_control()).take(255).collect()
}

async fn collect<E: std::fmt::Display>(
    request: &HttpRequest,
    chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
    what: &str,
    limit: u64,
) -> Result<Bytes> {
    let (mut chunks, mut all) = (std::pin::pin!(with_stall_timeout(request, chunks)), BytesMut::new());
    let mut reservation = AppState::of(request).buffer_budget.reserve(request);
    while let Some(chunk) = chunks.next().await.transpose()? {
        if (all.len() + chunk.len()) as u64 > limit {
            return Err(Error::too_large(what, limit));
        }
        reservation.grow_to(all.len() + chunk.len())?;
        all.extend_from_slice(&chunk);
    }
    Ok(reservation.attach(all.freeze()))
}

pub fn with_stall_timeout<T, E: std::fmt::Display, S: Stream<Item = Result<T, E>> + Unpin>(
    request: &HttpRequest,
    items: S,
) -> impl Stream<Item = Result<T>> + use<T, E, S> {
    let timeout = AppState::of(request).settings.client_stall_timeout;
    stream::unfold(items, move |mut items| async move {
        let item = match tokio::time::timeout(timeout, items.next()).await {
            Ok(item) => item?.map_err(|error| Error::invalid(format!("the request's body is broken: {error}"))),
            Err(_) => Err(Error::new(Code::RequestTimeout, "the request's body stopped arriving")),
        };
        Some((item, items))
    })
}
