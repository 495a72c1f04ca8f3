//! `serve`: sets up the process, then runs the server.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::settings::Settings;

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    super::log::start(&settings)?;
    // Every connection and worker takes descriptors, and the usual soft limit is 1,024.
    let max = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: max, maximum: max }).ok();
    crate::server::serve(settings).await
}
