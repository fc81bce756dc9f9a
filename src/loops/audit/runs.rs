//! Sorts more requests than fit into memory: sorted runs in temporary files, and their merge.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use super::request::{AuditRequest, Place};

const BUFFER_BYTES: usize = 16 << 10;
/// One is needed for each API server. Only gigabytes in no order at all need more than this.
const MAX_OPEN_RUNS: usize = 2_000;

#[derive(Clone, Copy)]
struct Run {
    first: Place,
    start: u64,
    end: u64,
}

/// The file has no name, so nothing is left behind however the process ends.
pub struct RunFile {
    file: File,
    runs: Vec<Run>,
    pub requests: u64,
}

impl RunFile {
    pub fn create() -> io::Result<Self> {
        Ok(RunFile {
            file: tempfile::tempfile()?,
            runs: Vec::new(),
            requests: 0,
        })
    }

    pub fn add(&mut self, mut requests: Vec<AuditRequest>) -> io::Result<()> {
        requests.sort_by_key(AuditRequest::place);
        let Some(first) = requests.first() else {
            return Ok(());
        };
        let mut bytes = Vec::new();
        let mut encoded = Vec::new();
        for request in &requests {
            encoded.clear();
            postcard::to_io(request, &mut encoded).map_err(io::Error::other)?;
            bytes.extend((encoded.len() as u32).to_le_bytes());
            bytes.extend_from_slice(&encoded);
        }
        self.file.write_all(&bytes)?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(Run {
            first: first.place(),
            start,
            end: start + bytes.len() as u64,
        });
        self.requests += requests.len() as u64;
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

/// A run's next request, and the rest of it.
type OpenRun<'a> = (AuditRequest, BufReader<Rest<'a>>);

/// All requests in the order of their times. A run is opened only when its time has come.
pub struct Merge<'a> {
    /// The earliest comes last.
    waiting: Vec<Rest<'a>>,
    /// The next request of each open run, by its place and the run's number.
    open: BTreeMap<(Place, usize), Box<OpenRun<'a>>>,
    encoded: Vec<u8>,
}

impl<'a> Merge<'a> {
    pub fn of(files: &'a [RunFile]) -> Self {
        let mut waiting = Vec::new();
        for RunFile { file, runs, .. } in files {
            waiting.extend(runs.iter().map(|run| Rest { file, run: *run }));
        }
        waiting.sort_by_key(|rest| Reverse(rest.run.first));
        Merge {
            waiting,
            open: BTreeMap::new(),
            encoded: Vec::new(),
        }
    }

    pub fn next(&mut self) -> io::Result<Option<AuditRequest>> {
        while let Some(rest) = self.waiting.pop_if(|rest| {
            let earliest = self.open.first_key_value();
            earliest.is_none_or(|((place, _), _)| rest.run.first <= *place)
        }) {
            if self.open.len() >= MAX_OPEN_RUNS {
                return Err(io::Error::other(
                    "its events are in no order; sort the export by time",
                ));
            }
            let mut run = BufReader::with_capacity(BUFFER_BYTES, rest);
            if let Some(first) = self.read_from(&mut run)? {
                self.open
                    .insert((first.place(), self.waiting.len()), Box::new((first, run)));
            }
        }
        let Some(((_, number), mut open)) = self.open.pop_first() else {
            return Ok(None);
        };
        let Some(following) = self.read_from(&mut open.1)? else {
            return Ok(Some(open.0));
        };
        let request = std::mem::replace(&mut open.0, following);
        self.open.insert((open.0.place(), number), open);
        Ok(Some(request))
    }

    fn read_from(&mut self, run: &mut BufReader<Rest>) -> io::Result<Option<AuditRequest>> {
        if run.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut length = [0; 4];
        run.read_exact(&mut length)?;
        self.encoded.resize(u32::from_le_bytes(length) as usize, 0);
        run.read_exact(&mut self.encoded)?;
        postcard::from_bytes(&self.encoded)
            .map(Some)
            .map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::loops::audit::request::{Target, Verb};

    /// Each request is given by its place.
    fn merged(runs: &[&[Place]]) -> Vec<Place> {
        let mut file = RunFile::create().unwrap();
        for run in runs {
            let requests = run.iter().map(|&(micros, duration_micros)| {
                let time = Timestamp::from_microsecond(micros).unwrap();
                AuditRequest {
                    duration_micros,
                    ..AuditRequest::new(time, "", Verb::Patch, Target::default(), String::new())
                }
            });
            file.add(requests.collect()).unwrap();
        }
        let files = [file];
        let mut merge = Merge::of(&files);
        let requests = std::iter::from_fn(|| merge.next().unwrap());
        requests.map(|request| request.place()).collect()
    }

    #[test]
    fn requests_of_one_moment_have_one_order_however_they_are_spread() {
        let all = [(1, 9), (2, 3), (2, 5), (3, 1)];
        let [early, quick, slow, late] = all;
        assert_eq!(merged(&[&[late, slow, quick, early]]), all);
        assert_eq!(merged(&[&[early, slow], &[quick, late]]), all);
        assert_eq!(merged(&[&[early, quick], &[slow, late]]), all);
    }
}
