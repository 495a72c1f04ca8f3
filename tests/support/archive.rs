//! Zips, and the forms that carry them.

use std::io::{Cursor, Write};

use reqwest::multipart::{Form, Part};
use zip::{ZipWriter, write::SimpleFileOptions};

/// A deflated zip of `(path, content)` pairs.
pub fn zip(files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, content) in files {
        writer.start_file(path, SimpleFileOptions::default()).unwrap();
        writer.write_all(content.as_ref()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// Text fields, then `archive` as the file `code.zip` in the field `file_field`.
pub fn form(fields: &[(&str, &str)], file_field: &str, archive: impl Into<Vec<u8>>) -> Form {
    let texts = fields.iter().fold(Form::new(), |form, (name, value)| form.text(name.to_string(), value.to_string()));
    texts.part(file_field.to_owned(), Part::bytes(archive.into()).file_name("code.zip"))
}

/// A zip of this many empty files.
pub fn empty_entries(count: usize) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    (0..count).for_each(|number| writer.start_file(format!("{number:x}"), options).unwrap());
    writer.finish().unwrap().into_inner()
}
