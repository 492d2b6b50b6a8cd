//! Applies to a value the rules that the browser and the page's validate.js constraints would apply before a submit.

use serde_json::Value;

use super::markup::FormControl;
use crate::base::is_full_match;

const EMAIL_PATTERN: &str = r"[^\s@]+@[^\s@]+\.[^\s@]+";
const SUPPORTED_CLIENT_RULES: [&str; 5] = ["presence", "length", "format", "numericality", "email"];

fn parse_number(text: &str) -> Option<f64> {
    text.trim().parse().ok()
}

fn is_out_of_range<T: PartialOrd>(value: T, [min, max]: [Option<T>; 2]) -> bool {
    min.is_some_and(|min| value < min) || max.is_some_and(|max| value > max)
}

/// Returns the name of the first attribute of `control` that rejects `value`.
pub fn find_violated_attribute(control: &FormControl, value: &str) -> Option<&'static str> {
    let get_attribute = |name| control.attributes.get_value(name);
    let get_limits = |names: [_; 2]| names.map(|name| get_attribute(name).filter(|limit| !limit.is_empty()));
    if get_attribute("disabled").is_some() || control.kind == "hidden" {
        return None;
    }
    if value.is_empty() {
        return get_attribute("required").map(|_| "required");
    }
    let length_limits = get_limits(["minlength", "maxlength"]).map(|limit| limit?.parse().ok());
    let is_invalid_for_type = match &*control.kind {
        "email" => !value.split(',').all(|address| is_full_match(EMAIL_PATTERN, address.trim())),
        "url" => !is_full_match("[A-Za-z][-+.A-Za-z0-9]*:.*", value),
        "number" | "range" => parse_number(value)
            .is_none_or(|number| is_out_of_range(number, get_limits(["min", "max"]).map(|limit| parse_number(limit?)))),
        "date" => !is_full_match(r"\d{4}-\d\d-\d\d", value) || is_out_of_range(value, get_limits(["min", "max"])),
        _ => false,
    };
    let violations = [
        (is_out_of_range(value.chars().count(), length_limits), "minlength or maxlength"),
        (
            get_attribute("pattern").is_some_and(|pattern| !pattern.is_empty() && !is_full_match(pattern, value)),
            "pattern",
        ),
        (is_invalid_for_type, "type, min or max"),
    ];
    violations.into_iter().find_map(|(is_violated, attribute)| is_violated.then_some(attribute))
}

/// Returns the name of the first of the validate.js `rules` that rejects `value`, or that only a script can evaluate.
pub fn find_violated_rule<'r>(rules: &'r Value, value: &str) -> Option<&'r str> {
    let is_violated = |(name, rule): &(&String, &Value)| {
        let is_enabled = !matches!(rule, Value::Null | Value::Bool(false));
        let length = value.chars().count() as u64;
        match name.as_str() {
            name if !SUPPORTED_CLIENT_RULES.contains(&name) => true,
            _ if value.is_empty() => is_enabled && *name == "presence",
            "length" => [["minimum", "maximum"], ["is", "is"]]
                .iter()
                .any(|keys| is_out_of_range(length, keys.map(|key| rule[key].as_u64()))),
            "format" => {
                rule.get("pattern").unwrap_or(rule).as_str().is_some_and(|pattern| !is_full_match(pattern, value))
            }
            "numericality" => is_enabled && parse_number(value).is_none(),
            "email" => is_enabled && !is_full_match(EMAIL_PATTERN, value),
            _ => false,
        }
    };
    rules.as_object()?.iter().find(is_violated).map(|(name, _)| name.as_str())
}
