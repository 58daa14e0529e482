//! containerd's config as containerd gets it: nodeadm's template, with each `spec.containerd.config` merged over it.
//!
//! Follows nodeadm's `internal/containerd/config.go`, and the validation of containerd's CRI plugin in 1.7 and 2.1.

use std::collections::BTreeMap;

use toml::de::{DeTable, DeValue};

use super::NodeConfig;
use crate::lint::findings::Findings;
use crate::lint::rules::{CONTAINERD_CONFIG, CONTAINERD_TOML};
use prejoin_core::text::redact::quoted;
use prejoin_core::text::{Site, SourceText, contains_any};

/// The CRI plugin's table in version 2 of the file, and the two that version 3 has for most of it.
pub const OLD_TABLE: &str = "io.containerd.grpc.v1.cri";
pub const NEW_TABLES: [&str; 2] = [
    "io.containerd.cri.v1.images",
    "io.containerd.cri.v1.runtime",
];
pub const IGNORED: &str = "containerd 2 ignores those settings";
pub const USE_HOSTS: &str =
    "put each registry's settings in /etc/containerd/certs.d/HOST/hosts.toml";
/// What version 3 leaves in the old table has one of these in its name.
const OF_THE_SERVER: [&str; 2] = ["stream", "disable_tcp_service"];
/// Those that nodeadm may define.
const RUNTIMES: [&str; 2] = ["runc", "nvidia"];
/// No key that is checked lies deeper.
const DEEPEST: usize = 6;

/// Each value that is no table, by its path.
#[derive(Default)]
struct Merged<'a>(BTreeMap<Vec<&'a str>, Entry<'a>>);

struct Entry<'a> {
    site: Site<'a>,
    value: &'a DeValue<'a>,
}

pub fn check(configs: &[NodeConfig<'_>], findings: &mut Findings) {
    let texts: Vec<_> = configs
        .iter()
        .filter_map(|config| {
            config
                .root
                .get("spec.containerd.config")?
                .embedded_in(config.source)
        })
        .collect();
    let tables: Vec<_> = texts
        .iter()
        .filter_map(|text| Some((text, parse(text, findings)?)))
        .collect();
    let mut merged = Merged::default();
    for (text, table) in &tables {
        merged.add(text, table, &[]);
    }
    // nodeadm chooses its template by these words alone.
    let has_new_template = texts
        .iter()
        .any(|text| contains_any(&text.content, &NEW_TABLES));
    if merged.get(&["imports"]).is_none() {
        merged.check_version(has_new_template, findings);
        let [images, runtime] = if has_new_template {
            NEW_TABLES
        } else {
            [OLD_TABLE; 2]
        };
        merged.check_registries(images, findings);
        merged.check_runtime(runtime, findings);
    }
}

fn parse<'a>(text: &'a SourceText, findings: &mut Findings) -> Option<DeTable<'a>> {
    let error = match DeTable::parse(&text.content) {
        Ok(table) => return Some(table.into_inner()),
        Err(error) => error,
    };
    findings.add(
        &CONTAINERD_TOML,
        text.at_offset(error.span().map_or(0, |span| span.start)),
        format!(
            "`spec.containerd.config` is not valid TOML: {}",
            error.message()
        ),
        "correct it, and write it under `config: |` to keep its lines",
    );
    None
}

