//! Request and response bodies, in the forms that client generators understand.

use utoipa::PartialSchema;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::{Components, Content, RefOr, Schema, Type};

use crate::http::schemas::bytes;

pub const JSON: &str = "application/json";
pub const BYTES: &str = "application/octet-stream";

/// A create and an update share their fields, so a handler names the ones that it cannot do without in `x-requires`.
/// It gets a copy of the schema, since generators cannot narrow a field by `allOf`.
pub fn require_fields(operation: &mut Operation, components: &Components) {
    let Some(names) = operation.extensions.take().and_then(|mut extensions| extensions.remove("x-requires")) else {
        return;
    };
    let Some(RefOr::T(body)) = &mut operation.request_body else { return };
    let Some(RefOr::T(json)) = body.content.get_mut(JSON) else { return };
    let Some(RefOr::Ref(shared)) = &json.schema else { return };
    let shared = shared.ref_location.rsplit('/').next().and_then(|name| components.schemas.get(name));
    let Some(RefOr::T(Schema::Object(mut fields))) = shared.cloned() else { return };
    for name in names.as_array().into_iter().flatten().filter_map(|name| name.as_str()) {
        refuse_blank(fields.properties.get_mut(name).expect("x-requires names a field"));
        fields.required.push(name.into());
    }
    json.schema = Some(fields.into());
}

/// The field is an optional text, or one of `null` and a named enum.
fn refuse_blank(field: &mut RefOr<Schema>) {
    match field {
        RefOr::T(Schema::Object(text)) => (text.schema_type, text.min_length) = (Type::String.into(), Some(1)),
        RefOr::T(Schema::OneOf(choices)) => {
            if let Some(named) = choices.items.iter().find(|choice| matches!(choice, RefOr::Ref(_))) {
                *field = named.clone();
            }
        }
        _ => {}
    }
}

/// For a choice of bodies and no optional parameter, `openapi-python-client` 0.29 writes a module that lacks an import.
/// So such an operation names a header that every request may have.
pub fn add_optional_header(operation: &mut Operation) {
    let has_choice = matches!(&operation.request_body, Some(RefOr::T(body)) if body.content.len() > 1);
    let parameters = operation.parameters.get_or_insert_default();
    if has_choice && parameters.is_empty() {
        let header = ParameterBuilder::new().name("traceparent").parameter_in(ParameterIn::Header);
        parameters
            .push(RefOr::T(header.description(Some("W3C Trace Context.")).schema(Some(String::schema())).build()));
    }
}

pub fn complete_responses(operation: &mut Operation) {
    for response in operation.responses.responses.values_mut() {
        let RefOr::T(response) = response else { continue };
        // OpenAPI 3.1 wants a description of every response.
        if response.description.is_empty() {
            response.description = "Success".into();
        }
        let mut has_archive = false;
        for content in response.content.values_mut() {
            if let RefOr::T(Content { schema: schema @ None, .. }) = content {
                (*schema, has_archive) = (Some(bytes().into()), true);
            }
        }
        // `openapi-python-client` knows no other binary type.
        if has_archive && response.content.len() == 1 {
            response.content.insert(BYTES.into(), Content::new(Some(bytes())).into());
        }
    }
}
