use std::time::Duration;

use prejoin_core::config::yaml;
use prejoin_core::finding::Result;
use prejoin_core::model::{Publication, Readiness, Reason, XdpMode};
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::node::{Node, Update};
use super::pace::{Pace, Setback};
use crate::system::{KubeletArguments, TAINT};

const KARPENTER: &str =
    r#"{"registerWithTaints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]}"#;

fn taints(arguments: &str, configs: &[&str]) -> Result<String> {
    let configs: Vec<_> = configs
        .iter()
        .map(|text| yaml::parse_like_nodeadm(text).unwrap())
        .collect();
    let flag = KubeletArguments::new(arguments)?.taints_flag(&configs)?;
    Ok(flag
        .strip_prefix("--register-with-taints=")
        .unwrap()
        .strip_suffix(TAINT)
        .unwrap()
        .to_owned())
}

#[test]
fn our_taint_comes_beside_those_that_kubelet_would_have_used() {
    let yaml = "registerWithTaints:\n- {key: a, value: b, effect: NoSchedule}\n- {key: c, value: '', effect: NoExecute}";
    for (arguments, configs, others) in [
        ("", &[][..], ""),
        (
            "--v=2",
            &["{}", KARPENTER, "{}"],
            "karpenter.sh/unregistered:NoExecute,",
        ),
        ("", &[KARPENTER, yaml], "a=b:NoSchedule,c:NoExecute,"),
        ("", &[KARPENTER, r#"{"registerWithTaints": null}"#], ""),
        ("", &[KARPENTER, r#"{"registerWithTaints": []}"#], ""),
        (
            "--register-with-taints=a=b:NoSchedule",
            &[KARPENTER],
            "a=b:NoSchedule,",
        ),
        ("--register-with-taints=", &[KARPENTER], ""),
        (
            "--register-with-taints=a:NoSchedule --register_with_taints 'b:NoExecute'",
            &[],
            "b:NoExecute,",
        ),
        (
            "--node-labels=a=b #c --register-with-taints=\"a:NoSchedule\"",
            &[],
            "a:NoSchedule,",
        ),
        (
            "--register-with-taints=readiness.k8s.io/prejoin=pending:NoSchedule,a:NoSchedule",
            &[],
            "a:NoSchedule,",
        ),
        (
            "--register-with-taints=readiness.k8s.io/prejoin:NoExecute",
            &[],
            "readiness.k8s.io/prejoin:NoExecute,",
        ),
    ] {
        assert_eq!(
            taints(arguments, configs).as_deref(),
            Ok(others),
            "{arguments} {configs:?}"
        );
    }
}

#[test]
fn text_that_would_become_another_flag_or_swallow_ours_is_refused() {
    let config = r#"{"registerWithTaints": [{"key": "a --v=9", "effect": "NoSchedule"}]}"#;
    assert!(
        taints("", &[config])
            .unwrap_err()
            .message
            .contains("does not allow in a taint")
    );
    assert!(
        taints("--node-labels='a", &[])
            .unwrap_err()
            .message
            .contains("quote that is not closed")
    );
    for (command, is_usable) in [
        ("/usr/bin/kubelet $NODEADM_KUBELET_ARGS", true),
        (
            "/usr/bin/nice /usr/bin/kubelet --v=2 $NODEADM_KUBELET_ARGS",
            true,
        ),
        ("/usr/bin/kubelet $NODEADM_KUBELET_ARGS $MORE", false),
        (
            "/usr/bin/kubelet --register_with_taints=a:NoSchedule $NODEADM_KUBELET_ARGS",
            false,
        ),
        (
            "/usr/bin/kubelet $NODEADM_KUBELET_ARGS --config-dir /etc/other",
            false,
        ),
        ("/opt/start-kubelet", false),
    ] {
        assert_eq!(
            KubeletArguments::check_command(command).is_ok(),
            is_usable,
            "{command}"
        );
    }
}

#[test]
fn the_environment_file_is_read_as_scripts_leave_it() {
    for file in [
        "NODEADM_KUBELET_ARGS=--v=2 --hostname-override=a",
        "A=b\r\nNODEADM_KUBELET_ARGS=\"--v=2 --hostname-override a\"\r\n",
        "NODEADM_KUBELET_ARGS=--hostname-override=b\n NODEADM_KUBELET_ARGS = '--hostname-override=a'\n",
        "NODEADM_KUBELET_ARGS=--v=2 \\\n  --hostname-override=a\n#NODEADM_KUBELET_ARGS=\n",
    ] {
        assert_eq!(
            KubeletArguments::in_environment_file(file)
                .unwrap()
                .value_of("--hostname-override"),
            Some("a")
        );
    }
    assert!(
        KubeletArguments::in_environment_file("A=b")
            .unwrap_err()
            .message
            .contains("has no NODEADM_KUBELET_ARGS")
    );
}

fn publication(reason: Option<Reason>, message: &str) -> Publication {
    let readiness = reason.map_or_else(Readiness::ready, |reason| Readiness::not(reason, message));
    Publication {
        readiness,
        xdp: Some(XdpMode::Native),
        config: None,
        program: None,
    }
}

fn patched(update: &Update) -> Node {
    serde_json::from_value(update.patch.clone()).unwrap()
}

#[test]
fn only_a_new_reason_is_an_event_and_only_a_new_status_is_a_transition() {
    let (mut node, mut seen) = (Node::default(), Vec::new());
    for (now, reason, message) in [
        ("1", None, ""),
        ("2", Some(Reason::SettingDrifted), "a"),
        ("3", Some(Reason::SettingDrifted), "b\n"),
        ("4", Some(Reason::HookFailed), "c"),
        ("5", None, ""),
    ] {
        let wanted = publication(reason, message);
        let update = node.update_to(Some(&wanted), false, now).unwrap();
        node = patched(&update);
        assert_eq!(node.update_to(Some(&wanted), false, "later"), None);
        assert_eq!(
            node.update_to(Some(&wanted), true, "later").unwrap().event,
            None
        );
        let event = update
            .event
            .map_or(Json::Null, |event| event["type"].clone());
        seen.push(json!([
            update.patch["status"]["conditions"][0]["lastTransitionTime"],
            event
        ]));
    }
    assert_eq!(
        json!(seen),
        json!([
            ["1", "Normal"],
            ["2", "Warning"],
            ["2", null],
            ["2", "Warning"],
            ["5", "Normal"]
        ])
    );
    assert!(
        node.update_to(None, false, "6")
            .is_some_and(|update| update.event.is_none())
    );
    assert_eq!(Node::default().update_to(None, false, "6"), None);
}

/// The seconds of an hour at which an attempt is made.
fn attempts(has_changed: impl Fn(u64) -> bool, setback: Option<Setback>, chance: f64) -> Vec<u64> {
    let mut pace = Pace::default();
    let attempt = |second: &u64| {
        let now = Duration::from_secs(*second);
        has_changed(*second).then(|| pace.changed());
        let is_due = pace.begin(now, false);
        match setback {
            Some(setback) if is_due => pace.failed(setback, now, chance),
            None if is_due => pace.succeeded(),
            _ => {}
        }
        is_due
    };
    (0..3600).filter(attempt).collect()
}

#[test]
fn an_unchanged_node_is_silent_and_retries_back_off_to_a_limit() {
    let once = |second| second == 0;
    assert_eq!(attempts(once, None, 0.0), [0]);
    assert_eq!(
        attempts(once, Some(Setback::Unavailable), 0.0)[..9],
        [0, 2, 6, 14, 30, 62, 122, 182, 242]
    );
    assert_eq!(
        attempts(once, Some(Setback::Unavailable), 1.0)[..9],
        [0, 1, 3, 7, 15, 31, 61, 91, 121]
    );
    assert_eq!(
        attempts(once, Some(Setback::Refused), 0.0)[9..],
        [1022, 1622, 2222, 2822, 3422]
    );
}

#[test]
fn a_flapping_node_never_waits_to_withdraw_ready_and_is_still_limited() {
    let mut pace = Pace::default();
    let mut shows_ready = false;
    let mut attempts = 0;
    for second in 0..3600 {
        let is_ready = second % 3 == 0;
        pace.changed();
        if is_ready != shows_ready && pace.begin(Duration::from_secs(second), shows_ready) {
            shows_ready = is_ready;
            attempts += 1;
        }
        assert!(is_ready || !shows_ready, "{second}");
    }
    assert!((12..=74).contains(&attempts), "{attempts}");
}

proptest! {
    #![proptest_config(prejoin_core::testing::seeded())]

    #[test]
    fn a_flapping_node_is_limited_and_its_last_change_is_sent(period in 1..90_u64, end in 1..3500_u64) {
        let made = attempts(|second| second % period == 0 && second < end, None, 0.0);
        prop_assert!(made.len() as u64 <= 13 + end / 60);
        let last_change = (end - 1) / period * period;
        prop_assert!((last_change..=last_change + 60).contains(made.last().unwrap()));
    }

    #[test]
    fn the_file_for_kubelet_keeps_every_argument(words in prop::collection::vec("--[ -~]{0,12}", 0..6)) {
        let text = shlex::try_join(words.iter().map(String::as_str)).unwrap();
        let file = KubeletArguments::new(&text).unwrap().environment_with(&["--ours".to_owned()]);
        let value = shlex::split(file.strip_prefix("NODEADM_KUBELET_ARGS=").unwrap()).unwrap().concat();
        prop_assert_eq!(shlex::split(&value).unwrap(), [words, vec!["--ours".to_owned()]].concat());
    }
}
