//! `plan --instance-type`, the script behind its table, and `lint` as CI runs it.

use serde_json::json;

use crate::lab::*;
use crate::launching::from_the_manual;
use crate::manual::{at_home, enter_as_a_reader};
use crate::user_data::SMALL;

#[test]
fn a_plan_by_instance_type_needs_no_root_and_exits_by_what_it_finds() {
    enter_empty();
    let plan = |flags: &str| {
        under(
            "setpriv --reuid=65534",
            &format!("plan -c - --instance-type {flags}"),
            SMALL,
        )
    };
    let json = plan("m5n.xlarge,m7g.medium --ena 2.16.1 --json")
        .exits(1)
        .json();
    let [fits, refused] = [0, 1].map(|index| &json["instances"][index]);
    assert_eq!(
        [&fits["instanceType"], &refused["instanceType"]],
        ["m5n.xlarge", "m7g.medium"]
    );
    assert_eq!(
        [&fits["changes"][0]["to"], &fits["changes"][1]["to"]],
        [3498, 2]
    );
    assert_eq!(
        [
            &fits["findings"][0]["severity"],
            &refused["findings"][0]["severity"]
        ],
        ["note", "error"]
    );

    plan("m7g.medium").exits(0).says("fits");
    let optional = format!("{SMALL}    irq: {{cpus: 2-9}}\n    required: false\n");
    with_config("plan --instance-type m5n.xlarge,m5n.8xlarge", optional)
        .exits(0)
        .says("CPU 2-9")
        .says("fits in part");
    plan("m5n.xlarg")
        .exits(2)
        .says("the nearest names are m5n.xlarge");
    plan("m5n.xlarge --ena latest").exits(2).says("ethtool -i");
}

#[test]
fn lint_refuses_what_the_instance_type_cannot_do() {
    enter_empty();
    let lint = |flags: &str, config: &str| {
        run(
            &mut prejoin_command(&format!("lint - {flags}")),
            config.as_bytes(),
        )
    };
    let too_much = format!("{SMALL}    queues: {{combined: 64}}\n    irq: {{cpus: 200-207}}\n");
    lint("--strict", &too_much)
        .exits(1)
        .says("even on the largest instance types");
    lint("--instance-type m5n.xlarge", &too_much)
        .exits(1)
        .says("this machine has 0-3");
    lint("--instance-type m7g.medium --ena 2.16", SMALL)
        .exits(1)
        .says("it has one queue");
    lint("--instance-type m7g.medium", SMALL).exits(0);
    lint("--instance-type m7g.tiny", SMALL)
        .exits(2)
        .says("the nearest names are m7g.");
}

#[test]
fn the_script_makes_the_table_from_ec2s_answer() {
    let answer = |name, support, cpus, usual, most: Option<u32>| {
        let card = json!({"NetworkCardIndex": 0, "DefaultEnaQueueCountPerInterface": usual, "MaximumEnaQueueCountPerInterface": most});
        let network =
            json!({"EnaSupport": support, "DefaultNetworkCardIndex": 0, "NetworkCards": [card]});
        json!({"InstanceType": name, "VCpuInfo": {"DefaultVCpus": cpus}, "NetworkInfo": network})
    };
    let types = [
        answer("m5n.xlarge", "required", 4, 8, None),
        answer("m1.small", "unsupported", 1, 1, None),
        answer("c6in.8xlarge", "required", 32, 16, Some(32)),
    ];
    let script = |input: serde_json::Value| {
        run(
            &mut command(&format!("{CHECKOUT}/scripts/instance-types")),
            input.to_string().as_bytes(),
        )
    };
    let committed = read(&format!(
        "{CHECKOUT}/crates/core/src/driver/instance_types.txt"
    ));
    let is_wanted = |line: &&str| {
        ["#", "c6in.8xlarge ", "m5n.xlarge "]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let wanted: String = committed.split_inclusive('\n').filter(is_wanted).collect();
    assert_eq!(
        script(json!({"InstanceTypes": types})).exits(0).stdout,
        wanted
    );
    assert_eq!(script(json!({"InstanceTypes": []})).exits(1).stdout, "");
}

/// The block is marked `bash`, since each `sh` block must succeed by itself, and this one needs an earlier step.
#[test]
fn the_manuals_check_for_ci_passes_only_while_the_manifest_has_the_config() {
    enter_as_a_reader();
    let page = read(&format!("{CHECKOUT}/docs/lint-in-ci.md"));
    let check = page
        .split_once("```bash\n")
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    at_home(check).exits(2);
    at_home(&from_the_manual("Karpenter", "sh")).exits(0);
    at_home(check).exits(0).says("0 errors and 0 warnings");
    at_home(&format!("echo 'onFailure: block' >>prejoin.yaml\n{check}")).exits(1);
}

#[test]
fn lint_walks_a_tree_and_passes_over_what_is_none_of_its_business() {
    enter_as_a_reader();
    let tree = r"
        mkdir -p tree/{classes,pools,app,.git,vendor}
        prejoin user-data -c config/smallest.yaml --baked --into nodeclass.yaml
        cp nodeclass.yaml tree/classes; cp nodepool.yaml tree/pools; cp cluster.yaml tree
        cp user-data.txt tree/.git; cp user-data.txt tree/vendor; cp terraform/main.tf bin/aws tree/app
        printf 'kind: Deployment\nspec: {{ .Values.spec\n' >tree/app/deployment.yaml
        printf '\0\377' >tree/app/binary; mkfifo tree/app/pipe; ln -s .. tree/app/loop; ln -s gone tree/app/link.yaml
    ";
    at_home(tree).exits(0);
    at_home("prejoin lint --baked --strict tree")
        .exits(0)
        .says("0 errors and 0 warnings in 3 files");
    at_home("prejoin lint tree/app")
        .exits(0)
        .says("note[nothing-to-check]: no file in the tree");
    let on_one_queue =
        "sed -i s/m5n.xlarge/m7g.medium/ tree/pools/*; prejoin lint --baked --ena 2.16 tree";
    at_home(on_one_queue)
        .exits(1)
        .says("on m7g.medium")
        .says("tree/classes/nodeclass.yaml:");
}

#[test]
fn each_annotation_is_one_line_and_names_the_place() {
    enter_as_a_reader();
    let script = r"mkdir tree; cp user-data.txt $'tree/a,b\n::error::c.txt'; base64 user-data.txt >encoded
                   cd tree; cp ../user-data.txt plain.txt; prejoin lint --format github . ../encoded";
    let printed = at_home(script).exits(1).stdout;
    let [odd, plain, encoded, summary] = printed.lines().collect::<Vec<_>>()[..] else {
        panic!("{printed}")
    };
    assert!(
        odd.starts_with("::error file=a%2Cb") && odd.matches("::").count() == 2,
        "{odd}"
    );
    assert!(
        plain.starts_with(
            "::error file=plain.txt,line=15,col=3,title=prejoin key-misplaced::`cidr`"
        ),
        "{plain}"
    );
    assert!(plain.contains("%0Afix: it belongs under"), "{plain}");
    assert!(
        encoded.starts_with("::error file=../encoded,title=") && encoded.contains(":15:3%0A"),
        "{encoded}"
    );
    assert_eq!(summary, "3 errors and 0 warnings in 3 files");
}
