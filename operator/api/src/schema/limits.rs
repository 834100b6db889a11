//! Checks the enum, bounds, length, pattern and list keys of a value whose type is correct.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use regex_lite::Regex;
use serde_json::Value;

use super::types::is_int_or_string;
use crate::{spelling::nearest, validate::Finding};

type CauseAndFix = (String, String);

pub(super) fn check(schema: &Value, value: &Value, path: &str) -> Option<Finding> {
    let (cause, fix) = enum_value(schema, value).or_else(|| match value {
        Value::Number(number) => bounds(schema, number.as_f64()?),
        Value::String(text) => {
            size(schema, "Length", text.chars().count(), "characters").or_else(|| format_and_pattern(schema, text))
        }
        Value::Array(items) => size(schema, "Items", items.len(), "items").or_else(|| duplicate_items(schema, items)),
        Value::Object(fields) => size(schema, "Properties", fields.len(), "entries"),
        _ => None,
    })?;
    Some(Finding::error(path, cause, fix))
}

fn enum_value(schema: &Value, value: &Value) -> Option<CauseAndFix> {
    let choices = schema["enum"].as_array().filter(|choices| !choices.contains(value))?;
    let spell = |choice: &Value| choice.as_str().map_or_else(|| choice.to_string(), str::to_owned);
    let names: Vec<_> = choices.iter().filter(|choice| !choice.is_null()).map(spell).collect();
    let listed = names.join(", ");
    Some(match value.as_str().and_then(|text| nearest(text, names.iter().map(String::as_str))) {
        Some(meant) => (format!("{value} is not one of {listed}"), format!("did you mean {meant}?")),
        None => (format!("{value} is not supported"), format!("use {}", names.join(" or "))),
    })
}

fn bounds(schema: &Value, number: f64) -> Option<CauseAndFix> {
    let int32 = |limit: i32| (schema["format"] == "int32").then_some(f64::from(limit));
    let (minimum, maximum) =
        (schema["minimum"].as_f64().or(int32(i32::MIN)), schema["maximum"].as_f64().or(int32(i32::MAX)));
    let is_open = |side: &str, limit: f64| schema[side] == true && number == limit;
    let (how, limit, way) = match (minimum, maximum) {
        (Some(limit), _) if number < limit => ("is below the minimum of", limit, "raise"),
        (Some(limit), _) if is_open("exclusiveMinimum", limit) => ("must be above", limit, "raise"),
        (_, Some(limit)) if number > limit => ("is above the maximum of", limit, "lower"),
        (_, Some(limit)) if is_open("exclusiveMaximum", limit) => ("must be below", limit, "lower"),
        _ => return None,
    };
    Some((format!("{number} {how} {limit}"), format!("{way} it")))
}

fn size(schema: &Value, keyword: &str, count: usize, unit: &str) -> Option<CauseAndFix> {
    let limit = |side: &str| usize::try_from(schema[format!("{side}{keyword}")].as_u64()?).ok();
    match (limit("min"), limit("max")) {
        (Some(least), _) if count < least => {
            Some((format!("has {count} {unit}, but needs at least {least}"), "add more".into()))
        }
        (_, Some(most)) if count > most => {
            Some((format!("has {count} {unit}, but the maximum is {most}"), "shorten it".into()))
        }
        _ => None,
    }
}

fn duplicate_items(schema: &Value, items: &[Value]) -> Option<CauseAndFix> {
    let keys: Vec<_> = schema["x-kubernetes-list-map-keys"].as_array()?.iter().filter_map(Value::as_str).collect();
    let mut seen = BTreeSet::new();
    let identity = |item: &Value| keys.iter().map(|key| format!("{key} {}", item[key])).collect::<Vec<_>>().join(", ");
    let repeated = items.iter().map(identity).find(|identity| !seen.insert(identity.clone()))?;
    Some((format!("has two entries with the {repeated}"), "remove or rename one".into()))
}

fn format_and_pattern(schema: &Value, text: &str) -> Option<CauseAndFix> {
    if schema["format"] == "date-time" && text.parse::<Timestamp>().is_err() {
        return Some((format!("{text:?} is not a time"), "write it as in 2026-01-31T12:00:00Z".into()));
    }
    let pattern = Regex::new(schema["pattern"].as_str()?).ok().filter(|pattern| !pattern.is_match(text))?;
    Some(if is_int_or_string(schema) && pattern.is_match("1Gi") {
        (
            format!("{text:?} is not a quantity"),
            "give a number and a unit with no space, as in 512Mi, 2Gi or 250m".into(),
        )
    } else {
        (format!("{text:?} has an invalid format"), format!("make it match {pattern}"))
    })
}
