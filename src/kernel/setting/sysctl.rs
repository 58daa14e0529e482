//! `sysctl`: the link's two directories under `/proc/sys/net`.

use std::fs::{self, DirEntry, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use prejoin_core::model::{
    Allowed, Combination, Key, Link, Protocol, Reading, Readings, SysctlName, Value, Values,
};

use super::access::Access;
use super::mtu;
use crate::kernel::error::{KernelError, OsError, set};
use crate::kernel::sockets::Kernel;

/// IPv6's `mtu` moves with the link's, so undo must not put it back by itself. The other is a secret.
const LEFT_OUT: [&str; 2] = ["mtu", "stable_secret"];
const ATTEMPTS: usize = 3;

pub const ACCESS: Access = Access {
    read,
    values: None,
    write,
};

/// A link without IPv6 has no such directory.
fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
    let uses_ipv6 = mtu::uses_ipv6(kernel, link)?;
    by_name(kernel, link, |name| {
        let mut readings = Readings::new();
        for protocol in [Protocol::Ipv4, Protocol::Ipv6] {
            let entries = fs::read_dir(directory(protocol, name))
                .into_iter()
                .flatten()
                .flatten();
            readings.extend(entries.filter_map(|entry| reading(protocol, &entry, uses_ipv6)));
        }
        readings
    })
}

fn reading(protocol: Protocol, entry: &DirEntry, uses_ipv6: bool) -> Option<(Key, Reading)> {
    let name = SysctlName::new(
        protocol,
        entry
            .file_name()
            .to_str()
            .filter(|word| !LEFT_OUT.contains(word))?,
    )?;
    let value = Value::signed(number_in(&entry.path())?);
    let is_fixed = entry.metadata().ok()?.permissions().readonly()
        || uses_ipv6 && name.word() == "disable_ipv6";
    let allowed = if is_fixed {
        Allowed::Fixed
    } else if Combination::of(&name, false).is_some() {
        Allowed::BesideAll(number_in(&directory(protocol, "all").join(name.word()))?)
    } else {
        Allowed::Any
    };
    Some((Key::Sysctl(name), Reading::new(value, allowed)))
}

fn number_in(path: &Path) -> Option<i32> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The file is written only once it is known to be this link's. A later rename makes the write fail.
fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
    for (key, value) in values {
        let Key::Sysctl(sysctl) = key else { continue };
        let file = by_name(kernel, link, |name| {
            File::options()
                .write(true)
                .open(directory(sysctl.protocol, name).join(sysctl.word()))
        })?;
        let written = set(format_args!("set {key} {value} on {}", link.name), || {
            Ok(file?.write_all(value.to_string().as_bytes())?)
        });
        written.map_err(|error| match error.cause.errno {
            Errno::EINVAL => error
                .with_fix("choose a value that the kernel's networking/ip-sysctl.rst gives for it"),
            _ => error,
        })?;
    }
    Ok(())
}

/// These directories go by name, and udev renames a new link. This repeats `look` if the name changed meanwhile.
fn by_name<T>(kernel: &Kernel, link: &Link, look: impl Fn(&str) -> T) -> Result<T, KernelError> {
    for _ in 0..ATTEMPTS {
        let name = kernel.link_without_driver(link.id.index)?.name;
        let found = look(&name);
        if kernel.link_without_driver(link.id.index)?.name == name {
            return Ok(found);
        }
    }
    Err(OsError::from(Errno::EAGAIN).during(format!(
        "find the sysctls of {}, which keeps being renamed",
        link.name
    )))
}

fn directory(protocol: Protocol, link: &str) -> PathBuf {
    format!("/proc/sys/net/{protocol}/conf/{link}").into()
}
