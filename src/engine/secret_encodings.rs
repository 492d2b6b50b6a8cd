//! Finds a secret in the forms that apps echo it in: percent-encoded, JSON-escaped, HTML-escaped and in base64.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use regex::{Regex, RegexBuilder, escape};

/// The base64 of a shorter secret is so short that it also occurs in unrelated text.
const MIN_BASE64_BYTES: usize = 4;

/// Builds a pattern for `character` as itself or in any escaped form.
fn build_character_pattern(character: char) -> String {
    let code = u32::from(character);
    let percent: String = character.to_string().bytes().map(|byte| format!("%(?:25)*{byte:02x}")).collect();
    let json: String = character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect();
    let mut forms = vec![format!("(?i:{percent}|{json}|&(?:amp;)*#0*{code};|&(?:amp;)*#x0*{code:x};)")];
    if !character.is_ascii_alphanumeric() {
        // Any named entity or backslash escape counts, since the other characters must match too.
        forms.push(r"&(?:amp;)*[A-Za-z]+;|\\+.".to_owned());
    }
    if character == ' ' {
        forms.push(r"\+".to_owned());
    }
    forms.push(escape(&character.to_string()));
    format!("(?:{})", forms.join("|"))
}

/// Lists the base64 of `secret` at each of the three alignments, without the characters that depend on the bytes
/// around it.
fn list_base64_forms(secret: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for offset in (0..3).filter(|_| secret.len() >= MIN_BASE64_BYTES) {
        let padded = [&[0; 2][..offset], secret.as_bytes()].concat();
        let stable_range = (offset * 8).div_ceil(6)..padded.len() * 8 / 6;
        for engine in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            let encoded = engine.encode(&padded);
            let build_pattern =
                |c: char| if c.is_ascii_alphanumeric() { c.to_string() } else { build_character_pattern(c) };
            forms.push(encoded[stable_range.clone()].chars().map(build_pattern).collect());
        }
    }
    forms.dedup();
    forms
}

/// Builds a pattern that matches each of `secrets`, literally or in any encoding. The first match takes precedence.
pub(super) fn build_secret_pattern<'s>(secrets: impl Iterator<Item = &'s str>) -> Regex {
    let mut forms = Vec::new();
    for secret in secrets {
        forms.push(secret.chars().map(build_character_pattern).collect());
        forms.extend(list_base64_forms(secret));
    }
    let pattern = RegexBuilder::new(&forms.join("|")).size_limit(usize::MAX).build();
    pattern.expect("every character of a secret is escaped, and the size is unlimited")
}
