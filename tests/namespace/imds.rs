//! Against a stand-in for the metadata service, on the test's own loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::lab::*;

const TOKEN: &str = "a-token";
const USER_DATA: &str = include_str!("../config-sources/karpenter.txt");

struct StandIn {
    endpoint: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl StandIn {
    /// `answer` gets the number of the request and its path. `None` leaves the client waiting.
    fn start(answer: fn(usize, &str) -> Option<(u16, &'static str)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let seen = Arc::clone(&requests);
        std::thread::spawn(move || {
            let mut waiting = Vec::new();
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty());
                let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
                let path = head.split(' ').nth(1).unwrap_or_default();
                let is_version_2 = head.starts_with("put /latest/api/token")
                    && head.contains("token-ttl-seconds: ")
                    || head.starts_with("get ")
                        && head.contains(&format!("x-aws-ec2-metadata-token: {TOKEN}"));
                seen.lock().unwrap().push(path.to_owned());
                match if is_version_2 {
                    answer(number, path)
                } else {
                    Some((401, ""))
                } {
                    Some((status, body)) => {
                        let _ = write!(
                            stream,
                            "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
                            body.len()
                        );
                    }
                    None => waiting.push(stream),
                }
            }
        });
        Self { endpoint, requests }
    }

    fn prejoin(&self, arguments: &str, disabled: &str) -> Run {
        let variables = [
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &*self.endpoint),
            ("AWS_EC2_METADATA_DISABLED", disabled),
            ("http_proxy", "http://127.0.0.1:1"),
        ];
        run(prejoin_command(arguments).envs(variables), b"")
    }

    fn requests(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

fn healthy(path: &str) -> (u16, &'static str) {
    match path {
        "/latest/api/token" => (200, TOKEN),
        "/latest/user-data" => (200, USER_DATA),
        "/latest/meta-data/mac" => (200, "02:00:00:00:00:06"),
        _ => (404, ""),
    }
}

#[test]
fn user_data_comes_from_imds_after_passing_faults() {
    enter();
    let imds = StandIn::start(|number, path| match number {
        0 => Some((503, "")),
        2 => None,
        _ => Some(healthy(path)),
    });
    imds.prejoin("apply", "false")
        .exits(0)
        .says("imds://user-data, spec.prejoin");
    assert_eq!(state("ens5"), TUNED);
}

#[test]
fn imds_is_not_asked_when_disabled_or_when_there_is_a_saved_copy() {
    enter();
    let imds = StandIn::start(|_, path| Some(healthy(path)));
    imds.prejoin("config", "true")
        .exits(2)
        .says("there is no config");
    imds.prejoin("config -c imds://user-data", "true")
        .exits(1)
        .says("AWS_EC2_METADATA_DISABLED");
    write("/var/lib/cloud/instance/user-data.txt", USER_DATA);
    imds.prejoin("config", "false").exits(0);
    assert_eq!(imds.requests(), 0);
}

#[test]
fn a_404_means_no_user_data_and_is_not_retried() {
    enter_empty();
    let imds = StandIn::start(|number, path| {
        Some(if number == 0 {
            healthy(path)
        } else {
            (404, "")
        })
    });
    imds.prejoin("config", "false")
        .exits(2)
        .says("there is no config");
    assert_eq!(imds.requests(), 2);
}

#[test]
fn retries_end_and_a_failure_is_not_taken_for_no_config() {
    enter_empty();
    let failing = StandIn::start(|_, _| Some((500, "")));
    failing.prejoin("config", "false").exits(1).says("500");
    assert!((2..=6).contains(&failing.requests()));

    let forbidding = StandIn::start(|_, _| Some((403, "")));
    forbidding.prejoin("config", "false").exits(1).says("403");
    assert_eq!(forbidding.requests(), 1);
}

#[test]
fn the_mac_from_imds_names_the_primary_ahead_of_any_route() {
    enter();
    add_pair("ens6", "far6");
    write(
        "/run/lab/config",
        "interfaces: [{match: {role: primary, driver: veth}, mtu: 1400}]",
    );
    let imds = StandIn::start(|_, path| Some(healthy(path)));
    imds.prejoin("apply -c /run/lab/config", "false")
        .exits(1)
        .says("no interface has that address");
    sh("ip link set ens6 address 02:00:00:00:00:06");
    imds.prejoin("apply -c /run/lab/config", "false").exits(0);
    assert_eq!((state("ens5").0, state("ens6").0), (9001, 1400));
}

#[test]
fn a_silent_imds_leaves_the_gate_time_to_go_by_the_default_route() {
    crate::gate::enter_node();
    let rule = "{match: {role: primary, name: ens5}, mtu: 3498}";
    let hook = "{name: tell, run: 'echo $PREJOIN_PRIMARY_INTERFACE > /run/lab/primary'}";
    write(
        "/run/lab/config",
        format!("{{onFailure: block, timeout: 5s, interfaces: [{rule}], hooks: [{hook}]}}"),
    );
    let imds = StandIn::start(|_, _| None);
    imds.prejoin("gate -c /run/lab/config", "false").exits(0);
    assert_eq!(
        (state("ens5").0, &*read("/run/lab/primary")),
        (3498, "ens5\n")
    );
    assert!(imds.requests() > 0);
}
