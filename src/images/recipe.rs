//! What a version adds to its runtime image. The Dockerfile says it to other builders, and [`super::Image`] does the same.

use crate::agent::image::{Entry, ROOT};
use crate::code::{Blob, Bundle, Tarball};
use crate::error::{Error, Result, quoted};

/// The label that makes each version's image its own, so that deleting one by its digest deletes no other.
pub(super) const VERSION_LABEL: &str = "fission-console.version";
/// 1980, for files that are to give the same bytes in every version. PHP would cache no script from the year 1970.
const FIXED_TIME: u64 = 315_532_801;
/// In a layer, a file whose name begins so deletes another.
const WHITEOUT: &str = ".wh.";

/// Its methods block.
#[derive(Clone)]
pub struct Recipe {
    /// The runtime image's name.
    pub base: String,
    pub entry: Entry,
    pub source: Bundle,
    /// `None` until the version has been built.
    pub built: Option<Built>,
}

#[derive(Clone)]
pub struct Built {
    /// No other version of any function has the same.
    pub tag: String,
    /// In seconds since 1970. Its code gets this time, from which servers of static files make their ETags.
    pub created: u64,
    pub dependencies: Option<Bundle>,
    /// The source as its build left it.
    pub code: Bundle,
}

/// One `COPY`, and so one layer.
pub(super) struct Step {
    pub folder: &'static str,
    pub files: Bundle,
    pub modified: u64,
}

/// A build context: a tar.gz with a Dockerfile at its root.
#[derive(Clone)]
pub struct Context {
    pub blob: Blob,
    pub sha256: String,
    /// Of the user's files alone.
    pub source_digest: String,
}

impl Context {
    /// Where it has the user's files.
    pub const SOURCE: &str = "function/";
}

impl Recipe {
    pub fn context(&self) -> Result<Context> {
        let steps = self.steps()?;
        let mut tarball = Tarball::new(self.built.as_ref().map_or(FIXED_TIME, |built| built.created));
        tarball.add("", &Bundle::from_files([("Dockerfile", self.dockerfile(&steps))])?)?;
        tarball.add(Context::SOURCE, &self.source)?;
        for step in steps.iter().filter(|step| step.folder != Context::SOURCE) {
            tarball.add(step.folder, &step.files)?;
        }
        let (blob, _) = tarball.finish()?;
        Ok(Context { sha256: blob.sha256()?, blob, source_digest: self.source.digest()? })
    }

    /// The lowest first.
    pub(super) fn steps(&self) -> Result<Vec<Step>> {
        let step = |folder, files: &Bundle, modified| Step { folder, files: files.clone(), modified };
        let Some(Built { created, dependencies, code, .. }) = &self.built else {
            return Ok(vec![step(Context::SOURCE, &self.source, FIXED_TIME)]);
        };
        let mut steps = Vec::from_iter(dependencies.as_ref().map(|files| step("dependencies/", files, FIXED_TIME)));
        // COPY cannot take a file away, so after a build that changed the source, all of the code comes from its result.
        if self.source.changed_from(code)?.names().is_empty() {
            steps.push(step("generated/", &code.filtered(|name| !self.source.contains(name))?, *created));
            steps.push(step(Context::SOURCE, &self.source, *created));
        } else {
            steps.push(step("generated/", code, *created));
        }
        steps.retain(|step| !step.files.names().is_empty());
        let mut names = steps.iter().flat_map(|step| step.files.names());
        if let Some(name) = names.find(|name| name.split('/').any(|part| part.starts_with(WHITEOUT))) {
            let name = quoted(name);
            return Err(Error::build_refused(format!(
                "an image cannot hold {name}: names may not begin with {WHITEOUT}"
            )));
        }
        Ok(steps)
    }

    /// Nothing in it runs, and what the user chose is only in `CMD`, whose JSON a builder does not expand.
    fn dockerfile(&self, steps: &[Step]) -> String {
        let mut lines = vec![format!("FROM {}", self.base)];
        lines.extend(steps.iter().map(Step::instruction));
        lines.extend(self.built.as_ref().map(|built| format!("LABEL {VERSION_LABEL}={}", built.tag)));
        lines.push(format!("CMD {}\n", serde_json::json!(self.entry.arguments())));
        lines.join("\n")
    }
}

impl Step {
    pub fn instruction(&self) -> String {
        format!("COPY {} {ROOT}/", self.folder)
    }

    /// The layer, and the SHA-256 of its tar.
    pub fn layer(&self) -> Result<(Blob, String)> {
        let mut tarball = Tarball::new(self.modified);
        tarball.add(&format!("{}/", ROOT.trim_start_matches('/')), &self.files)?;
        tarball.finish()
    }
}
