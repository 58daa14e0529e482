//! Values as Go and Kubernetes spell them.

pub const DURATION_FIX: &str = "give it a time with its unit, such as `30s`, `5m` or `72h`";

/// `strconv.ParseInt` with base 0, so `0x10` and `1_000` are numbers, and `08` is none.
pub fn integer(text: &str) -> Option<i64> {
    let (sign, unsigned) = split_sign(text);
    let lower = unsigned.to_ascii_lowercase();
    let prefixes = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)];
    let by_prefix = prefixes
        .into_iter()
        .find_map(|(prefix, radix)| Some((lower.strip_prefix(prefix)?, radix)));
    let (digits, radix) = by_prefix.filter(|_| lower != "0").unwrap_or((&lower, 10));
    let has_stray_sign = digits.contains(['+', '-']);
    if has_stray_sign || lower.split('_').any(str::is_empty) {
        return None;
    }
    i64::from_str_radix(&format!("{sign}{}", digits.replace('_', "")), radix).ok()
}

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// `time.ParseDuration`, which has no unit above the hour.
pub fn seconds(text: &str) -> Option<f64> {
    let (sign, mut rest) = split_sign(text);
    if rest == "0" {
        return Some(0.0);
    }
    let mut total = None;
    while !rest.is_empty() {
        let (number, after) = split_number(rest);
        let (unit, next) = after.split_at(after.find(is_of_number).unwrap_or(after.len()));
        let length = match unit {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        total = Some(total.unwrap_or(0.0) + number.parse::<f64>().ok()? * length);
        rest = next;
    }
    total.map(|total| if sign == "-" { -total } else { total })
}

/// The number in a `resource.Quantity`, without its unit: only its sign is ever needed.
pub fn quantity(text: &str) -> Option<f64> {
    const UNITS: [&str; 16] = [
        "", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei",
    ];
    let (sign, unsigned) = split_sign(text);
    let (number, unit) = split_number(unsigned);
    let is_exponent = unit
        .strip_prefix(['e', 'E'])
        .is_some_and(|power| power.parse::<i32>().is_ok());
    let is_valid = !text.is_empty() && (UNITS.contains(&unit) || is_exponent);
    format!("{sign}0{number}").parse().ok().filter(|_| is_valid)
}

pub fn percentage(text: &str) -> Option<f64> {
    text.strip_suffix('%')?.trim_end_matches('%').parse().ok()
}

/// `cpuset.Parse`.
pub fn is_cpu_list(text: &str) -> bool {
    text.split(',').all(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        matches!((first.parse::<u32>(), last.parse::<u32>()), (Ok(first), Ok(last)) if first <= last)
    })
}

/// The key of a label or a taint.
pub fn is_qualified_name(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => {
            prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_simple_name(name)
        }
        None => is_simple_name(key),
    }
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_simple_name(value)
}

fn is_dns_label(label: &str) -> bool {
    is_simple_name(label) && !label.contains(|c: char| c == '_' || c.is_ascii_uppercase())
}

fn is_simple_name(name: &str) -> bool {
    name.len() <= 63
        && !name.is_empty()
        && name.trim_matches(['-', '_', '.']) == name
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn split_sign(text: &str) -> (&str, &str) {
    text.split_at(usize::from(text.starts_with(['+', '-'])))
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_of_number(c)).unwrap_or(text.len()))
}

fn is_of_number(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}
