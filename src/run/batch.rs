//! Up to 256 moments stored under one key. Each is encoded separately, so a seek decodes only one. Each distinct
//! screen is stored once, and compression removes the redundancy between adjacent moments.

use std::sync::Arc;

use foldhash::HashMap;

use super::store::{build_corruption_error, encode_postcard};
use crate::base::{RecordsVersion, Result, SetupId};
use crate::engine::{Moment, Screen};

/// A moment, with the additional state that is needed to resume after it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MomentEntry {
    pub moment: Moment,
    /// Identifies the program and the inputs that the moment ran under.
    pub setup_id: SetupId,
    /// The version of the records at the end of the moment.
    pub records_version: RecordsVersion,
    /// True if the moment sent a write.
    pub has_written: bool,
    /// The backend's serialized state after the moment.
    pub backend_checkpoint: Vec<u8>,
}

/// A list of byte strings, concatenated in one buffer.
#[derive(Default)]
struct PackedBytes {
    bytes: Vec<u8>,
    end_offsets: Vec<u32>,
}

#[derive(Default)]
pub struct MomentBatch {
    entries: PackedBytes,
    screens: PackedBytes,
    /// Used only while the batch is filled: each screen's index by its encoding, and the last screen by pointer.
    screen_indices: HashMap<Vec<u8>, u32>,
    last_screen: Option<(Arc<Screen>, u32)>,
}

impl PackedBytes {
    fn finish_item(&mut self) {
        self.end_offsets.push(self.bytes.len() as u32);
    }

    fn get_item(&self, index: u32) -> Result<&[u8]> {
        let get_end_offset = |index: u32| self.end_offsets.get(index as usize).map(|&end| end as usize);
        let range = index.checked_sub(1).map_or(Some(0), get_end_offset).zip(get_end_offset(index));
        range
            .and_then(|(start, end)| self.bytes.get(start..end))
            .ok_or_else(|| build_corruption_error("a moment is missing"))
    }

    fn encode_into(&self, buffer: &mut Vec<u8>) {
        let starts = std::iter::once(&0).chain(&self.end_offsets);
        encode_postcard(
            &self.end_offsets.iter().zip(starts).map(|(end, start)| end - start).collect::<Vec<_>>(),
            buffer,
        );
        buffer.extend(&self.bytes);
    }

    fn decode_prefix(bytes: &[u8]) -> Result<(Self, &[u8])> {
        let (mut ends, rest): (Vec<u32>, _) = postcard::take_from_bytes(bytes).map_err(build_corruption_error)?;
        let byte_count = ends.iter_mut().fold(0u32, |start, length| {
            *length = start.saturating_add(*length);
            *length
        });
        let (item_bytes, rest) =
            rest.split_at_checked(byte_count as usize).ok_or_else(|| build_corruption_error("a batch is truncated"))?;
        Ok((Self { bytes: item_bytes.to_vec(), end_offsets: ends }, rest))
    }
}

impl MomentBatch {
    pub fn len(&self) -> u32 {
        self.entries.end_offsets.len() as u32
    }

    pub fn is_full(&self) -> bool {
        self.len() >= 256 || self.entries.bytes.len() + self.screens.bytes.len() >= 256 << 10
    }

    pub fn push_entry(&mut self, entry: &MomentEntry) {
        let screen_indices: Vec<_> = entry.moment.screens.iter().map(|screen| self.intern_screen(screen)).collect();
        encode_postcard(
            &(entry.setup_id, entry.records_version, entry.has_written, &entry.moment, screen_indices),
            &mut self.entries.bytes,
        );
        self.entries.bytes.extend(&entry.backend_checkpoint);
        self.entries.finish_item();
    }

    fn intern_screen(&mut self, screen: &Arc<Screen>) -> u32 {
        if let Some((_, index)) = self.last_screen.as_ref().filter(|(last_screen, _)| Arc::ptr_eq(last_screen, screen))
        {
            return *index;
        }
        let start = self.screens.bytes.len();
        encode_postcard(screen, &mut self.screens.bytes);
        let index = match self.screen_indices.get(&self.screens.bytes[start..]) {
            Some(&index) => {
                self.screens.bytes.truncate(start);
                index
            }
            None => {
                self.screen_indices.insert(self.screens.bytes[start..].to_vec(), self.screens.end_offsets.len() as u32);
                self.screens.finish_item();
                self.screens.end_offsets.len() as u32 - 1
            }
        };
        self.last_screen = Some((screen.clone(), index));
        index
    }

    pub fn decode_entry(&self, index: u32) -> Result<MomentEntry> {
        let ((setup_id, records_version, has_written, moment, screen_indices), backend_checkpoint): (
            (_, _, _, Moment, Vec<u32>),
            _,
        ) = postcard::take_from_bytes(self.entries.get_item(index)?).map_err(build_corruption_error)?;
        let screens = screen_indices
            .into_iter()
            .map(|screen_index| {
                postcard::from_bytes(self.screens.get_item(screen_index)?).map_err(build_corruption_error)
            })
            .collect::<Result<_>>()?;
        Ok(MomentEntry {
            moment: Moment { screens, ..moment },
            setup_id,
            records_version,
            has_written,
            backend_checkpoint: backend_checkpoint.to_vec(),
        })
    }

    /// Replaces the encoding of each entry with what `convert_entry` appends to its buffer.
    pub fn convert_entries(self, mut convert_entry: impl FnMut(&[u8], &mut Vec<u8>)) -> Result<Self> {
        let mut entries = PackedBytes::default();
        for index in 0..self.len() {
            convert_entry(self.entries.get_item(index)?, &mut entries.bytes);
            entries.finish_item();
        }
        Ok(Self { entries, ..self })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.entries.bytes.len() + self.screens.bytes.len() + 1024);
        self.entries.encode_into(&mut bytes);
        self.screens.encode_into(&mut bytes);
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (entries, rest) = PackedBytes::decode_prefix(bytes)?;
        Ok(Self { entries, screens: PackedBytes::decode_prefix(rest)?.0, ..Self::default() })
    }
}
