//! The files of an installation: the binary, the units, and the drop-ins for nodeadm-run and kubelet.
//!
//! The RPM brings a binary and units of its own, and its scripts come here for the rest. Its files are never touched.

use std::fs;
use std::path::{Path, PathBuf};

use prejoin_core::file::{
    FileError, check_replaceable, create_dir, if_present, remove_file, replace_file,
};
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::OnFailure;
use prejoin_core::source::CONFIG_FILE;

use crate::state::LASTING_DIR;
use crate::system::{
    AFTER_KUBELET, DAEMON, GATE, LINK_HOOKS, NRI_PLUGIN, PUBLISHER, PUBLISHER_TRIGGER, RETRY,
};

const BINARY: &str = "/usr/local/bin/prejoin";
const UNIT_DIR: &str = "/etc/systemd/system";
const PACKAGED_BINARY: &str = "/usr/bin/prejoin";
const PACKAGED_UNIT_DIR: &str = "/usr/lib/systemd/system";
const WANTS_DIR: &str = "/etc/systemd/system/multi-user.target.wants";
const DROP_IN: &str = "/etc/systemd/system/nodeadm-run.service.d/prejoin.conf";
const DROP_IN_TEXT: &str = include_str!("../../units/nodeadm-run.service.d/prejoin.conf");
/// Sorts last, so that its environment file is read after anyone else's.
const KUBELET_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/zz-prejoin.conf";
const KUBELET_DROP_IN_TEXT: &str = include_str!("../../units/kubelet.service.d/zz-prejoin.conf");
const RETRY_SCRIPT: &str = "/etc/prejoin/retry.sh";
const POLICY_KEY: &str = "Environment=PREJOIN_ON_FAILURE=";

pub const UNITS: &[(&str, &str)] = &[
    (GATE, include_str!("../../units/prejoin.service")),
    (DAEMON, include_str!("../../units/prejoin-daemon.service")),
    (NRI_PLUGIN, include_str!("../../units/prejoin-nri.service")),
    (
        AFTER_KUBELET,
        include_str!("../../units/prejoin-after-kubelet.service"),
    ),
    (
        LINK_HOOKS,
        include_str!("../../units/prejoin-link@.service"),
    ),
    // Before the unit that it would start again.
    (
        PUBLISHER_TRIGGER,
        include_str!("../../units/prejoin-publish.path"),
    ),
    (
        PUBLISHER,
        include_str!("../../units/prejoin-publish.service"),
    ),
];

/// This machine's file system, or that of an image being built.
#[derive(Debug)]
pub struct Installation {
    root: PathBuf,
    /// Those that were written or removed.
    pub files: Vec<String>,
}

/// An image is often built in a chroot that has no `/proc`.
fn own_binary() -> Result<Vec<u8>> {
    let running = Path::new("/proc/self/exe");
    let called_as = std::env::args_os()
        .next()
        .filter(|path| !running.exists() && path.as_encoded_bytes().contains(&b'/'));
    let path = called_as.as_ref().map_or(running, Path::new);
    Ok(fs::read(path).map_err(FileError::of("read", path))?)
}

/// What was given to `install --on-failure`.
pub fn installed_policy(root: &Path) -> Option<OnFailure> {
    let drop_in = fs::read_to_string(root.join(DROP_IN.trim_start_matches('/'))).ok()?;
    drop_in
        .lines()
        .find_map(|line| line.strip_prefix(POLICY_KEY)?.parse().ok())
}

impl Installation {
    pub fn at(root: &Path) -> Result<Self> {
        let root = root
            .read_dir()
            .and_then(|_| root.canonicalize())
            .map_err(FileError::of("open", root))?;
        Ok(Self {
            root,
            files: Vec::new(),
        })
    }

    pub fn is_this_machines(&self) -> bool {
        self.root == Path::new("/")
    }

    pub fn has_package(&self) -> bool {
        self.path(PACKAGED_UNIT_DIR).join(GATE).exists()
    }

    /// nodeadm-run's drop-in goes last, so that an install which is cut off holds no join.
    pub fn install(&mut self, policy: OnFailure) -> Result<Option<Finding>> {
        let binary = own_binary()?;
        let is_packaged = self.has_package()
            && fs::read(self.path(PACKAGED_BINARY)).is_ok_and(|found| found == binary);
        check_replaceable(&self.path(DROP_IN))?;
        check_replaceable(&self.path(KUBELET_DROP_IN))?;
        let mut note = None;
        if is_packaged {
            note = self.use_package()?;
        } else {
            self.use_copy(&binary)?;
        }
        let path = if is_packaged { PACKAGED_BINARY } else { BINARY };
        self.write(
            KUBELET_DROP_IN,
            KUBELET_DROP_IN_TEXT.replace(BINARY, path).as_bytes(),
            0o644,
        )?;
        let drop_in = DROP_IN_TEXT.replace(
            &format!("{POLICY_KEY}join"),
            &format!("{POLICY_KEY}{policy}"),
        );
        self.write(DROP_IN, drop_in.replace(BINARY, path).as_bytes(), 0o644)?;
        Ok(note)
    }

