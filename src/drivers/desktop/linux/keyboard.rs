//! Finds the keys of the X server's keyboard layout that produce a chord.

use crate::drivers::desktop::keys::DesktopKey;

const SHIFT_KEYSYM: u32 = 0xffe1;

pub(super) struct KeyboardMap {
    first_key_code: u8,
    keysyms_per_key: usize,
    keysyms: Vec<u32>,
}

impl KeyboardMap {
    pub fn new(first_key_code: u8, keysyms_per_key: usize, keysyms: Vec<u32>) -> Self {
        Self { first_key_code, keysyms_per_key: keysyms_per_key.max(1), keysyms }
    }

    /// `level` is 0 without Shift, and 1 with it.
    fn find_key_code(&self, keysym: u32, level: usize) -> Option<u8> {
        let index =
            self.keysyms.chunks(self.keysyms_per_key).position(|keysyms| keysyms.get(level) == Some(&keysym))?;
        self.first_key_code.checked_add(index.try_into().ok()?)
    }

    /// Returns the key codes of `keys` in press order, with Shift where needed. Returns `None` if the layout lacks one.
    pub fn list_key_codes(&self, keys: &[DesktopKey]) -> Option<Vec<u8>> {
        let mut key_codes = indexmap::IndexSet::new();
        for key in keys {
            match self.find_key_code(key.keysym, 0) {
                Some(key_code) => key_codes.extend([key_code]),
                None => key_codes.extend([self.find_key_code(SHIFT_KEYSYM, 0)?, self.find_key_code(key.keysym, 1)?]),
            }
        }
        Some(key_codes.into_iter().collect())
    }
}
