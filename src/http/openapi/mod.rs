//! The OpenAPI document, generated from the handlers.

mod bodies;
mod calls;
mod errors;

use std::sync::OnceLock;

use actix_web::dev::HttpServiceFactory;
use actix_web::{App, HttpResponse, http::header::ContentType, web};
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{OpenApi, RefOr, Required, Server};
use utoipa::{OpenApi as _, PartialSchema, ToSchema};
use utoipa_actix_web::{AppExt, scope, service_config::ServiceConfig};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::route_table::operations;
use super::{State, console, fields, overview, v1};
use crate::model::{FunctionChanges, FunctionSettings};
use crate::wire::ErrorBody;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "fission-console",
        description = "The console API and /v1 manage the same functions. /fn and /invoke call them.",
    ),
    servers((url = "/")),
    security(("token" = []), ("bearer" = [])),
    components(schemas(ErrorBody)),
)]
struct BaseDocument;

/// The routes that the OpenAPI document describes.
pub fn documented_routes(config: &mut ServiceConfig) {
    config
        .service(scope("/console/api").configure(console::routes).configure(v1::shared_routes))
        .configure(v1::routes)
        .configure(overview::routes)
        .configure(super::operations::routes);
}

/// The paths and parameters of [`documented_routes`]. It lacks `/fn` and `/invoke`, where the function decides what is
/// accepted.
pub fn of_handlers() -> OpenApi {
    let (_, mut api) =
        App::new().into_utoipa_app().openapi(BaseDocument::openapi()).configure(documented_routes).split_for_parts();
    for (path, item) in &mut api.paths.paths {
        operations(item).for_each(|(_, operation)| fill_in_path(operation, path));
    }
    api
}

pub fn document() -> OpenApi {
    let mut api = of_handlers();
    let components = api.components.get_or_insert_default();
    // `schema_with` hides the types that the settings refer to.
    let mut referenced = Vec::new();
    FunctionSettings::schemas(&mut referenced);
    FunctionChanges::schemas(&mut referenced);
    components.schemas.extend(referenced);
    for schema in components.schemas.values_mut() {
        if let Some(object) = fields::as_object(schema) {
            *schema = object.into();
        }
    }
    components.add_security_scheme("token", SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new("X-Auth-Token"))));
    components.add_security_scheme("bearer", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    components.responses.extend(errors::shared_responses());
    for (path, item) in &mut api.paths.paths {
        for (method, operation) in operations(item) {
            bodies::require_fields(operation, components);
            bodies::add_optional_header(operation);
            bodies::complete_responses(operation);
            errors::list(operation, method, path);
        }
    }
    api.paths.paths.extend(calls::paths());
    api
}

/// Some handlers serve several paths, so what depends on the path is filled in here.
fn fill_in_path(operation: &mut Operation, path: &str) {
    let id_prefixes = [("/v1/namespaces/", "v1_namespaced_"), ("/v1/", "v1_")];
    if let (Some(id), Some((_, prefix))) =
        (&mut operation.operation_id, id_prefixes.iter().find(|(root, _)| path.starts_with(root)))
    {
        id.insert_str(0, prefix);
    }
    let parameters = operation.parameters.get_or_insert_default();
    parameters.retain(|parameter| !matches!(parameter, RefOr::T(known) if known.parameter_in == ParameterIn::Path));
    let named = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let text = |name| {
        ParameterBuilder::new()
            .name(name)
            .parameter_in(ParameterIn::Path)
            .required(Required::True)
            .schema(Some(String::schema()))
            .build()
    };
    parameters.splice(..0, named.map(text).map(RefOr::T));
    if path.starts_with("/funcs/") {
        let ticket =
            ParameterBuilder::new().name("ticket").parameter_in(ParameterIn::Query).schema(Some(String::schema()));
        parameters
            .push(RefOr::T(ticket.description(Some("From the redirect of `/funcs`, in place of a token.")).build()));
    }
}

/// `/openapi.json`, and a viewer at `/docs/` that loads nothing from another host.
pub fn viewer() -> impl HttpServiceFactory {
    // Made when first asked for, and kept as text: as a tree it takes megabytes.
    static TEXT: OnceLock<String> = OnceLock::new();
    let text = web::get().to(async |state: State| {
        let text = TEXT.get_or_init(|| {
            let mut api = document();
            if let Some(url) = &state.settings.public_url {
                api.servers = Some(vec![Server::new(url.as_str().trim_end_matches('/'))]);
            }
            api.to_json().expect("the document is plain data")
        });
        HttpResponse::Ok().content_type(ContentType::json()).body(text.as_str())
    });
    let viewer = SwaggerUi::new("/docs/{_:.*}").config(Config::from("/openapi.json").validator_url("none"));
    (web::resource("/openapi.json").route(text), web::redirect("/docs", "docs/"), viewer)
}