    fn use_copy(&mut self, binary: &[u8]) -> Result<()> {
        for (name, _) in UNITS {
            check_replaceable(&self.path(UNIT_DIR).join(name))?;
        }
        self.write(BINARY, binary, 0o755)?;
        for (name, text) in UNITS {
            self.write(&format!("{UNIT_DIR}/{name}"), text.as_bytes(), 0o644)?;
        }
        self.enable_units_of(UNIT_DIR)
    }

    /// A copy from an earlier install would shadow the package, and miss its upgrades.
    fn use_package(&mut self) -> Result<Option<Finding>> {
        self.enable_units_of(PACKAGED_UNIT_DIR)?;
        for (name, _) in UNITS {
            remove_file(&self.path(UNIT_DIR).join(name))?;
        }
        if !remove_file(&self.path(BINARY))? {
            return Ok(None);
        }
        let message = format!(
            "the package takes the place of {BINARY} and its units in {UNIT_DIR}, which are removed"
        );
        Ok(Some(Finding::note(
            message,
            format!("call it as {PACKAGED_BINARY} from now on"),
        )))
    }

    pub fn remove_drop_ins(&mut self) -> Result<()> {
        for path in [DROP_IN, KUBELET_DROP_IN] {
            self.remove(path)?;
            // Fails, as it should, if others have drop-ins there too.
            let _ = self.path(path).parent().map(fs::remove_dir);
        }
        Ok(())
    }

    /// Says whether an installer that failed had left them.
    pub fn remove_retry(&mut self) -> Result<bool> {
        remove_file(&self.path(WANTS_DIR).join(RETRY))?;
        remove_file(&self.path(RETRY_SCRIPT))?;
        Ok(remove_file(&self.path(UNIT_DIR).join(RETRY))?)
    }

    pub fn remove_units(&mut self) -> Result<()> {
        for (name, _) in UNITS {
            self.remove(&format!("{WANTS_DIR}/{name}"))?;
            self.remove(&format!("{UNIT_DIR}/{name}"))?;
        }
        Ok(())
    }

    /// Leaves alone what is not a regular file, since the daemon never wrote that.
    pub fn remove_metrics(&mut self, path: &str) -> Result<()> {
        if check_replaceable(&self.path(path)).is_ok() {
            self.remove(path)?;
        }
        Ok(())
    }

    /// With `purge`, the config and the lasting state go too.
    pub fn remove_binary(&mut self, purge: bool) -> Result<()> {
        self.remove(BINARY)?;
        for dir in [CONFIG_FILE.trim_end_matches("/config.yaml"), LASTING_DIR]
            .into_iter()
            .filter(|_| purge)
        {
            let path = self.path(dir);
            let was_there =
                if_present(fs::remove_dir_all(&path)).map_err(FileError::of("remove", &path))?;
            self.files.extend(was_there.map(|()| dir.to_owned()));
        }
        Ok(())
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    fn write(&mut self, path: &str, content: &[u8], mode: u32) -> Result<()> {
        if replace_file(&self.path(path), content, mode)? {
            self.files.push(path.to_owned());
        }
        Ok(())
    }

    fn remove(&mut self, path: &str) -> Result<()> {
        if remove_file(&self.path(path))? {
            self.files.push(path.to_owned());
        }
        Ok(())
    }

    /// What `systemctl enable` does, for an image that has no `systemctl` of its own running.
    fn enable_units_of(&mut self, dir: &str) -> Result<()> {
        create_dir(&self.path(WANTS_DIR))?;
        for (name, _) in UNITS
            .iter()
            .filter(|(_, text)| text.contains("WantedBy=multi-user.target"))
        {
            let (link, unit) = (format!("{WANTS_DIR}/{name}"), Path::new(dir).join(name));
            let path = self.path(&link);
            if !fs::read_link(&path).is_ok_and(|present| present == unit) {
                remove_file(&path)?;
                std::os::unix::fs::symlink(unit, &path).map_err(FileError::of("create", &path))?;
                self.files.push(link);
            }
        }
        Ok(())
    }
}
