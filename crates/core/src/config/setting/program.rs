//! `program`: the operator's own XDP program, attached in driver mode.

use super::{Impact, Resolved, Setting, SettingContext, SettingIssue};
use crate::config::error::ConfigError;
use crate::config::mapping;
use crate::model::{AdminState, Key, Kind, Value, Why, is_made_of, one_word};

mapping! {
    #[schemars(extend("oneOf" = [{"required": ["object"]}, {"required": ["pinned"]}]))]
    pub struct Program {
        /// The BPF object file, built by clang or with aya: a path, or an s3:// or https:// URL, which needs `sha256`.
        pub object?: ObjectSource,
        /// In place of `object`: a program that your own loader has pinned.
        pub pinned?: AbsolutePath,
        /// The program's function. Needed only if the object has several XDP programs.
        pub name?: FunctionName,
        /// The file's checksum. Any other file is refused.
        pub sha256?: Checksum,
        /// A script that runs as a hook does, before the attach. It finds the object's maps in `$PREJOIN_MAPS`.
        pub setup?: String,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ObjectSource {
    File(AbsolutePath),
    Url(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AbsolutePath(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionName(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksum(pub String);

impl Program {
    /// What no single key can say of itself.
    pub(in crate::config) fn check(&self) -> Result<(), ConfigError> {
        match (&self.object, &self.pinned) {
            (Some(ObjectSource::Url(_)), None) if self.sha256.is_none() => {
                Err(ConfigError::UrlWithoutChecksum)
            }
            (Some(_), None) => Ok(()),
            (None, Some(_)) if self.name.is_none() && self.sha256.is_none() => Ok(()),
            _ => Err(ConfigError::ObjectOrPinned),
        }
    }

    pub(in crate::config) fn remove_secrets(&mut self) {
        self.setup = None;
        if let Some(ObjectSource::Url(url)) = &mut self.object {
            *url = without_credentials(url);
        }
    }
}

/// A URL may have a password before its host, and a signature in its query.
pub fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    // What follows a colon there is a port, or else the start of a password that has a `/` or a `?` in it.
    let start = rest.split(['/', '?']).next().unwrap_or_default();
    let rest = match start
        .rsplit('@')
        .next()
        .and_then(|host| host.rsplit_once(':'))
    {
        Some((_, port)) if port.parse::<u16>().is_err() && !port.ends_with(']') => {
            rest.rsplit('@').next().unwrap_or_default()
        }
        _ => rest,
    };
    let rest = if scheme == "s3" {
        rest
    } else {
        rest.split('?').next().unwrap_or_default()
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{host}/{path}")
}

impl Setting for Program {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        let program = match context.object {
            None => return Vec::new(),
            Some(Err(finding)) => {
                return vec![Err(SettingIssue {
                    impact: Impact::Refusal,
                    finding: finding.clone(),
                })];
            }
            Some(Ok(program)) => program,
        };
        let link = &context.link.name;
        let runs_ours = context
            .readings
            .get(&Key::Program)
            .is_some_and(|reading| reading.value != Value::Absent);
        vec![match &context.link.program {
            Some(other) if !runs_ours => Err(SettingIssue::refusal(
                format!(
                    "{link} runs XDP {other}, which prejoin did not attach, and has no room for {}",
                    program.name
                ),
                "have its owner detach it, or remove `program`; prejoin never displaces another loader's program",
            )),
            None if awaits_its_mtu(context) => Err(SettingIssue::new(
                Impact::Wait,
                format!(
                    "program waits for {link} to come up: it would keep the interface from getting its MTU"
                ),
                "none is needed: the daemon attaches it then",
            )),
            _ => context.exactly(Key::Program, Value::Text(program.label())),
        }]
    }
}

/// A new interface has 1500 until networkd or the CNI gives it more. With a program on it they would fail, not be
/// lowered to the ceiling.
fn awaits_its_mtu(SettingContext { link, earlier, .. }: &SettingContext<'_>) -> bool {
    let mut targets = earlier.get(&Kind::Mtu).into_iter().flatten();
    link.hardware
        && link.state == AdminState::NeverUp
        && targets
            .any(|target| matches!(target.why, Why::XdpCeiling(_, ceiling) if link.mtu < ceiling))
}

one_word! {
    AbsolutePath,
    expected: "a path from the root, such as /opt/lb/lb.o",
    schema: {"type": "string", "pattern": "^/"},
    parse: |text| match text.trim() {
        path if path.starts_with('/') && !path.contains(char::is_control) => Some(Self(path.to_owned())),
        _ => None,
    },
    show: |Self(path)| path,
}

one_word! {
    ObjectSource,
    expected: "a path from the root, such as /opt/lb/lb.o, or an s3:// or https:// URL",
    schema: {"type": "string", "pattern": "^(/|s3://|https://)"},
    parse: |text| match text.trim().split_once("://") {
        Some(("s3" | "https", rest)) if !rest.is_empty() && rest.chars().all(|c| c.is_ascii_graphic()) => {
            Some(Self::Url(text.trim().to_owned()))
        }
        _ => text.parse().ok().map(Self::File),
    },
    show: |source| match source {
        Self::File(AbsolutePath(text)) | Self::Url(text) => text,
    },
}

one_word! {
    FunctionName,
    expected: "the name of a function, such as xdp_lb",
    schema: {"type": "string", "pattern": "^[A-Za-z0-9_]+$"},
    parse: |text| match text.trim() {
        name if is_made_of(name, "_") => Some(Self(name.to_owned())),
        _ => None,
    },
    show: |Self(name)| name,
}

one_word! {
    Checksum,
    expected: "the 64 hexadecimal digits that sha256sum prints",
    schema: {"type": "string", "pattern": "^[0-9A-Fa-f]{64}$"},
    parse: |text| match text.trim() {
        sum if sum.len() == 64 && sum.chars().all(|c| c.is_ascii_hexdigit()) => {
            Some(Self(sum.to_ascii_lowercase()))
        }
        _ => None,
    },
    show: |Self(sum)| sum,
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn a_url_is_shown_without_its_password_and_its_signature() {
        for (url, shown) in [
            (
                "https://u:secret@host:8443/lb.o?signature=secret",
                "https://host:8443/lb.o",
            ),
            ("https://u:secret/x?y@host/lb.o", "https://host/lb.o"),
            ("https://[fd00::1]/lb@2/lb.o", "https://[fd00::1]/lb@2/lb.o"),
            ("s3://bucket/lb@2?.o", "s3://bucket/lb@2?.o"),
        ] {
            assert_eq!(without_credentials(url), shown);
        }
    }
}
