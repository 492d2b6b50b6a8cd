//! The built-in samples. Each is opened as a copy in the data directory, so that it can be edited.

use std::fs;
use std::path::{Path, PathBuf};

use super::flags::RunFlags;
use super::live_flags::LiveFlags;
use crate::base::text::{format_suggestion, generate_unique_name};
use crate::base::{Error, ErrorKind, Name, Result};
use crate::engine::Via;
use crate::run::DataDirectory;

pub struct Sample {
    pub name: &'static str,
    program: &'static str,
    /// The scripted app. If `None`, the sample runs in a browser, on the web app that flowstep serves.
    app: Option<&'static str>,
}

macro_rules! sample {
    ($name:literal) => {
        sample!($name, Some(include_str!(concat!("../../samples/", $name, "/app.yaml"))))
    };
    ($name:literal, $app:expr) => {
        Sample { name: $name, program: include_str!(concat!("../../samples/", $name, "/program.yaml")), app: $app }
    };
}

/// The first sample is the guided tour.
pub static SAMPLES: [Sample; 7] = [
    sample!("intake"),
    sample!("triage"),
    sample!("refunds"),
    sample!("recovery"),
    sample!("hazards"),
    sample!("sign-in"),
    sample!("front-desk", None),
];

const SAMPLES_DIRECTORY: &str = "samples";

/// Returns a placeholder secret if `program` is a copy of a sample. The samples' apps accept any secret.
pub(super) fn find_sample_secret(data_directory: &DataDirectory, program: &Path) -> Option<Name> {
    program
        .starts_with(std::path::absolute(data_directory.resolve_path(SAMPLES_DIRECTORY)).ok()?)
        .then(|| "sample-secret".into())
}

impl Sample {
    pub fn from_name(name: &str) -> Result<&'static Self> {
        let found = SAMPLES.iter().find(|sample| sample.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no sample `{name}`"))
                .with_hint(format_suggestion(name, SAMPLES.iter().map(|sample| sample.name)))
        })
    }

    /// Returns the first line of the sample's program, without the comment marker.
    pub fn get_description(&self) -> &'static str {
        self.program.lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    pub fn build_flags(&self) -> RunFlags {
        let live = LiveFlags { sample_app: true, via: Some(Via::Dom), ..LiveFlags::default() };
        if self.app.is_some() { RunFlags::default() } else { RunFlags { live, ..RunFlags::default() } }
    }

    /// Returns a directory that contains an unmodified copy of the sample. An edited copy is never overwritten.
    pub fn create_copy(&self, data_directory: &DataDirectory) -> Result<PathBuf> {
        let files: Vec<_> =
            [("program.yaml", self.program)].into_iter().chain(self.app.map(|app| ("app.yaml", app))).collect();
        let is_edited = |copy_name: &str| {
            let build_path = |name| data_directory.resolve_path(SAMPLES_DIRECTORY).join(copy_name).join(name);
            files.iter().any(|(name, text)| {
                build_path(name).exists() && !fs::read(build_path(name)).is_ok_and(|content| content == text.as_bytes())
            })
        };
        let name = generate_unique_name(self.name, '-', is_edited);
        let directory = data_directory.create_private_directory(Path::new(SAMPLES_DIRECTORY).join(name))?;
        for (file, text) in
            files.iter().map(|(name, text)| (directory.join(name), text)).filter(|(file, _)| !file.exists())
        {
            fs::write(&file, text).map_err(|cause| Error::from_file_error("write", &file, cause))?;
        }
        Ok(directory)
    }
}
