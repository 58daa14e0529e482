//! Finds the logs in what the user gave: one log, or the bundle of EKS's log collector, packed or not.
//!
//! A bundle streams through member by member. Nothing is unpacked to disk, so a member's path is only a label.

use std::cell::Cell;
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use walkdir::WalkDir;

use super::boot::{Boot, later};
use super::causes::HELPER_FAILED;
use super::reader::{Log, decompressed};
use prejoin_core::file::FileError;
use prejoin_core::finding::{Explain, Finding};

const MOST_MEMBERS: usize = 100_000;
const MOST_UNPACKED: u64 = 8 << 30;
/// The logs are two levels down, which leaves room for the directories that a user unpacked them into.
const DEEPEST: usize = 4;
/// The tar crate keeps a member's long name and extended headers in memory, whatever their size.
const MOST_HEADER_BYTES: u64 = 1 << 20;
const TAR_BLOCK: u64 = 512;
const TAR_MAGIC: std::ops::Range<usize> = 257..262;

/// The rest is not evidence: pods' logs and dumps of config may hold any words.
const LOGS: &str = "nodeadm/nodeadm-config.log nodeadm/nodeadm-run.log nodeadm/nodeadm-boot-hook.log \
                    kubelet/kubelet.log containerd/containerd-log.txt kernel/dmesg.current var_log/cloud-init.log \
                    var_log/cloud-init-output.log var_log/user-data.log var_log/messages var_log/syslog \
                    var_log/aws-routed-eni/ipamd.log";

#[derive(Default)]
pub struct SavedLogs {
    pub boots: Vec<Boot>,
    /// Why something could not be read. What was read before that still counts.
    pub unread: Vec<Finding>,
}

#[derive(Debug, thiserror::Error)]
enum BundleError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is damaged or cut short ({0})")]
    Damaged(io::Error),
    #[error("it has more than {MOST_MEMBERS} files")]
    TooManyMembers,
    #[error("it unpacks to more than {} GiB", MOST_UNPACKED >> 30)]
    TooLarge,
    #[error("it has {0} twice, so it seems to hold the logs of several nodes")]
    SeveralNodes(&'static str),
    #[error("it has none of the logs that the EKS log collector saves")]
    NoLogs,
}

#[derive(Default)]
struct Bundle {
    boots: Vec<Boot>,
    found: HashSet<&'static str>,
    members: usize,
}

/// Fails once it has read what `allowance` holds, which can be changed while the archive owns the reader.
struct LimitedReader<'a, R> {
    input: R,
    allowance: &'a Cell<u64>,
}

impl SavedLogs {
    /// Each log gives its own last boot. For a unit that has not run since a reboot, that is an earlier one.
    pub fn last_boot(&mut self) -> Boot {
        let start = self.boots.iter().map(|log| log.start).fold(None, later);
        let mut boot = Boot::default();
        for log in self.boots.drain(..) {
            let has_ended_before = start
                .zip(log.end)
                .is_some_and(|(start, end)| start.is_after(end));
            // nodeadm's boot hook ends before nodeadm-config starts.
            let is_of_the_boot_hook = log.progress.is_empty() && log.saw(&HELPER_FAILED);
            if !has_ended_before || is_of_the_boot_hook {
                boot.merge(log);
            }
        }
        boot
    }

    /// `-` is standard input.
    pub fn add(&mut self, path: &Path) {
        let mut bundle = Bundle::default();
        if let Err(error) = bundle.read(path) {
            // Evidence from two nodes would add up to a verdict on neither.
            if matches!(error, BundleError::SeveralNodes(_)) {
                bundle.boots.clear();
            }
            self.unread.push(error.at(path));
        }
        self.boots.append(&mut bundle.boots);
    }
}

impl Bundle {
    fn read(&mut self, path: &Path) -> Result<(), BundleError> {
        let name = path.to_string_lossy();
        if name == "-" {
            self.read_stream(&name, io::stdin())
        } else if path.is_dir() {
            self.read_directory(path)
        } else {
            self.read_stream(&name, File::open(path)?)
        }
    }

    fn read_stream(&mut self, name: &str, input: impl Read) -> Result<(), BundleError> {
        let mut input = decompressed(input)?;
        let mut start = Vec::new();
        input.by_ref().take(TAR_BLOCK).read_to_end(&mut start)?;
        let is_tar = start.get(TAR_MAGIC) == Some(b"ustar") && start.contains(&0);
        let input = Cursor::new(start).chain(input);
        if is_tar {
            self.read_tar(name, input)
        } else {
            Ok(self.read_log(name, input)?)
        }
    }

