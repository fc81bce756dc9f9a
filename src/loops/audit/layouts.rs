//! Splits a file into entries, whether it has one to a line, is a JSON document, or is CSV.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufReader, Cursor, Read};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::chunks::{Chunks, LONGEST_LINE};
use super::exports::{LIST_KEYS, WRAPPER_KEYS};

const HEAD_BYTES: usize = 64 << 10;
/// An entry of a document must be read whole to find its end.
const LONGEST_ENTRY: usize = 3 * LONGEST_LINE;

enum Layout {
    Lines,
    Documents,
    /// With its separator. A spreadsheet may have saved it with another than the comma.
    Csv(u8),
}

impl Layout {
    fn of(head: &[u8]) -> Self {
        let head = String::from_utf8_lossy(head);
        let head = head.trim_start();
        let first_line = head.lines().next().unwrap_or("").trim_end();
        let is_array = (head.strip_prefix('['))
            .is_some_and(|rest| rest.trim_start().starts_with(['{', '[', ']']));
        let start = &head[..head.floor_char_boundary(200)];
        let is_list_on_one_line = !head.contains('\n')
            && head.starts_with('{')
            && LIST_KEYS
                .iter()
                .any(|key| start.contains(&format!("\"{key}\":")));
        let is_known_column = |cell: &str| {
            let name = cell.trim().trim_matches('"');
            name == "Verb" || WRAPPER_KEYS.contains(&name)
        };
        let separates = |byte: &u8| first_line.split(char::from(*byte)).any(is_known_column);
        if first_line == "{" || is_array || is_list_on_one_line {
            Layout::Documents
        } else if !first_line.contains('{')
            && let Some(separator) = b",;\t".iter().copied().find(separates)
        {
            Layout::Csv(separator)
        } else {
            Layout::Lines
        }
    }
}

/// After an error, `chunks` has all that came before it.
pub fn split(mut text: impl Read, chunks: &mut Chunks) -> io::Result<()> {
    let mut head = Vec::new();
    let head_was_read = text.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head);
    let layout = Layout::of(&head);
    let text = Cursor::new(head).chain(text);
    let outcome = match layout {
        Layout::Lines => chunks.add_lines(BufReader::with_capacity(HEAD_BYTES, text)),
        Layout::Documents => split_documents(text, chunks),
        Layout::Csv(separator) => split_csv(text, separator, chunks),
    };
    head_was_read.and(outcome)
}

/// Fails once too much has been read since the count was last reset.
struct Bounded<'a, R> {
    text: R,
    count: &'a Cell<usize>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.count.get() > LONGEST_ENTRY {
            let cause = format!("an entry is larger than {} MiB", LONGEST_ENTRY >> 20);
            return Err(io::Error::other(cause));
        }
        let length = self.text.read(buffer)?;
        self.count.set(self.count.get() + length);
        Ok(length)
    }
}

fn split_csv(text: impl Read, separator: u8, chunks: &mut Chunks) -> io::Result<()> {
    let count = &Cell::new(0);
    let mut rows = csv::ReaderBuilder::new()
        .delimiter(separator)
        .trim(csv::Trim::Headers)
        .flexible(true)
        .from_reader(Bounded { text, count });
    let header = rows.headers()?.clone();
    for row in rows.byte_records() {
        count.set(0);
        let row = row?;
        let cells = header.iter().zip(&row);
        let cells =
            cells.map(|(name, cell)| (name.to_owned(), String::from_utf8_lossy(cell).into()));
        chunks.add_entry(&serde_json::Value::Object(cells.collect()).to_string())?;
    }
    Ok(())
}

fn split_documents(text: impl Read, chunks: &mut Chunks) -> io::Result<()> {
    let count = &Cell::new(0);
    let mut documents =
        serde_json::Deserializer::from_reader(BufReader::new(Bounded { text, count }));
    let mut add = |entry: &str| {
        count.set(0);
        chunks.add_entry(entry)
    };
    while documents.end().is_err() {
        Entries(&mut add).deserialize(&mut documents)?;
    }
    Ok(())
}

/// Hands on each item of a list as it comes, or else the object as a whole.
struct Entries<'a>(&'a mut dyn FnMut(&str) -> io::Result<()>);

impl<'de> DeserializeSeed<'de> for Entries<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an audit event or a list of them")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            (self.0)(item.get()).map_err(de::Error::custom)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let mut is_list = false;
        let mut object = BTreeMap::new();
        while let Some(key) = fields.next_key::<String>()? {
            if LIST_KEYS.contains(&key.as_str()) {
                is_list = true;
                fields.next_value_seed(Entries(self.0))?;
            } else if is_list {
                fields.next_value::<de::IgnoredAny>()?;
            } else {
                object.insert(key, fields.next_value::<Box<RawValue>>()?);
            }
        }
        if is_list {
            return Ok(());
        }
        let entry = serde_json::to_string(&object).map_err(de::Error::custom)?;
        (self.0)(&entry).map_err(de::Error::custom)
    }
}
