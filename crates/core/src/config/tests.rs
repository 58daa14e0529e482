use std::fmt::Write;

use proptest::prelude::*;

use super::*;
use crate::finding::Explain;
use crate::testing::seeded;

fn complaint(text: &str) -> String {
    let error = Config::parse(text).expect_err(text);
    let Mark { line, column } = error.mark.unwrap_or(Mark { line: 0, column: 0 });
    format!("{line}:{column} {error}; {}", error.fix())
}

fn in_rule(lines: &str) -> String {
    format!("interfaces:\n- match: {{driver: ena}}\n  {lines}\n")
}

#[test]
#[expect(clippy::too_many_lines, reason = "a table of cases")]
fn a_fault_is_named_with_its_place_and_its_fix() {
    for (text, expected) in [
        (
            in_rule("mut: 1500"),
            "3:3 unknown key `mut` in `interfaces[0]`; did you mean `mtu`?",
        ),
        (
            in_rule("queues: {Combined: 1}"),
            "3:12 unknown key `Combined` in `interfaces[0].queues`; did you mean `combined`?",
        ),
        (
            in_rule("mtu: 1500\n  mtu: 1400"),
            "4:3 `interfaces[0]` has the key `mtu` twice",
        ),
        (
            in_rule("mtu: big"),
            "3:3 `interfaces[0].mtu` cannot be `big`; write a whole number from 68 to 65535",
        ),
        (
            in_rule("mtu: 1500.5"),
            "3:3 `interfaces[0].mtu` cannot be `1500.5`",
        ),
        (in_rule("mtu: -1"), "3:3 `interfaces[0].mtu` cannot be `-1`"),
        (
            in_rule("mtu: 4294968796"),
            "3:3 `interfaces[0].mtu` cannot be `4294968796`",
        ),
        (
            in_rule("mtu: [1500]"),
            "3:3 `interfaces[0].mtu` cannot be a list or a mapping",
        ),
        (in_rule("mtu:"), "3:3 `interfaces[0].mtu` cannot be empty"),
        (
            in_rule("queues: 2"),
            "3:11 `interfaces[0].queues` must be a mapping",
        ),
        (
            in_rule("queues: {combined: 0}"),
            "3:12 `interfaces[0].queues.combined` cannot be `0`",
        ),
        (
            in_rule("coalesce: {rx-usec: 1}"),
            "3:14 unknown key `rx-usec` in `interfaces[0].coalesce`; did you mean `rx-usecs`?",
        ),
        (
            in_rule("coalesce: {adaptive-rx: 5}"),
            "3:14 `interfaces[0].coalesce.adaptive-rx` cannot be `5`",
        ),
        (
            in_rule("offloads: {gro: on, gro: off}"),
            "3:23 `interfaces[0].offloads` has the key `gro` twice",
        ),
        (
            in_rule("irq: {cpus: 7-2}"),
            "3:9 `interfaces[0].irq.cpus` cannot be `7-2`",
        ),
        (
            in_rule("txQueueLength: -1"),
            "3:3 `interfaces[0].txQueueLength` cannot be `-1`",
        ),
        (
            in_rule("xdp: true"),
            "3:3 `interfaces[0].xdp` cannot be `true`; write native or frags",
        ),
        (
            in_rule("required: maybe"),
            "3:3 `interfaces[0].required` cannot be `maybe`; write true or false",
        ),
        (
            "interfaces:\n- mtu: 1500".to_owned(),
            "2:3 `interfaces[0]` has no `match`",
        ),
        (
            "interfaces:\n- match: {}".to_owned(),
            "2:3 `interfaces[0].match` cannot be empty",
        ),
        (
            "interfaces:\n- match: {name: , driver: ena}".to_owned(),
            "2:11 `interfaces[0].match.name` cannot be empty",
        ),
        (
            "interfaces:\n- match: {mac: 02:00}".to_owned(),
            "2:11 `interfaces[0].match.mac` cannot be `02:00`",
        ),
        (
            "interfaces:\n  match: {}".to_owned(),
            "2:3 `interfaces` must be a list",
        ),
        (
            "onFailure: stop".to_owned(),
            "1:1 `onFailure` cannot be `stop`; write join, block or taint",
        ),
        ("timeout: 0s".to_owned(), "1:1 `timeout` cannot be `0s`"),
        (
            "hooks:\n- {name: ../a, run: b}".to_owned(),
            "2:4 `hooks[0].name` cannot be `../a`",
        ),
        (
            "hooks:\n- {name: a}".to_owned(),
            "2:3 hook a needs either a `run` or a `command`",
        ),
        (
            "hooks:\n- {name: a, run: b, command: [c]}".to_owned(),
            "2:3 hook a needs either",
        ),
        (
            "hooks:\n- {name: a, command: []}".to_owned(),
            "2:3 hook a needs either",
        ),
        (
            "hooks:\n- {name: a, command: b c}".to_owned(),
            "2:22 `hooks[0].command` must be a list",
        ),
        (
            "hooks:\n- {name: a, run: b}\n- {name: a, run: c}".to_owned(),
            "3:3 there are two hooks named a",
        ),
        (
            "version: 2".to_owned(),
            "1:1 `version` cannot be `2`; write 1",
        ),
        (
            "version: 1\n---\nversion: 1".to_owned(),
            "3:1 there is more than one YAML document",
        ),
        (
            "interfaces:\n\t- a".to_owned(),
            "2:2 this is not valid YAML",
        ),
    ] {
        assert!(
            complaint(&text).starts_with(expected),
            "{}",
            complaint(&text)
        );
    }
}

