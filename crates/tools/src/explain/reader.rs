//! Turns a stream of any size into entries, in bounded memory. Each line's content decides its format.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;
use serde::Deserialize;

use super::boot::Boot;
use super::entry::{LogEntry, LogSource};
use super::scan::Scan;
use super::time::Time;
use prejoin_core::file::FileError;
use prejoin_core::source::GZIP_MAGIC;

/// The rest of a longer line is skipped. EC2 gives the console's last 64 KB as one line of JSON.
const LONGEST_RECORD: usize = 512 * 1024;
const BUFFER_SIZE: usize = 64 * 1024;

pub struct Log {
    scan: Scan,
    line_number: usize,
    /// The lines so far of a JSON object that is spread over several.
    open_object: String,
    boot_id: String,
}

/// An entry of `journalctl --output=json`, or the answer of `aws ec2 get-console-output`.
#[derive(Deserialize)]
struct JsonRecord<'a> {
    #[serde(rename = "MESSAGE")]
    message: Option<JournalMessage>,
    #[serde(rename = "SYSLOG_IDENTIFIER")]
    identifier: Option<&'a str>,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    microseconds: Option<&'a str>,
    #[serde(rename = "_BOOT_ID")]
    boot_id: Option<&'a str>,
    #[serde(rename = "PRIORITY")]
    priority: Option<&'a str>,
    #[serde(rename = "Output")]
    console: Option<String>,
}

/// The journal gives a message with control characters as an array of bytes.
#[derive(Deserialize)]
#[serde(untagged)]
enum JournalMessage {
    Text(String),
    Bytes(Vec<u8>),
}

impl Log {
    pub fn new(name: &str) -> Self {
        Self {
            scan: Scan::new(name),
            line_number: 0,
            open_object: String::new(),
            boot_id: String::new(),
        }
    }

    pub fn read_file(&mut self, path: &Path) -> Result<(), FileError> {
        File::open(path)
            .and_then(|file| self.read(file))
            .map_err(FileError::of("read", path))
    }

    /// Takes gzip off, and reads UTF-8 unless a byte-order mark says otherwise. What was read before an error still counts.
    pub fn read(&mut self, input: impl Read) -> io::Result<()> {
        let mut input =
            BufReader::with_capacity(BUFFER_SIZE, DecodeReaderBytes::new(decompressed(input)?));
        let mut line = Vec::new();
        while input
            .by_ref()
            .take(LONGEST_RECORD as u64)
            .read_until(b'\n', &mut line)?
            > 0
        {
            if !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            let (text, _) = UTF_8.decode_without_bom_handling(&line);
            self.take_line(&text);
            line.clear();
        }
        Ok(())
    }

    pub fn take_line(&mut self, line: &str) {
        self.line_number += 1;
        let line = line.trim_end();
        if !self.open_object.is_empty() && line.starts_with(['\t', ' ', '}']) {
            self.continue_object(line);
        } else if line == "{" {
            line.clone_into(&mut self.open_object);
        } else {
            self.open_object.clear();
            if line.starts_with('{') && self.take_record(line) {
                return;
            }
            // The EC2 API itself gives the console as base64.
            if self.line_number == 1
                && let Some(console) = from_base64(line)
            {
                self.take_console(&console);
            } else {
                self.take_text(line);
            }
        }
    }

    pub fn finish(self) -> Boot {
        self.scan.finish()
    }

    fn continue_object(&mut self, line: &str) {
        if self.open_object.len() < LONGEST_RECORD {
            self.open_object += line;
        }
        if line == "}" {
            let object = std::mem::take(&mut self.open_object);
            self.take_record(&object);
        }
    }

    /// False for other JSON, such as nodeadm's own.
    fn take_record(&mut self, json: &str) -> bool {
        let Ok(record) = serde_json::from_str::<JsonRecord<'_>>(json) else {
            return false;
        };
        let message = match (record.message, record.console) {
            (Some(JournalMessage::Text(text)), _) => text,
            (Some(JournalMessage::Bytes(bytes)), _) => String::from_utf8_lossy(&bytes).into_owned(),
            (None, Some(console)) => {
                self.take_console(&from_base64(&console).unwrap_or(console));
                return true;
            }
            (None, None) => return false,
        };
        if let Some(boot_id) = record.boot_id.filter(|id| *id != self.boot_id) {
            boot_id.clone_into(&mut self.boot_id);
            self.scan.reboot();
        }
        // prejoin logs a hook's output at the level `debug`.
        if record.priority == Some("7") {
            return true;
        }
        let time = record
            .microseconds
            .and_then(|time| time.parse::<u64>().ok())
            .map(|time| Time::epoch(time / 1_000_000));
        let source = record
            .identifier
            .map_or(LogSource::Unnamed, LogSource::named);
        for line in message.lines() {
            self.scan
                .take(self.line_number, LogEntry::new(time, source, &plain(line)));
        }
        true
    }

    fn take_console(&mut self, console: &str) {
        for line in console.lines() {
            self.take_text(line);
        }
    }

    fn take_text(&mut self, line: &str) {
        // systemd redraws its status line on the console after a bare CR. `split` is too slow for every line.
        let mut start = 0;
        for end in memchr::memchr_iter(b'\r', line.as_bytes()).chain([line.len()]) {
            if start < end {
                self.scan
                    .take(self.line_number, LogEntry::parse(&plain(&line[start..end])));
            }
            start = end + 1;
        }
    }
}

/// Takes gzip off, and refuses the binary formats that would otherwise pass for a log with nothing in it.
pub fn decompressed<'a>(input: impl Read + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
    let mut input = BufReader::with_capacity(BUFFER_SIZE, input);
    let refusal = match input.fill_buf()? {
        start if start.starts_with(&GZIP_MAGIC) => {
            return Ok(Box::new(BufReader::with_capacity(
                BUFFER_SIZE,
                MultiGzDecoder::new(input),
            )));
        }
        start if start.starts_with(b"LPKSHHRH") => {
            "it is a binary journal, which `journalctl --file` turns into text"
        }
        [b'P', b'K', 3, 4, ..] => "it is a zip archive, which must be unpacked first",
        [0xfd, b'7', b'z', ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..]
        | [b'B', b'Z', b'h', b'1'..=b'9', ..] => {
            "it is compressed with xz, zstd or bzip2, and must be unpacked first"
        }
        _ => return Ok(Box::new(input)),
    };
    Err(io::Error::other(refusal))
}

fn from_base64(text: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Without a terminal's colours, or the no-break spaces of text that was copied from a web page.
fn plain(line: &str) -> Cow<'_, str> {
    const NO_BREAK_SPACE: char = '\u{a0}';
    if line.is_ascii() && memchr::memchr(b'\x1b', line.as_bytes()).is_none() {
        return line.into();
    }
    anstream::adapter::strip_str(line)
        .to_string()
        .replace(NO_BREAK_SPACE, " ")
        .into()
}
