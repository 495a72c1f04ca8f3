//! Checking an archive without deploying it.

use actix_web::web::{Json, Payload};
use actix_web::{HttpRequest, post};
use serde::Deserialize;

use super::function_fields::Archive;
use crate::http::error::ApiResult;
use crate::http::{State, body, caller::RateLimited, fields::Fields};
use crate::lint::LintReport;
use crate::model::{HandlerStyle, Language, input};

#[derive(Deserialize, utoipa::ToSchema)]
struct LintFields {
    /// Also check that the archive defines this function.
    #[serde(default, deserialize_with = "input::text")]
    entrypoint: Option<String>,
    /// With `app`, the entrypoint names an application. By default it does if the code makes that plain.
    #[serde(default, deserialize_with = "input::text")]
    handler_style: Option<HandlerStyle>,
    /// Also check that the archive has a file of this language.
    #[serde(default, deserialize_with = "input::text")]
    language: Option<Language>,
}

impl Fields for LintFields {}

/// Lint an archive
///
/// Parses each source file. Nothing is created, and none of the code runs.
#[utoipa::path(
    tag = "functions",
    request_body(content = Archive<LintFields>, content_type = "multipart/form-data"),
    responses((status = 200, body = LintReport)),
)]
#[post("/ai/lint-archive")]
pub async fn lint_archive(
    state: State,
    _: RateLimited,
    request: HttpRequest,
    payload: Payload,
) -> ApiResult<Json<LintReport>> {
    let (fields, zip) = body::form::<LintFields>(&request, payload, "archive", state.service.limits.archive()).await?;
    Ok(Json(state.service.languages.lint(zip.bundle, fields.entrypoint, fields.handler_style, fields.language).await?))
}
