//! Reads the files, directories and standard input that the command line names.

use std::{
    collections::HashSet,
    fs, io,
    io::Read,
    path::{Path, PathBuf},
};

use larder_api::validate::Finding;
use walkdir::{DirEntry, WalkDir};

use crate::yaml::MAX_MIB;

pub const STDIN: &str = "-";
const MAX_BYTES: usize = MAX_MIB << 20;

pub struct InputFile {
    pub text: String,
    pub first_undecodable_line: Option<usize>,
    /// The file was found by searching a directory, and was not named on the command line.
    pub is_from_directory: bool,
}

/// Each file's name and content, read one at a time.
pub fn read_all(paths: &[PathBuf]) -> impl Iterator<Item = (String, Result<InputFile, Finding>)> {
    paths.iter().flat_map(|path| -> Box<dyn Iterator<Item = _>> {
        if path.as_os_str() == STDIN {
            Box::new([("<stdin>".into(), read(io::stdin(), false))].into_iter())
        } else if path.is_dir() {
            Box::new(walk(path))
        } else {
            Box::new([open(path, false)].into_iter())
        }
    })
}

fn walk(directory: &Path) -> impl Iterator<Item = (String, Result<InputFile, Finding>)> {
    // Symbolic links can reach the same file by several paths.
    let mut seen = HashSet::new();
    let is_new = move |entry: &DirEntry| {
        let is_wanted = entry.depth() == 0 || is_manifest(entry.path()) || entry.file_type().is_dir();
        let is_hidden = entry.depth() > 0 && is_hidden(entry.path());
        is_wanted && !is_hidden && entry.path().canonicalize().map_or(true, |place| seen.insert(place))
    };
    let entries = WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_new);
    entries.filter_map(move |entry| match entry {
        Ok(entry) => entry.file_type().is_file().then(|| open(entry.path(), true)),
        Err(error) => {
            // Ignore a loop of links, which has no I/O error, and a broken link whose name is not a manifest's.
            let (cause, path) = (error.io_error()?, error.path().unwrap_or(directory));
            let matters = !is_hidden(path) && (is_manifest(path) || path.is_dir());
            matters.then(|| (path.display().to_string(), Err(unreadable(cause))))
        }
    })
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["yaml", "yml", "json"].iter().any(|known| end.eq_ignore_ascii_case(known)))
}

fn open(path: &Path, is_from_directory: bool) -> (String, Result<InputFile, Finding>) {
    let file = fs::File::open(path).map_err(|error| unreadable(&error));
    (path.display().to_string(), file.and_then(|file| read(file, is_from_directory)))
}

fn unreadable(error: &io::Error) -> Finding {
    Finding::error("", format!("cannot be read: {error}"), "check the path and its permissions")
}

fn read(source: impl Read, is_from_directory: bool) -> Result<InputFile, Finding> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
    if bytes.len() > MAX_BYTES {
        return Err(Finding::error("", format!("is larger than {MAX_MIB} MiB"), "split it"));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let (text, valid_bytes) = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => (utf16(rest, u16::from_le_bytes), None),
        [0xfe, 0xff, rest @ ..] => (utf16(rest, u16::from_be_bytes), None),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            (String::from_utf8_lossy(rest).into_owned(), str::from_utf8(rest).err().map(|error| error.valid_up_to()))
        }
    };
    let first_undecodable_line = valid_bytes.map(|end| 1 + text[..end].matches('\n').count());
    Ok(InputFile { text, first_undecodable_line, is_from_directory })
}
