//! Whether a version's files run on a runtime image, by what that image's labels say of it.

use oci_client::config::Architecture;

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

/// Some packages hold a build for each C library, and pick one as they load. So where there is any for this one, the
/// others do not count.
fn unmet_need(libc: Libc, mut files: Vec<(String, Libc)>) -> Option<(String, Libc)> {
    let is_same_kind = |(_, needed): &(String, Libc)| (*needed == Libc::Musl) == (libc == Libc::Musl);
    if files.iter().any(is_same_kind) {
        files.retain(is_same_kind);
    }
    files.into_iter().find(|(_, needed)| !libc.provides(*needed))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Libc::{Glibc, Musl};

    #[test]
    fn builds_for_another_c_library_count_only_where_there_is_none_for_this_one() {
        for (libc, needs, unmet) in [
            (Musl, &[Glibc(17)][..], Some(Glibc(17))),
            (Musl, &[Glibc(17), Musl], None),
            (Glibc(31), &[Musl], Some(Musl)),
            (Glibc(31), &[Musl, Glibc(17)], None),
            (Glibc(31), &[Musl, Glibc(17), Glibc(34)], Some(Glibc(34))),
        ] {
            let files = needs.iter().map(|need| (String::new(), *need)).collect();
            assert_eq!(unmet_need(libc, files).map(|(_, need)| need), unmet, "{libc} {needs:?}");
        }
    }
}
