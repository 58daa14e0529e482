//! Holds the manual and `--help` to the product: their configs, commands, output and links.

use std::fs;
use std::path::{Path, PathBuf};

use crate::lab::*;

/// What the manual's commands name. `aws`, `kubectl`, `helm` and `terraform` are stand-ins that take any arguments.
const WORKING_DIRECTORY: &str = r#"
    mkdir -p /run/home/dist /run/home/bin /run/image
    cd /run/home
    cp -r "$CHECKOUT/config" "$CHECKOUT/terraform" "$CHECKOUT"/tests/launch/* .
    cp "$CHECKOUT/tests/config-sources/bare.yaml" config.yaml
    cp "$CHECKOUT/tests/cases/logs/config-name-missing-json.log" journal.txt
    sed 's/^    cidr:/  cidr:/' "$CHECKOUT/tests/cases/userdata/nodeconfig-cidr-is-vpc.txt" >user-data.txt
    cp config/smallest.yaml prejoin.yaml
    install -D config.yaml /etc/prejoin/config.yaml
    (cd "$CHECKOUT/tests/programs" && ./compile count.c /run/home/lb.o)
    touch dist/prejoin-x86_64 dist/prejoin-aarch64
    (cd dist && sha256sum prejoin-* >SHA256SUMS)
    ln -s "$BINARY" bin/prejoin
    printf '#!/bin/sh\n[ "$2" != get-console-output ] || cat %s\n' "$CHECKOUT/tests/cases/logs/healthy-with-noise.log" >bin/aws
    for tool in kubectl helm; do ln -s /bin/true bin/$tool; done
    printf '#!/bin/sh\ncat %s\n' "$CHECKOUT/tests/terraform-plan/empty.json" >bin/terraform
    chmod +x bin/aws bin/terraform
"#;
const LINES_LEFT_OUT: &str = "\n…\n";

fn pages() -> Vec<(PathBuf, String)> {
    let paths = [files_in(".", "md"), files_in("docs", "md")].concat();
    paths
        .into_iter()
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn blocks(language: &str) -> Vec<String> {
    let of_page = |text: &str| -> Vec<String> {
        let fenced = text.split("```").skip(1).step_by(2);
        fenced
            .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
            .collect()
    };
    pages().iter().flat_map(|(_, text)| of_page(text)).collect()
}

fn inline_code() -> Vec<String> {
    let prose: String = pages()
        .iter()
        .flat_map(|(_, text)| text.split("```").step_by(2))
        .collect();
    prose
        .split('`')
        .skip(1)
        .step_by(2)
        .map(str::to_owned)
        .collect()
}

pub fn enter_as_a_reader() {
    enter();
    sh(&format!(
        "CHECKOUT='{CHECKOUT}' BINARY='{BINARY}'\n{WORKING_DIRECTORY}"
    ));
}

pub fn at_home(script: &str) -> Run {
    let script = format!("PATH=/run/home/bin:$PATH\n{script}");
    run(
        command("bash")
            .current_dir("/run/home")
            .args(["-e", "-c", &script]),
        b"",
    )
}

/// Each script gets a node of its own.
fn as_a_reader(script: &str) -> Run {
    let on_a_fresh_node = || {
        enter_as_a_reader();
        at_home(script)
    };
    std::thread::scope(|scope| scope.spawn(on_a_fresh_node).join().unwrap())
}

/// There is no systemd, hardware or IMDS here, and those are the only reasons for which a command may fail.
fn assert_succeeds(line: &str) {
    let line = line
        .replace("FILE…", "FILE")
        .replace("FILE", "config.yaml")
        .replace("/mnt/image", "/run/image");
    let mut line = line
        .replace("HEX", &"0".repeat(64))
        .replace("--duration 1m", "--duration 1s")
        .replace("--duration 10s", "--duration 1s");
    // The node's config is for a veth, and a type has ENA.
    if line.contains("--instance-type") {
        line = line.replace("config.yaml", "prejoin.yaml");
    }
    // A veth takes the frames that its peer's program transmits only if it has GRO on.
    let run = as_a_reader(&format!(
        "cp '{CHECKOUT}/tests/config-sources/terraform.txt' user-data.txt
        ip netns exec vpc ethtool -K far gro on >/dev/null
        mkdir -p /etc/bash_completion.d
        {{ {line}; }} <user-data.txt"
    ));
    if line.contains("install --now") {
        run.exits(1).says("--now needs a running systemd");
    } else if line.trim() == "prejoin probe" {
        run.exits(1).says("no interface here has hardware");
    } else if line.starts_with("prejoin gate") {
        run.exits(1).says("kubelet cannot start without");
    } else if line.contains("imds://") {
        assert_eq!(run.exits(0).stdout, "refused\n");
    } else {
        assert_eq!(run.code, Some(0), "{line}\n{}{}", run.stdout, run.stderr);
    }
}

#[test]
fn every_config_is_valid_and_lints_clean() {
    enter_empty();
    let files = files_in("config", "yaml")
        .into_iter()
        .map(|path| fs::read_to_string(path).unwrap());
    let examples: Vec<_> = files.chain(blocks("yaml")).collect();
    assert!(examples.len() >= 9);
    for example in examples {
        with_config("config", &example).exits(0);
        run(
            &mut prejoin_command("lint --strict --fragment --baked -"),
            example.as_bytes(),
        )
        .exits(0);
    }
}

#[test]
fn every_block_of_commands_succeeds() {
    let scripts = blocks("sh");
    assert!(scripts.len() >= 9);
    // The README's block builds the product and runs these very tests. The recipes have a test with the real programs.
    for script in scripts
        .iter()
        .filter(|script| !script.contains("tests/run") && !script.contains("rendered.yaml"))
    {
        as_a_reader(script).exits(0);
    }
}

#[test]
fn every_command_in_the_prose_is_understood() {
    let mut commands: Vec<_> = inline_code()
        .into_iter()
        .filter(|code| code.starts_with("prejoin "))
        .collect();
    commands.sort();
    commands.dedup();
    assert!(commands.len() >= 15);
    for command in commands {
        if command.split(' ').count() == 2 {
            // It may be just the command's name.
            as_a_reader(&format!("{command} --help")).exits(0);
        } else {
            assert_succeeds(&command);
        }
    }
}

#[test]
fn every_command_is_in_the_manual_and_the_examples_in_its_help_are_understood() {
    enter_empty();
    let overview = prejoin("-h").exits(0).stdout;
    let listed = overview.lines().take_while(|line| *line != "Options:");
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut examples = 0;
    for name in names {
        assert!(
            read(&format!("{CHECKOUT}/docs/commands.md")).contains(&format!("`{name}")),
            "{name}"
        );
        let help = prejoin(&format!("{name} --help"))
            .exits(0)
            .stdout
            .replace("\\\n", "");
        for example in help.lines().filter(|line| line.starts_with("  prejoin ")) {
            assert_succeeds(example);
            examples += 1;
        }
    }
    assert!(examples >= 10);
}

#[test]
fn all_output_that_is_shown_is_real() {
    let transcripts = blocks("console");
    assert!(transcripts.len() >= 3);
    for transcript in transcripts {
        let (command, shown) = transcript
            .strip_prefix("$ ")
            .unwrap()
            .split_once('\n')
            .unwrap();
        let real = as_a_reader(&format!("{command} 2>&1")).stdout;
        let mut rest = real.as_str();
        for passage in format!("\n{shown}").split(LINES_LEFT_OUT).map(str::trim) {
            rest = rest
                .split_once(passage)
                .unwrap_or_else(|| panic!("{command} printed\n{real}\nnot\n{passage}"))
                .1;
        }
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| -> String {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(|c| c.is_alphanumeric() || " -".contains(*c));
        kept.collect::<String>().replace(' ', "-").to_lowercase()
    };
    for (path, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
        {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_section = || {
                let page = fs::read_to_string(&target).unwrap();
                page.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == section)
            };
            assert!(
                target.exists() && (section.is_empty() || has_section()),
                "{link} in {}",
                path.display()
            );
        }
    }
}

#[test]
fn every_script_and_test_that_is_named_exists() {
    let (mut scripts, mut tests) = (0, 0);
    for code in inline_code() {
        let word = code.split(' ').next().unwrap();
        if [".ci/", "benches/", "ebpf/", "packaging/", "tests/"]
            .iter()
            .any(|dir| word.starts_with(dir))
        {
            assert!(Path::new(CHECKOUT).join(word).exists(), "{word}");
            scripts += 1;
        } else if word.matches('_').count() >= 4
            && word.split('_').next() != Some("prejoin")
            && word == word.to_lowercase()
        {
            sh(&format!(
                "grep -rqE '(fn|def) {word}\\(' '{CHECKOUT}/src' '{CHECKOUT}/crates' '{CHECKOUT}/tests'"
            ));
            tests += 1;
        }
    }
    assert!(scripts >= 5 && tests >= 8);
}
