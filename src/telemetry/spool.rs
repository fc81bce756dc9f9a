//! Hands log lines to a thread that writes them, so that a full disk or a stalled log collector holds
//! up no review, and a storm of actions costs few system calls.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Lines past this are dropped, and counted.
const QUEUED_BYTES: usize = 1 << 20;
/// After a write, lines gather for this long.
const LINGER: Duration = Duration::from_millis(5);
const LONGEST_FLUSH: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    dropped: u64,
    is_writing: bool,
}

#[derive(Default)]
pub struct Spool {
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl Spool {
    /// `report` is told how many lines were dropped, once there is room again.
    pub fn start(
        mut output: impl Write + Send + 'static,
        report: impl Fn(u64) + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let spool = Arc::new(Spool::default());
        let shared = spool.clone();
        std::thread::Builder::new().name("logs".to_owned()).spawn(move || {
            let mut lines = Vec::new();
            loop {
                let dropped = shared.take(&mut lines);
                if dropped > 0 {
                    report(dropped);
                }
                let _ = output.write_all(&lines);
                std::thread::sleep(LINGER);
            }
        })?;
        Ok(spool)
    }

    /// Waits for lines, and swaps them for the ones that have been written.
    fn take(&self, lines: &mut Vec<u8>) -> u64 {
        let mut queue = self.queue.lock();
        queue.is_writing = false;
        self.changed.notify_all();
        self.changed.wait_while(&mut queue, |queue| queue.lines.is_empty());
        lines.clear();
        std::mem::swap(lines, &mut queue.lines);
        queue.is_writing = true;
        std::mem::take(&mut queue.dropped)
    }

    /// Waits until every line is written, but not for ever.
    pub fn flush(&self) {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.lines.is_empty();
        self.changed.wait_while_for(&mut self.queue.lock(), is_busy, LONGEST_FLUSH);
    }
}

/// Each call must be whole lines.
impl Write for &Spool {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = self.queue.lock();
        if queue.lines.len() + line.len() > QUEUED_BYTES {
            queue.dropped += 1;
        } else {
            queue.lines.extend_from_slice(line);
            self.changed.notify_all();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_reader_that_stalls_blocks_nobody_and_every_line_is_written_whole_or_counted() {
        let ((reader, writer), (report, reports)) = (io::pipe().unwrap(), std::sync::mpsc::channel());
        let spool = Spool::start(writer, move |dropped| report.send(dropped).unwrap()).unwrap();
        let (line, count) = ("x".repeat(999) + "\n", 5_000);
        (0..count).for_each(|_| (&*spool).write_all(line.as_bytes()).unwrap());

        let (mut lines, mut written, mut dropped) = (BufReader::new(reader).lines(), 0, 0);
        while written + dropped < count {
            assert_eq!(lines.next().unwrap().unwrap().len(), 999);
            (written, dropped) = (written + 1, dropped + reports.try_iter().sum::<u64>());
        }
        assert!(written + dropped == count && written * 1000 <= 3 * QUEUED_BYTES as u64);
    }
}
