//! The value of a scalar, after kubectl has read it as YAML 1.1 and written it as JSON.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use regex_lite::Regex;
use serde_json::Value;

static DECIMAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$").expect("a valid pattern"));

/// `tag` is the name after `!!`, or empty for a custom tag. An error is the `cause` of a finding.
pub fn resolve(text: &str, is_plain: bool, tag: Option<&str>) -> Result<Value, String> {
    let as_tagged = |fits: fn(&Value) -> bool| plain(text).ok().filter(fits);
    let value = match tag {
        None if is_plain => return plain(text),
        Some("null") => as_tagged(Value::is_null),
        Some("bool") => as_tagged(Value::is_boolean),
        Some("int") => as_tagged(Value::is_i64),
        Some("float") => as_tagged(Value::is_number),
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
            bytes.map(|bytes| String::from_utf8_lossy(&bytes).into())
        }
        _ => Some(text.into()),
    };
    value.ok_or_else(|| format!("the value does not fit its tag !!{}", tag.unwrap_or_default()))
}

fn plain(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ if matches!(text, ".nan" | ".NaN" | ".NAN") || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            return Err(format!("{text} is a number that JSON does not have"));
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let text = text.replace('_', "");
    if let Some(integer) = integer(&text) {
        return Some(integer.into());
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite() && DECIMAL.is_match(&text))?;
    // kubectl writes 3.0 to JSON as 3.
    Some(if float.fract() == 0.0 && float.abs() < i64::MAX as f64 { (float as i64).into() } else { float.into() })
}

fn integer(text: &str) -> Option<i64> {
    let body = unsigned(text);
    let (radix, digits) = match body.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &body[2..]),
        [b'0', b'o' | b'O', ..] => (8, &body[2..]),
        [b'0', b'b' | b'B', ..] => (2, &body[2..]),
        [b'0', ..] => (8, body),
        _ => (10, body),
    };
    let magnitude = i128::from_str_radix(digits, radix).ok().filter(|_| unsigned(digits) == digits)?;
    i64::try_from(if text.starts_with('-') { -magnitude } else { magnitude }).ok()
}
