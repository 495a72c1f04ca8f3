//! A checked set of files.

use std::collections::HashMap;
use std::fmt;
use std::io::Read;
use std::sync::Arc;

use encoding_rs::UTF_8;
use fission_console_model::Language;
use fission_console_model::error::{Code, Error, Result, quoted};
use sha2::{Digest, Sha256};

use crate::blob::{Blob, sha256};
use crate::code_page::CodePage;
use crate::error::{invalid_archive, invalid_entry};
use crate::limits::ArchiveLimits;
use crate::pack::Packer;
use crate::unzip::{Kind, Member, Zip};
use crate::{links, names};

/// The most that [`Bundle::read`] takes into memory.
const READ_LIMIT: u64 = 256 << 20;
/// Larger source files are stored without a look at their encoding.
const DECODE_LIMIT: u64 = 4 << 20;
/// How much of a file is searched at a time.
const SEARCH_CHUNK: u64 = 1 << 20;
/// How many links lead to a file that is read.
const MAX_HOPS: usize = 8;
/// What a file takes on a disk, at the least.
const BLOCK: u64 = 4096;

/// Files and links whose paths are safe to write, held as a zip. Immutable and cheap to clone; its methods block.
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
        let mut zip = Zip::open(upload, limits.entries)?;
        let (names, members) = zip.list(limits.entries, code_page)?;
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
            packer.add(name, Kind::File, contents.as_ref().len() as u64, contents.as_ref())?;
        }
        Self::open(packer.finish()?)
    }

    /// Takes a stored zip without repacking it. Its contents are checked as they are read.
    pub fn open(blob: Blob) -> Result<Self> {
        let zip = Zip::open(&blob, ArchiveLimits::STORED.entries)?;
        let (names, members) = zip.list(ArchiveLimits::STORED.entries, CodePage::default())?;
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

    pub fn is_link(&self, name: &str) -> bool {
        self.member(name).is_some_and(|member| member.kind == Kind::Link)
    }

    /// Unpacked. This and [`Self::read`] follow a link to a file; of any other link they give the target.
    pub fn size_of(&self, name: &str) -> Option<u64> {
        self.followed(name).map(|member| member.size)
    }

    /// The room that it takes on a disk once it is unpacked.
    pub fn disk_size(&self) -> u64 {
        let files: u64 = self.0.members.iter().map(|member| member.size.next_multiple_of(BLOCK).max(BLOCK)).sum();
        files + names::folders(self.names()).len() as u64 * BLOCK
    }

    /// In hex. Unlike the zip's own hash, it does not depend on the times in a zip that someone else wrote.
    pub fn digest(&self) -> Result<String> {
        let (mut digest, mut zip) = (Sha256::new(), self.0.zip.clone());
        for File { name, member, .. } in self.files() {
            digest.update(format!("{name}\0{} {}\0", member.kind as u8, member.size));
            digest.update(sha256(zip.raw(name, member)?)?);
        }
        Ok(hex::encode(digest.finalize()))
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let member = self.followed(name).ok_or_else(|| Error::not_found("file", name))?;
        if member.size > READ_LIMIT {
            return Err(Error::too_large(&format!("the file {}", quoted(name)), READ_LIMIT));
        }
        let mut contents = Vec::new();
        self.0.zip.clone().contents(name, member)?.read_to_end(&mut contents)?;
        Ok(contents)
    }

    /// The first file that has this text in it.
    pub fn file_containing(&self, text: &str) -> Result<Option<&str>> {
        let pattern = regex::bytes::Regex::new(&regex::escape(text)).map_err(Error::internal)?;
        let mut zip = self.0.zip.clone();
        for (name, member) in self.0.names.iter().zip(&self.0.members) {
            let (mut contents, mut window) = (zip.contents(name, *member)?, Vec::new());
            while contents.by_ref().take(SEARCH_CHUNK).read_to_end(&mut window)? > 0 {
                if pattern.is_match(&window) {
                    return Ok(Some(name));
                }
                window.drain(..window.len().saturating_sub(text.len()));
            }
        }
        Ok(None)
    }

    /// No more of a file than its first `count` bytes.
    pub fn read_start(&self, name: &str, count: u64) -> Result<Vec<u8>> {
        let member = self.followed(name).ok_or_else(|| Error::not_found("file", name))?;
        let mut start = Vec::new();
        self.0.zip.clone().contents(name, member)?.take(count).read_to_end(&mut start)?;
        Ok(start)
    }

    /// The same names, contents, executable bits and links, however they are packed.
    pub fn has_same_files(&self, other: &Self) -> Result<bool> {
        if self.names() != other.names() {
            return Ok(false);
        }
        for (own, theirs) in self.files().zip(other.files()) {
            if own.member.kind != theirs.member.kind || self.read(own.name)? != other.read(own.name)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Those of its files that `earlier` lacks, or has with other contents.
    pub fn changed_from(&self, earlier: &Self) -> Result<Self> {
        let (state, mut changed) = (|member: Member| (member.kind, member.size, member.crc32), Vec::new());
        let hash = |zip: &Zip, name, member| Result::<_>::Ok(sha256(zip.clone().contents(name, member)?)?);
        for file @ File { name, zip, member } in self.files() {
            match earlier.member(name).filter(|old| state(*old) == state(member)) {
                Some(old) if hash(&earlier.0.zip, name, old)? == hash(zip, name, member)? => {}
                _ => changed.push(file),
            }
        }
        Self::assemble(changed.into_iter())
    }

    /// With all its files in the folder `prefix`, which ends in `/`.
    pub fn with_prefix(&self, prefix: &str) -> Result<Self> {
        self.renamed(&self.names().iter().map(|name| (name.clone(), format!("{prefix}{name}"))).collect())
    }

    /// The files whose names `keep` accepts.
    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Result<Self> {
        if self.names().iter().all(|name| keep(name)) {
            return Ok(self.clone());
        }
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

    /// Each `folder/` that every name begins with, outermost first.
    pub(crate) fn root_prefixes(&self) -> impl Iterator<Item = &str> {
        let [first, last] = [self.names().first(), self.names().last()].map(|name| name.map_or("", String::as_str));
        first.match_indices('/').map(move |(end, _)| &first[..=end]).take_while(move |prefix| last.starts_with(prefix))
    }

    /// The files in the folder `prefix`, which is empty or ends in `/`, by their paths in it.
    pub fn without_prefix(&self, prefix: &str) -> Result<Self> {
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

    pub(crate) fn target_of(&self, link: &str) -> Result<String> {
        let member = self.member(link).ok_or_else(|| Error::not_found("file", link))?;
        read_target(&mut self.0.zip.clone(), link, member)
    }

    fn followed(&self, name: &str) -> Option<Member> {
        let mut path = name.to_owned();
        for _ in 0..MAX_HOPS {
            match self.member(&path) {
                Some(member) if member.kind != Kind::Link => return Some(member),
                Some(_) => {
                    path =
                        self.target_of(&path).ok().and_then(|target| links::resolve(&path, &target)).unwrap_or_default()
                }
                None => break,
            }
        }
        self.member(name)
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
            match member.kind {
                // Checked again, since it may lie nearer the top now.
                Kind::Link => {
                    packer.add_link(name, &links::normalize(name, &read_target(&mut zip.clone(), name, member)?)?)?
                }
                _ => packer.copy(name, zip.clone().raw(name, member)?)?,
            }
        }
        Self::open(packer.finish()?)
    }
}

/// Converts UTF-16 source to UTF-8. PowerShell's `>` saves UTF-16, which no interpreter reads.
fn repack(zip: &mut Zip, name: &str, member: Member, packer: &mut Packer) -> Result<()> {
    if member.kind == Kind::Link {
        return packer.add_link(name, &links::normalize(name, &read_target(zip, name, member)?)?);
    }
    let mut contents = zip.contents(name, member)?;
    if Language::of_file(&Language::lower_case_extension(name)).is_none() || member.size > DECODE_LIMIT {
        return packer.add(name, member.kind, member.size, contents);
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
    packer.add(name, member.kind, source.len() as u64, source)
}

fn read_target(zip: &mut Zip, name: &str, link: Member) -> Result<String> {
    let mut target = Vec::new();
    zip.contents(name, link)?.read_to_end(&mut target)?;
    String::from_utf8(target).map_err(|_| invalid_entry(name, "is a link whose target is not UTF-8"))
}

#[derive(Clone, Copy)]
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
