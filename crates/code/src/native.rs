//! Which C library the native files among a function's need.

use std::{fmt, str::FromStr};

use elf::{ElfBytes, abi, endian::AnyEndian};
use fission_console_model::error::Result;

use crate::bundle::Bundle;

/// A file is read whole. A package with a larger one also has smaller ones, built in the same way.
const MAX_SIZE: u64 = 32 << 20;
const MACHINE: u16 = if cfg!(target_arch = "aarch64") { abi::EM_AARCH64 } else { abi::EM_X86_64 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Libc {
    Musl,
    /// With its version after `2.`.
    Glibc(u32),
}

impl Libc {
    /// Whether a file that needs `needed` runs on this one.
    pub fn provides(self, needed: Self) -> bool {
        (self == Self::Musl) == (needed == Self::Musl) && self >= needed
    }

    /// `None` for a file that is no ELF, is static, or is for another processor.
    fn needed_by(file: &[u8]) -> Option<Self> {
        let elf = ElfBytes::<AnyEndian>::minimal_parse(file).ok().filter(|elf| elf.ehdr.e_machine == MACHINE)?;
        let (names, _) = elf.section_data(&elf.section_header_by_name(".dynstr").ok()??).ok()?;
        let need = |name: &str| match name.strip_prefix("GLIBC_2.") {
            Some(version) => version.split('.').next()?.parse().ok().map(Self::Glibc),
            None => (name == "libc.so" || name.starts_with("libc.musl-")).then_some(Self::Musl),
        };
        let needs: Vec<_> =
            names.split(|byte| *byte == 0).filter_map(|name| need(str::from_utf8(name).ok()?)).collect();
        // A musl build of libgcc has versions that are named after glibc's.
        needs.contains(&Self::Musl).then_some(Self::Musl).or(needs.into_iter().max())
    }
}

impl FromStr for Libc {
    type Err = ();

    /// As it is displayed.
    fn from_str(text: &str) -> Result<Self, ()> {
        match text.strip_prefix("glibc 2.") {
            Some(version) => version.parse().map(Self::Glibc).map_err(drop),
            None => (text == "musl").then_some(Self::Musl).ok_or(()),
        }
    }
}

impl fmt::Display for Libc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Musl => f.write_str("musl"),
            Self::Glibc(version) => write!(f, "glibc 2.{version}"),
        }
    }
}

impl Bundle {
    /// Its programs and shared libraries that need a C library.
    pub fn native_files(&self) -> Result<Vec<(String, Libc)>> {
        let mut found = Vec::new();
        for name in self.names().iter().filter(|name| !self.is_link(name) && self.size_of(name) <= Some(MAX_SIZE)) {
            if self.read_start(name, abi::ELFMAGIC.len() as u64)? == abi::ELFMAGIC {
                found.extend(Libc::needed_by(&self.read(name)?).map(|libc| (name.clone(), libc)));
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_provides_its_own_older_versions_only() {
        let [musl, old, new] = ["musl", "glibc 2.9", "glibc 2.36"].map(|text| text.parse::<Libc>().unwrap());
        let pairs = [(musl, musl), (new, old), (new, new), (old, new), (new, musl), (musl, old)];
        assert_eq!(pairs.map(|(has, needed)| has.provides(needed)), [true, true, true, false, false, false]);
    }

    #[test]
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn a_program_needs_its_c_library_and_a_text_that_names_one_does_not() {
        let files = [("sh", std::fs::read("/bin/sh").unwrap()), ("notes", b"\x7fELF GLIBC_2.99\0".into())];
        let found = Bundle::from_files(files).unwrap().native_files().unwrap();
        assert!(matches!(&found[..], [(name, Libc::Glibc(4..99))] if name == "sh"), "{found:?}");
    }
}
