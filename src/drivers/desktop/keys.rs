//! The keys of a chord, as each kind of desktop names them.

/// The agent accepts at most this many keys in a chord.
const MAX_CHORD_LENGTH: usize = 4;

/// Each key's names, of which the agent takes the first; its X11 keysym; and its US scancode.
const NAMED_KEYS: [(&str, u32, u16); 31] = [
    ("ctrl control controlormeta", 0xffe3, 0x1d),
    ("win meta cmd command", 0xffeb, 0xe05b),
    ("alt option", 0xffe9, 0x38),
    ("shift", 0xffe1, 0x2a),
    ("enter return", 0xff0d, 0x1c),
    ("tab", 0xff09, 0x0f),
    ("esc escape", 0xff1b, 0x01),
    ("backspace", 0xff08, 0x0e),
    ("delete del", 0xffff, 0xe053),
    ("insert", 0xff63, 0xe052),
    ("space", 0x20, 0x39),
    ("home", 0xff50, 0xe047),
    ("end", 0xff57, 0xe04f),
    ("pageup", 0xff55, 0xe049),
    ("pagedown", 0xff56, 0xe051),
    ("left arrowleft", 0xff51, 0xe04b),
    ("up arrowup", 0xff52, 0xe048),
    ("right arrowright", 0xff53, 0xe04d),
    ("down arrowdown", 0xff54, 0xe050),
    ("f1", 0xffbe, 0x3b),
    ("f2", 0xffbf, 0x3c),
    ("f3", 0xffc0, 0x3d),
    ("f4", 0xffc1, 0x3e),
    ("f5", 0xffc2, 0x3f),
    ("f6", 0xffc3, 0x40),
    ("f7", 0xffc4, 0x41),
    ("f8", 0xffc5, 0x42),
    ("f9", 0xffc6, 0x43),
    ("f10", 0xffc7, 0x44),
    ("f11", 0xffc8, 0x57),
    ("f12", 0xffc9, 0x58),
];
/// The rows of a US keyboard, each with the scancode of its first key.
const CHARACTER_ROWS: [(&str, u16); 4] =
    [("1234567890", 0x02), ("qwertyuiop", 0x10), ("asdfghjkl", 0x1e), ("zxcvbnm", 0x2c)];
/// X11 adds this to the code point of a character that is not in Latin-1.
const UNICODE_KEYSYM_OFFSET: u32 = 0x0100_0000;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct DesktopKey {
    pub agent_name: String,
    pub keysym: u32,
    /// `None` for a character other than a lower-case letter or a digit.
    pub scancode: Option<u16>,
}

impl DesktopKey {
    fn from_name(name: &str) -> Option<Self> {
        let has_name = |(names, ..): &&(&str, _, _)| names.split(' ').any(|other| other.eq_ignore_ascii_case(name));
        let (names, keysym, scancode) = NAMED_KEYS.iter().find(has_name)?;
        Some(Self { agent_name: names.split(' ').next()?.to_owned(), keysym: *keysym, scancode: Some(*scancode) })
    }

    /// A line break is Enter, and a tab is Tab.
    pub fn from_char(character: char) -> Self {
        let named_key = match character {
            '\n' | '\r' => Self::from_name("enter"),
            '\t' => Self::from_name("tab"),
            _ => None,
        };
        let find_scancode = |(row, first): &(&str, u16)| Some(first + row.find(character)? as u16);
        let code_point = u32::from(character);
        named_key.unwrap_or_else(|| Self {
            agent_name: character.to_string(),
            keysym: if code_point < 0x100 { code_point } else { UNICODE_KEYSYM_OFFSET + code_point },
            scancode: CHARACTER_ROWS.iter().find_map(find_scancode),
        })
    }

    /// Parses `chord`, such as `Control+a`, into its keys in press order. Returns `None` for an unknown key.
    pub fn parse_chord(chord: &str) -> Option<Vec<Self>> {
        let names: Vec<_> =
            if chord == "+" { vec![chord] } else { chord.split('+').filter(|name| !name.is_empty()).collect() };
        let parse_key = |name: &&str| match name.parse::<char>() {
            Ok(character) if names.len() > 1 => Some(Self::from_char(character.to_ascii_lowercase())),
            Ok(character) => Some(Self::from_char(character)),
            Err(_) => Self::from_name(name),
        };
        (1..=MAX_CHORD_LENGTH).contains(&names.len()).then(|| names.iter().map(parse_key).collect())?
    }
}
