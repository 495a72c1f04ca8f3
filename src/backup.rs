//! A backup is a data folder as a tar.gz, whichever stores its records came from. `docs/storage.md` has the format.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, SubsecRound, Utc};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::task::block_in_place;

use crate::engine::local::{self, Store};
use crate::records::{Moved, Records};
use crate::settings::{EngineKind, Settings};

const MANIFEST: &str = "backup.json";
const FORMAT: u32 = 1;
/// Of the folders in the data folder that a backup or a restore works in.
const WORK_PREFIX: &str = ".backup-in-progress-";

/// The first entry.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub engine: EngineKind,
    pub made_at: DateTime<Utc>,
}

/// Has every change that was acknowledged before it began. Returns the files that the object store had lost.
pub async fn write(settings: &Settings, output: impl Write) -> Result<Vec<String>> {
    let (data_dir, made_at) = (settings.data_dir()?, Utc::now().trunc_subsecs(0));
    Records::check_current(&settings.records, &data_dir).await?;
    let store = match settings.engine {
        EngineKind::Local => Some(Store::open_existing(&data_dir, settings.profiles()).await?),
        EngineKind::Fission => None,
    };
    let records = Records::open_existing(&settings.records, &data_dir, settings.profiles()).await?;
    let work = WorkFolder::new(&data_dir)?;
    let copy = async {
        let snapshot = match &store {
            Some(store) => store.copy_to(work.path(), records.snapshot()).await??,
            None => records.snapshot().await?,
        };
        let (paths, mut lost) = (snapshot.write_to(work.path()).await?, Vec::new());
        let mut tar = tar::Builder::new(GzEncoder::new(output, Compression::fast()));
        let manifest = serde_json::to_vec(&Manifest { format: FORMAT, engine: settings.engine, made_at })?;
        append(&mut tar, MANIFEST, manifest.len() as u64, &*manifest)?;
        block_in_place(|| append_folder(&mut tar, work.path(), ""))?;
        for path in paths {
            match records.file_of_snapshot(&path).await? {
                Some(blob) => block_in_place(|| append(&mut tar, &path, blob.size(), blob.reader()))?,
                None => lost.push(path),
            }
        }
        tar.into_inner()?.finish()?.flush()?;
        Ok(lost)
    };
    records.keeping_files(copy).await
}

/// Not the crate's own, which corrupts the archive if a file grows meanwhile, as that of a deploy under way may.
fn append_folder(tar: &mut tar::Builder<impl Write>, folder: &Path, prefix: &str) -> io::Result<()> {
    for name in names_in(folder)? {
        let (path, name) = (folder.join(&name), format!("{prefix}{name}"));
        if path.is_dir() {
            tar.append_dir(&name, &path)?;
            append_folder(tar, &path, &format!("{name}/"))?;
        } else {
            let size = path.metadata()?.len();
            append(tar, &name, size, File::open(path)?.take(size))?;
        }
    }
    Ok(())
}

fn append(tar: &mut tar::Builder<impl Write>, path: &str, size: u64, contents: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o600);
    header.set_mtime(Utc::now().timestamp() as u64);
    tar.append_data(&mut header, path, contents)
}

/// Into an empty data folder, and into PostgreSQL and S3 where the settings name them. All of the file is read first.
pub async fn restore(settings: &Settings, input: impl Read) -> Result<Manifest> {
    let data_dir = settings.data_dir()?;
    let _lock = local::lock_data_dir(&data_dir)?;
    let work = WorkFolder::new(&data_dir)?;
    let is_data = |name: &String| !["lock", "lost+found"].contains(&name.as_str()) && !name.starts_with(WORK_PREFIX);
    if let Some(name) = names_in(&data_dir)?.into_iter().find(is_data) {
        bail!("the data folder {} is not empty: it has {name}. Name another with --data-dir", data_dir.display());
    }
    let manifest = block_in_place(|| unpack(input, work.path())).context("cannot read the backup")?;
    ensure!(
        manifest.engine == settings.engine,
        "this is a backup of the {} engine; set --engine to that",
        manifest.engine
    );

    let restored = Records::open(&settings.records.in_data_folder(), work.path(), settings.profiles()).await?;
    restored.pause_after_restore().await?;
    restored.close().await;
    let target = Records::open(&settings.records, work.path(), settings.profiles()).await?;
    target.restore_from(work.path()).await?;
    target.close().await;

    // The engine's database comes last: without it, the others are not taken for a whole folder.
    let mut names = names_in(work.path())?;
    names.sort_by_key(|name| name == local::DATABASE_FILE);
    for name in names {
        fs::rename(work.path().join(&name), data_dir.join(&name))?;
    }
    rustix::fs::sync();
    Ok(manifest)
}

fn unpack(input: impl Read, folder: &Path) -> Result<Manifest> {
    let mut tar = tar::Archive::new(GzDecoder::new(input));
    let mut entries = tar.entries()?;
    let first = entries.next().and_then(Result::ok).filter(|entry| *entry.path_bytes() == *MANIFEST.as_bytes());
    let manifest: Manifest = serde_json::from_reader(first.context("it is not from `fission-console backup`")?)?;
    ensure!(manifest.format <= FORMAT, "it has the format {}; upgrade fission-console", manifest.format);
    for entry in entries {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        ensure!((kind.is_file() || kind.is_dir()) && entry.unpack_in(folder)?, "it has an entry that no backup has");
    }
    // The checksum comes last.
    io::copy(&mut tar.into_inner(), &mut io::sink()).context("it is damaged or cut short")?;
    Ok(manifest)
}

/// From the data folder to PostgreSQL and S3. The server must be stopped.
pub async fn migrate(settings: &Settings) -> Result<Moved> {
    ensure!(
        settings.records.is_elsewhere(),
        "name where the records go with --database-url, --object-store-url or both"
    );
    let data_dir = settings.data_dir()?;
    ensure!(data_dir.is_dir(), "no server has used {}; name its folder with --data-dir", data_dir.display());
    let _lock = local::lock_data_dir(&data_dir)?;
    Records::open(&settings.records, &data_dir, settings.profiles()).await?.migrate(&data_dir).await
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    folder.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
}

/// On the data folder's disk, so that files can be linked and moved. It is deleted when this is dropped.
struct WorkFolder {
    folder: TempDir,
    _lock: File,
}

impl WorkFolder {
    /// Also deletes those that a killed command has left, which nobody has locked.
    fn new(data_dir: &Path) -> Result<Self> {
        let unusable = || format!("cannot write in the data folder {}", data_dir.display());
        let names = names_in(data_dir).with_context(unusable)?.into_iter();
        for left in names.filter(|name| name.starts_with(WORK_PREFIX)).map(|name| data_dir.join(name)) {
            if is_abandoned(&left) {
                fs::remove_dir_all(left).with_context(unusable)?;
            }
        }
        let folder = tempfile::Builder::new().prefix(WORK_PREFIX).tempdir_in(data_dir).with_context(unusable)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn is_abandoned(folder: &Path) -> bool {
    folder.is_dir() && File::open(folder).is_ok_and(|folder| folder.try_lock().is_ok())
}
