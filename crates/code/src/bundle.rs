//! A checked set of files.

use std::collections::HashMap;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use super::pack::Packer;
use super::unzip::{Links, Member, Zip};
use super::{Blob, CodePage, bad_archive, bad_entry, names};
use fission_console_model::Language;
use fission_console_model::error::{Code, Error, Result, quoted};

/// The most that [`Bundle::read`] takes into memory.
const READ_LIMIT: u64 = 256 << 20;

/// How large a set of files may be. Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct ArchiveLimits {
    pub packed: u64,
    pub unpacked: u64,
    pub entries: usize,
}

impl ArchiveLimits {
    /// For what is already stored: far above any upload, since it may hold installed dependencies.
    pub(super) const STORED: Self = Self { packed: 2 << 30, unpacked: 2 << 30, entries: 200_000 };

    pub(super) fn check_packed(&self, blob: &Blob) -> Result<()> {
        if blob.size() > self.packed { Err(Error::too_large("the archive", self.packed)) } else { Ok(()) }
    }

    pub(super) fn too_large_unpacked(limit: u64) -> Error {
        Error::too_large("the archive, unpacked,", limit)
    }

    pub(super) fn too_many(limit: usize) -> Error {
        Error::new(Code::TooLarge, format!("the archive is over the limit of {limit} entries"))
    }
}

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
            return Err(bad_archive("the zip is empty: it holds no files"));
        }
        let mut packer = Packer::new(limits.unpacked);
        for (name, member) in names.iter().zip(members) {
            repack(&mut zip, name, member, &mut packer).map_err(|error| {
                // An upload is measured by what it holds, so one that understates its size is still too large.
                let too_large = error.code == Code::InvalidArchive && zip.inflates_past(member, packer.room());
                if too_large { ArchiveLimits::too_large_unpacked(limits.unpacked) } else { error }
            })?;
        }
        packer.finish()
    }

    pub fn from_files(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Result<Self> {
        let mut tidy = Vec::new();
        for (name, contents) in files {
            tidy.extend(names::tidy(name.as_ref())?.map(|name| (name, contents)));
        }
        tidy.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let (names, contents): (Vec<_>, Vec<_>) = tidy.into_iter().unzip();
        names::check_tree(&names, ArchiveLimits::STORED.entries)?;
        let mut packer = Packer::new(ArchiveLimits::STORED.unpacked);
        for (name, contents) in names.iter().zip(&contents) {
            packer.add(name, false, contents.as_ref().len() as u64, contents.as_ref())?;
        }
        packer.finish()
    }

    /// Takes a stored zip as it is, whoever made it. Its contents are checked as they are read.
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

    /// The same names, contents and permissions to run, however they are packed.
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

    /// Its files, and those of `under` that are not in their way.
    pub fn merged(&self, under: &Self) -> Result<Self> {
        let folders = names::folders(self.names());
        let taken = |name: &str| {
            self.contains(name) || folders.contains(name) || names::parents(name).any(|folder| self.contains(folder))
        };
        Self::assemble(self.files().chain(under.files().filter(|file| !taken(file.name))))
    }

    /// With each file that is a key of `renames` under its value, which must be free.
    pub(super) fn renamed(&self, renames: &HashMap<String, String>) -> Result<Self> {
        Self::assemble(
            self.files().map(|file| File { name: renames.get(file.name).map_or(file.name, String::as_str), ..file }),
        )
    }

    /// The top folder, when every file is inside it.
    pub fn lone_folder(&self) -> Option<&str> {
        self.lone_prefixes().next().map(|prefix| prefix.trim_end_matches('/'))
    }

    /// With the lone folder's contents at the top; unchanged when there is none.
    pub fn without_lone_folder(&self) -> Result<Self> {
        self.without_prefix(self.lone_prefixes().next().unwrap_or_default())
    }

    /// Each `folder/` that every name begins with, outermost first.
    pub(super) fn lone_prefixes(&self) -> impl Iterator<Item = &str> {
        let [first, last] = [self.names().first(), self.names().last()].map(|name| name.map_or("", String::as_str));
        first.match_indices('/').map(move |(end, _)| &first[..=end]).take_while(move |prefix| last.starts_with(prefix))
    }

    pub(super) fn without_prefix(&self, prefix: &str) -> Result<Self> {
        if prefix.is_empty() {
            return Ok(self.clone());
        }
        Self::assemble(self.files().filter_map(|file| Some(File { name: file.name.strip_prefix(prefix)?, ..file })))
    }

    /// Hands over each file's name, description and contents, in order.
    pub(super) fn for_each(&self, mut visit: impl FnMut(&str, Member, &mut dyn Read) -> Result<()>) -> Result<()> {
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
        packer.finish()
    }
}

fn repack(zip: &mut Zip, name: &str, member: Member, packer: &mut Packer) -> Result<()> {
    match source_from_utf16(zip, name, member)? {
        Some(text) => packer.add(name, member.executable, text.len() as u64, text.as_bytes()),
        None => packer.add(name, member.executable, member.size, zip.contents(name, member)?),
    }
}

/// Windows PowerShell's `>` saves UTF-16, which no interpreter reads, and which PHP would serve as a page.
fn source_from_utf16(zip: &mut Zip, name: &str, member: Member) -> Result<Option<String>> {
    const LARGEST: u64 = 4 << 20;
    if Language::of_file(&Language::lower_case_ending(name)).is_none() || member.size > LARGEST {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    zip.contents(name, member)?.take(2).read_to_end(&mut bytes)?;
    let Some((encoding, _)) = encoding_rs::Encoding::for_bom(&bytes) else { return Ok(None) };
    bytes.clear();
    zip.contents(name, member)?.read_to_end(&mut bytes)?;
    let (text, damaged) = encoding.decode_with_bom_removal(&bytes);
    if damaged {
        return Err(bad_entry(name, "begins as UTF-16 text and is not: save it as UTF-8"));
    }
    Ok(Some(text.into_owned()))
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
