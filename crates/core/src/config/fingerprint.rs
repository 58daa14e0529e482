//! A short hash of what a config means, by which nodes with the same config are told from others.
//!
//! Defaults are left out, so that it does not matter whether they are written, and a new key changes no hash.

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::{Config, Hook};
use crate::text::hex;

const BYTES: usize = 6;

impl Config {
    pub fn fingerprint(&self) -> String {
        let mut meaning =
            serde_json::to_value(self).expect("a config holds only maps, lists and scalars");
        let of_rules = json!({"required": true});
        let of_hooks = json!({"when": "beforeKubelet", "timeout": "1m", "retries": 0, "required": true, "once": false});
        for (list, defaults) in [("interfaces", of_rules), ("hooks", of_hooks)] {
            if let Some(Json::Array(entries)) = meaning.get_mut(list) {
                for entry in entries {
                    leave_out(entry, &defaults);
                }
            }
        }
        // `publish: true` counts although it is the default, since selectors go by the hash that such configs have.
        let defaults = json!({"onFailure": "join", "publish": false, "timeout": "5m", "repair": "safe", "cni": "tell"});
        leave_out(&mut meaning, &defaults);
        meaning.sort_all_objects();
        hex(&Sha256::digest(meaning.to_string())[..BYTES])
    }
}

impl Hook {
    /// Tells a hook that has changed from one that has run already.
    pub fn fingerprint(&self) -> String {
        hex(&Sha256::digest(
            serde_json::to_string(self).expect("a hook holds only text and numbers"),
        )[..BYTES])
    }
}

fn leave_out(mapping: &mut Json, defaults: &Json) {
    if let Json::Object(entries) = mapping {
        entries.retain(|key, value| defaults.get(key) != Some(value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str) -> String {
        Config::parse(text).unwrap().fingerprint()
    }

    #[test]
    fn only_a_change_of_meaning_changes_the_fingerprint() {
        let short = "interfaces: [{match: {driver: ena}, mtu: 3498}]\nhooks: [{name: a, run: b}]";
        let long = "# Comment\nversion: 1\nonFailure: join\npublish: no\ntimeout: 300\nrepair: safe\ncni: tell\nhooks:\n\
                    - {run: b, name: a, when: beforeKubelet, timeout: 60s, retries: 0, required: yes, once: no}\n\
                    interfaces:\n- mtu: '3498'\n  required: true\n  match:\n    driver: ena\n";
        assert_eq!(of(long), of(short));
        for (from, to) in [
            ("3498", "3497"),
            ("run: b", "run: c"),
            ("mtu", "required: false, mtu"),
        ] {
            assert_ne!(of(&short.replace(from, to)), of(short), "{to}");
        }
    }

    /// The start of `printf '{"interfaces":[],"version":1}' | sha256sum`. Selectors go by it, so it never changes.
    #[test]
    fn the_fingerprint_is_the_same_in_every_release() {
        assert_eq!(of("interfaces: []"), "d7ee6406d3c0");
    }
}