#[test]
fn quotes_and_anchors_change_nothing() {
    let plain = "version: 1\ninterfaces:\n- {match: {name: a}, mtu: 1500, required: false}\n- {match: {name: b}, mtu: 1500, required: false}";
    let dressed = "\"version\": '1'\ninterfaces:\n- &a {match: {name: a}, mtu: \"1500\", required: 'False'}\n- {<<: *a, match: {name: b}}";
    assert_eq!(
        Config::parse(plain).unwrap(),
        Config::parse(dressed).unwrap()
    );
}

#[test]
fn nesting_and_aliases_past_their_limits_are_refused() {
    for depth in [yaml::MAX_DEPTH + 1, 100_000] {
        assert!(
            complaint(&format!("a: {}{}", "[".repeat(depth), "]".repeat(depth)))
                .contains("nested more than 32")
        );
    }
    assert!(
        complaint(&format!(
            "a: &a 1\nb: [{}]",
            "*a,".repeat(yaml::MAX_ALIASES + 1)
        ))
        .contains("more than 1000 aliases")
    );
    let mut bomb = "a0: &a0 [x, x, x]\n".to_owned();
    for level in 1..20 {
        writeln!(
            bomb,
            "a{level}: &a{level} [{}]",
            format!("*a{},", level - 1).repeat(9)
        )
        .unwrap();
    }
    assert!(
        complaint(&bomb).contains("too large"),
        "{}",
        complaint(&bomb)
    );
}

#[test]
fn a_secret_in_the_wrong_place_is_not_repeated() {
    for text in [
        "export TOKEN=hunter2",
        "TOKEN=hunter2: 1",
        "a: !!int hunter2: [",
        "a: *hunter2",
        "version: TOKEN=hunter2",
        "version: AKIAhunter2XMPL",
    ] {
        assert!(!complaint(text).contains("hunter2"), "{}", complaint(text));
    }
}

#[test]
fn the_committed_schema_is_current() {
    let committed: Json =
        serde_json::from_str(include_str!("../../../../config/schema.json")).unwrap();
    assert_eq!(
        committed,
        Config::schema().to_value(),
        "run `prejoin schema > config/schema.json`"
    );
}

const ANY_CONFIG: &str = "interfaces:(\n- match: \\{(name: '[a-z0-9]{1,5}\\*?'|driver: [a-z]{3}x|mac: '([0-9a-f]{2}:){5}00'|role: primary)\\}\
    (\n  mtu: [1-9][0-9]{2,3})?(\n  xdp: (native|frags))?(\n  queues: \\{(combined|rx|tx): ([1-9]|max|half)\\})?(\n  required: (true|no))?){1,3}";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_printed_config_reads_back_the_same(text in ANY_CONFIG) {
        let config = Config::parse(&text).unwrap();
        prop_assert_eq!(Config::parse(&config.to_yaml()).unwrap(), config);
    }

    #[test]
    fn a_hooks_text_survives_being_stored(script in "[ -~\t\n\r\x1bé]{0,40}x[ \n]{0,3}", word in "[ -~\n]{0,8}|0644|no|~|1e3") {
        let json = serde_json::json!({"hooks": [{"name": "a", "run": script}, {"name": "1", "command": ["b", word]}]});
        let config = Config::parse(&json.to_string()).unwrap();
        prop_assert!(matches!(config.hooks[0].action(), Action::Script(text) if text == script));
        prop_assert_eq!(Config::parse(&config.to_yaml()).unwrap(), config);
    }

    #[test]
    fn a_damaged_config_gives_a_result_or_a_fix(text in ANY_CONFIG, at in any::<prop::sample::Index>(), junk in "[\\PC\n:&*!|>{\\[-]{0,6}") {
        let (before, after) = text.split_at(at.index(text.len()));
        if let Err(error) = Config::parse(&format!("{before}{junk}{after}")) {
            prop_assert!(!error.fix().is_empty());
        }
    }
}
