//! The OpenAPI document, generated from the handlers.

use std::sync::LazyLock;

use actix_web::dev::HttpServiceFactory;
use actix_web::{App, HttpResponse, http::header::ContentType, web};
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::schema::{AllOfBuilder, ObjectBuilder, Type};
use utoipa::openapi::security::{ApiKey, ApiKeyValue, Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{OpenApi as _, PartialSchema, ToSchema};
use utoipa_actix_web::{AppExt, scope, service_config::ServiceConfig};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::route_table::operations;
use super::{console, fields, overview, v1};
use crate::model::{FunctionChanges, FunctionSettings};
use crate::wire::ErrorBody;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "fission-console",
        description = "Two doors to the same functions: the console API and /v1. A function's own route, under /fn or /invoke, \
                       takes and returns whatever the function does, so it is not listed.",
    ),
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

pub fn document() -> OpenApi {
    let (_, mut api) =
        App::new().into_utoipa_app().openapi(BaseDocument::openapi()).configure(documented_routes).split_for_parts();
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
    for (path, item) in &mut api.paths.paths {
        operations(item).for_each(|(_, operation)| fill_in_path(operation, path));
    }
    for (_, operation) in api.paths.paths.values_mut().flat_map(operations) {
        require_fields(operation);
        // OpenAPI 3.1 wants a description of every response.
        for response in operation.responses.responses.values_mut() {
            if let RefOr::T(response) = response
                && response.description.is_empty()
            {
                response.description = "Success".into();
            }
        }
        for (status, description) in [("4XX", "The request is refused"), ("5XX", "The server or a dependency failed")] {
            let body = Content::new(Some(Ref::from_schema_name("ErrorBody")));
            let response = ResponseBuilder::new().description(description).content("application/json", body);
            operation.responses.responses.entry(status.into()).or_insert(response.build().into());
        }
    }
    api
}

/// A create and an update share their fields, so a handler names the ones that it cannot do without in `x-requires`.
fn require_fields(operation: &mut Operation) {
    let Some(names) = operation.extensions.take().and_then(|mut extensions| extensions.remove("x-requires")) else {
        return;
    };
    let Some(RefOr::T(body)) = &mut operation.request_body else { return };
    let Some(RefOr::T(json)) = body.content.get_mut("application/json") else { return };
    let filled = || ObjectBuilder::new().schema_type(Type::String).min_length(Some(1));
    let names = names.as_array().into_iter().flatten().filter_map(|name| name.as_str());
    let required = names.fold(ObjectBuilder::new(), |object, name| object.property(name, filled()).required(name));
    json.schema = json.schema.take().map(|fields| AllOfBuilder::new().item(fields).item(required).into());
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
    static TEXT: LazyLock<String> = LazyLock::new(|| document().to_json().expect("the document is plain data"));
    let text = web::get().to(async || HttpResponse::Ok().content_type(ContentType::json()).body(TEXT.as_str()));
    let viewer = SwaggerUi::new("/docs/{_:.*}").config(Config::from("/openapi.json").validator_url("none"));
    (web::resource("/openapi.json").route(text), web::redirect("/docs", "docs/"), viewer)
}
