//! Holds the source to the layers of docs/architecture.md.

#![cfg(test)]

use std::fs;

const PORTABLE: [&str; 11] =
    ["finding", "text", "file", "deadline", "model", "driver", "config", "userdata", "plan", "lint", "explain"];
const ON_A_HOST: [&str; 6] = ["pods", "apply", "node", "daemon", "nri", "cli"];

/// The path and the text of each file of a top-level module, without its comments.
fn sources(module: &str) -> Vec<(String, String)> {
    let paths =
        [format!("src/{module}.rs"), format!("src/{module}/**/*.rs")].map(|pattern| glob::glob(&pattern).unwrap());
    let read = |path: std::path::PathBuf| {
        let text = fs::read_to_string(&path).unwrap();
        (
            path.display().to_string(),
            text.lines().filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"),
        )
    };
    let files: Vec<_> = paths.into_iter().flatten().flatten().map(read).collect();
    assert!(!files.is_empty(), "there is no module {module}");
    files
}

fn assert_without(modules: &[&str], words: &[&str]) {
    for (path, text) in modules.iter().flat_map(|module| sources(module)).filter(|(path, _)| !path.contains("tests")) {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        assert_eq!(words.iter().find(|word| code.contains(**word)), None, "in {path}");
    }
}

#[test]
fn a_module_imports_only_from_those_before_it() {
    let layers = [&PORTABLE[..], &["linux"], &ON_A_HOST].concat();
    assert_eq!(fs::read_dir("src").unwrap().count(), layers.len() + ["lib.rs", "main.rs", "testing"].len());
    for (position, module) in layers.iter().enumerate() {
        for (path, text) in sources(module) {
            for after in text.split("crate::").skip(1) {
                let imported = after.split(|c: char| !c.is_ascii_lowercase()).next().unwrap();
                assert!(
                    layers[..=position].contains(&imported) || imported == "testing",
                    "{path} imports {imported:?}"
                );
            }
            // That many would reach the crate's root, and so any module.
            let depth = path.trim_end_matches("/mod.rs").matches('/').count();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            assert!(!code.contains(&"super::".repeat(depth)), "{path} climbs out of its module");
        }
    }
}

#[test]
fn only_the_linux_module_has_linux_crates_or_unsafe_code() {
    assert_without(
        &[&PORTABLE[..], &ON_A_HOST].concat(),
        &[" nix::", "libc::", "aya::", "netlink_", "sd_notify", "unsafe"],
    );
}

#[test]
fn the_logic_reaches_the_machine_only_through_the_host() {
    let ways = [
        "std::fs",
        " fs::",
        " File::",
        "(File::",
        ".exists()",
        ".metadata()",
        ".spawn()",
        ".output()",
        "std::net::Udp",
        "Imds",
    ];
    assert_without(&ON_A_HOST, &ways);
    assert_without(
        &["model", "driver", "config", "plan"],
        &[&ways[..], &["Instant", "SystemTime", "crate::file", "crate::deadline"]].concat(),
    );
}

#[test]
fn only_the_driver_module_goes_by_a_drivers_name() {
    assert_without(
        &["model", "config", "plan", "linux", "pods", "apply", "node", "daemon", "nri", "cli"],
        &["\"ena\"", "\"veth\"", "\"virtio_net\""],
    );
}
