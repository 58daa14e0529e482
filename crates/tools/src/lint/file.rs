//! Hands a file to the rules for its kind.

use super::context::Context;
use super::findings::Findings;
use super::image::Image;
use super::kind::{Kind, classify};
use super::launch::Launch;
use super::launcher::Launcher;
use super::rules::{NOT_AL2023, NOTHING_TO_CHECK, UNREADABLE};
use super::{extension, manifest, terraform, unknown};
use prejoin_core::source::InputError;
use prejoin_core::source::encoding::from_base64;
use prejoin_core::text::{MAX_BYTES, SourceBytes};

/// For a Terraform plan or a file of many manifests. All else, and each of those manifests, has the gate's limit.
pub const LARGEST_FILE: usize = 64 << 20;
const WHAT_TO_GIVE: &str = "give user data, a NodeConfig or a prejoin config, or an EC2NodeClass, an eksctl config or a \
                            launch template that has user data in it";

/// False if the file only mentions what nodes are launched from.
pub fn check(file: &SourceBytes, context: &Context<'_>, findings: &mut Findings) -> bool {
    let text = file.unmarked().to_yaml();
    let site = file.whole();
    let nodes = context.nodes(None, Image::default());
    let is_large = file.content.len() > MAX_BYTES;
    match classify(&file.content, &text.content, context) {
        Kind::Plan | Kind::Manifest { .. } if file.content.len() > LARGEST_FILE => {
            let message = format!(
                "the file is larger than the limit of {} MiB",
                LARGEST_FILE >> 20
            );
            findings.add(
                &UNREADABLE,
                site,
                message,
                "split it, or plan only the nodes' resources, with -target",
            );
        }
        Kind::Plan => terraform::check(&text, context, findings),
        Kind::Manifest { may_be_config } => {
            let seen = manifest::check(&text, context, findings);
            if seen.is_about_nodes || !may_be_config {
                if !seen.has_user_data {
                    manifest::note_no_user_data(&text, "the manifest has no user data", findings);
                }
                return seen.is_about_nodes;
            } else if is_large {
                findings.add_error(&UNREADABLE, site, &InputError::TooLarge);
            } else {
                extension::check_bare(&text, &nodes, findings);
            }
        }
        _ if is_large => findings.add_error(&UNREADABLE, site, &InputError::TooLarge),
        Kind::TerraformCode => {
            let fix =
                "give its plan: `terraform plan -out=PLAN && terraform show -json PLAN >plan.json`";
            findings.add(
                &NOTHING_TO_CHECK,
                site,
                "this is Terraform's language, which lint does not read",
                fix,
            );
        }
        Kind::Config => extension::check_bare(&text, &nodes, findings),
        Kind::Template => unknown::note_template("user data", site, findings),
        Kind::UserData { is_fragment } => {
            // The EC2 API takes one layer of base64 off. What is left is judged by its bytes.
            let decoded =
                from_base64(text.bytes().trim_ascii()).map(|bytes| file.derived("decoded", bytes));
            let launcher = if is_fragment {
                Launcher::Unnamed
            } else {
                Launcher::Direct
            };
            Launch::new(launcher, nodes, findings).check(decoded.as_ref().unwrap_or(file));
        }
        Kind::HybridNodeConfig => {
            let message =
                "this NodeConfig is for an EKS hybrid node, which has a nodeadm of its own";
            findings.add(
                &NOT_AL2023,
                site,
                message,
                "for a node on EC2, remove `spec.hybrid`",
            );
            return false;
        }
        Kind::Binary => findings.add_error(&NOTHING_TO_CHECK, site, &InputError::Binary),
        Kind::Empty => {
            drop(findings.add(&NOTHING_TO_CHECK, site, "the file is empty", WHAT_TO_GIVE))
        }
        Kind::Other => {
            findings.add(
                &NOTHING_TO_CHECK,
                site,
                "the file holds no user data",
                WHAT_TO_GIVE,
            );
            return false;
        }
    }
    true
}
