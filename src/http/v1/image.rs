//! A version as a container image.

use actix_web::web::{Path, Query};
use actix_web::{HttpResponse, get, http::header::ContentDisposition};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{path_params::NamePath, versions};
use crate::http::{State, caller::RateLimited, error::ApiResult};
use crate::wire::IMAGE_DIGEST;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ImageQuery {
    /// The active one by default.
    version: Option<String>,
}

/// Download a version as an image
///
/// A tar that `docker load` and `skopeo` read. The server needs a runtime image, and no registry of its own.
#[utoipa::path(
    tag = "versions",
    params(ImageQuery),
    responses((status = 200, content(("application/x-tar")), headers(("Docker-Content-Digest" = String)))),
)]
#[get("/functions/{name}/image")]
pub(super) async fn get_image(
    state: State,
    RateLimited(tenant): RateLimited,
    path: Path<NamePath>,
    query: Query<ImageQuery>,
) -> ApiResult<HttpResponse> {
    let function = state.service.functions.get(&tenant, &path.name).await?;
    let number = query.version.as_deref().map(versions::number).transpose()?;
    let archive = state.service.deploys.image(&tenant, &function, number).await?;
    Ok(HttpResponse::Ok()
        .content_type("application/x-tar")
        .insert_header(ContentDisposition::attachment(format!("{}.tar", function.name)))
        .insert_header((IMAGE_DIGEST, archive.digest))
        .no_chunking(archive.size)
        .streaming(archive.chunks))
}
