//! An object from a URL: the real curl against a server on this namespace's loopback, and a stand-in for `aws`.

use std::fs;
use std::process::Stdio;

use crate::lab::*;
use crate::loading::*;
use crate::update::reboot;

const SERVER: &str = "import http.server, ssl
server = http.server.HTTPServer(('127.0.0.1', 8443), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); context.load_cert_chain('server.crt', 'server.key')
server.socket = context.wrap_socket(server.socket, server_side=True); open('listens', 'w'); server.serve_forever()";

fn start_server() -> Background {
    sh("cd /run/lab; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=lab \
        -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.crt
        cp server.crt /etc/ssl/certs/ca-certificates.crt");
    let server = Background::start(
        command("python3")
            .args(["-c", SERVER])
            .current_dir("/run/lab")
            .stderr(Stdio::null()),
    );
    wait_until("it listens", || fs::exists("/run/lab/listens").unwrap());
    server
}

fn checksum() -> String {
    sh(&format!("sha256sum {OBJECT}"))[..64].to_owned()
}

fn from(url: &str, sha256: &str) -> String {
    config_for(&format!("object: '{url}', sha256: '{sha256}'"))
}

fn copies() -> String {
    sh("ls /var/lib/prejoin/objects 2>/dev/null || true")
}

#[test]
fn an_object_is_fetched_once_serves_a_reboot_and_goes_when_nothing_needs_it() {
    enter_with_firewall("");
    let server = start_server();
    let url = "https://127.0.0.1:8443/firewall.o?signature=hunter2";
    let first = checksum();
    with_config("plan", from(url, &first))
        .exits(0)
        .says(&format!("firewall@{}", &first[..12]));
    for (config, cause) in [
        (from(url, &"a".repeat(64)), &*first),
        (from(&url.replace("fire", "no"), &first), "404"),
    ] {
        let refused = with_config("apply", config)
            .exits(1)
            .says(cause)
            .says("nothing was changed");
        assert!(!refused.stderr.contains("hunter2"), "{}", refused.stderr);
    }
    assert_eq!((state("ens5"), &*copies()), (BOOTED, ""));

    with_config("apply --save", from(url, &first)).exits(0);
    assert_eq!(
        sh("grep -l hunter2 $(find /run/prejoin /var/lib/prejoin -type f -perm -o+r) || true"),
        ""
    );
    compile("-DROOM=8");
    let second = checksum();
    with_config("apply", from(url, &second)).exits(0);
    drop(server);
    reboot();
    prejoin("gate").exits(0);
    assert_eq!(
        (datagrams_that_pass(), copies()),
        (0, format!("{first}.o\n"))
    );

    write(&format!("/var/lib/prejoin/objects/{first}.o"), "damaged");
    with_config("apply", format!("timeout: 4s\n{}", from(url, &first)))
        .exits(1)
        .says("cannot fetch https://127.0.0.1:8443/firewall.o");
    with_config("apply --save", CONFIG).exits(0);
    assert_eq!(copies(), "");
}

#[test]
fn an_s3_url_goes_to_aws_as_one_word_and_a_download_that_hangs_ends_in_time() {
    enter_with_firewall("");
    let config = from("s3://bucket/$(id);a.o", &checksum());
    stand_in_for(
        "aws",
        "echo 'fatal error: An error occurred (403) when calling HeadObject: Forbidden' >&2; exit 1",
    );
    with_config("apply", &config)
        .exits(1)
        .says("(403)")
        .says("s3:GetObject");
    stand_in_for("aws", "sleep 600");
    with_config("apply", format!("timeout: 2s\n{config}"))
        .exits(1)
        .says("ran out");
    stand_in_for(
        "aws",
        &format!(r#"[ "$1 $2 $4" = 's3 cp s3://bucket/$(id);a.o' ] && cp {OBJECT} "$5""#),
    );
    with_config("apply", &config).exits(0);
    assert_eq!(datagrams_that_pass(), 0);
}
