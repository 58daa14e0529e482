//! What AWS's errors say of the place that is at fault, whichever program met them.

use crate::explain::boot::LogLine;
use crate::explain::cause::{Table, choose};

pub const IMDS_FIXES: Table<&str> = &[
    (
        &["roxyError", "proxyconnect"],
        "put the metadata service's address in NO_PROXY",
    ),
    (
        &["etwork is unreachable", "o route to host"],
        "the primary interface has no address, or no route to IMDS: check `networkctl status`, DHCP, and any network \
             config in the AMI",
    ),
    (
        &[""],
        "enable the metadata endpoint in the launch template, and keep proxies and firewalls off its address",
    ),
];

/// IAM names the kind of policy that refuses a call. Only where the role's own policies lack an allow does one more help.
const POLICIES: Table<&str> = &[
    (
        &["service control policy"],
        "the organization's service control policy (SCP)",
    ),
    (
        &["resource control policy"],
        "the organization's resource control policy (RCP)",
    ),
    (&["permissions boundary"], "the role's permissions boundary"),
    (&["VPC endpoint policy"], "the VPC endpoint policy"),
    (&["session policy"], "the session policy"),
    (&["resource-based policy"], "the resource's own policy"),
    (
        &["with an explicit deny"],
        "the policy that has the explicit deny",
    ),
];

pub fn policy_fix(line: &LogLine) -> Option<String> {
    let policy = choose(POLICIES, &line.message)?;
    Some(format!(
        "change {policy}, which refuses the call; another permission on the role would not help"
    ))
}
