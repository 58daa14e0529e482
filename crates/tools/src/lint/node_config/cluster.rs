//! `spec.cluster`, once every NodeConfig has been merged.

use std::net::{IpAddr, Ipv4Addr};

use ureq::http::Uri;

use super::{NodeConfig, merged, placeholder};
use crate::lint::findings::Findings;
use crate::lint::rules::{
    CIDR_LIKE_VPC, CLUSTER_CA, CLUSTER_CIDR, CLUSTER_ENDPOINT, CLUSTER_MISSING,
};
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::list;
use prejoin_core::source::encoding::decode_base64;
use prejoin_core::text::Site;

pub const CA_FIX: &str =
    "copy `certificateAuthority.data` from `aws eks describe-cluster`, as it is and on one line";
const CIDR_FIX: &str = "copy `kubernetesNetworkConfig.serviceIpv4Cidr`, or its IPv6 twin, from `aws eks describe-cluster`";
const KEYS: [&str; 5] = [
    "name",
    "apiServerEndpoint",
    "certificateAuthority",
    "cidr",
    "id",
];
/// Only an Outpost needs the last.
const REQUIRED: &[&str] = KEYS.split_at(4).0;

/// Follows nodeadm's `ValidateNodeConfig`.
pub fn check_required(configs: &[NodeConfig<'_>], findings: &mut Findings) {
    let outpost = configs
        .iter()
        .rev()
        .find_map(|config| config.root.get("spec.cluster.enableOutpost"));
    let required = if outpost.is_some_and(YamlNode::is_true) {
        &KEYS[..]
    } else {
        REQUIRED
    };
    let mut missing = Vec::new();
    for key in required {
        let path = format!("spec.cluster.{key}");
        if merged(configs, &path).is_none() && !findings.blame_for_missing(&path) {
            missing.push(path);
        }
    }
    let Some(first) = configs.first().filter(|_| !missing.is_empty()) else {
        return;
    };

    let cluster = configs
        .iter()
        .rev()
        .find_map(|config| Some(config.at(config.root.get("spec.cluster")?)));
    if let Some(site) = cluster {
        let message = format!("no NodeConfig gives {}", list(missing));
        findings.add(
            &CLUSTER_MISSING,
            site,
            message,
            "take the values from `aws eks describe-cluster`",
        );
    } else {
        let fix = format!(
            "add it, with {}; if EKS or Karpenter adds it, pass --fragment",
            list(REQUIRED)
        );
        findings.add(
            &CLUSTER_MISSING,
            first.at(&first.root),
            "`spec.cluster` is missing",
            fix,
        );
    }
}

pub fn check_values(configs: &[NodeConfig<'_>], findings: &mut Findings) {
    let sets_dns = configs
        .iter()
        .any(|config| config.root.get("spec.kubelet.config.clusterDNS").is_some());
    for key in KEYS {
        let path = format!("spec.cluster.{key}");
        let Some((site, value)) = merged(configs, &path) else {
            continue;
        };
        match key {
            // Decoding has reported it.
            "certificateAuthority" if decode_base64(value.as_bytes()).is_none() => {}
            _ if placeholder::check(site, value, &path, findings) => {}
            "apiServerEndpoint" => check_endpoint(site, value, findings),
            "certificateAuthority" => check_certificate(site, value, findings),
            "cidr" => check_cidr(site, value, sets_dns, findings),
            _ => {}
        }
    }
}

/// client-go supplies `https://` where there is no scheme.
fn check_endpoint(site: Site<'_>, endpoint: &str, findings: &mut Findings) {
    let uri = endpoint.trim().parse::<Uri>();
    if !uri.is_ok_and(|uri| {
        uri.host().is_some() && uri.scheme_str().is_none_or(|scheme| scheme == "https")
    }) {
        let fix = "copy `endpoint` from `aws eks describe-cluster`";
        findings.add(
            &CLUSTER_ENDPOINT,
            site,
            "`spec.cluster.apiServerEndpoint` is not an https URL",
            fix,
        );
    }
}

fn check_certificate(site: Site<'_>, encoded: &str, findings: &mut Findings) {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    let pem = decoded(encoded);
    if decoded(&pem).contains(BEGIN) {
        findings.add(
            &CLUSTER_CA,
            site,
            "`spec.cluster.certificateAuthority` is base64-encoded twice",
            CA_FIX,
        );
    } else if !pem.contains(BEGIN) {
        let message = "`spec.cluster.certificateAuthority` does not decode to a certificate";
        findings
            .add(&CLUSTER_CA, site, message, CA_FIX)
            .into_note("unless it is a stand-in, the node does not join");
    } else if !pem.contains("-----END CERTIFICATE-----") {
        findings.add(
            &CLUSTER_CA,
            site,
            "`spec.cluster.certificateAuthority` is cut short",
            CA_FIX,
        );
    }
}

/// Empty if it is not base64.
fn decoded(text: &str) -> String {
    String::from_utf8_lossy(&decode_base64(text.as_bytes()).unwrap_or_default()).into_owned()
}

fn check_cidr(site: Site<'_>, cidr: &str, sets_dns: bool, findings: &mut Findings) {
    let is_numeric = cidr.len() <= 43
        && cidr.contains(['.', ':'])
        && cidr
            .chars()
            .all(|c| c.is_ascii_hexdigit() || ".:/".contains(c));
    let site = site.showing(if is_numeric { cidr } else { "" });
    match parse_cidr(cidr) {
        None => {
            findings.add(
                &CLUSTER_CIDR,
                site,
                "`spec.cluster.cidr` is not a CIDR, such as 172.20.0.0/16",
                CIDR_FIX,
            );
        }
        Some(IpAddr::V4(address)) if !sets_dns && is_usual_for_a_vpc(address) => {
            let [a, b, c, _] = address.octets();
            let message = format!(
                "cidr {cidr} looks like the VPC's range, not the services'; pod DNS would be {a}.{b}.{c}.10"
            );
            findings.add(&CIDR_LIKE_VPC, site, message, CIDR_FIX);
        }
        Some(_) => {}
    }
}

fn parse_cidr(cidr: &str) -> Option<IpAddr> {
    let (address, length) = cidr.split_once('/')?;
    let address: IpAddr = address.parse().ok()?;
    let most = if address.is_ipv4() { 32 } else { 128 };
    if length.starts_with('+') || length.parse::<u8>().ok()? > most {
        None
    } else {
        Some(address)
    }
}

/// The ranges that the console, the default VPC and eksctl hand out. EKS gives services 10.100/16 or 172.20/16.
fn is_usual_for_a_vpc(address: Ipv4Addr) -> bool {
    matches!(
        address.octets(),
        [10, 0..96, ..] | [172, 31, ..] | [192, 168, ..]
    )
}
