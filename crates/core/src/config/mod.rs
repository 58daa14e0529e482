//! The config: typed settings that validate as they parse.

mod error;
mod fingerprint;
mod hook;
mod located;
mod rule;
mod scalar;
mod selector;
pub mod setting;
#[cfg(test)]
mod tests;
pub mod yaml;

use std::time::Duration;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value as Json;

pub use self::error::YamlError;
pub use self::hook::{Action, Hook};
pub use self::located::Located;
pub use self::rule::Rule;
use self::scalar::mapping;
pub use self::scalar::{Amount, Count, Flag, Span, given, unique_keys};
pub use self::selector::Role;
use crate::finding::Mark;
use crate::model::{CniMode, HookName, Link, LinkId, OnFailure, When, keywords, one_word};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);

mapping! {
    /// Settings for a node's network interfaces. A setting that is left out is left alone.
    #[derive(Default)]
    #[schemars(title = "prejoin config")]
    pub struct Config {
        /// The version of this format.
        #[serde(default)]
        version: Version,
        /// After a failure at boot: let the node join (the default), keep it from joining, or join with a taint.
        on_failure?: OnFailure,
        /// Whether to show readiness on the Node, as labels and a condition. Default: true.
        publish?: Flag,
        /// For all the work at boot, or for one apply. Default: 5m.
        timeout?: Span,
        /// What drift the daemon repairs: what cannot disturb running pods (the default), all, or none.
        repair?: Repair,
        /// Whether the VPC CNI on this node is given the config's MTU: tell (the default), or leave.
        cni?: CniMode,
        /// The first rule that matches an interface applies to it.
        #[serde(default)]
        pub interfaces: Vec<Located<Rule>>,
        /// Scripts and commands that run as root, in order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub hooks: Vec<Located<Hook>>,
        /// The file that marks count in.
        #[serde(skip)]
        pub file: String,
        /// That of the node which the config is for, if a rule goes by it and it could be told.
        #[serde(skip)]
        pub instance_type: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Version;

keywords!(Repair, "safe, all or none" { Safe = "safe", All = "all", None = "none" });

impl Config {
    pub fn parse(text: &str) -> Result<Self, YamlError> {
        yaml::parse(text).and_then(Self::checked)
    }

    /// Checks what spans several keys.
    pub fn checked(self) -> Result<Self, YamlError> {
        hook::check(&self.hooks)?;
        for program in self.interfaces.iter().flat_map(|rule| &rule.program) {
            if let Err(error) = program.check() {
                return Err(YamlError {
                    error: error.into(),
                    mark: program.mark,
                });
            }
        }
        Ok(self)
    }

    pub fn on_failure(&self) -> OnFailure {
        self.on_failure.unwrap_or(OnFailure::Join)
    }

    pub fn publishes(&self) -> bool {
        self.publish != Some(Flag(false))
    }

    pub fn repair(&self) -> Repair {
        self.repair.unwrap_or(Repair::Safe)
    }

    pub fn cni(&self) -> CniMode {
        self.cni.unwrap_or(CniMode::Tell)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
            .map_or(DEFAULT_TIMEOUT, |Span(timeout)| timeout)
    }

    pub fn hooks_at(&self, when: When) -> impl Iterator<Item = &Located<Hook>> {
        self.hooks.iter().filter(move |hook| hook.when() == when)
    }

    /// The hooks without which the node is not ready.
    pub fn required_hooks(&self) -> Vec<HookName> {
        self.hooks_at(When::BeforeKubelet)
            .filter(|hook| hook.is_required())
            .map(|hook| hook.name.clone())
            .collect()
    }

    /// What anyone may read: no hook, no `setup`, and no credentials in a URL.
    pub fn without_secrets(&self) -> Self {
        let mut public = Self {
            hooks: Vec::new(),
            ..self.clone()
        };
        for program in public
            .interfaces
            .iter_mut()
            .flat_map(|rule| &mut rule.value.program)
        {
            program.value.remove_secrets();
        }
        public
    }

    pub fn to_yaml(&self) -> String {
        serde_saphyr::to_string(self).expect("a config holds only maps, lists and scalars")
    }

    pub fn schema() -> Schema {
        // An optional key may be left out, but not left empty.
        let never_null = RecursiveTransform(|schema: &mut Schema| {
            for key in ["type", "enum", "anyOf"] {
                if let Some(Json::Array(choices)) = schema.get_mut(key) {
                    choices.retain(|choice| {
                        !choice.is_null() && choice != "null" && choice["type"] != "null"
                    });
                }
            }
        });
        SchemaSettings::draft07()
            .with_transform(never_null)
            .into_generator()
            .into_root_schema_for::<Self>()
    }

    pub fn rule_for(&self, link: &Link, primary: Option<LinkId>) -> Option<&Located<Rule>> {
        let mut matching = self
            .interfaces
            .iter()
            .filter(|rule| rule.selector.matches(link, primary));
        // Where the first might be for this type, to take a later one would be a guess.
        matching
            .find(|rule| self.is_for_this_type(rule) != Some(false))
            .filter(|rule| self.applies(rule))
    }

    /// Whether the rule is known to be for this type of instance.
    pub fn applies(&self, rule: &Rule) -> bool {
        self.is_for_this_type(rule) == Some(true)
    }

    pub fn is_for_this_type(&self, rule: &Rule) -> Option<bool> {
        rule.selector.is_for(self.instance_type.as_deref())
    }

    /// Moves every mark from the text that was parsed to the file that it came from.
    pub fn relocate(&mut self, file: &str, to_file: &dyn Fn(Mark) -> Option<Mark>) {
        file.clone_into(&mut self.file);
        for rule in &mut self.interfaces {
            rule.relocate(to_file);
            rule.value.relocate_settings(to_file);
        }
        for hook in &mut self.hooks {
            hook.relocate(to_file);
        }
    }
}

one_word! {
    Version as number,
    expected: "1, the only version that this prejoin knows",
    schema: {"enum": [1, "1"]},
    parse: |text| if text.trim() == "1" { Some(Self) } else { None },
    show: |_| 1,
}
