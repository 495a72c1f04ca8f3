//! Whether a version's files run on a runtime image, by what that image's labels say of it.

use std::{collections::HashSet, sync::LazyLock};

use oci_client::config::Architecture;
use regex::Regex;

use super::{Image, Recipe};
use crate::code::{Bundle, Libc};
use crate::error::{Error, Result, quoted};
use crate::model::Language;

const LANGUAGE: &str = "fission-console.language";
/// The interpreter's version.
const INTERPRETER: &str = "fission-console.interpreter";
/// `musl`, or such as `glibc 2.36`.
const LIBC: &str = "fission-console.libc";

impl Image {
    /// `built_for` is the interpreter's version, if the dependencies run on no other. Blocks.
    pub fn check_runs(&self, language: Language, built_for: Option<&str>, recipe: &Recipe) -> Result<()> {
        let refuse = |why: String| Err(Error::build_refused(format!("the runtime image {} {why}", recipe.base)));
        let label = |name| self.config["config"]["Labels"][name].as_str().unwrap_or_default();
        let (Ok(libc), true) = (label(LIBC).parse::<Libc>(), label(LANGUAGE) == language.as_str()) else {
            return refuse(format!("is not one for {language}: it needs the labels {LANGUAGE} and {LIBC}"));
        };
        let (its, ours) = (self.config["architecture"].as_str().unwrap_or_default(), Architecture::default());
        if its != ours.to_string() {
            return refuse(format!("is for {its}, and this server builds for {ours}"));
        }
        let its = language.abi(label(INTERPRETER));
        if let Some(built_for) = built_for.filter(|built_for| *built_for != its) {
            return refuse(format!("has {language} {}, and the dependencies are built for {built_for}", quoted(its)));
        }
        // A user's own files may be for any machine, as they may in a Package.
        let Some(built) = &recipe.built else { return Ok(()) };
        let generated = built.code.filtered(|name| !recipe.source.contains(name))?;
        let native: Vec<_> =
            built.dependencies.iter().chain([&generated]).map(Bundle::native_files).collect::<Result<_>>()?;
        match unmet_need(libc, native.concat()) {
            Some((file, needed)) => refuse(format!("has {libc}, and {} needs {needed}", quoted(&file))),
            None => Ok(()),
        }
    }
}

/// Some packages hold a build for each C library, and pick one as they load. Those builds differ in name by that alone.
fn unmet_need(libc: Libc, files: Vec<(String, Libc)>) -> Option<(String, Libc)> {
    static KIND: LazyLock<Regex> = LazyLock::new(|| Regex::new("gnu|glibc|musl|[-_.]").expect("it is fixed"));
    let without_kind = |file: &str| KIND.replace_all(file, "").into_owned();
    let (met, unmet): (Vec<_>, Vec<_>) = files.into_iter().partition(|(_, needed)| libc.provides(*needed));
    let met: HashSet<_> = met.iter().map(|(file, _)| without_kind(file)).collect();
    // Android's C library has the name that musl's may have.
    unmet.into_iter().find(|(file, _)| !met.contains(&without_kind(file)) && !file.contains("android"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Libc::{Glibc, Musl};

    #[test]
    fn a_build_for_another_c_library_counts_unless_there_is_also_one_for_this_one() {
        let (gnu, musl) = (("a-linux-x64-gnu/a.gnu.node", Glibc(17)), ("a-linuxmusl-x64/a.node", Musl));
        let other = ("b/b.node", Glibc(34));
        for (libc, files, unmet) in [
            (Musl, &[gnu][..], Some(gnu.0)),
            (Musl, &[gnu, musl], None),
            (Musl, &[gnu, musl, other], Some(other.0)),
            (Glibc(31), &[musl], Some(musl.0)),
            (Glibc(31), &[musl, gnu], None),
            (Glibc(31), &[musl, gnu, other], Some(other.0)),
        ] {
            let named = files.iter().map(|(name, need)| (name.to_string(), *need)).collect();
            assert_eq!(unmet_need(libc, named).map(|(name, _)| name).as_deref(), unmet, "{libc} {files:?}");
        }
    }
}
