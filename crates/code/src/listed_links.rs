//! A bundle's links as a list in a file, where a zip may hold none.

use fission_console_model::LINKS_FILE;
use fission_console_model::error::Result;

use crate::bundle::Bundle;
use crate::error::invalid_archive;
use crate::limits::ArchiveLimits;
use crate::links::{from_build, normalize};
use crate::names;
use crate::pack::Packer;

/// A build's result, and the links in it that led outside and were left out.
#[derive(Debug)]
pub struct Packed {
    pub files: Bundle,
    pub dropped_links: Vec<String>,
}

impl Bundle {
    /// With its links as lines of [`LINKS_FILE`], since Fission unpacks no link.
    pub fn with_links_listed(&self) -> Result<Self> {
        let mut list = String::new();
        for name in self.names().iter().filter(|name| self.is_link(name)) {
            list += &format!("{name}\t{}\n", normalize(name, &self.target_of(name)?)?);
        }
        if list.is_empty() {
            return Ok(self.clone());
        }
        Self::from_files([(LINKS_FILE, list)])?.merged(&self.filtered(|name| !self.is_link(name))?)
    }

    /// The reverse, for a list that a build wrote. Its first line is the build's folder.
    pub fn with_listed_links(&self) -> Result<Packed> {
        let list = String::from_utf8(self.read(LINKS_FILE)?).map_err(|_| invalid_archive("a link is not UTF-8"))?;
        let mut lines = list.lines();
        let root = lines.next().unwrap_or_default();
        let (mut packer, mut dropped_links) = (Packer::new(ArchiveLimits::STORED.unpacked), Vec::new());
        for (name, target) in lines.filter_map(|line| line.split_once('\t')) {
            let Some(name) = names::normalize(name)? else { continue };
            match from_build(&name, target, root) {
                Some(target) => packer.add_link(&name, &target)?,
                None => dropped_links.push(name),
            }
        }
        let files = self.filtered(|name| name != LINKS_FILE)?.merged(&Self::open(packer.finish()?)?)?;
        Ok(Packed { files, dropped_links })
    }
}
