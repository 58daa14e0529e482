//! Finds the logs in what the user gave: one log, or the bundle of EKS's log collector, packed or not.
//!
//! A bundle streams through member by member. Nothing is unpacked to disk, so a member's path is only a label.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, Cursor, Read};
use std::path::Path;

use super::boot::Boot;
use super::reader::{Log, decompressed};
use prejoin_core::file::FileError;
use prejoin_core::finding::{Explain, Finding};

const MOST_MEMBERS: usize = 100_000;
const MOST_UNPACKED: u64 = 8 << 30;
/// The logs are two levels down, which leaves room for the directories that a user unpacked them into.
const DEEPEST: usize = 4;
const LONGEST_PATH: u64 = 4096;
const TAR_BLOCK: u64 = 512;
const TAR_MAGIC: std::ops::Range<usize> = 257..262;

/// The rest is not evidence: pods' logs and dumps of config may hold any words.
const LOGS: &str = "nodeadm/nodeadm-config.log nodeadm/nodeadm-run.log nodeadm/nodeadm-boot-hook.log \
                    kubelet/kubelet.log containerd/containerd-log.txt kernel/dmesg.current var_log/cloud-init.log \
                    var_log/cloud-init-output.log var_log/user-data.log var_log/messages var_log/syslog";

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

impl SavedLogs {
    /// `-` is standard input.
    pub fn add(&mut self, path: &Path) {
        let (mut bundle, name) = (Bundle::default(), path.to_string_lossy());
        let read = if path == Path::new("-") {
            bundle.read_stream(&name, io::stdin())
        } else if path.is_dir() {
            bundle.read_directory(path, 1).and_then(|()| bundle.has_logs())
        } else {
            File::open(path).map_err(BundleError::from).and_then(|file| bundle.read_stream(&name, file))
        };
        // Evidence from two nodes would add up to a verdict on neither.
        if !matches!(read, Err(BundleError::SeveralNodes(_))) {
            self.boots.append(&mut bundle.boots);
        }
        self.unread.extend(read.err().map(|error| error.at(path)));
    }
}

impl Bundle {
    fn read_stream(&mut self, name: &str, input: impl Read) -> Result<(), BundleError> {
        let (mut input, mut start) = (decompressed(input)?, Vec::new());
        input.by_ref().take(TAR_BLOCK).read_to_end(&mut start)?;
        let is_tar = start.get(TAR_MAGIC) == Some(b"ustar") && start.contains(&0);
        let input = Cursor::new(start).chain(input);
        if is_tar { self.read_tar(name, input).and_then(|()| self.has_logs()) } else { Ok(self.read_log(name, input)?) }
    }

    fn read_tar(&mut self, name: &str, input: impl BufRead) -> Result<(), BundleError> {
        let (mut archive, mut unpacked, mut long_path) = (tar::Archive::new(input), 0_u64, Vec::new());
        // Raw, because otherwise the crate reads a long name or an extended header of any size into memory.
        for member in archive.entries()?.raw(true) {
            let mut member = member.map_err(BundleError::Damaged)?;
            self.count_member()?;
            unpacked = unpacked.saturating_add(member.size());
            if unpacked > MOST_UNPACKED {
                return Err(BundleError::TooLarge);
            }
            let (kind, path) = (member.header().entry_type(), std::mem::take(&mut long_path));
            if kind.is_gnu_longname() {
                member.take(LONGEST_PATH).read_to_end(&mut long_path).map_err(BundleError::Damaged)?;
                continue;
            }
            let path = if path.is_empty() { member.path_bytes().into_owned() } else { path };
            let path = String::from_utf8_lossy(&path);
            let path = path.trim_start_matches("./").trim_end_matches('\0');
            if kind.is_file() && self.wants(Path::new(path))? {
                self.read_log(&format!("{name}:{path}"), &mut member).map_err(BundleError::Damaged)?;
            }
        }
        Ok(())
    }

    fn read_directory(&mut self, directory: &Path, depth: usize) -> Result<(), BundleError> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(directory)? {
            self.count_member()?;
            let entry = entry?;
            paths.push((entry.path(), entry.file_type()?));
        }
        paths.sort_by(|a, b| a.0.cmp(&b.0));
        // A link is neither kind, so none is followed out of the bundle.
        for (path, kind) in paths {
            if kind.is_dir() && depth < DEEPEST {
                self.read_directory(&path, depth + 1)?;
            } else if kind.is_file() && self.wants(&path)? {
                self.read_log(&path.to_string_lossy(), File::open(&path)?)?;
            }
        }
        Ok(())
    }

    fn read_log(&mut self, name: &str, input: impl Read) -> io::Result<()> {
        let mut log = Log::new(name);
        let read = log.read(input);
        self.boots.push(log.finish());
        read
    }

    fn count_member(&mut self) -> Result<(), BundleError> {
        self.members += 1;
        if self.members > MOST_MEMBERS { Err(BundleError::TooManyMembers) } else { Ok(()) }
    }

    fn wants(&mut self, path: &Path) -> Result<bool, BundleError> {
        // Pods' logs are further down in var_log, under names that anyone may choose.
        let is_of_a_pod = path.ancestors().skip(2).any(|directory| directory.ends_with("var_log"));
        match LOGS.split(' ').find(|log| !is_of_a_pod && path.ends_with(log)) {
            Some(log) if !self.found.insert(log) => Err(BundleError::SeveralNodes(log)),
            log => Ok(log.is_some()),
        }
    }

    fn has_logs(&self) -> Result<(), BundleError> {
        if self.found.is_empty() { Err(BundleError::NoLogs) } else { Ok(()) }
    }
}

impl BundleError {
    fn at(self, path: &Path) -> Finding {
        let fix = match self {
            Self::Io(cause) if cause.raw_os_error().is_some() => return FileError::of("read", path)(cause).error(),
            Self::Io(_) => "give a log as text or gzip, or a bundle as tar, tar.gz or a directory",
            Self::Damaged(_) => "copy the bundle from the node again",
            Self::SeveralNodes(_) => "give the bundle of one node at a time",
            Self::NoLogs => "give the collector's eks_*.tar.gz or the directory that it unpacks to, or name each log",
            Self::TooManyMembers | Self::TooLarge => "name the logs themselves, such as kubelet/kubelet.log",
        };
        Finding::error(format!("cannot read {}: {self}", path.display()), fix)
    }
}
