//! What an operator needs to sell the service.

mod audit;
mod backup;
mod guide;
mod monitoring;
mod requests;
mod services;
mod tenants;
mod traces;
mod usage;
