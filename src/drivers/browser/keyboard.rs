//! The keys of a US keyboard, by the names that OpenAdapt and Playwright accept, and their CDP events.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

/// Each modifier's `key` value, its bit in an event's `modifiers`, and the virtual key codes of its two keys.
const MODIFIERS: [(&str, u32, [u32; 2]); 4] =
    [("Alt", 1, [18, 18]), ("Control", 2, [17, 17]), ("Meta", META_BIT, [91, 92]), ("Shift", SHIFT_BIT, [16, 16])];
const META_BIT: u32 = 4;
const SHIFT_BIT: u32 = 8;
const NUMPAD_LOCATION: u32 = 3;

/// The keys whose `code` is also their `key`, in runs of consecutive virtual key codes.
const NAMED_KEYS: [(u32, &str); 11] = [
    (8, "Backspace Tab"),
    (13, "Enter"),
    (19, "Pause CapsLock"),
    (27, "Escape"),
    (33, "PageUp PageDown End Home ArrowLeft ArrowUp ArrowRight ArrowDown"),
    (44, "PrintScreen Insert Delete"),
    (93, "ContextMenu"),
    (112, "F1 F2 F3 F4 F5 F6 F7 F8 F9 F10 F11 F12"),
    (144, "NumLock ScrollLock"),
    (173, "AudioVolumeMute AudioVolumeDown AudioVolumeUp MediaTrackNext MediaTrackPrevious"),
    (225, "AltGraph"),
];
/// The characters without and with Shift, the `code`, and the virtual key code.
const PUNCTUATION_KEYS: [([char; 2], &str, u32); 12] = [
    ([' ', ' '], "Space", 32),
    ([';', ':'], "Semicolon", 186),
    (['=', '+'], "Equal", 187),
    ([',', '<'], "Comma", 188),
    (['-', '_'], "Minus", 189),
    (['.', '>'], "Period", 190),
    (['/', '?'], "Slash", 191),
    (['`', '~'], "Backquote", 192),
    (['[', '{'], "BracketLeft", 219),
    (['\\', '|'], "Backslash", 220),
    ([']', '}'], "BracketRight", 221),
    (['\'', '"'], "Quote", 222),
];
/// The `code` after `Numpad`, the `key` and the virtual key code, all with Num Lock off.
const NUMPAD_KEYS: [(&str, &str, u32); 16] = [
    ("0", "Insert", 45),
    ("1", "End", 35),
    ("2", "ArrowDown", 40),
    ("3", "PageDown", 34),
    ("4", "ArrowLeft", 37),
    ("5", "Clear", 12),
    ("6", "ArrowRight", 39),
    ("7", "Home", 36),
    ("8", "ArrowUp", 38),
    ("9", "PageUp", 33),
    ("Decimal", "Delete", 46),
    ("Multiply", "*", 106),
    ("Add", "+", 107),
    ("Subtract", "-", 109),
    ("Divide", "/", 111),
    ("Enter", "Enter", 13),
];
/// The names that OpenAdapt accepts in any letter case, each followed by its synonyms.
const CASE_INSENSITIVE_NAMES: &str = "Control/ctrl Meta/cmd/command Alt/option Shift Enter/return Escape/esc Tab \
    Backspace Delete Space Home End PageUp PageDown ArrowUp ArrowDown ArrowLeft ArrowRight";

#[derive(Clone)]
pub(super) struct KeyDefinition {
    key: String,
    code: String,
    key_code: u32,
    location: u32,
    /// The `key` and the virtual key code while Shift is down. A key that is named by its character has none.
    shifted: Option<(char, u32)>,
}

static KEYS_BY_NAME: LazyLock<HashMap<String, KeyDefinition>> = LazyLock::new(|| {
    let mut keys = HashMap::new();
    let build_key = |key: &str, code: &str, key_code, location| KeyDefinition {
        key: key.to_owned(),
        code: code.to_owned(),
        key_code,
        location,
        shifted: None,
    };
    let named_keys = NAMED_KEYS.iter().flat_map(|(first_code, names)| names.split(' ').zip(*first_code..));
    for (name, key_code) in named_keys.chain([("MediaPlayPause", 179)]) {
        keys.insert(name.to_owned(), build_key(name, name, key_code, 0));
    }
    for (name, _, key_codes) in MODIFIERS {
        for (suffix, side, location) in [("", "Left", 1), ("Left", "Left", 1), ("Right", "Right", 2)] {
            let key = build_key(name, &format!("{name}{side}"), key_codes[location as usize - 1], location);
            keys.insert(format!("{name}{suffix}"), key);
        }
    }
    let letters =
        ('A'..='Z').map(|letter| ([letter.to_ascii_lowercase(), letter], format!("Key{letter}"), letter.into()));
    let digits = ('0'..='9')
        .zip(")!@#$%^&*(".chars())
        .map(|(digit, symbol)| ([digit, symbol], format!("Digit{digit}"), digit.into()));
    let punctuation = PUNCTUATION_KEYS.map(|(characters, code, key_code)| (characters, code.to_owned(), key_code));
    for (characters, code, key_code) in letters.chain(digits).chain(punctuation) {
        let [plain, shifted] = characters.map(|character| build_key(&character.to_string(), &code, key_code, 0));
        keys.insert(code, KeyDefinition { shifted: Some((characters[1], key_code)), ..plain.clone() });
        keys.extend([plain, shifted].map(|key| (key.key.clone(), key)));
    }
    for (suffix, key, key_code) in NUMPAD_KEYS {
        let code = format!("Numpad{suffix}");
        let digit = suffix.parse::<char>().ok().and_then(|digit| Some((digit, 96 + digit.to_digit(10)?)));
        let shifted = digit.or((suffix == "Decimal").then_some(('.', 110)));
        keys.insert(code.clone(), KeyDefinition { shifted, ..build_key(key, &code, key_code, NUMPAD_LOCATION) });
    }
    let primary_modifier = if cfg!(target_os = "macos") { "Meta" } else { "Control" };
    for (alias, name) in [("\n", "Enter"), ("\r", "Enter"), ("ControlOrMeta", primary_modifier)] {
        keys.insert(alias.to_owned(), keys[name].clone());
    }
    keys
});

