//! The files that a command line names, opened as text.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub struct Input {
    /// `None` for standard input.
    path: Option<PathBuf>,
    pub bytes: Option<u64>,
    /// It was only found in a folder, which may hold other files too.
    pub is_in_folder: bool,
}

impl Input {
    pub fn list(paths: &[PathBuf]) -> anyhow::Result<Vec<Input>> {
        let mut inputs = Vec::new();
        for path in paths {
            if path == Path::new("-") {
                inputs.push(Input {
                    path: None,
                    bytes: None,
                    is_in_folder: false,
                });
                continue;
            }
            let cannot_read = || format!("cannot read {}", path.display());
            std::fs::metadata(path).with_context(cannot_read)?;
            for entry in walkdir::WalkDir::new(path)
                .follow_links(true)
                .sort_by_file_name()
            {
                let entry = match entry {
                    // Reading it fails too, and that is reported.
                    Err(error) if error.depth() > 0 => {
                        inputs.push(Input {
                            path: Some(error.path().unwrap_or(path).to_owned()),
                            bytes: Some(0),
                            is_in_folder: true,
                        });
                        continue;
                    }
                    entry => entry.with_context(cannot_read)?,
                };
                let metadata = entry.metadata().with_context(cannot_read)?;
                let is_in_folder = entry.depth() > 0;
                // A pipe has no size, as with `<(zstdcat audit.log.zst)`.
                if metadata.is_file() || (!metadata.is_dir() && !is_in_folder) {
                    inputs.push(Input {
                        path: Some(entry.into_path()),
                        bytes: metadata.is_file().then_some(metadata.len()),
                        is_in_folder,
                    });
                }
            }
        }
        Ok(inputs)
    }

    pub fn name(&self) -> String {
        match &self.path {
            Some(path) => path.display().to_string(),
            None => "standard input".to_owned(),
        }
    }

    pub fn open(&self, progress: &ProgressBar) -> io::Result<impl Read + use<>> {
        let raw: Box<dyn Read> = match &self.path {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin()),
        };
        let mut raw = progress.wrap_read(raw);
        let mut start = Vec::new();
        raw.by_ref().take(2).read_to_end(&mut start)?;
        let is_gzip = start == GZIP_MAGIC;
        let raw = Cursor::new(start).chain(raw);
        let bytes: Box<dyn Read> = if is_gzip {
            Box::new(MultiGzDecoder::new(raw))
        } else {
            Box::new(raw)
        };
        Ok(DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes))
    }
}
