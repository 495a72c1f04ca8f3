//! Bundles to and from tar.gz, the form in which uploads are kept in object storage.

use std::io::{self, BufWriter};

use fission_console_model::error::Result;
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};

use crate::blob::{Blob, BlobWriter};
use crate::bundle::Bundle;
use crate::limits::ArchiveLimits;
use crate::names;
use crate::pack::Packer;
use crate::unzip::Kind;

impl Bundle {
    pub fn to_tar_gz(&self) -> Result<Blob> {
        let mut tar = tar::Builder::new(BufWriter::new(GzEncoder::new(BlobWriter::default(), Compression::new(3))));
        self.for_each(|name, member, contents| {
            let mut header = tar::Header::new_gnu();
            header.set_mode(member.kind.permissions());
            header.set_uid(0);
            header.set_gid(0);
            if member.kind == Kind::Link {
                header.set_entry_type(tar::EntryType::Symlink);
                header.set_size(0);
                return Ok(tar.append_link(&mut header, name, io::read_to_string(contents)?)?);
            }
            header.set_entry_type(tar::EntryType::Regular);
            header.set_size(member.size);
            Ok(tar.append_data(&mut header, name, contents)?)
        })?;
        let gzip = tar.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(gzip.finish()?.finish()?)
    }

    /// Reads what [`Self::to_tar_gz`] wrote.
    pub fn from_tar_gz(blob: &Blob) -> Result<Self> {
        let mut tar = tar::Archive::new(GzDecoder::new(blob.reader()));
        let mut packer = Packer::new(ArchiveLimits::STORED.unpacked);
        for entry in tar.entries()? {
            let entry = entry?;
            let Some(name) = names::normalize(&String::from_utf8_lossy(&entry.path_bytes()))? else { continue };
            match entry.header().entry_type() {
                tar::EntryType::Regular => {
                    packer.add(&name, Kind::of_file(entry.header().mode()?), entry.size(), entry)?
                }
                tar::EntryType::Symlink => {
                    packer.add_link(&name, &String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()))?;
                }
                _ => {}
            }
        }
        // The checksum comes last, after where tar stops reading.
        io::copy(&mut tar.into_inner(), &mut io::sink())?;
        Self::open(packer.finish()?)
    }
}