impl<'a> Merged<'a> {
    fn add(&mut self, text: &'a SourceText, table: &'a DeTable<'a>, parent: &[&'a str]) {
        for (key, value) in table {
            let path = [parent, &[key.get_ref()]].concat();
            match value.get_ref() {
                DeValue::Table(inner) if !inner.is_empty() && path.len() < DEEPEST => {
                    self.add(text, inner, &path)
                }
                value => {
                    let site = text.at_offset(key.span().start);
                    self.0.insert(path, Entry { site, value });
                }
            }
        }
    }

    /// The first entry that is at `path` or below it.
    fn get(&self, path: &[&'a str]) -> Option<&Entry<'a>> {
        let (found, entry) = self.0.range(path.to_vec()..).next()?;
        if found.starts_with(path) {
            Some(entry)
        } else {
            None
        }
    }

    /// For a key that nodeadm sets.
    fn is_emptied(&self, path: &[&'a str]) -> bool {
        self.get(path)
            .is_some_and(|entry| entry.value.as_str() == Some(""))
    }

    fn check_version(&self, has_new_template: bool, findings: &mut Findings) {
        let version = self.get(&["version"]);
        let number = version.and_then(|entry| Some(entry.value.as_integer()?.as_str()));
        let old = self.0.iter().find(|(path, _)| {
            matches!(path[..], ["plugins", OLD_TABLE, key, ..] if !contains_any(key, &OF_THE_SERVER))
        });
        if has_new_template
            && number != Some("2")
            && let Some((_, entry)) = old
        {
            let message = format!(
                "a table of containerd 2 makes the file version 3, where `{OLD_TABLE}` no longer has this setting"
            );
            let fix = "write all settings under `io.containerd.cri.v1.runtime` and `.images`, or all under the old table";
            findings
                .add(&CONTAINERD_CONFIG, entry.site, message, fix)
                .into_warning(IGNORED);
        } else if !has_new_template
            && number == Some("3")
            && let Some(entry) = version
        {
            let message = format!(
                "the file says `version = 3`, but without a table of containerd 2, nodeadm writes its own settings under `{OLD_TABLE}`"
            );
            findings
                .add(&CONTAINERD_CONFIG, entry.site, message, "remove `version`")
                .into_warning("containerd 1 refuses the file, and containerd 2 ignores nodeadm's sandbox image and cgroup driver");
        }
    }

    fn check_registries(&self, table: &'a str, findings: &mut Findings) {
        if self.is_emptied(&["plugins", table, "registry", "config_path"]) {
            return;
        }
        for (path, entry) in &self.0 {
            match path[..] {
                ["plugins", found, "registry", "mirrors", _, ..] if found == table => {
                    findings.add(&CONTAINERD_CONFIG, entry.site, "containerd refuses `registry.mirrors` beside `config_path`, which nodeadm sets", USE_HOSTS);
                }
                ["plugins", found, "registry", "configs", _, "tls"] if found == table => {
                    findings
                        .add(&CONTAINERD_CONFIG, entry.site, "a registry's `tls` cannot be used beside `config_path`, which nodeadm sets", USE_HOSTS)
                        .into_warning("containerd 1 refuses it, and containerd 2 ignores it");
                }
                _ => {}
            }
        }
    }

    fn check_runtime(&self, table: &'a str, findings: &mut Findings) {
        if let Some(entry) = self.get(&["plugins", table, "containerd", "default_runtime_name"])
            && let Some(name) = entry.value.as_str()
            && !RUNTIMES.contains(&name)
            && !name.contains(['$', '{'])
            && self
                .get(&["plugins", table, "containerd", "runtimes", name])
                .is_none()
        {
            let message = format!(
                "`default_runtime_name` is {}, and no such runtime is defined",
                quoted(name)
            );
            findings.add(
                &CONTAINERD_CONFIG,
                entry.site,
                message,
                format!("add it under `containerd.runtimes` in `{table}`"),
            );
        }
        if let Some(entry) = self.get(&["plugins", NEW_TABLES[1], "cni", "bin_dirs"])
            && entry.strings().any(|directory| directory != "/opt/cni/bin")
            && !self.is_emptied(&["plugins", table, "cni", "bin_dir"])
        {
            findings.add(
                &CONTAINERD_CONFIG,
                entry.site,
                "containerd refuses `cni.bin_dirs` beside `bin_dir`, which nodeadm sets",
                "also set `bin_dir = \"\"`",
            );
        }
        if let Some(entry) = self.get(&["disabled_plugins"])
            && entry
                .strings()
                .any(|name| name == "cri" || name == OLD_TABLE || NEW_TABLES.contains(&name))
        {
            findings.add(
                &CONTAINERD_CONFIG,
                entry.site,
                "`disabled_plugins` has the CRI plugin, which kubelet needs",
                "take it out of the list",
            );
        }
    }
}

impl Entry<'_> {
    fn strings(&self) -> impl Iterator<Item = &str> {
        let items = self.value.as_array().into_iter().flatten();
        items.filter_map(|item| item.get_ref().as_str())
    }
}
