use crate::lab::*;

const SAVED_USER_DATA: &str = "/var/lib/cloud/instance/user-data.txt";
const TERRAFORM: &str = include_str!("../config-sources/terraform.txt");

#[test]
fn user_data_in_each_generators_shape_tunes_a_link() {
    enter();
    let files: Vec<_> =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/config-sources"))
            .unwrap()
            .collect();
    assert_eq!(files.len(), 6);
    for file in files {
        for encode in ["cat", "gzip", "gzip | base64"] {
            sh(&format!(
                "cat '{}' | {encode} > /run/lab/input",
                file.as_ref().unwrap().path().display()
            ));
            let run = prejoin("apply -c file:///run/lab/input").exits(0);
            assert!(!run.stdout.contains("hunter2"));
            assert_eq!(state("ens5"), TUNED);
            prejoin("revert").exits(0);
            assert_eq!(state("ens5"), BOOTED);
        }
    }
}

#[test]
fn the_config_file_shadows_the_saved_user_data_and_says_so() {
    enter();
    prejoin("apply").exits(2).says("there is no config");

    write(SAVED_USER_DATA, TERRAFORM);
    prejoin("apply")
        .exits(0)
        .says("user-data.txt, prejoin/config at line 23");
    assert_eq!(state("ens5"), TUNED);

    write(
        "/etc/prejoin/config.yaml",
        "interfaces: [{match: {name: ens5}, mtu: 1400}]",
    );
    prejoin("apply")
        .exits(0)
        .says("Config: /etc/prejoin/config.yaml")
        .says("prejoin/config at line 23 is not used");
    assert_eq!(state("ens5").0, 1400);

    write("/etc/prejoin/config.yaml", "interfaces: 5");
    prejoin("apply")
        .exits(2)
        .says("/etc/prejoin/config.yaml:1:13");
}

#[test]
fn an_error_from_the_planner_points_into_the_users_file() {
    enter();
    write("/run/lab/input", TERRAFORM.replace("3498", "9001"));
    prejoin("plan -c /run/lab/input")
        .exits(1)
        .says("at: /run/lab/input:26:16");
}

#[test]
fn a_source_that_cannot_be_read_is_named() {
    enter_empty();
    prejoin("config -c /run/nothing")
        .exits(2)
        .says("cannot read /run/nothing");
    prejoin("config -c /run").exits(2).says("name a file");
    prejoin("config -c /dev/zero")
        .exits(2)
        .says("larger than the limit");
    prejoin("config -c https://example.com/config")
        .exits(2)
        .says("give a path");
}

#[test]
fn a_stray_byte_in_a_comment_changes_nothing_that_is_written() {
    enter();
    let written_from = |comment: &[u8]| {
        write(
            "/run/lab/config",
            [
                comment,
                "hooks:\n  - name: a\n    run: echo grün\n".as_bytes(),
            ]
            .concat(),
        );
        write("/run/lab/edited", "#!/bin/sh\n");
        let printed = prejoin("user-data -c /run/lab/config --baked").exits(0);
        prejoin("user-data -c /run/lab/config --baked --into /run/lab/edited").exits(0);
        prejoin("apply -c /run/lab/config --save").exits(0);
        let saved = prejoin("config").exits(0).says("echo grün");
        [
            printed.stdout,
            printed.stderr,
            read("/run/lab/edited"),
            saved.stdout,
        ]
    };
    assert_eq!(written_from(b"# caf\xe9\n"), written_from(b""));

    write(
        "/run/lab/config",
        b"hooks:\n  - name: a\n    run: echo gr\xfcn\n",
    );
    prejoin("user-data -c /run/lab/config --baked")
        .exits(2)
        .says("not UTF-8")
        .says("/run/lab/config:3:10");
}
