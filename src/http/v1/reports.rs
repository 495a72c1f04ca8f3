//! What the owner's and the operator's requests for usage and audit have in common.

use actix_web::{HttpRequest, HttpResponse, http::header};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::error::Result;
use crate::http::AppState;
use crate::model::input;
use crate::records::{Grouping, Moment, Reader, UsageQuery};

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Json,
    Csv,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageParams {
    /// A date in UTC, such as `2026-12-01`, or a time on the hour. By default, the start of this month.
    #[serde(default, deserialize_with = "input::text")]
    #[param(value_type = Option<String>)]
    from: Option<Moment>,
    /// The first moment that is left out. By default, the end of this month.
    #[serde(default, deserialize_with = "input::text")]
    #[param(value_type = Option<String>)]
    to: Option<Moment>,
    /// Without it, a tenant has one row.
    #[param(inline)]
    by: Option<Grouping>,
    /// `json`, unless `Accept` asks for `text/csv`.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    /// Only the changes to objects of this name.
    #[serde(default, deserialize_with = "input::text")]
    pub name: Option<String>,
}

pub async fn usage(request: &HttpRequest, reader: Reader<'_>, params: &UsageParams) -> Result<HttpResponse> {
    let UsageParams { from, to, by, format } = *params;
    let report = AppState::of(request).service.tenants.usage(reader, UsageQuery { from, to, by }).await?;
    let accepts_csv =
        request.headers().get(header::ACCEPT).is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/csv"));
    Ok(match format.map_or(accepts_csv, |format| format == Format::Csv) {
        true => HttpResponse::Ok().content_type("text/csv; charset=utf-8").body(report.to_csv(by)?),
        false => HttpResponse::Ok().json(report),
    })
}
