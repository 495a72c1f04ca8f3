//! `/v1`: a second API over the same functions. Its routes are under `/v1/namespaces/{ns}`, and for the
//! token's own namespace under `/v1` too.

mod account;
mod admin;
mod candidate;
mod function_model;
mod functions;
mod history;
mod image;
mod jobs;
mod keys;
pub(super) mod kv;
mod paging;
pub(super) mod path_params;
mod public_call;
mod reports;
pub(super) mod source;
pub(super) mod triggers;
mod versions;

use utoipa_actix_web::{scope, service_config::ServiceConfig};

use super::route_table::ADMIN;
pub(super) use public_call::call_by_id;

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .service(scope(ADMIN).configure(admin::routes))
        .service(scope("/v1/namespaces/{ns}").configure(namespace_routes))
        .service(scope("/v1").configure(namespace_routes));
}

/// The routes that the console API has too.
pub(super) fn shared_routes(config: &mut ServiceConfig) {
    config
        .configure(account::routes)
        .configure(keys::routes)
        .configure(kv::routes)
        .configure(history::routes)
        .configure(versions::routes)
        .configure(candidate::routes)
        .service(source::get_source)
        .service(image::get_image);
}

/// All that a function may do on its socket.
pub(super) fn socket_routes(config: &mut ServiceConfig) {
    config.configure(kv::routes).service(jobs::create_job).service(functions::invoke_function);
}

fn namespace_routes(config: &mut ServiceConfig) {
    config
        .configure(functions::routes)
        .configure(shared_routes)
        .service(versions::upload)
        .service(versions::add_version)
        .configure(triggers::routes)
        .configure(jobs::routes);
}