    fn read_tar(&mut self, name: &str, input: impl Read) -> Result<(), BundleError> {
        let allowance = Cell::new(MOST_HEADER_BYTES);
        let mut archive = tar::Archive::new(LimitedReader {
            input,
            allowance: &allowance,
        });
        let mut unpacked = 0;
        for member in archive.entries()? {
            let mut member = member.map_err(BundleError::Damaged)?;
            self.count_member()?;
            let header_bytes = MOST_HEADER_BYTES - allowance.get();
            unpacked = member.size().saturating_add(unpacked + header_bytes);
            if unpacked > MOST_UNPACKED {
                return Err(BundleError::TooLarge);
            }
            allowance.set(MOST_UNPACKED);
            let path = member.path()?.into_owned();
            let path = path.strip_prefix(".").unwrap_or(&path);
            if member.header().entry_type().is_file() && self.wants(path)? {
                self.read_log(&format!("{name}:{}", path.display()), &mut member)
                    .map_err(BundleError::Damaged)?;
            }
            // What is left of this member must not count against the headers of the next.
            io::copy(&mut member, &mut io::sink()).map_err(BundleError::Damaged)?;
            allowance.set(MOST_HEADER_BYTES);
        }
        self.has_logs()
    }

    /// No link is followed out of the bundle.
    fn read_directory(&mut self, directory: &Path) -> Result<(), BundleError> {
        for entry in WalkDir::new(directory)
            .max_depth(DEEPEST)
            .sort_by_file_name()
        {
            let entry = entry.map_err(|error| {
                error
                    .into_io_error()
                    .expect("only a followed link makes a loop")
            })?;
            self.count_member()?;
            if entry.file_type().is_file() && self.wants(entry.path())? {
                self.read_log(&entry.path().to_string_lossy(), File::open(entry.path())?)?;
            }
        }
        self.has_logs()
    }

    fn read_log(&mut self, name: &str, input: impl Read) -> io::Result<()> {
        let mut log = Log::new(name);
        let read = log.read(input);
        self.boots.push(log.finish());
        read
    }

    fn count_member(&mut self) -> Result<(), BundleError> {
        self.members += 1;
        if self.members > MOST_MEMBERS {
            Err(BundleError::TooManyMembers)
        } else {
            Ok(())
        }
    }

    fn wants(&mut self, path: &Path) -> Result<bool, BundleError> {
        let Some(log) = LOGS.split(' ').find(|log| is_member(path, log)) else {
            return Ok(false);
        };
        if !self.found.insert(log) {
            return Err(BundleError::SeveralNodes(log));
        }
        Ok(true)
    }

    fn has_logs(&self) -> Result<(), BundleError> {
        if self.found.is_empty() {
            Err(BundleError::NoLogs)
        } else {
            Ok(())
        }
    }
}

/// Pods' logs are further down in `var_log`, under names that anyone may choose.
fn is_member(path: &Path, log: &str) -> bool {
    let mut above = path.ancestors().skip(log.split('/').count());
    path.ends_with(log) && !above.any(|directory| directory.ends_with("var_log"))
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let Some(left) = self.allowance.get().checked_sub(length as u64) else {
            return Err(io::Error::other("a member's headers are too long"));
        };
        self.allowance.set(left);
        Ok(length)
    }
}

impl BundleError {
    fn at(self, path: &Path) -> Finding {
        let fix = match self {
            Self::Io(cause) if cause.raw_os_error().is_some() => {
                return FileError::of("read", path)(cause).error();
            }
            Self::Io(_) => "give a log as text or gzip, or a bundle as tar, tar.gz or a directory",
            Self::Damaged(_) => "copy the bundle from the node again",
            Self::SeveralNodes(_) => "give the bundle of one node at a time",
            Self::NoLogs => {
                "give the collector's eks_*.tar.gz or the directory that it unpacks to, or name each log"
            }
            Self::TooManyMembers | Self::TooLarge => {
                "name the logs themselves, such as kubelet/kubelet.log"
            }
        };
        Finding::error(format!("cannot read {}: {self}", path.display()), fix)
    }
}
