//! Recognises an installer in user data that is stored, and reads which binary it fetches.

use prejoin_core::text::starts_with_any;

use super::installer::{ARCHITECTURES, Installer, NODES_ARCH, TEMPLATE, download};

/// As prejoin 0.1 wrote them.
const TEMPLATE_2: &str = include_str!("installer-2.sh");
const TEMPLATE_1: &str = include_str!("installer-1.sh");
const DOWNLOADS_1: [&str; 2] = [
    r#"curl -fsSL --proto =https --connect-timeout 10 --speed-time 20 -o "$file" "$url""#,
    r#"aws s3 cp --only-show-errors "$url" "$file""#,
];

impl Installer {
    /// The URL and the checksums stay as they are written, since a template engine may yet fill them in.
    pub fn stored_in(script: &str) -> Option<Self> {
        const ARCH: &str = "\0";
        // Installer 1 has a variable there, which `envsubst` may have emptied.
        let forms = [NODES_ARCH, r#"'"$arch"'"#, r#"'""'"#];
        let script = forms
            .iter()
            .fold(script.to_owned(), |text, form| text.replace(form, ARCH));
        let mut words = script
            .split_whitespace()
            .map(|word| word.trim_start_matches("url="));
        let url = words.find(|word| starts_with_any(word, &["'s3://", "'https://"]))?;
        let checksum_for = |architecture: &'static str| {
            let arm = script
                .split_once(&format!("{architecture}) "))?
                .1
                .lines()
                .next()?;
            let sum = arm.strip_prefix("echo ").or(arm.strip_prefix("sum="))?;
            Some((architecture, sum.trim_end().strip_suffix(" ;;")?.to_owned()))
        };
        Some(Self {
            url: url.trim_end_matches(';').replace(ARCH, NODES_ARCH),
            checksums: ARCHITECTURES.into_iter().filter_map(checksum_for).collect(),
        })
    }
}

/// Whether `script` is an installer of either version and nothing more, even if `envsubst` has been over it.
pub fn is_installer(script: &str) -> bool {
    if !mentions_installer(script) {
        return false;
    }
    let lines = fixed_lines(script);
    let first = DOWNLOADS_1.map(|download| TEMPLATE_1.replace("@DOWNLOAD@", download));
    let second = [false, true].map(|is_in_s3| download("@URL@", is_in_s3));
    let second = second
        .map(|download| [TEMPLATE, TEMPLATE_2].map(|text| text.replace("${download}", &download)));
    first.iter().chain(second.iter().flatten()).any(|template| {
        let patterns = fixed_lines(template);
        patterns.len() == lines.len()
            && lines
                .iter()
                .zip(&patterns)
                .all(|(line, pattern)| fits(line, pattern))
    })
}

/// Without the `#!` line, and without the checksums, whose number varies.
fn fixed_lines(script: &str) -> Vec<String> {
    const VARYING: [&str; 5] = ["#!", "x86_64)", "aarch64)", "@CHECKSUMS@", "${checksums}"];
    let lines = script.lines().map(str::trim);
    lines
        .filter(|line| !line.is_empty() && !starts_with_any(line, &VARYING))
        .map(without_variables)
        .collect()
}

/// Each placeholder in `pattern` stands for one word.
fn fits(line: &str, pattern: &str) -> bool {
    let mut glob = glob::Pattern::escape(pattern);
    for placeholder in ["@POLICY@", "@SECONDS@", "@URL@", "${policy}", "${seconds}"] {
        glob = glob.replace(placeholder, "*");
    }
    count_words(line) == count_words(pattern)
        && line.len() < 4096
        && glob::Pattern::new(&glob).is_ok_and(|glob| glob.matches(line))
}

fn count_words(line: &str) -> usize {
    line.replace("$(uname -m)", "").split_whitespace().count()
}

/// Whether `text` has words that only the installers have.
pub fn mentions_installer(text: &str) -> bool {
    text.contains("the join is held: prejoin is not installed")
        || text.contains("# prejoin installer 2")
}

/// As `envsubst` leaves a line where no variable is set.
fn without_variables(line: &str) -> String {
    let mut pieces = line.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if piece.starts_with(|c: char| c.is_ascii_alphabetic()) {
            text += piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        } else {
            text.extend(["$", piece]);
        }
    }
    text
}
