//! Hides the secrets in a line of a log, and keeps what the reader needs: names of flags, and the program's reason.

use std::ops::Range;

use crate::finding::printable;

pub const GAP: &str = "…";
const LONGEST_SHOWN: usize = 600;

/// After the first words, an error of Go's, cloud-init's or kubelet's quotes user data. After the second it goes on.
const QUOTATIONS: [(&str, Option<&str>); 20] = [
    ("is missing in '", None),
    ("header line: ", None),
    ("initial line: ", None),
    ("missing colon: ", None),
    ("got line ", None),
    ("in Next(): ", None),
    ("userdata: ", None),
    ("to shellify ", None),
    ("Invalid cloud-config provided: ", None),
    ("Invalid config: ", None),
    ("invalid map key", None),
    ("unknown anchor ", None),
    ("unknown command ", None),
    ("-----BEGIN ", None),
    ("merge node configs ", Some(": toml: ")),
    ("cannot unmarshal !!", Some(" into ")),
    ("cannot decode !!", Some(" as a !!")),
    // Go takes the start of a password that has `#`, `/` or `?` for a port.
    (r#"invalid port ":"#, Some(r#"" after host"#)),
    (r#"invalid port \":"#, Some(r#"\" after host"#)),
    ("invalid URL escape ", None),
];

const SECRET_NAMES: &str =
    "pass pwd secret token key credential auth bearer signature cookie session activation";
/// Names that hold one of those, and are not for secrets.
const PLAIN_ENDINGS: &str = "unauthorized authority bypass -mode -file -dir -config -webhook -ttl";
/// An action of XDP's and error codes of AWS's, which a sentence follows and no value.
const PLAIN_WORDS: &str = "XDP_PASS UnauthorizedOperation: AuthFailure: ExpiredToken: ExpiredTokenException: \
                           InvalidClientTokenId: InvalidIdentityToken: NoCredentialProviders: SignatureDoesNotMatch:";
/// In `getting credentials: exec: …`, what follows the name is the reason.
const REASONS: &str = "cannot context could error exec failed failure invalid no not open operation the unable \
                       unexpected unknown unsupported";
/// How the tokens of AWS, EKS, GitHub, GitLab, Slack and Vault start, and any JSON web token.
const TOKEN_STARTS: &str =
    "AKIA ASIA k8s-aws-v1. ghp_ gho_ ghs_ github_pat_ glpat- xoxb- xoxp- hvs. eyJ";
/// The rest of such a URL is all that is needed to post to Slack, Discord or Teams.
const WEBHOOKS: [&str; 3] = ["hooks.slack.com/", "/api/webhooks/", ".webhook.office.com/"];

/// A recognised line of a log, fit to print.
pub fn log_line(line: &str) -> String {
    let line = without_stray_word(line.trim_start());
    let line = without_quotation(&without_flag_value(&line));
    printable(without_secrets(&without_broken_credentials(&line)).trim_end())
}

/// Leaves out words from the middle of a long text, since Go puts the reason for an error at its end.
pub fn shortened(text: &str) -> String {
    let characters: Vec<_> = text.chars().collect();
    // With the gap and its spaces, so that a shortened text is not shortened again.
    if characters.len() <= LONGEST_SHOWN + 3 {
        return text.to_owned();
    }
    let start = String::from_iter(&characters[..LONGEST_SHOWN / 2]);
    let end = String::from_iter(&characters[characters.len() - LONGEST_SHOWN / 2..]);
    let start = start.rsplit_once(' ').map_or(&*start, |(words, _)| words);
    let end = end.split_once(' ').map_or(&*end, |(_, words)| words);
    format!("{start} {GAP} {end}")
}

/// The shell repeats a word that it took for a command, which may be the second half of a password.
fn without_stray_word(line: &str) -> String {
    const COMPLAINTS: [&str; 3] = [
        ": command not found",
        ": No such file",
        ": Permission denied",
    ];
    if let Some(end) = COMPLAINTS.iter().find_map(|words| line.rfind(words))
        && let Some((place, rest)) = line[..end].split_once(": line ")
        && let Some((number, word)) = rest.split_once(": ")
        && number.parse::<u32>().is_ok()
        && !word.starts_with('/')
        && !word
            .chars()
            .all(|c| c.is_ascii_alphabetic() || "-_:".contains(c))
    {
        return format!("{place}: line {number}: {GAP}{}", &line[end..]);
    }
    line.to_owned()
}

/// kubelet says `invalid argument "VALUE" for "--flag" flag: REASON`, and the reason may repeat the value.
fn without_flag_value(line: &str) -> String {
    const START: &str = "invalid argument ";
    let Some((before, rest)) = line
        .split_once(START)
        .filter(|(_, rest)| rest.starts_with(['"', '\\']))
    else {
        return line.to_owned();
    };
    let Some(end) = rest
        .rfind(r#" for \"-"#)
        .or_else(|| rest.rfind(r#" for "-"#))
    else {
        return format!("{before}{START}{GAP}");
    };
    let (quoted, after) = rest.split_at(end);
    let value = quoted.trim_matches(['"', '\\']);
    let (flag, reason) = after.split_once(" flag: ").unwrap_or((after, ""));
    // A short value is also a part of many words.
    let reason = reason.replace(if value.len() < 6 { quoted } else { value }, GAP);
    format!("{before}{START}{GAP}{flag} flag: {reason}")
}

fn without_quotation(line: &str) -> String {
    let found = QUOTATIONS
        .iter()
        .filter_map(|(start, end)| Some((line.find(start)? + start.len(), *end)))
        .min();
    let Some((start, end)) = found else {
        return line.to_owned();
    };
    let (kept, quoted) = line.split_at(start);
    // The stray word after a boolean flag, which is no secret.
    if ["true\"", "false\""].contains(&quoted) {
        return line.to_owned();
    }
    let sequel = end
        .and_then(|end| quoted.rfind(end))
        .map_or("", |at| &quoted[at..]);
    format!("{}{GAP}{}", kept.trim_end(), without_quotation(sequel))
}

/// Hides a URL's credentials where they are no single word with an `@`: they have a space, or the line was cut.
fn without_broken_credentials(line: &str) -> String {
    let mut parts = line.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_quoted = shown
            .trim_end_matches(|c: char| c.is_ascii_alphanumeric())
            .ends_with('"');
        let url = part.split('"').next().unwrap_or_default();
        let word = url
            .split(' ')
            .next()
            .unwrap_or_default()
            .trim_end_matches('\\');
        // After a host's name, a colon is followed by a port. An IPv6 address has colons of its own.
        let after_colon = word
            .split('/')
            .next()
            .and_then(|host| host.split_once(':'))
            .map(|(_, rest)| rest);
        let has_password = !word.starts_with('[')
            && after_colon.is_some_and(|rest| rest.starts_with(|c: char| !c.is_ascii_digit()));
        let hidden = match url.find('@') {
            _ if part
                .split(' ')
                .next()
                .is_some_and(|word| word.contains('@')) =>
            {
                None
            }
            Some(end) if is_quoted || has_password => Some(end),
            _ if has_password => Some(word.len()),
            _ => None,
        };
        shown.extend([
            "://",
            hidden.map_or("", |_| GAP),
            &part[hidden.unwrap_or(0)..],
        ]);
    }
    shown
}

fn without_secrets(text: &str) -> String {
    let mut shown = Vec::new();
    let mut previous = "";
    let mut follows_secret_name = false;
    let mut open_quote = None;
    for word in text.split(' ') {
        if let Some(quote) = open_quote {
            open_quote = open_quote.filter(|_| !word.contains(quote));
        } else if word.is_empty() {
            shown.push(String::new());
        } else if matches!(word, "=" | ":" | ":=" | "=>") || word == "is" && follows_secret_name {
            shown.push(word.to_owned());
            follows_secret_name = is_secret_name(previous);
        } else {
            let is_secret = follows_secret_name && !is_reason(word) && !word.starts_with("--")
                || is_bare_secret(previous, word);
            shown.push(if is_secret {
                GAP.to_owned()
            } else if is_feature_gate(previous, word) {
                word.to_owned()
            } else {
                log_word(word)
            });
            let secret = if is_secret {
                Some(word)
            } else {
                secret_start(word).map(|at| &word[at..])
            };
            open_quote = secret.and_then(unclosed_quote);
            let names_scheme =
                secret.is_some_and(|secret| last_name(secret).eq_ignore_ascii_case("token"));
            follows_secret_name = names_scheme || announces_secret(word);
            previous = word;
        }
    }
    shown.join(" ")
}

/// `token` and `secret` are also words of a sentence, so what follows them must look like a value.
fn is_bare_secret(previous: &str, word: &str) -> bool {
    ["token", "secret"]
        .iter()
        .any(|name| name.eq_ignore_ascii_case(previous))
        && word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.contains(|c: char| c.is_ascii_digit())
}

/// A gate's name may be long, and have digits or many capitals.
fn is_feature_gate(previous: &str, word: &str) -> bool {
    let name = word.trim_end_matches(['"', '\\', ',', ']']);
    matches!(previous, "gate" | "gate:")
        && name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.contains(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric())
}

fn is_reason(word: &str) -> bool {
    REASONS
        .split(' ')
        .any(|reason| reason.eq_ignore_ascii_case(word.trim_end_matches([':', ','])))
}

/// Whether the word after this one is a secret.
fn announces_secret(word: &str) -> bool {
    let unquoted = word.rsplit('"').next();
    if PLAIN_WORDS.split(' ').any(|plain| Some(plain) == unquoted) {
        return false;
    }
    // A flag in quotes is being named, not given.
    let is_flag = word.starts_with('-') && !word.contains('=') && !word.ends_with('"');
    let bare = last_name(word.trim_end_matches(':')).to_ascii_lowercase();

    matches!(word, "-p" | "-u" | "--user")
        || matches!(bare.as_str(), "basic" | "bearer")
        || bare.ends_with("password") && (is_flag || !bare.starts_with('-'))
        // As in `aws configure set aws_secret_access_key VALUE`.
        || bare.contains('_') && !word.contains('=') && is_secret_name(&bare)
        || word.strip_suffix([':', '=']).map_or(is_flag && is_secret_name(word), is_secret_name)
}

fn unclosed_quote(value: &str) -> Option<char> {
    let mut rest = value.trim_start_matches('\\').chars();
    rest.next()
        .filter(|quote| matches!(quote, '"' | '\'') && !rest.as_str().contains(*quote))
}

/// Where the value starts in `name=value`, `name:value` or `<name>value`, if the name is one for a secret.
fn secret_start(word: &str) -> Option<usize> {
    let mut starts = word.match_indices(['=', ':', '>']).map(|(at, _)| at + 1);
    starts.find(|at| *at < word.len() && is_secret_name(&word[..at - 1]))
}

/// The credentials in `scheme://user:password@host`, or the password where there is no scheme.
fn credentials(word: &str) -> Option<Range<usize>> {
    // An image's digest has the same shape.
    let end = word
        .rfind('@')
        .filter(|end| !word[*end..].starts_with("@sha256:"))?;
    let start = match word[..end].find("://") {
        Some(scheme) => scheme + "://".len(),
        None => word[..end].find(':')? + 1,
    };
    Some(start..end)
}

fn log_word(word: &str) -> String {
    let mut word = word.to_owned();
    if let Some(range) = credentials(&word) {
        word.replace_range(range, GAP);
    }
    if let Some(start) = secret_start(&word) {
        word.replace_range(start.., GAP);
    }
    if let Some(start) = WEBHOOKS
        .iter()
        .find_map(|start| Some(word.find(start)? + start.len()))
    {
        let length = word[start..]
            .find(['"', '\\'])
            .unwrap_or(word.len() - start);
        word.replace_range(start..start + length, GAP);
    }
    // mysql joins the password to `-p`. A flag such as `-port=1` has a name in lower case.
    let joined = word
        .strip_prefix("-p")
        .and_then(|rest| rest.split(['=', '"', '\\']).next());
    if joined
        .is_some_and(|rest| rest.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()))
    {
        word.replace_range("-p".len().., GAP);
    }
    let word = hiding(&word, "+/-_.", |run| {
        run.len() >= 16 && TOKEN_STARTS.split(' ').any(|start| run.starts_with(start))
    });
    // The slashes of base64 would split a key into pieces that look harmless.
    let word = hiding(&word, "+/", |run| run.len() >= 30 && has_random_case(run));
    // An instance's id is 17 long, and a key's id 20.
    hiding(&word, "+", |run| {
        run.len() >= 20 && (has_stray_digit(run) || has_random_case(run))
    })
}

/// Hides the secret ones among the runs of letters, digits and `joiners`.
fn hiding(word: &str, joiners: &str, is_secret: impl Fn(&str) -> bool) -> String {
    let mut shown = String::new();
    let mut rest = word;
    while !rest.is_empty() {
        let length = rest
            .find(|c: char| !c.is_ascii_alphanumeric() && !joiners.contains(c))
            .unwrap_or(rest.len());
        let (run, after) = rest.split_at(length);
        shown += if is_secret(run) { GAP } else { run };
        let mut after = after.chars();
        shown.extend(after.next());
        rest = after.as_str();
    }
    shown
}

/// The names of AWS's policies and actions have digits too, as `AmazonEC2ContainerRegistryReadOnly` does.
fn has_stray_digit(run: &str) -> bool {
    let rest = run.replace("AmazonEC2", "").replace("Ipv6Addresses", "");
    rest.contains(|c: char| c.is_ascii_digit())
}

/// More capitals than a name in camel case has.
fn has_random_case(run: &str) -> bool {
    let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
    3 * capitals > run.len() && run.contains(|c: char| c.is_ascii_lowercase())
}

pub fn last_name(text: &str) -> &str {
    let mut names = text
        .trim_end_matches(['"', '\'', '\\'])
        .rsplit(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    names.next().unwrap_or_default()
}

/// Whether the name that `text` ends in is one for a secret.
pub fn is_secret_name(text: &str) -> bool {
    let name = last_name(text).to_ascii_lowercase();
    (name == "sig" || SECRET_NAMES.split(' ').any(|secret| name.contains(secret)))
        && !PLAIN_ENDINGS
            .split(' ')
            .any(|ending| name.ends_with(ending))
}
