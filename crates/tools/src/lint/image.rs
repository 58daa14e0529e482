//! Which AMI a node has, as far as a family, an alias, a name or an SSM parameter tells.

use super::content::{holds_node_config, looks_like_mime, sniff};
use super::findings::Findings;
use super::rules::{IMAGE_MISMATCH, NOT_AL2023, OTHER_OS};
use crate::launch::generate::mentions_installer;
pub use crate::launch::system::AL2023;
use crate::launch::system::{
    AL2, AMAZON, BOTTLEROCKET, UBUNTU, joins_in_another_way, name_in, other_os, system_named,
    system_selected_by,
};
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::driver::InstanceType;
use prejoin_core::source::{ANNOTATION, CONFIG_FILE};
use prejoin_core::text::redact::quoted;
use prejoin_core::text::{Site, SourceText, contains_any};

#[derive(Clone, Copy, Debug, Default)]
pub struct Image {
    pub system: Option<&'static str>,
    /// As `uname -m` gives it.
    pub architecture: Option<&'static str>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// EKS's own build of AL2023.
    Stock,
    #[default]
    Unknown,
    /// It may have any file and any program.
    Own,
}

impl Image {
    pub fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let system = system_named(&name);
        Self {
            system,
            architecture: architecture_in(&name),
            origin: if system == Some(AL2023) {
                Origin::Stock
            } else {
                Origin::Own
            },
        }
    }

    /// What an EC2NodeClass selects. Reports each term that does not fit its `amiFamily`.
    pub fn of_node_class(class: &YamlNode, document: &SourceText, findings: &mut Findings) -> Self {
        let family = class.text_at("spec.amiFamily").map(Self::named);
        let mut selected = Vec::new();
        for term in class.items_at("spec.amiSelectorTerms") {
            let mut image = Self {
                system: system_selected_by(term),
                ..Self::named(name_in(term))
            };
            if term
                .get("owner")
                .and_then(YamlNode::scalar)
                .is_some_and(|owner| !AMAZON.contains(&&*owner))
            {
                image.origin = Origin::Own;
            }
            if let (Some(family), Some(system)) =
                (family.and_then(|family| family.system), image.system)
            {
                check_family(family, system, term, document, findings);
            }
            selected.push(image);
        }
        selected
            .into_iter()
            .reduce(Self::either)
            .or(family)
            .unwrap_or_default()
    }

    /// What holds for both.
    fn either(self, other: Self) -> Self {
        Self {
            system: self.system.filter(|_| self.system == other.system),
            architecture: self
                .architecture
                .filter(|_| self.architecture == other.architecture),
            origin: self.origin.max(other.origin),
        }
    }

    /// Its system, if that is known to join a cluster in another way than AL2023.
    pub fn other_system(self) -> Option<&'static str> {
        self.system.filter(|system| joins_in_another_way(system))
    }

    pub fn runs_on(self, each: InstanceType) -> bool {
        self.architecture
            .is_none_or(|own| own == InstanceType::architecture_of(each.name))
    }
}

/// `name` is in lower case.
pub fn architecture_in(name: &str) -> Option<&'static str> {
    if contains_any(name, &["arm64", "arm_64", "aarch64"]) {
        Some("aarch64")
    } else if contains_any(name, &["x86_64", "amd64"]) {
        Some("x86_64")
    } else {
        None
    }
}

/// The family decides what user data Karpenter writes. Ubuntu's images have AL2's bootstrap.sh.
fn check_family(
    family: &str,
    system: &str,
    term: &YamlNode,
    document: &SourceText,
    findings: &mut Findings,
) {
    if family == system || (family, system) == (AL2, UBUNTU) {
        return;
    }
    let added = findings.add(
        &IMAGE_MISMATCH,
        document.at(term.mark),
        format!("`amiFamily` is {family}, and this term selects an AMI of {system}"),
        format!("select an EKS AMI of {family}, as with an `alias`, or change the family"),
    );
    if term.get("alias").is_some() {
        added.into_error("the API server refuses the EC2NodeClass");
    }
}

/// For nodes that are not known to have AL2023. `is_whole` says that no launcher adds what joins them.
pub fn check_on_other_family(
    family: &str,
    user_data: &str,
    is_whole: bool,
    site: Site<'_>,
    findings: &mut Findings,
) {
    let system = Image::named(family).system;
    let name = quoted(family);
    // A script that has both may tell the systems apart.
    let bootstraps = user_data.contains("bootstrap.sh");
    let has_node_config = holds_node_config(user_data)
        && (!bootstraps || user_data.contains("application/node.eks.aws"));
    let written_for = match other_os(user_data) {
        Some((os, _)) => Some(os),
        None if has_node_config => Some("AL2023's nodeadm, as a NodeConfig"),
        None if system == Some(BOTTLEROCKET)
            && (sniff(user_data).is_some() || looks_like_mime(user_data)) =>
        {
            Some("cloud-init")
        }
        None => None,
    };
    if mentions_installer(user_data) || contains_any(user_data, &[ANNOTATION, CONFIG_FILE]) {
        let message =
            format!("this user data sets up prejoin on {name}, and prejoin runs only on AL2023");
        findings
            .add(
                &OTHER_OS,
                site,
                message,
                "move these nodes to AL2023, or take prejoin's parts out",
            )
            .into_error("prejoin tunes no interface, and the node may not launch or join");
    } else if system.is_some()
        && written_for != system
        && let Some(reader) = written_for
    {
        let added = findings.add(
            &OTHER_OS,
            site,
            format!("the nodes have {name}, and this user data is written for {reader}"),
            "select the AMI that it is written for, or write it in this one's own form",
        );
        if system == Some(BOTTLEROCKET) || is_whole && !bootstraps {
            added.into_error("the node cannot read it, and does not join");
        } else {
            added.into_warning("the node uses none of those settings");
        }
    } else if system.is_some() {
        let message = format!("this user data is for {name}, and lint knows only AL2023");
        findings.add(
            &NOT_AL2023,
            site,
            message,
            "to try it against AL2023, change the family in a copy",
        );
    } else {
        report_unknown_system(user_data, site, findings);
    }
}

pub fn report_unknown_system(user_data: &str, site: Site<'_>, findings: &mut Findings) {
    let message = if user_data.contains("bootstrap.sh") {
        "this user data calls AL2's bootstrap.sh, and nothing shows which system the AMI has"
    } else {
        "nothing shows that this user data is for an EKS node on AL2023"
    };
    let fix = "find out what the AMI is built on: a node on AL2023 joins only with a NodeConfig";
    findings.add(&NOT_AL2023, site, message, fix);
}
