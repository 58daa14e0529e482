use crate::lab::*;

const DROP_IN: &str = "etc/systemd/system/nodeadm-run.service.d/prejoin.conf";
const KUBELET_DROP_IN: &str = "etc/systemd/system/kubelet.service.d/zz-prejoin.conf";

fn listing(root: &str) -> String {
    sh(&format!(
        "cd {root}; find . -mindepth 1 ! -type d -printf '%m %P\\n' | sort -k2"
    ))
}

#[test]
fn an_image_gets_fixed_modes_under_any_umask_and_keeps_its_policy_through_an_upgrade() {
    enter_empty();
    sh(&format!(
        "mkdir /run/image; umask 077; '{BINARY}' install --root /run/image --on-failure block"
    ));
    let installed = listing("/run/image");
    for line in [
        "755 usr/local/bin/prejoin",
        &format!("644 {DROP_IN}"),
        "777 etc/systemd/system/multi-user.target.wants/prejoin.service",
    ] {
        assert!(installed.contains(line), "{installed}");
    }
    assert_eq!(sh("find /run/image -mindepth 1 -type d ! -perm 755"), "");

    write("/run/image/usr/local/bin/prejoin", "an older release");
    let upgrade = prejoin("install --root /run/image --json").exits(0).json();
    assert_eq!(
        (&upgrade["onFailure"], &upgrade["files"]),
        (
            &"block".into(),
            &serde_json::json!(["/usr/local/bin/prejoin"])
        )
    );
    sh(&format!(
        "cmp '{BINARY}' /run/image/usr/local/bin/prejoin; grep -qx Environment=PREJOIN_ON_FAILURE=block /run/image/{DROP_IN}"
    ));
    assert_eq!(listing("/run/image"), installed);
}

#[test]
fn uninstall_takes_the_drop_in_first_and_the_config_only_when_told() {
    enter_empty();
    write("/run/image/etc/prejoin/config.yaml", CONFIG);
    prejoin("install --root /run/image").exits(0);
    assert_eq!(
        prejoin("uninstall --root /run/image --json")
            .exits(0)
            .json()["files"][0],
        format!("/{DROP_IN}")
    );
    assert!(
        listing("/run/image").ends_with(" etc/prejoin/config.yaml\n")
            && listing("/run/image").lines().count() == 1
    );
    prejoin("uninstall --root /run/image --purge").exits(0);
    assert_eq!(listing("/run/image"), "");
    prejoin("uninstall --root /run/image")
        .exits(0)
        .says("was not installed");
}

#[test]
fn the_installed_binary_can_upgrade_and_remove_itself_and_revert_the_cards() {
    enter();
    prejoin("install").exits(0);
    with_config("apply", CONFIG).exits(0);
    sh(
        "/usr/local/bin/prejoin install; /usr/local/bin/prejoin uninstall --revert; ! test -e /usr/local/bin/prejoin",
    );
    assert_eq!(state("ens5"), BOOTED);
}

#[test]
fn what_was_written_is_handed_to_restorecon() {
    enter_empty();
    write(
        "/usr/local/sbin/restorecon",
        "#!/bin/sh\n# A stand-in.\necho \"$@\" > /run/lab/relabelled",
    );
    sh(&format!(
        "chmod +x /usr/local/sbin/restorecon; PATH=/usr/local/sbin '{BINARY}' install"
    ));
    assert!(
        read("/run/lab/relabelled").contains("/usr/local/bin/prejoin")
            && read("/run/lab/relabelled").contains(DROP_IN)
    );
}

#[test]
fn an_install_that_cannot_work_says_why_and_writes_nothing() {
    enter_empty();
    prejoin("install --now")
        .exits(1)
        .says("needs a running systemd");
    prejoin("install --root /run/nowhere")
        .exits(1)
        .says("cannot open /run/nowhere");
    under(
        "setpriv --reuid=65534 --regid=65534 --clear-groups",
        "install",
        "",
    )
    .exits(1)
    .says("as root");
    sh(&format!(
        "! test -e /usr/local/bin/prejoin -o -e /{DROP_IN} -o -e /run/nowhere"
    ));
}

#[test]
fn a_packaged_binary_adds_only_the_gate_and_the_last_install_wins() {
    enter_empty();
    let enabled =
        || sh("readlink /run/image/etc/systemd/system/multi-user.target.wants/prejoin.service");
    write("/run/image/usr/lib/systemd/system/prejoin.service", "");
    write("/run/image/usr/bin/prejoin", "another release");
    let package = listing("/run/image/usr");

    prejoin("install --root /run/image --on-failure block").exits(0);
    assert_eq!(enabled(), "/etc/systemd/system/prejoin.service\n");

    sh(&format!("cat '{BINARY}' > /run/image/usr/bin/prejoin"));
    prejoin("install --root /run/image")
        .exits(0)
        .says("the policy is: block")
        .says("which are removed");
    assert_eq!(enabled(), "/usr/lib/systemd/system/prejoin.service\n");
    let drop_ins = format!("/run/image/{KUBELET_DROP_IN}\n/run/image/{DROP_IN}\n");
    assert_eq!(
        sh("find /run/image/etc /run/image/usr/local -type f | sort"),
        drop_ins
    );
    assert_eq!(
        sh("grep -rl ' /usr/bin/prejoin kubelet-flags' /run/image/etc | sort"),
        drop_ins
    );

    prejoin("uninstall --root /run/image")
        .exits(0)
        .says("left for rpm");
    assert_eq!(
        (listing("/run/image/etc"), listing("/run/image/usr")),
        (String::new(), package)
    );
}

#[test]
fn an_image_build_needs_no_proc() {
    enter_empty();
    sh(&format!(
        "mount -t tmpfs tmpfs /proc; '{BINARY}' install; cmp '{BINARY}' /usr/local/bin/prejoin; test -e /{DROP_IN}"
    ));
}
