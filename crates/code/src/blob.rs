//! Bytes that may be too many for memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use fission_console_model::error::{Error, Result};
use futures_util::{Stream, StreamExt, stream};
use sha2::{Digest, Sha256};

/// Up to this size a blob stays in memory; beyond it, in an unnamed temporary file.
const MEMORY_LIMIT: usize = 1 << 20;
const CHUNK: usize = 256 * 1024;

/// Immutable, and cheap to clone. Reading one that is not small blocks on the disk.
#[derive(Clone, Debug)]
pub enum Blob {
    Memory(Bytes),
    Disk { file: Arc<File>, len: u64 },
}

impl Blob {
    /// Collects a stream, failing with `TooLarge` as soon as `what` passes `limit`.
    pub async fn collect(chunks: impl Stream<Item = Result<Bytes>>, what: &str, limit: u64) -> Result<Self> {
        let mut chunks = std::pin::pin!(chunks);
        let (mut writer, mut len) = (BlobWriter::default(), 0);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk?;
            len += chunk.len() as u64;
            if len > limit {
                return Err(Error::too_large(what, limit));
            }
            writer.write_all(&chunk)?;
        }
        Ok(writer.finish()?)
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk { len, .. } => *len,
        }
    }

    /// A reader with a position of its own.
    pub fn reader(&self) -> BlobReader {
        BlobReader(io::BufReader::new(Reader { blob: self.clone(), position: 0 }))
    }

    pub fn stream(&self) -> impl Stream<Item = io::Result<Bytes>> + Send + use<> {
        let mut reader = self.reader();
        stream::iter(std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            let read = reader.by_ref().take(CHUNK as u64).read_to_end(&mut chunk);
            read.map(|count| (count > 0).then(|| chunk.into())).transpose()
        }))
    }

    /// All of it in memory, for one that is known to be small.
    pub fn to_bytes(&self) -> io::Result<Bytes> {
        if let Self::Memory(bytes) = self {
            return Ok(bytes.clone());
        }
        let mut bytes = Vec::new();
        self.reader().read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    /// In hex.
    pub fn sha256(&self) -> io::Result<String> {
        sha256(self.reader()).map(hex::encode)
    }
}

pub fn sha256(mut bytes: impl Read) -> io::Result<[u8; 32]> {
    let (mut digest, mut chunk) = (Sha256::new(), [0; 16 * 1024]);
    loop {
        match bytes.read(&mut chunk)? {
            0 => return Ok(digest.finalize().into()),
            count => digest.update(&chunk[..count]),
        }
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Memory(bytes.into())
    }
}

pub struct BlobReader(io::BufReader<Reader>);

impl Clone for BlobReader {
    fn clone(&self) -> Self {
        let Reader { blob, position } = self.0.get_ref();
        let position = position - self.0.buffer().len() as u64;
        Self(io::BufReader::new(Reader { blob: blob.clone(), position }))
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl io::BufRead for BlobReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.0.consume(count);
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.0.stream_position()
    }
}

struct Reader {
    blob: Blob,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.blob {
            Blob::Memory(bytes) => bytes.get(self.position as usize..).unwrap_or_default().read(buffer)?,
            Blob::Disk { file, .. } => file.read_at(buffer, self.position)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.blob.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

pub struct BlobWriter(tempfile::SpooledTempFile);

impl Default for BlobWriter {
    fn default() -> Self {
        Self(tempfile::spooled_tempfile(MEMORY_LIMIT))
    }
}

impl BlobWriter {
    pub fn finish(self) -> io::Result<Blob> {
        Ok(match self.0.into_inner() {
            tempfile::SpooledData::InMemory(cursor) => cursor.into_inner().into(),
            tempfile::SpooledData::OnDisk(file) => Blob::Disk { len: file.metadata()?.len(), file: Arc::new(file) },
        })
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Seek for BlobWriter {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
