//! A function's calls, and what each printed.

use actix_web::get;
use actix_web::web::{Json, Path, Query};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_actix_web::service_config::ServiceConfig;
use uuid::Uuid;

use super::{
    paging::Paging,
    path_params::{ChildPath, NamePath},
};
use crate::auth::Tenant;
use crate::error::{Error, Result, quoted};
use crate::http::State;
use crate::http::error::ApiResult;
use crate::model::input;
use crate::records::{CallSource, HistoryFilter, Invocation, LogChanges, StatusFilter};

/// Each may hold 64 KB.
const MAX_LOGS_PER_PAGE: u32 = 100;

pub(super) fn routes(config: &mut ServiceConfig) {
    config.service(list_invocations).service(get_invocation).service(list_logs);
    config.service(list_log_changes).service(list_log_entries);
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogsQuery {
    /// The id of the newest entry seen so far that is not `running`.
    #[serde(default, deserialize_with = "input::text")]
    after: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ChangesQuery {
    /// Leaves out what has neither ended nor been amended since this RFC 3339 time.
    #[serde(default, deserialize_with = "input::text")]
    changed_since: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct EntriesQuery {
    /// From 1 to 100 ids, with commas between them.
    #[serde(default, deserialize_with = "input::text")]
    ids: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FilterQuery {
    /// Only what ended at this RFC 3339 time or later.
    #[serde(default, deserialize_with = "input::text")]
    since: Option<String>,
    /// Only what ended before this RFC 3339 time.
    #[serde(default, deserialize_with = "input::text")]
    until: Option<String>,
    /// `failed`, `ok`, a status such as `404`, or a class such as `5xx`.
    #[serde(default, deserialize_with = "input::text")]
    status: Option<String>,
    /// `invoke`, `http`, `cron` or `job`. Among the logs, `worker` lists what workers printed outside their calls.
    #[serde(default, deserialize_with = "input::text")]
    source: Option<String>,
    /// Only what this version ran.
    #[serde(default, deserialize_with = "input::whole")]
    version: Option<u32>,
}

impl FilterQuery {
    fn parse(&self) -> Result<HistoryFilter> {
        let (since, until) =
            (input::time("since", self.since.as_deref())?, input::time("until", self.until.as_deref())?);
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(Error::invalid("since is later than until"));
        }
        let status = self.status.as_deref().map(str::parse::<StatusFilter>).transpose()?;
        let invalid =
            |text| Error::invalid(format!("source must be invoke, http, cron, job or worker, not {}", quoted(text)));
        let source = self.source.as_deref().map(|text| text.parse().map_err(|_| invalid(text))).transpose()?;
        Ok(HistoryFilter { since, until, status, source, version: self.version })
    }
}

/// List a function's calls, without their logs
#[utoipa::path(tag = "history", params(Paging, FilterQuery), responses((status = 200, body = Vec<Invocation>)))]
#[get("/functions/{name}/invocations")]
async fn list_invocations(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    paging: Query<Paging>,
    filter: Query<FilterQuery>,
) -> ApiResult<Json<Vec<Invocation>>> {
    let filter = filter.parse()?;
    if filter.source == Some(CallSource::Worker) {
        return Err(Error::invalid("the source worker makes no calls; its output is among the logs").into());
    }
    let function = state.service.functions.get(&tenant, &path.name).await?;
    Ok(Json(state.service.calls.invocations(&tenant, &function, filter, paging.0.page()).await?))
}

/// Read a call, with what it printed and its stack trace
#[utoipa::path(tag = "history", responses((status = 200, body = Invocation)))]
#[get("/functions/{name}/invocations/{id}")]
async fn get_invocation(state: State, tenant: Tenant, path: Path<ChildPath>) -> ApiResult<Json<Invocation>> {
    let function = state.service.functions.get(&tenant, &path.name).await?;
    let missing = || Error::not_found("invocation", &path.id);
    let call = path.id.parse().map_err(|_| missing())?;
    Ok(Json(state.service.calls.invocation(&tenant, &function, call).await?.ok_or_else(missing)?))
}

/// List a function's calls with their logs
///
/// Running calls come first, and then 100 at most of the calls that ended last and of the workers' own output. For those that
/// end later, ask again with the id of the first one that is not `running` as `after`.
#[utoipa::path(tag = "history", params(Paging, FilterQuery, LogsQuery), responses((status = 200, body = Vec<Invocation>)))]
#[get("/functions/{name}/logs")]
async fn list_logs(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    paging: Query<Paging>,
    filter: Query<FilterQuery>,
    query: Query<LogsQuery>,
) -> ApiResult<Json<Vec<Invocation>>> {
    let invalid = |text| Error::invalid(format!("after must be an invocation's id, not {}", quoted(text)));
    let after = query.after.as_deref().map(|text| Uuid::parse_str(text).map_err(|_| invalid(text))).transpose()?;
    let function = state.service.functions.get(&tenant, &path.name).await?;
    let (filter, page) = (filter.parse()?, paging.0.page_of_at_most(MAX_LOGS_PER_PAGE));
    Ok(Json(state.service.calls.logs(&tenant, &function, filter, page, after).await?))
}

/// List the entries of a function's logs that have changed
///
/// To follow the logs line by line, ask for this again and again, and read the entries whose `revision` is new.
#[utoipa::path(tag = "history", params(FilterQuery, ChangesQuery), responses((status = 200, body = LogChanges)))]
#[get("/functions/{name}/logs/changes")]
async fn list_log_changes(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    filter: Query<FilterQuery>,
    query: Query<ChangesQuery>,
) -> ApiResult<Json<LogChanges>> {
    let (filter, since) = (filter.parse()?, input::time("changed_since", query.changed_since.as_deref())?);
    let function = state.service.functions.get(&tenant, &path.name).await?;
    Ok(Json(state.service.calls.log_changes(&tenant, &function, filter, since).await?))
}

/// Read some entries of a function's logs
///
/// One that has left history, or that runs on another replica, is left out.
#[utoipa::path(tag = "history", params(EntriesQuery), responses((status = 200, body = Vec<Invocation>)))]
#[get("/functions/{name}/logs/entries")]
async fn list_log_entries(
    state: State,
    tenant: Tenant,
    path: Path<NamePath>,
    query: Query<EntriesQuery>,
) -> ApiResult<Json<Vec<Invocation>>> {
    let function = state.service.functions.get(&tenant, &path.name).await?;
    let ids = query.ids.as_deref().unwrap_or_default().split(',').map(|text| Uuid::parse_str(text).ok());
    let ids = ids.collect::<Option<Vec<_>>>().filter(|ids| ids.len() <= MAX_LOGS_PER_PAGE as usize);
    let invalid = || Error::invalid(format!("ids must be 1 to {MAX_LOGS_PER_PAGE} ids, with commas between them"));
    Ok(Json(state.service.calls.log_entries(&tenant, &function, &ids.ok_or_else(invalid)?).await?))
}
