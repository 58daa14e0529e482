//! The Node and the metrics never go on saying "ready" for a daemon that cannot confirm it, or for a late patch.

use std::fs;

use nix::sys::signal::Signal;

use crate::cluster::*;
use crate::daemon::{self, METRICS, wait_for_metric};
use crate::lab::*;
use crate::publish::{LOG, PUBLISHED, assert_silent, start_publisher, wait_until_shown};

/// A stand-in for a bad network in front of the real API server. It never answers a watch. While `hold` exists it
/// keeps each patch and hangs up, and a request for `/deliver` then sends those on.
const PROXY: &str = r#"
import http.client, http.server, os, ssl, time
held = []
def forward(method, path, body, headers):
    server = http.client.HTTPSConnection("127.0.0.1", 6443, context=ssl._create_unverified_context())
    server.request(method, path, body, headers)
    response = server.getresponse()
    return response.status, response.read()
class Handler(http.server.BaseHTTPRequestHandler):
    def any(self):
        request = self.command, self.path, self.rfile.read(int(self.headers["content-length"] or 0)), dict(self.headers)
        is_held = self.command == "PATCH" and os.path.exists("/run/lab/hold")
        print("HELD" if is_held else self.command, self.path, file=open("/run/lab/proxied", "a"))
        if is_held:
            return held.append(request)
        if "watch=true" in self.path:
            return time.sleep(600)
        status, body = (200, str({forward(*each)[0] for each in held}).encode()) if self.path == "/deliver" else forward(*request)
        self.send_response(status); self.end_headers(); self.wfile.write(body)
    do_GET = do_PATCH = do_POST = any
server = http.server.ThreadingHTTPServer(("127.0.0.1", 6444), Handler)
open("/run/lab/proxied", "w")
server.serve_forever()
"#;

fn proxied(start: &str) -> Vec<String> {
    let all = read("/run/lab/proxied");
    all.lines()
        .filter(|line| line.starts_with(start))
        .map(str::to_owned)
        .collect()
}

fn says_ready() -> bool {
    fs::read_to_string(METRICS).is_ok_and(|text| text.contains("prejoin_ready 1"))
}

#[test]
#[ignore = "needs Kubernetes, which tests/run installs"]
fn a_daemon_that_hangs_or_cannot_write_is_not_taken_at_its_last_word_and_a_restart_makes_no_flap() {
    enter_with_credentials();
    sh("mkdir /run/prejoin; mount -t tmpfs -o size=256k,mode=755 small /run/prejoin");
    let _cluster = Cluster::start();
    register();
    with_config("apply", PUBLISHED).exits(0);
    let mut first = daemon::start();
    let _publisher = start_publisher();
    wait_until("there is an Event", || requests().len() == 3);

    first.signal(Signal::SIGTERM);
    first.0.wait().unwrap();
    assert_silent();
    assert!(says_ready());
    let second = daemon::start();
    assert_silent();
    assert_eq!(requests().len(), 3);

    second.signal(Signal::SIGSTOP);
    wait_until_shown(false, "NotWatched");
    assert_eq!(node()["metadata"]["labels"]["prejoin/xdp"], "none");
    wait_for_metric("prejoin_ready 0");
    second.signal(Signal::SIGCONT);
    wait_until_shown(true, "Ready");
    wait_for_metric("prejoin_ready 1");

    // Something that takes each page which becomes free.
    let filler = "while :; do cat /dev/zero >>/run/prejoin/filler 2>/dev/null; sleep 0.2; done";
    let filler = Background::start(command("sh").args(["-c", filler]));
    wait_until_shown(false, "NotWatched");
    assert!(!says_ready());
    drop(filler);
    sh("sleep 0.3; rm /run/prejoin/filler");
    wait_until_shown(true, "Ready");
    wait_until("the metrics are back", says_ready);
}

#[test]
fn with_no_kubeconfig_or_publish_off_the_publisher_is_silent_and_still_watches_the_metrics() {
    enter_with_credentials();
    stand_in_for("aws", "touch /run/lab/asked");
    sh("mv /var/lib/kubelet/kubeconfig /run/lab");
    with_config("apply", PUBLISHED).exits(0);
    let daemon = daemon::start();
    let _publisher = start_publisher();
    std::thread::sleep(std::time::Duration::from_secs(2));

    with_config("apply", format!("publish: false\n{PUBLISHED}")).exits(0);
    wait_until("the daemon follows", || {
        read("/run/prejoin/publish.json").contains(r#""publication":null"#)
    });
    drop(daemon);
    sh("mv /run/lab/kubeconfig /var/lib/kubelet");
    wait_for_metric("prejoin_ready 0");
    assert_eq!(read(LOG), "");
    assert!(!fs::exists("/run/lab/asked").unwrap() && !fs::exists("/var/lib/prejoin").unwrap());
}

#[test]
#[ignore = "needs Kubernetes, which tests/run installs"]
fn a_dead_watch_holds_up_no_change_and_a_late_patch_cannot_win() {
    enter_with_credentials();
    let _cluster = Cluster::start();
    let _proxy = Background::start(
        command("python3")
            .args(["-c", PROXY])
            .stderr(std::process::Stdio::null()),
    );
    wait_until("the proxy listens", || {
        fs::exists("/run/lab/proxied").unwrap()
    });
    sh("sed -i s,https://127.0.0.1:6443,http://127.0.0.1:6444, /var/lib/kubelet/kubeconfig");
    with_config("apply", PUBLISHED).exits(0);
    let _daemon = daemon::start();
    let _publisher = start_publisher();

    wait_until("it watches", || !proxied("GET /api/v1/nodes?").is_empty());
    prejoin("kubelet-flags").exits(0);
    wait_until("it has looked again", || {
        proxied("GET /api/v1/nodes/").len() == 2
    });
    register();
    sh("ip link set ens5 mtu 9001");
    wait_until_shown(false, "SettingDrifted");
    let watches = proxied("GET /api/v1/nodes?");
    assert!(
        watches.len() == 1 && watches[0].contains("timeoutSeconds=300"),
        "{watches:?}"
    );

    sh("touch /run/lab/hold; ip link set ens5 mtu 3498");
    wait_until("a patch is on its way", || !proxied("HELD").is_empty());
    sh("ip link set ens5 mtu 9001");
    wait_for_metric("prejoin_ready 0");
    std::thread::sleep(std::time::Duration::from_secs(2));
    let before = node()["metadata"]["resourceVersion"].take();
    sh("rm /run/lab/hold");
    wait_until("the Node is written to", || {
        node()["metadata"]["resourceVersion"] != before
    });
    let deliver = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:6444/deliver').read().decode())";
    assert_eq!(
        run(command("python3").args(["-c", deliver]), b"").stdout,
        "{409}\n"
    );
    wait_until_shown(false, "SettingDrifted");
}
