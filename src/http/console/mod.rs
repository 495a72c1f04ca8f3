//! The console API, under `/console/api`.

pub mod account;
pub mod function_fields;
pub mod functions;
mod lint;
pub mod timers;

use utoipa_actix_web::service_config::ServiceConfig;

pub(super) fn routes(config: &mut ServiceConfig) {
    config
        .configure(account::routes)
        .configure(functions::routes)
        .configure(timers::routes)
        .service(lint::lint_archive);
}
