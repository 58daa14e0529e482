//! Every rule of `lint`, in the order of the manual.

use prejoin_core::finding::DiagnosticRule;
use prejoin_core::finding::Severity::{Error, Note, Warning};

pub const NO_JOIN: &str = "nodeadm-config fails, and the node does not join";
pub const NO_KUBELET: &str = "kubelet exits at each start, and the node does not join";
pub const NO_SCRIPTS: &str = "cloud-init runs none of the scripts";
const NO_CONFIG: &str = "prejoin tunes no interface, and the node does not join under `onFailure: block`, or under `taint` if the taint cannot be set";
const DROPPED: &str = "it is dropped without a word";
const UNCHECKED: &str = "nothing in it was checked";

macro_rules! rules {
    ($($constant:ident = $name:literal, $severity:ident, $effect:expr;)+) => {
        $(pub const $constant: DiagnosticRule = DiagnosticRule { name: $name, severity: $severity, effect: $effect };)+
        pub const ALL: &[DiagnosticRule] = &[$($constant),+];
    };
}

rules! {
    UNREADABLE = "unreadable", Error, UNCHECKED;
    NOTHING_TO_CHECK = "nothing-to-check", Error, UNCHECKED;
    NOT_AL2023 = "not-al2023", Note, UNCHECKED;
    USER_DATA_UNKNOWN = "user-data-unknown", Note, UNCHECKED;
    TOO_LARGE = "too-large", Error, "EC2 refuses to launch the instance";
    ENCODING = "encoding", Error, NO_JOIN;
    BASE64_TWICE = "base64-twice", Error, "nodeadm decodes it again, but cloud-init does not, and runs no script";
    OTHER_OS = "other-os", Error, NO_JOIN;
    IMAGE_MISMATCH = "image-mismatch", Error, "the AMI cannot read the user data that Karpenter writes, and the node does not join";

    MIME_START = "mime-start", Error, "the headers go unread, so the node does not join or runs no script";
    MIME_HEADER = "mime-header", Error, NO_JOIN;
    MIME_BLANK_LINE = "mime-blank-line", Error, NO_JOIN;
    MIME_CONTENT_TYPE = "mime-content-type", Error, NO_JOIN;
    MIME_BOUNDARY = "mime-boundary", Error, NO_JOIN;
    MIME_UNCLOSED = "mime-unclosed", Error, NO_JOIN;
    MIME_LINE_ENDS = "mime-line-ends", Error, NO_JOIN;
    MIME_VERSION = "mime-version", Error, NO_SCRIPTS;
    MIME_REQUIRED = "mime-required", Error, "EKS refuses the launch template";
    MIME_LOST_PART = "mime-lost-part", Warning, "it is not read as a part of its own";
    MIME_NESTED = "mime-nested", Warning, "nodeadm reads only the outermost parts, and misses any NodeConfig in it";
    PART_IGNORED = "part-ignored", Warning, DROPPED;
    PART_FILENAME = "part-filename", Warning, "cloud-init saves both under one name, and runs only the later";

    NODECONFIG_MISSING = "nodeconfig-missing", Error, NO_JOIN;
    NODECONFIG_WRONG_PART = "nodeconfig-wrong-part", Warning, "nodeadm does not read it";
    NODECONFIG_EMPTY = "nodeconfig-empty", Error, NO_JOIN;
    NODECONFIG_KIND = "nodeconfig-kind", Error, NO_JOIN;
    YAML_SYNTAX = "yaml-syntax", Error, NO_JOIN;
    WRONG_TYPE = "wrong-type", Error, NO_JOIN;
    SECOND_DOCUMENT = "second-document", Warning, DROPPED;
    KEY_CASE = "key-case", Warning, DROPPED;
    KEY_MISPLACED = "key-misplaced", Warning, DROPPED;
    KEY_UNKNOWN = "key-unknown", Warning, DROPPED;
    KEY_TWICE = "key-twice", Warning, "the first is dropped without a word";

    CLUSTER_MISSING = "cluster-missing", Error, NO_JOIN;
    CLUSTER_ENDPOINT = "cluster-endpoint", Error, "kubelet cannot reach the API server, and the node does not join";
    CLUSTER_CA = "cluster-ca", Error, NO_KUBELET;
    CLUSTER_CIDR = "cluster-cidr", Error, NO_JOIN;
    CIDR_LIKE_VPC = "cidr-like-vpc", Note, "if it is the VPC's, the node joins but its pods resolve no names";
    UNRENDERED_TEMPLATE = "unrendered-template", Error, "nodeadm takes it literally, and the node does not join";
    SHELL_SUBSTITUTION = "shell-substitution", Error, "no shell reads a NodeConfig, and the node does not join";
    CONTAINERD_TOML = "containerd-toml", Error, NO_JOIN;
    CONTAINERD_CONFIG = "containerd-config", Error, "containerd does not serve kubelet, and the node does not join";
    LOCAL_STORAGE = "local-storage", Error, "nodeadm-run fails before it starts kubelet, and the node does not join";

    KUBELET_FLAG = "kubelet-flag", Error, NO_KUBELET;
    KUBELET_LABEL = "kubelet-label", Error, NO_KUBELET;
    KUBELET_TAINT = "kubelet-taint", Error, NO_KUBELET;
    TAINTS_REPLACED = "taints-replaced", Warning, "the node registers without that taint";
    KUBELET_FEATURE_GATE = "kubelet-feature-gate", Error, NO_KUBELET;
    KUBELET_VALUE = "kubelet-value", Error, NO_KUBELET;
    KUBELET_CLASH = "kubelet-clash", Error, NO_KUBELET;

    KARPENTER_MIME = "karpenter-mime", Error, "Karpenter wraps it all as one part, so no script runs and no NodeConfig in it is read";
    KARPENTER_OVERRIDES = "karpenter-overrides", Warning, "the node does not get this value";
    KARPENTER_TAINT = "karpenter-taint", Warning, "Karpenter refuses the node, or pods start on it before it has its labels and taints";
    EKSCTL_KEY = "eksctl-key", Error, "eksctl refuses the file";
    EKSCTL_LAUNCH_TEMPLATE = "eksctl-launch-template", Error, "eksctl refuses the file";

    PREJOIN_CONFIG = "prejoin-config", Error, NO_CONFIG;
    PREJOIN_ENCODING = "prejoin-encoding", Error, NO_CONFIG;
    PREJOIN_ANNOTATION = "prejoin-annotation", Warning, "prejoin does not find this config";
    PREJOIN_EKSCTL = "prejoin-eksctl", Warning, "prejoin does not find this config";
    PREJOIN_SHADOWED = "prejoin-shadowed", Warning, "configs are never merged, so this one is not used";
    PREJOIN_NOT_INSTALLED = "prejoin-not-installed", Warning, "the node joins with its interfaces as they were";
    PREJOIN_INSTALLER = "prejoin-installer", Error, "prejoin is not installed, so it tunes no interface, and the node may not join";
    PREJOIN_ARCHITECTURE = "prejoin-architecture", Error, "prejoin is not installed on those nodes, and `onFailure` applies";
    PREJOIN_OBJECT = "prejoin-object", Error, "the program cannot be loaded, so the node is not ready, and `onFailure` applies";
    PREJOIN_POLICY = "prejoin-policy", Warning, "if the download fails or the config cannot be read, the node follows the wrong policy";
    PREJOIN_XDP_MTU = "prejoin-xdp-mtu", Warning, "with 4 KiB pages, prejoin refuses the rule on the node";
    PREJOIN_INSTANCE_TYPE = "prejoin-instance-type", Error, "the node is not ready, and does not join under `onFailure: block`, or under `taint` if the taint cannot be set";
    INSTANCE_TYPE_UNKNOWN = "instance-type-unknown", Note, "the config was not checked on that type";
    CNI_MTU = "cni-mtu", Note, "the node's interfaces and pods must have one MTU";

    SCRIPT_SHEBANG = "script-shebang", Warning, "cloud-init cannot execute it, and the node joins without it";
    SCRIPT_HERE_DOCUMENT = "script-here-document", Warning, "the shell takes the rest of the script for its text, and runs none of it";
    SCRIPT_DEADLOCK = "script-deadlock", Error, "each waits for the other, and the node does not join";
    SCRIPT_TOO_EARLY = "script-too-early", Warning, "the command fails, waits in vain, or its work is lost";
    SCRIPT_MISSING_PROGRAM = "script-missing-program", Warning, "the command is not found";
    AL2_BOOTSTRAP = "al2-bootstrap", Warning, "the call fails, and none of its arguments take effect";
    AL2_PATH = "al2-path", Warning, "the command fails or has no effect";
    AL2_VARIABLE = "al2-variable", Warning, "nothing on AL2023 reads it, so the setting is lost";
    NODEADM_INIT = "nodeadm-init", Warning, "kubelet starts before prejoin has prepared the interfaces, and nodeadm-run repeats the work";
    CONTAINERD_DATA = "containerd-data", Warning, "the sandbox image in the AMI is lost, and no pod can start";
    PROXY_TOO_LATE = "proxy-too-late", Warning, "without another route to EC2, nodeadm-config hangs and then fails";
    ONE_SHOT_TUNING = "one-shot-tuning", Warning, "it misses later ENIs and reboots; networkd or the CNI resets MTUs";
    CLOUD_CONFIG_SYNTAX = "cloud-config-syntax", Warning, "cloud-init skips the whole part";
}
