//! Test support: servers, a client for each tenant, and a way to say what a test needs.

mod archive;
pub mod cgroup;
mod client;
mod code;
pub mod fission;
pub mod images;
mod inspect;
pub mod kubernetes;
mod needs;
mod port;
mod postgres;
pub mod proc;
mod process;
mod reply;
mod s3;
mod server;
pub mod stream;
mod wait;

pub use archive::{empty_entries, form, zip};
pub use client::{Client, Request, namespace_of};
pub use code::{large, named, noise, random_bytes, says, says_in, with_install_script};
pub use inspect::{ALL_TIME, assert_has, instant, number};
pub(crate) use needs::needs;
pub use needs::{
    Language, Language::*, LeftOut, Need::*, languages, offered, on_fission, on_real_fission, path_with_tools,
    provided, python, require, take_unmet_needs, tool,
};
pub use port::free_port;
pub use postgres::Postgres;
pub use process::{Process, files_under, go_cache, run, scratch};
pub use reply::Reply;
pub use s3::S3;
pub use serde_json::{Value, json};
pub use server::{ADMIN_TOKEN, ALLOWED_ORIGIN, Builder, Server, binary, delete_functions, shared};
pub use wait::{eventually, eventually_within, until_none};

/// A name that no other test, and no earlier run against the same server, has used.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:012x}", rand::random::<u64>() >> 16)
}
