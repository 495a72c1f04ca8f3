//! A checked set of files.

use std::collections::HashMap;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use encoding_rs::UTF_8;
use fission_console_model::Language;
use fission_console_model::error::{Code, Error, Result, quoted};

use crate::blob::Blob;
use crate::code_page::CodePage;
use crate::error::{invalid_archive, invalid_entry};
use crate::limits::ArchiveLimits;
use crate::names;
use crate::pack::Packer;
use crate::unzip::{Links, Member, Zip};

/// The most that [`Bundle::read`] takes into memory.
const READ_LIMIT: u64 = 256 << 20;
/// Larger source files are stored without a look at their encoding.
const DECODE_LIMIT: u64 = 4 << 20;

/// Files whose paths are safe to write, held as a zip. Immutable and cheap to clone; its methods block.
#[derive(Clone)]
pub struct Bundle(Arc<Inner>);

struct Inner {
    blob: Blob,
    zip: Zip,
    names: Vec<String>,
    /// In the order of `names`.
    members: Vec<Member>,
}

impl Bundle {
    /// Checks a user's zip and repacks it, so that nothing unchecked is passed on.
    pub fn from_upload(upload: &Blob, limits: &ArchiveLimits, code_page: CodePage) -> Result<Self> {
        limits.check_packed(upload)?;
        let mut zip = Zip::open(upload)?;
        let (names, members) = zip.list(Links::Refuse, limits.entries, code_page)?;
        if names.is_empty() {
            return Err(invalid_archive("the zip is empty: it holds no files"));
        }
        let mut packer = Packer::new(limits.unpacked);
        for (name, member) in names.iter().zip(members) {
            repack(&mut zip, name, member, &mut packer).map_err(|error| {
                // An upload is measured by what it holds, so one that understates its size is still too large.
                let too_large = error.code == Code::InvalidArchive && zip.inflates_past(member, packer.remaining());
                if too_large { ArchiveLimits::too_large_unpacked(limits.unpacked) } else { error }
            })?;
        }
        Self::open(packer.finish()?)
    }

