//! The console API, under `/console/api`.

mod account;
mod function_fields;
mod function_model;
mod functions;
mod lint;
mod timers;

use utoipa_actix_web::service_config::ServiceConfig;

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .configure(account::routes)
        .configure(functions::routes)
        .configure(timers::routes)
        .service(lint::lint_archive);
}
