//! A private machine for one test: the test's thread, and all that it starts, live in new namespaces.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use aya::programs::{Xdp, XdpMode};
use nix::sched::{CloneFlags, unshare};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_prejoin");
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
/// MTU, RX queues and TX queues.
pub const BOOTED: (u64, u64, u64) = (9001, 8, 8);
pub const TUNED: (u64, u64, u64) = (3498, 4, 4);
pub const CONFIG: &str = include_str!("../config-sources/bare.yaml");

/// Stand-ins come first.
const PATH: &str = "/run/lab/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const ISOLATE: &str = "
    mount --make-rprivate /
    mount -t tmpfs tmpfs /run
    mount -t tmpfs tmpfs /var/log
    mount -t sysfs sysfs /sys
    for dir in /etc /var/lib /usr/local; do
        mkdir -p /run/lab$dir/upper /run/lab$dir/work
        mount -t overlay -o lowerdir=$dir,upperdir=/run/lab$dir/upper,workdir=/run/lab$dir/work overlay $dir
    done
    rm -rf /etc/prejoin /var/lib/prejoin /var/lib/cloud /etc/eks
    touch /run/lab/console
    [ ! -e /dev/console ] || mount --bind /run/lab/console /dev/console
    ip link set lo up
    echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6
";

/// `ens5` as after boot. Its far end, in the namespace `vpc`, is its gateway and is no obstacle to XDP.
const CARD: &str = "
    ip netns add vpc
    ip netns exec vpc sh -c 'echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6'
    ip link add ens5 address 02:00:00:00:00:05 mtu 9001 numrxqueues 8 numtxqueues 8 type veth \
        peer name far mtu 1500 numrxqueues 1 numtxqueues 1 netns vpc
    ip address add 192.0.2.5/24 dev ens5
    ip link set ens5 up
    ip -n vpc address add 192.0.2.1/24 dev far
    ip -n vpc link set far up
    ip route add default via 192.0.2.1 metric 512
";

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A process that is killed when the test ends, however it ends.
pub struct Background(pub Child);

pub fn enter_empty() {
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS)
        .expect("namespace tests need root: run tests/run");
    sh(ISOLATE);
}

pub fn enter() {
    enter_empty();
    sh(CARD);
    wait_until("ens5 is up", || link("ens5")["operstate"] == "UP");
}

pub fn use_only_ipv6() {
    sh("ip address flush ens5
        echo 0 > /proc/sys/net/ipv6/conf/ens5/disable_ipv6
        ip address add 2001:db8::5/64 dev ens5 nodad
        ip netns exec vpc sh -c 'echo 0 > /proc/sys/net/ipv6/conf/far/disable_ipv6'
        ip -n vpc address add 2001:db8::1/64 dev far nodad
        ip route add default via 2001:db8::1");
}

pub fn add_pair(name: &str, peer: &str) {
    let like_ens5 = "mtu 9001 numrxqueues 8 numtxqueues 8";
    sh(&format!(
        "ip link add {name} {like_ens5} type veth peer name {peer} {like_ens5}; ip link set {name} up; ip link set {peer} up"
    ));
}

/// A stand-in for a pod: a veth that no rule governs, whose peer is in a namespace of its own.
pub fn add_pod(name: &str, mtu: u32) {
    sh(&format!(
        "ip netns add {name}; ip link add {name} up mtu {mtu} type veth peer name eth0 mtu {mtu} netns {name}
        ip -n {name} link set eth0 up"
    ));
}

pub fn sh(script: &str) -> String {
    let run = run(command("sh").args(["-ec", script]), b"");
    assert_eq!(run.code, Some(0), "{script}\n{}", run.stderr);
    run.stdout
}

pub fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", PATH)
        .env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// From here on, this shell script runs in place of `program`.
pub fn stand_in_for(program: &str, script: &str) {
    // A file that this process has written may still be open in another test's fork, and could then not be run.
    write("/run/lab/stand-in", format!("#!/bin/sh\n{script}\n"));
    sh(&format!(
        "install -D /run/lab/stand-in /run/lab/bin/{program}"
    ));
}

/// `arguments` are split at spaces.
pub fn prejoin_command(arguments: &str) -> Command {
    let mut command = command(BINARY);
    command.args(arguments.split(' '));
    command
}

pub fn prejoin(arguments: &str) -> Run {
    run(&mut prejoin_command(arguments), b"")
}

pub fn with_config(arguments: &str, config: impl AsRef<[u8]>) -> Run {
    run(
        prejoin_command(arguments).args(["-c", "-"]),
        config.as_ref(),
    )
}

/// Runs prejoin under another program, such as `strace` or `setpriv`.
pub fn under(wrapper: &str, arguments: &str, stdin: &str) -> Run {
    // Other users may not be able to reach the build directory.
    if !Path::new("/run/lab/prejoin").exists() {
        sh(&format!(
            "touch /run/lab/prejoin; mount --bind '{BINARY}' /run/lab/prejoin"
        ));
    }
    run(
        command("env")
            .args(wrapper.split(' '))
            .arg("/run/lab/prejoin")
            .args(arguments.split(' ')),
        stdin.as_bytes(),
    )
}

pub fn run(command: &mut Command, stdin: &[u8]) -> Run {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // The command need not read it all.
    let _ = child.stdin.take().unwrap().write_all(stdin);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        code: output.status.code(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

pub fn write(path: &str, content: impl AsRef<[u8]>) {
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

/// `dir` is in the checkout.
pub fn files_in(dir: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(CHECKOUT).join(dir)).unwrap();
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|found| found == extension))
        .collect()
}

pub fn link(name: &str) -> Value {
    serde_json::from_str::<Value>(&sh(&format!("ip -j -d -s -s link show {name}"))).unwrap()[0]
        .take()
}

pub fn state(name: &str) -> (u64, u64, u64) {
    let channels = sh(&format!("ethtool -l {name}"));
    let present = |key| {
        channels
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(key))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    };
    (
        link(name)["mtu"].as_u64().unwrap(),
        present("RX:"),
        present("TX:"),
    )
}

pub fn carrier_changes(name: &str) -> u64 {
    link(name)["stats64"]["tx"]["carrier_changes"]
        .as_u64()
        .unwrap()
}

pub fn program_id(name: &str) -> Option<u64> {
    link(name)["xdp"]["prog"]["id"].as_u64()
}

/// Someone else's program, attached for as long as the result lives.
pub fn attach_other_program(name: &str, mode: XdpMode) -> aya::Ebpf {
    let mut object = aya::Ebpf::load(aya::include_bytes_aligned!("../../src/bpf/probe.o")).unwrap();
    let program: &mut Xdp = object
        .program_mut("prejoin_native")
        .unwrap()
        .try_into()
        .unwrap();
    program.load().unwrap();
    program.attach(name, mode).unwrap();
    object
}

pub fn is_alive(pid_file: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", read(pid_file).trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::null()).spawn().unwrap())
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(
            nix::unistd::Pid::from_raw(self.0.id().cast_signed()),
            signal,
        )
        .unwrap();
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