    pub fn from_files(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Result<Self> {
        let mut normalized = Vec::new();
        for (name, contents) in files {
            normalized.extend(names::normalize(name.as_ref())?.map(|name| (name, contents)));
        }
        normalized.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let (names, contents): (Vec<_>, Vec<_>) = normalized.into_iter().unzip();
        names::check_tree(&names, ArchiveLimits::STORED.entries)?;
        let mut packer = Packer::new(ArchiveLimits::STORED.unpacked);
        for (name, contents) in names.iter().zip(&contents) {
            packer.add(name, false, contents.as_ref().len() as u64, contents.as_ref())?;
        }
        Self::open(packer.finish()?)
    }

    /// Takes a stored zip without repacking it. Its contents are checked as they are read.
    pub fn open(blob: Blob) -> Result<Self> {
        let zip = Zip::open(&blob)?;
        let (names, members) = zip.list(Links::Skip, ArchiveLimits::STORED.entries, CodePage::default())?;
        if members.iter().fold(0_u64, |sum, member| sum.saturating_add(member.size)) > ArchiveLimits::STORED.unpacked {
            return Err(ArchiveLimits::too_large_unpacked(ArchiveLimits::STORED.unpacked));
        }
        Ok(Self(Arc::new(Inner { blob, zip, names, members })))
    }

    /// The zip.
    pub fn blob(&self) -> &Blob {
        &self.0.blob
    }

    /// The paths of its files, sorted.
    pub fn names(&self) -> &[String] {
        &self.0.names
    }

    pub fn contains(&self, name: &str) -> bool {
        self.member(name).is_some()
    }

    /// Unpacked.
    pub fn size_of(&self, name: &str) -> Option<u64> {
        self.member(name).map(|member| member.size)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let member = self.member(name).ok_or_else(|| Error::not_found("file", name))?;
        if member.size > READ_LIMIT {
            return Err(Error::too_large(&format!("the file {}", quoted(name)), READ_LIMIT));
        }
        let mut contents = Vec::new();
        self.0.zip.clone().contents(name, member)?.read_to_end(&mut contents)?;
        Ok(contents)
    }

    /// No more of a file than its first `count` bytes.
    pub fn read_start(&self, name: &str, count: u64) -> Result<Vec<u8>> {
        let member = self.member(name).ok_or_else(|| Error::not_found("file", name))?;
        let mut start = Vec::new();
        self.0.zip.clone().contents(name, member)?.take(count).read_to_end(&mut start)?;
        Ok(start)
    }

    /// The same names, contents and executable bits, however they are packed.
    pub fn has_same_files(&self, other: &Self) -> Result<bool> {
        if self.names() != other.names() {
            return Ok(false);
        }
        for (own, theirs) in self.files().zip(other.files()) {
            if own.member.executable != theirs.member.executable || self.read(own.name)? != other.read(own.name)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The files whose names `keep` accepts.
    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Result<Self> {
        Self::assemble(self.files().filter(|file| keep(file.name)))
    }

    /// Its files, and those of `under` that do not conflict with them.
    pub fn merged(&self, under: &Self) -> Result<Self> {
        let folders = names::folders(self.names());
        let taken = |name: &str| {
            self.contains(name) || folders.contains(name) || names::parents(name).any(|folder| self.contains(folder))
        };
        Self::assemble(self.files().chain(under.files().filter(|file| !taken(file.name))))
    }

    /// With each file that is a key of `renames` under its value, which must be free.
    pub(crate) fn renamed(&self, renames: &HashMap<String, String>) -> Result<Self> {
        Self::assemble(
            self.files().map(|file| File { name: renames.get(file.name).map_or(file.name, String::as_str), ..file }),
        )
    }

    /// The single folder at the top, when every file is inside it.
    pub fn root_folder(&self) -> Option<&str> {
        self.root_prefixes().next().map(|prefix| prefix.trim_end_matches('/'))
    }

    /// With the root folder's contents at the top; unchanged when there is none.
    pub fn without_root_folder(&self) -> Result<Self> {
        self.without_prefix(self.root_prefixes().next().unwrap_or_default())
    }

    /// Each `folder/` that every name begins with, outermost first.
    pub(crate) fn root_prefixes(&self) -> impl Iterator<Item = &str> {
        let [first, last] = [self.names().first(), self.names().last()].map(|name| name.map_or("", String::as_str));
        first.match_indices('/').map(move |(end, _)| &first[..=end]).take_while(move |prefix| last.starts_with(prefix))
    }

    pub(crate) fn without_prefix(&self, prefix: &str) -> Result<Self> {
        if prefix.is_empty() {
            return Ok(self.clone());
        }
        Self::assemble(self.files().filter_map(|file| Some(File { name: file.name.strip_prefix(prefix)?, ..file })))
    }

    /// Visits each file's name, description and contents, in order.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&str, Member, &mut dyn Read) -> Result<()>) -> Result<()> {
        let mut zip = self.0.zip.clone();
        self.files().try_for_each(|File { name, member, .. }| visit(name, member, &mut zip.contents(name, member)?))
    }

    fn member(&self, name: &str) -> Option<Member> {
        self.0.names.binary_search_by(|other| other.as_str().cmp(name)).ok().map(|at| self.0.members[at])
    }

    fn files(&self) -> impl Iterator<Item = File<'_>> {
        let Inner { zip, names, members, .. } = &*self.0;
        names.iter().zip(members).map(move |(name, &member)| File { name, zip, member })
    }

    fn assemble<'a>(files: impl Iterator<Item = File<'a>>) -> Result<Self> {
        let mut files: Vec<_> = files.collect();
        files.sort_unstable_by_key(|file| file.name);
        let mut packer = Packer::new(ArchiveLimits::STORED.unpacked);
        for File { name, zip, member } in files {
            packer.copy(name, zip.clone().raw(name, member)?)?;
        }
        Self::open(packer.finish()?)
    }
}

/// Converts UTF-16 source to UTF-8. PowerShell's `>` saves UTF-16, which no interpreter reads.
fn repack(zip: &mut Zip, name: &str, member: Member, packer: &mut Packer) -> Result<()> {
    let mut contents = zip.contents(name, member)?;
    if Language::of_file(&Language::lower_case_extension(name)).is_none() || member.size > DECODE_LIMIT {
        return packer.add(name, member.executable, member.size, contents);
    }
    let mut bytes = Vec::new();
    contents.read_to_end(&mut bytes)?;
    let (text, encoding, malformed) = UTF_8.decode(&bytes);
    let source = match (encoding == UTF_8, malformed) {
        // Kept as it is: Python, Ruby and PHP also run source in other encodings.
        (true, _) => &bytes[..],
        (false, false) => text.as_bytes(),
        (false, true) => return Err(invalid_entry(name, "begins as UTF-16 text and is not: save it as UTF-8")),
    };
    packer.add(name, member.executable, source.len() as u64, source)
}

struct File<'a> {
    name: &'a str,
    zip: &'a Zip,
    member: Member,
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bundle").field(&self.names()).finish()
    }
}
