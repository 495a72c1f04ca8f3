//! `/fn` and `/invoke`. They have no handler of their own to generate from, and take whatever the function does.

use utoipa::openapi::path::{Operation, OperationBuilder};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::schema::AdditionalProperties;
use utoipa::openapi::security::SecurityRequirement;
use utoipa::openapi::{Content, ObjectBuilder, PathItem, ResponseBuilder};

use super::bodies::{BYTES, JSON};
use super::{errors, fill_in_path};
use crate::http::schemas::{any_value, bytes};

struct Call {
    path: &'static str,
    id: &'static str,
    summary: &'static str,
    /// The security schemes of which it needs one. `None` is no token.
    schemes: &'static [Option<&'static str>],
}

/// A path parameter cannot have a `/`, so a route's prefix is a parameter of its own.
const CALLS: [Call; 3] = [
    Call {
        path: "/fn/{route}",
        id: "route",
        summary: "Call one of your functions by its route, which is its name by default",
        schemes: &[Some("token"), Some("bearer")],
    },
    Call {
        path: "/fn/{prefix}/{route}",
        id: "prefixed_route",
        summary: "Call a function by its tenant's prefix and its route; a public route needs no token",
        schemes: &[Some("token"), Some("bearer"), None],
    },
    Call {
        path: "/invoke/{id}",
        id: "public",
        summary: "Call a function that has an enabled HTTP trigger",
        schemes: &[None],
    },
];

pub fn paths() -> impl Iterator<Item = (String, PathItem)> {
    CALLS.iter().map(|call| {
        let mut item = PathItem::default();
        [item.get, item.post, item.put, item.patch, item.delete] =
            ["get", "post", "put", "patch", "delete"].map(|method| Some(call.operation(method)));
        (call.path.into(), item)
    })
}

impl Call {
    fn operation(&self, method: &str) -> Operation {
        let requirement = |scheme: &Option<&str>| {
            scheme.map_or_else(SecurityRequirement::default, |name| SecurityRequirement::new(name, [""; 0]))
        };
        let object = ObjectBuilder::new().additional_properties(Some(AdditionalProperties::FreeForm(true)));
        let body = RequestBodyBuilder::new()
            .content(JSON, Content::new(Some(object)))
            .content(BYTES, Content::new(Some(bytes())));
        // Bytes come first, so that a generated client does not parse a function's own 404 as our error.
        let response = |description: String, json: Content| {
            ResponseBuilder::new()
                .description(description)
                .content(BYTES, Content::new(Some(bytes())))
                .content(JSON, json)
        };
        let own = || response("The function's response, of any type".into(), Content::new(Some(any_value())));
        let mut operation = OperationBuilder::new()
            .tag("calls")
            .operation_id(Some(format!("{method}_{}", self.id)))
            .summary(Some(self.summary))
            .description(Some(
                "The method, query, headers and body reach the function, and its response comes back as it is. The \
                 path may have more segments, and the method may also be HEAD or OPTIONS. A candidate takes its share \
                 of these calls. Those with one `X-Console-Affinity` go to one version, and the owner can name one in \
                 `X-Console-Version`.",
            ))
            .securities(Some(self.schemes.iter().map(requirement)))
            .request_body((!["get", "delete"].contains(&method)).then(|| body.build()))
            .response("200", own())
            .response("default", own());
        let statuses = errors::COMMON.into_iter().chain(errors::OF_A_BODY).chain([404, 405, 415, 503]);
        for status in statuses.filter(|status| *status != 401 || self.schemes != [None]) {
            let description = format!("{}, or the function's own response", errors::codes(status));
            operation = operation.response(status.to_string(), response(description, errors::body()));
        }
        let mut operation = operation.build();
        fill_in_path(&mut operation, self.path);
        operation
    }
}
