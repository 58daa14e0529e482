//! The one way in which a config is written into user data: without its comments and layout, and safe from templating.
//!
//! Each value is JSON, which is YAML too. `terraform/config.tf` writes the same bytes, with the little that HCL has.

use std::fmt::Write;
use std::time::Duration;

use serde_json::Value as Json;

use prejoin_core::config::{Config, Span};

/// Each list, in the order in which it is written, and the key that its entries start with.
const LISTS: [(&str, &str); 2] = [("interfaces", "match"), ("hooks", "name")];

pub fn canonical(config: &Config) -> String {
    let mut root =
        serde_json::to_value(config).expect("a config holds only maps, lists and scalars");
    root.sort_all_objects();
    let mut text = "version: 1\n".to_owned();
    for (key, value) in entries(&root)
        .filter(|(key, _)| *key != "version" && LISTS.iter().all(|(list, _)| key != list))
    {
        write_field(&mut text, "", key, value);
    }
    for (list, first) in LISTS {
        for (index, entry) in root[list].as_array().into_iter().flatten().enumerate() {
            if index == 0 {
                let _ = writeln!(text, "{list}:");
            }
            write_field(&mut text, "  - ", first, &entry[first]);
            for (key, value) in entries(entry).filter(|(key, _)| *key != first) {
                write_field(&mut text, "    ", key, value);
            }
        }
    }
    // What envsubst, Flux, Helm and Terraform act on. It can only be in a string, where YAML undoes the escape.
    text.replace('$', r"\x24")
        .replace("{{", r"{\x7b")
        .replace("%{", r"%\x7b")
}

fn entries(mapping: &Json) -> impl Iterator<Item = (&str, &Json)> {
    mapping
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.as_str(), value))
}

fn write_field(text: &mut String, lead: &str, key: &str, value: &Json) {
    let written = match (key, value.as_str()) {
        ("run", Some(script)) => line_by_line(script),
        ("timeout", Some(time)) => time
            .parse()
            .map_or_else(|_| value.to_string(), |Span(time)| in_one_unit(time)),
        _ => in_ascii(&value.to_string()),
    };
    let _ = writeln!(text, "{lead}{key}: {written}");
}

fn in_one_unit(time: Duration) -> String {
    match time.as_millis() {
        milliseconds if milliseconds % 1000 == 0 => format!("\"{}s\"", time.as_secs()),
        milliseconds => format!("\"{milliseconds}ms\""),
    }
}

/// One string, in which a backslash joins each line to the next, and another keeps a line's indentation.
fn line_by_line(script: &str) -> String {
    let mut written = String::from('"');
    for (index, line) in script.split_inclusive('\n').enumerate() {
        if index > 0 {
            written += if line.starts_with(' ') {
                "\\\n      \\"
            } else {
                "\\\n      "
            };
        }
        let quoted = in_ascii(&Json::from(line).to_string());
        written += &quoted[1..quoted.len() - 1];
    }
    written + "\""
}

fn in_ascii(json: &str) -> String {
    let mut ascii = String::new();
    for c in json.chars() {
        let _ = match c {
            ' '..='~' => ascii.write_char(c),
            ..='\u{ffff}' => write!(ascii, r"\u{:04x}", u32::from(c)),
            _ => write!(ascii, r"\U{:08x}", u32::from(c)),
        };
    }
    ascii
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Text that no layer alters. Karpenter drops CRs, HCL normalises Unicode, and YAML has its ways with edges and
    /// tabs.
    fn is_plain(text: &str) -> bool {
        text.chars()
            .all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic())
            && !text.starts_with([' ', '\n'])
            && text.ends_with('\n')
            && !text.ends_with("\n\n")
            && !text.contains(" \n")
    }

    #[test]
    fn comments_layout_and_spelling_change_no_byte() {
        let of = |text| canonical(&Config::parse(text).unwrap());
        let short = of(
            "timeout: 90\ninterfaces: [{match: {driver: ena, role: primary}, mtu: 3498, required: no}]",
        );
        let long = "# Note\ninterfaces:\n- required: false\n  mtu: '3498'\n\n  match:\n    role: primary # Why\n    \
                    driver: ena\nhooks: []\nversion: 1\ntimeout: 1m 30s\n";
        assert_eq!(of(long), short);
    }

    proptest! {
        #![proptest_config(prejoin_core::testing::seeded())]

        #[test]
        fn any_hook_comes_back_whole_and_shows_no_template_anything(
            script in "[ \n]?x([ \n\t\r\\\\\"'$%{}#:<&\u{7f}\u{85}\u{2028}é😀\u{1}\u{8}-]|n|u003c|x24|---){0,30}",
        ) {
            let hooks = serde_json::json!([{"name": "a", "run": script}, {"name": "b", "command": [script, "0755"]}]);
            let config = Config::parse(&format!("hooks: {}", in_ascii(&hooks.to_string()))).unwrap();
            let text = canonical(&config);
            prop_assert!(is_plain(&text) && !["$", "{{", "%{"].iter().any(|sign| text.contains(sign)), "{text}");
            prop_assert_eq!(Config::parse(&text).unwrap(), config);
        }
    }
}
