//! Notices that files have changed by reading them. Kubernetes updates a mounted file by swapping a
//! symlink above it, which a watch on the file itself would miss.

use std::fmt;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Context;

use super::digest;

const MAX_BYTES: u64 = 8 << 20;

pub struct Changes {
    files: Vec<PathBuf>,
    /// What was last handed out.
    known: Option<u64>,
    /// What the last poll saw.
    seen: Option<u64>,
}

impl Changes {
    pub fn of(files: Vec<PathBuf>) -> Self {
        Changes { files, known: None, seen: None }
    }

    /// The files' contents, the first time and after each change. A change must be seen twice, so
    /// that a file which is half written, or a pair which is half replaced, is not taken.
    pub fn poll(&mut self) -> Option<anyhow::Result<Vec<Vec<u8>>>> {
        let read = |file: &PathBuf| {
            let mut bytes = Vec::new();
            let length = std::fs::File::open(file).and_then(|input| input.take(MAX_BYTES + 1).read_to_end(&mut bytes));
            let length = length.with_context(|| file.display().to_string())?;
            anyhow::ensure!(length as u64 <= MAX_BYTES, "{}: larger than the limit of 8 MiB", file.display());
            Ok(bytes)
        };
        let contents: anyhow::Result<Vec<_>> = self.files.iter().map(read).collect();
        let now = Some(digest(contents.as_ref().ok()));
        let is_settled = std::mem::replace(&mut self.seen, now) == now || self.known.is_none();
        (!self.files.is_empty() && is_settled && std::mem::replace(&mut self.known, now) != now).then_some(contents)
    }
}

impl fmt::Display for Changes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&super::text::list(self.files.iter().map(|file| file.display()), 3))
    }
}
