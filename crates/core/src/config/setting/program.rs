//! `program`: the operator's own XDP program, attached in driver mode.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Resolved, Setting, SettingIssue, Weight};
use crate::config::given;
use crate::model::{AdminState, Expected, Key, Kind, Scalar, Target, Value, Why, scalar};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Program {
    /// The BPF object file, built by clang or with aya.
    pub object: AbsolutePath,
    /// The program's function. Needed only if the object has several XDP programs.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub name: Option<FunctionName>,
    /// The file's checksum. Any other file is refused.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Checksum>,
}

impl Setting for Program {
    fn resolve(_: Option<&Self>, context: &Context<'_>) -> Resolved {
        let Some(inspection) = context.object else { return Vec::new() };
        let program = match inspection {
            Ok(program) => program,
            Err(finding) => {
                return vec![Err(SettingIssue { weight: Weight::Refusal, finding: finding.clone().into() })];
            }
        };
        let link = &context.link.name;
        let runs_ours = context.readings.get(&Key::Program).is_some_and(|reading| reading.value != Value::Absent);
        vec![match &context.link.program {
            Some(other) if !runs_ours => Err(SettingIssue::refusal(
                format!("{link} runs XDP {other}, which prejoin did not attach, and has no room for {}", program.name),
                "have its owner detach it, or remove `program`; prejoin never displaces another loader's program",
            )),
            None if awaits_its_mtu(context) => Err(SettingIssue::new(
                Weight::Wait,
                format!("program waits for {link} to come up: it would keep the interface from getting its MTU"),
                "none is needed: the daemon attaches it then",
            )),
            _ => context.exactly(Key::Program, Value::Text(program.label())),
        }]
    }
}

/// A new interface has 1500 until networkd or the CNI gives it more. With a program on it they would fail, not be
/// lowered to the ceiling.
fn awaits_its_mtu(Context { link, earlier, .. }: &Context<'_>) -> bool {
    let is_below_ceiling = |target: &Target| matches!(target.why, Why::XdpCeiling(_, ceiling) if link.mtu < ceiling);
    link.hardware
        && link.state == AdminState::NeverUp
        && earlier.get(&Kind::Mtu).into_iter().flatten().any(is_below_ceiling)
}

macro_rules! checked_text {
    ($name:ident, $expected:literal, $pattern:literal, $parse:expr) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name(pub String);

        impl FromStr for $name {
            type Err = Expected;

            fn from_str(text: &str) -> Result<Self, Expected> {
                let parse: fn(&str) -> Option<String> = $parse;
                parse(text.trim()).map(Self).ok_or(Expected)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl Scalar for $name {
            const EXPECTED: &str = $expected;

            fn schema() -> schemars::Schema {
                schemars::json_schema!({"type": "string", "pattern": $pattern})
            }
        }

        scalar!($name);
    };
}

checked_text!(AbsolutePath, "a path from the root, such as /opt/lb/lb.o", "^/", |text| {
    (text.starts_with('/') && !text.contains(char::is_control)).then(|| text.to_owned())
});
checked_text!(FunctionName, "the name of a function, such as xdp_lb", "^[A-Za-z0-9_]+$", |text| {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then(|| text.to_owned())
});
checked_text!(Checksum, "the 64 hexadecimal digits that sha256sum prints", "^[0-9A-Fa-f]{64}$", |text| {
    (text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit())).then(|| text.to_ascii_lowercase())
});
