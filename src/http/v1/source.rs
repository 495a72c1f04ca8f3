//! A function's own files: listed with their text, as one text, or as a zip.

use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, get, http::header::ContentDisposition};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{path_params::NamePath, versions};
use crate::auth::Tenant;
use crate::code::Bundle;
use crate::error::Result;
use crate::http::error::ApiResult;
use crate::http::{AppState, State};

/// The most text that a listing holds, of one file and of all.
const FILE_TEXT_LIMIT: u64 = 1 << 20;
const TOTAL_TEXT_LIMIT: u64 = 4 << 20;
/// How much of a file that is not shown is read, to tell whether it is text.
const SAMPLE_BYTES: u64 = 1024;

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Text,
    Zip,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(in crate::http) struct SourceQuery {
    #[serde(default)]
    #[param(inline)]
    format: Format,
    /// The active one by default.
    version: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SourceFile {
    pub name: String,
    pub size: u64,
    pub binary: bool,
    /// `null` for a binary file, for one over 1 MB, and once the list holds 4 MB. `format=zip` has everything.
    pub content: Option<String>,
}

/// Read a function's files
#[utoipa::path(
    tag = "versions",
    params(SourceQuery),
    responses((status = 200, content((Vec<SourceFile> = "application/json"), ("text/plain"), ("application/zip")))),
)]
#[get("/functions/{name}/source")]
pub(super) async fn get_source(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    query: Query<SourceQuery>,
) -> ApiResult<HttpResponse> {
    Ok(respond(&state, &tenant, &path.name, &query).await?)
}

pub(in crate::http) async fn respond(
    state: &AppState,
    tenant: &Tenant,
    key: &str,
    query: &SourceQuery,
) -> Result<HttpResponse> {
    let service = &state.service;
    // First, since the version that is active now may be replaced and deleted during the wait.
    let _lock = service.versions.upload_lock(tenant).await;
    let function = service.functions.get(tenant, key).await?;
    let files = match &query.version {
        Some(text) => service.versions.files(tenant, &function, versions::number(text)?).await?,
        None => service.functions.files(tenant, &function).await?.0,
    };
    Ok(match query.format {
        Format::Json => HttpResponse::Ok().json(tokio::task::spawn_blocking(move || list(&files)).await??),
        Format::Text => HttpResponse::Ok()
            .content_type("text/plain; charset=utf-8")
            .body(tokio::task::spawn_blocking(move || list(&files).map(|files| as_text(&files))).await??),
        Format::Zip => HttpResponse::Ok()
            .content_type("application/zip")
            .insert_header(ContentDisposition::attachment(format!("{}.zip", function.name)))
            .no_chunking(files.blob().size())
            .streaming(files.blob().stream()),
    })
}

/// Each file under its name. One whose text is not listed has its size instead.
fn as_text(files: &[SourceFile]) -> String {
    let section = |SourceFile { name, size, content, .. }: &SourceFile| match content {
        Some(text) => format!("==> {name} <==\n{}\n", text.strip_suffix('\n').unwrap_or(text)),
        None => format!("==> {name} ({size} B) <==\n"),
    };
    files.iter().map(section).collect::<Vec<_>>().join("\n")
}

fn list(files: &Bundle) -> Result<Vec<SourceFile>> {
    let mut text_left = TOTAL_TEXT_LIMIT;
    let describe = |name: &String| {
        let size = files.size_of(name).unwrap_or_default();
        let is_shown = size <= FILE_TEXT_LIMIT.min(text_left);
        let bytes = files.read_start(name, if is_shown { size } else { SAMPLE_BYTES })?;
        // A sample may end in the middle of a character.
        let is_text = str::from_utf8(&bytes).err().is_none_or(|error| !is_shown && error.error_len().is_none());
        let binary = !is_text || bytes.contains(&0);
        let content = String::from_utf8(bytes).ok().filter(|_| is_shown && !binary);
        text_left -= content.as_ref().map_or(0, |_| size);
        Ok(SourceFile { name: name.clone(), size, binary, content })
    };
    files.names().iter().map(describe).collect()
}