impl KeyDefinition {
    pub(super) fn from_char(character: char) -> Option<&'static Self> {
        KEYS_BY_NAME.get(&character.to_string())
    }

    fn from_name(name: &str) -> Option<&'static Self> {
        let mut synonym_lists = CASE_INSENSITIVE_NAMES.split_whitespace().map(|names| names.split('/'));
        let canonical_name = synonym_lists
            .find(|synonyms| synonyms.clone().any(|synonym| synonym.eq_ignore_ascii_case(name)))
            .and_then(|mut synonyms| synonyms.next());
        KEYS_BY_NAME.get(canonical_name.unwrap_or(name))
    }

    /// Parses `chord_text`, such as `Control+a`, into its keys in press order. Returns `None` for an unknown key.
    pub(super) fn parse_chord(chord_text: &str) -> Option<Vec<&'static Self>> {
        let names =
            chord_text.split('+').filter(|name| !name.is_empty()).chain(chord_text.ends_with('+').then_some("+"));
        names.map(Self::from_name).collect()
    }

    fn get_modifier_bit(&self) -> u32 {
        MODIFIERS.iter().find(|(name, ..)| *name == self.key).map_or(0, |(_, bit, _)| *bit)
    }

    fn build_event(&self, is_down: bool, modifiers: u32) -> Value {
        let (key, key_code) = match self.shifted.filter(|_| modifiers & SHIFT_BIT != 0) {
            Some((character, key_code)) => (character.to_string(), key_code),
            None => (self.key.clone(), self.key_code),
        };
        let text = match &*key {
            _ if !is_down || modifiers & !SHIFT_BIT != 0 => "",
            "Enter" => "\r",
            character if character.len() == 1 => character,
            _ => "",
        };
        let event_type = match (is_down, text) {
            (false, _) => "keyUp",
            (true, "") => "rawKeyDown",
            (true, _) => "keyDown",
        };
        // On macOS, key events alone do not trigger editing shortcuts, so the event also names the command.
        let shortcuts = [("KeyA", "selectAll"), ("KeyC", "copy"), ("KeyX", "cut"), ("KeyV", "paste"), ("KeyZ", "undo")];
        let command = shortcuts
            .into_iter()
            .find(|(code, _)| cfg!(target_os = "macos") && is_down && modifiers == META_BIT && *code == self.code);
        json!({
            "type": event_type, "modifiers": modifiers, "key": key, "code": self.code, "windowsVirtualKeyCode": key_code,
            "location": self.location, "isKeypad": self.location == NUMPAD_LOCATION, "text": text, "unmodifiedText": text,
            "commands": Vec::from_iter(command.map(|(_, command)| command)),
        })
    }
}

/// Returns the events that press `keys` in order, and release them in reverse order.
pub(super) fn build_key_events(keys: &[&KeyDefinition]) -> Vec<Value> {
    let get_modifiers =
        |pressed_count: usize| keys[..pressed_count].iter().fold(0, |bits, key| bits | key.get_modifier_bit());
    let down = keys.iter().enumerate().map(|(index, key)| key.build_event(true, get_modifiers(index + 1)));
    let up = keys.iter().enumerate().rev().map(|(index, key)| key.build_event(false, get_modifiers(index)));
    down.chain(up).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converts_chords_to_playwright_events() {
        for (chord, expected) in [
            ("ctrl+KeyA", json!(["a", "KeyA", 65, 0, 2, ""])),
            ("Shift+KeyD", json!(["D", "KeyD", 68, 0, 8, "D"])),
            ("Shift+a", json!(["a", "KeyA", 65, 0, 8, "a"])),
            ("Shift+Digit2", json!(["@", "Digit2", 50, 0, 8, "@"])),
            ("Numpad4", json!(["ArrowLeft", "Numpad4", 37, 3, 0, ""])),
            ("Shift+Numpad7", json!(["7", "Numpad7", 103, 3, 8, "7"])),
            ("NumpadEnter", json!(["Enter", "NumpadEnter", 13, 3, 0, "\r"])),
            ("MetaRight", json!(["Meta", "MetaRight", 92, 2, 4, ""])),
            ("Alt++", json!(["+", "Equal", 187, 0, 1, ""])),
            ("SPACE", json!([" ", "Space", 32, 0, 0, " "])),
            ("F12", json!(["F12", "F12", 123, 0, 0, ""])),
        ] {
            let keys = KeyDefinition::parse_chord(chord).unwrap();
            let event = &build_key_events(&keys)[keys.len() - 1];
            let fields = ["key", "code", "windowsVirtualKeyCode", "location", "modifiers", "text"];
            assert_eq!(json!(fields.map(|field| &event[field])), expected, "{chord}");
        }
        assert!(["Del", "f2", "Control+é"].iter().all(|chord| KeyDefinition::parse_chord(chord).is_none()));
    }
}
