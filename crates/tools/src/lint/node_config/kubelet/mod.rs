//! kubelet's settings as kubelet sees them: after nodeadm's defaults and the merge, from flags and config alike.
//!
//! `tests/namespace/kubelet_lint.rs` holds these rules to real kubelet.

mod clashes;
mod flags;
mod labels;
mod layer;
mod settings;
mod syntax;
mod taints;
mod values;

pub use self::clashes::EMPTY_CGROUPS;
use self::flags::CommandLine;
pub use self::layer::Layer;
use self::settings::Settings;
pub use self::taints::UNREGISTERED;
use crate::lint::findings::Findings;
use crate::lint::unknown::STAND_IN;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::text::Site;

/// Whether the node registers with Karpenter's taint.
pub enum Registration<'a> {
    Tainted,
    /// With the place of the taints that it does have.
    Untainted(Option<Site<'a>>),
    Unknown,
}

/// `layers` are in the order of nodeadm's merge. `is_whole` says that the node has these and no others.
pub fn check<'a>(
    layers: &[Layer<'a>],
    is_whole: bool,
    findings: &mut Findings,
) -> Registration<'a> {
    let CommandLine { flags, is_partial } = CommandLine::parse(layers, findings);
    labels::check(&flags, findings);
    let taints = taints::check(layers, &flags, findings);
    let settings = Settings::merge(layers, &flags);
    values::check(&settings, findings);
    values::check_cloud_provider(&flags, findings);
    if is_partial || !is_whole || layers.iter().any(has_unknown_setting) {
        return Registration::Unknown;
    }
    clashes::check(&settings, findings);
    match taints {
        Some(taints) if taints.may_have_unregistered() => Registration::Tainted,
        taints => Registration::Untainted(taints.map(|taints| taints.site)),
    }
}

/// Whether a variable may give a setting that a clash depends on. That of `--node-labels=a=$A` cannot.
fn has_unknown_setting(layer: &Layer<'_>) -> bool {
    let texts = layer
        .flags
        .iter()
        .chain(layer.config)
        .map(YamlNode::as_str)
        .filter(|text| text.contains(STAND_IN));
    let mut names = texts.filter_map(|entry| entry.split(['=', ' ']).next());
    names.any(|name| {
        name.contains(STAND_IN) || settings::TABLE.iter().any(|(_, flag, _)| *flag == name)
    })
}
