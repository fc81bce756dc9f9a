//! Sorts more writes than fit into memory: sorted runs in temporary files, and their merge.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use super::write::AuditWrite;

const BUFFER_BYTES: usize = 16 << 10;
/// One is needed for each API server. Only gigabytes in no order at all need more than this.
const MAX_OPEN_RUNS: usize = 2_000;

#[derive(Clone, Copy)]
struct Run {
    first_micros: i64,
    start: u64,
    end: u64,
}

/// The file has no name, so nothing is left behind however the process ends.
pub struct RunFile {
    file: File,
    runs: Vec<Run>,
    pub writes: u64,
}

impl RunFile {
    pub fn create() -> io::Result<Self> {
        Ok(RunFile {
            file: tempfile::tempfile()?,
            runs: Vec::new(),
            writes: 0,
        })
    }

    pub fn add(&mut self, mut writes: Vec<AuditWrite>) -> io::Result<()> {
        writes.sort_by(|one, two| one.order().cmp(&two.order()));
        let Some(first) = writes.first() else {
            return Ok(());
        };
        let mut bytes = Vec::new();
        let mut encoded = Vec::new();
        for write in &writes {
            encoded.clear();
            postcard::to_io(write, &mut encoded).map_err(io::Error::other)?;
            bytes.extend((encoded.len() as u32).to_le_bytes());
            bytes.extend_from_slice(&encoded);
        }
        self.file.write_all(&bytes)?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(Run {
            first_micros: first.micros,
            start,
            end: start + bytes.len() as u64,
        });
        self.writes += writes.len() as u64;
        Ok(())
    }
}

/// What is left of one run. Runs share a file, so each read says where it is.
struct Rest<'a> {
    file: &'a File,
    run: Run,
}

impl Read for Rest<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.run.start))?;
        let length = self.file.take(self.run.end - self.run.start).read(buffer)?;
        self.run.start += length as u64;
        Ok(length)
    }
}

/// All writes in the order of their times. A run is opened only when its time has come.
pub struct Merge<'a> {
    /// The earliest comes last.
    waiting: Vec<Rest<'a>>,
    /// The next write of each open run, by its time and id.
    open: BTreeMap<(i64, String), (AuditWrite, BufReader<Rest<'a>>)>,
    /// Writes that more than one file has.
    pub repeated: u64,
}

impl<'a> Merge<'a> {
    pub fn of(files: &'a [RunFile]) -> Self {
        let mut waiting = Vec::new();
        for RunFile { file, runs, .. } in files {
            waiting.extend(runs.iter().map(|run| Rest { file, run: *run }));
        }
        waiting.sort_by_key(|rest| Reverse(rest.run.first_micros));
        Merge {
            waiting,
            open: BTreeMap::new(),
            repeated: 0,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<AuditWrite>> {
        while let Some(rest) = self.waiting.pop_if(|rest| {
            let earliest = self.open.first_key_value();
            earliest.is_none_or(|((micros, _), _)| rest.run.first_micros <= *micros)
        }) {
            if self.open.len() >= MAX_OPEN_RUNS {
                return Err(io::Error::other(
                    "its events are in no order; sort the export by time",
                ));
            }
            self.advance(BufReader::with_capacity(BUFFER_BYTES, rest), None)?;
        }
        let Some((_, (write, run))) = self.open.pop_first() else {
            return Ok(None);
        };
        self.advance(run, Some(&write))?;
        Ok(Some(write))
    }

    fn advance(
        &mut self,
        mut run: BufReader<Rest<'a>>,
        last: Option<&AuditWrite>,
    ) -> io::Result<()> {
        while !run.fill_buf()?.is_empty() {
            let mut length = [0; 4];
            run.read_exact(&mut length)?;
            let mut encoded = vec![0; u32::from_le_bytes(length) as usize];
            run.read_exact(&mut encoded)?;
            let write: AuditWrite = postcard::from_bytes(&encoded).map_err(io::Error::other)?;
            let key = (write.micros, write.id.clone());
            if let Some((other, _)) = self.open.get_mut(&key) {
                if write.content > other.content {
                    *other = write;
                }
                self.repeated += 1;
                continue;
            }
            if last.is_some_and(|last| last.order() == write.order()) {
                self.repeated += 1;
                continue;
            }
            self.open.insert(key, (write, run));
            break;
        }
        Ok(())
    }
}
