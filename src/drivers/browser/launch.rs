//! Launches a browser process. It is controlled through pipes, so no other user can connect to it, and it exits when
//! they close, even if flowstep is killed.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::cdp_transport::CdpTransport;
use crate::base::{Error, ErrorKind, Result};

const EXECUTABLE_NAMES: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
/// On Windows, a browser is not on the PATH. These paths are relative to the directory that each variable names.
const INSTALLED_PATHS: [&str; 2] = [r"Google\Chrome\Application\chrome.exe", r"Microsoft\Edge\Application\msedge.exe"];
const INSTALL_VARIABLES: [&str; 3] = ["ProgramFiles", "ProgramFiles(x86)", "LOCALAPPDATA"];
/// The environment variable with `user:password` for HTTP authentication.
pub const CREDENTIALS_VARIABLE: &str = "FLOWSTEP_HTTP_AUTH";
const PROFILE_PREFIX: &str = "flowstep-browser-";

/// Disables background network requests, the throttling of pages that are not in the foreground, and features that only
/// cost time at the start or at each navigation.
const COMMON_FLAGS: &str = "--remote-debugging-pipe --no-startup-window --no-first-run --no-default-browser-check
    --disable-background-networking --disable-component-update --disable-sync --disable-domain-reliability
    --disable-client-side-phishing-detection --disable-default-apps --disable-extensions --disable-breakpad
    --disable-component-extensions-with-background-pages --disable-field-trial-config --metrics-recording-only
    --disable-features=Translate,OptimizationHints,MediaRouter,AutofillServerCommunication,NetworkTimeServiceQuerying,PaintHolding,RenderDocument,SpareRendererForSitePerProcess,HttpsUpgrades,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,PreloadTopChromeWebUI,InitialWebUI
    --enable-features=CDPScreenshotNewSurface
    --no-pings --disable-quic --password-store=basic --use-mock-keychain
    --disable-background-timer-throttling --disable-backgrounding-occluded-windows --disable-renderer-backgrounding
    --disable-popup-blocking --disable-back-forward-cache --disable-ipc-flooding-protection --force-color-profile=srgb";
/// Renders pages as OpenAdapt's headless browser does.
const HEADLESS_FLAGS: &str = "--headless --disable-gpu --hide-scrollbars --mute-audio
    --blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4";

pub struct BrowserProcess {
    child: Child,
    /// Locked while `profile` is in use, so that `remove_stale_profiles` skips it. It is dropped first, since Windows
    /// cannot remove a directory that has an open file.
    _lock: File,
    profile: TempDir,
}

/// Returns the path of `$FLOWSTEP_BROWSER`, or else of the first Chromium or Chrome on the PATH or in `INSTALLED_PATHS`.
pub fn find_browser_executable() -> Result<PathBuf> {
    match std::env::var_os("FLOWSTEP_BROWSER").filter(|name| !name.is_empty()) {
        Some(name) => which::which(&name).map_err(|_| {
            Error::new(ErrorKind::NotFound, format!("FLOWSTEP_BROWSER names {}, which cannot be run", name.display()))
                .with_hint("correct it, or unset it")
        }),
        None => find_default_browser().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "there is no Chromium or Chrome on the PATH")
                .with_hint("install one, or name it in FLOWSTEP_BROWSER")
        }),
    }
}

fn find_default_browser() -> Option<PathBuf> {
    let directories = INSTALL_VARIABLES.map(std::env::var_os).into_iter().flatten().map(PathBuf::from);
    let mut paths =
        INSTALLED_PATHS.iter().flat_map(|path| directories.clone().map(move |directory| directory.join(path)));
    EXECUTABLE_NAMES.iter().find_map(|name| which::which(name).ok()).or_else(|| paths.find(|path| path.is_file()))
}

/// Removes the profile directories of flowstep processes that were killed.
fn remove_stale_profiles() {
    let entries = std::fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten();
    for profile in entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(PROFILE_PREFIX))
        .map(|entry| entry.path())
    {
        let is_used = |lock: File| lock.try_lock().is_err() || !profile.join("log").exists();
        if File::open(profile.join("lock")).is_ok_and(|lock| !is_used(lock)) {
            // Best effort: the next launch tries again.
            let _ = std::fs::remove_dir_all(profile);
        }
    }
}

impl BrowserProcess {
    pub fn launch_browser(headed: bool) -> Result<(Self, CdpTransport)> {
        let executable = find_browser_executable()?;
        let try_launch = || {
            let profile = tempfile::Builder::new().prefix(PROFILE_PREFIX).tempdir()?;
            let lock = File::create(profile.path().join("lock"))?;
            lock.lock()?;
            let mut command = Command::new(&executable);
            command.args(COMMON_FLAGS.split_whitespace()).args(HEADLESS_FLAGS.split_whitespace().filter(|_| !headed));
            command.arg(format!("--user-data-dir={}", profile.path().display())).env("TMPDIR", profile.path());
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(profile.path().join("log"))?);
            for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("OPENADAPT_")) {
                command.env_remove(name);
            }
            command.env_remove(CREDENTIALS_VARIABLE);
            let (command_reader, to_browser) = std::io::pipe()?;
            let (from_browser, reply_writer) = std::io::pipe()?;
            let child = spawn_with_pipes(command, command_reader, reply_writer)?;
            Ok((Self { child, profile, _lock: lock }, CdpTransport::from_pipes(from_browser, to_browser)))
        };
        let result = try_launch().map_err(|cause: std::io::Error| Error::from_file_error("start", &executable, cause));
        remove_stale_profiles();
        result
    }

    pub fn get_download_directory(&self) -> String {
        self.profile.path().join("downloads").to_string_lossy().into_owned()
    }

    /// Returns the last two lines of the browser's stderr, without their log prefixes.
    pub fn read_stderr_tail(&self) -> String {
        let log = std::fs::read_to_string(self.profile.path().join("log")).unwrap_or_default();
        let messages: Vec<_> = log.lines().map(|line| line.rsplit("] ").next().unwrap_or(line)).collect();
        messages[messages.len().saturating_sub(2)..].join(" ")
    }
}

/// Spawns `command` in a new process group, so that it does not receive the terminal's signals.
#[cfg(unix)]
fn spawn_with_pipes(
    mut command: Command,
    command_reader: std::io::PipeReader,
    reply_writer: std::io::PipeWriter,
) -> std::io::Result<Child> {
    use std::os::unix::process::CommandExt;

    use command_fds::{CommandFdExt, FdMapping};

    // A container's `/dev/shm` is often so small that Chromium crashes. Files elsewhere make each screenshot slower.
    const MIN_SHARED_MEMORY_BYTES: u64 = 1 << 30;
    let has_shared_memory =
        rustix::fs::statvfs("/dev/shm").is_ok_and(|stats| stats.f_bavail * stats.f_frsize >= MIN_SHARED_MEMORY_BYTES);
    command.args((!has_shared_memory).then_some("--disable-dev-shm-usage"));
    // Chromium will not start as root with its sandbox on.
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox")).process_group(0);
    let pipes = [(command_reader.into(), 3), (reply_writer.into(), 4)]
        .map(|(parent_fd, child_fd)| FdMapping { parent_fd, child_fd });
    command.fd_mappings(pipes.into()).map_err(std::io::Error::other)?.spawn()
}

/// Spawns `command` in a new process group, so that it does not receive Ctrl-C. It inherits the pipes' handles, whose
/// values are the same in both processes.
#[cfg(windows)]
fn spawn_with_pipes(
    mut command: Command,
    command_reader: std::io::PipeReader,
    reply_writer: std::io::PipeWriter,
) -> std::io::Result<Child> {
    use std::os::windows::io::AsRawHandle;
    use std::os::windows::process::CommandExt;

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    use windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP;

    let handles = [command_reader.as_raw_handle(), reply_writer.as_raw_handle()];
    for handle in handles {
        // SAFETY: `handle` belongs to a pipe that stays open until this function returns.
        if unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) } == 0 {
            return Err(std::io::Error::last_os_error());
        }
    }
    let [reader_value, writer_value] = handles.map(|handle| handle.addr());
    command.arg(format!("--remote-debugging-io-pipes={reader_value},{writer_value}"));
    command.creation_flags(CREATE_NEW_PROCESS_GROUP).spawn()
}

/// Kills the browser without a clean shutdown, since its profile is deleted anyway.
impl Drop for BrowserProcess {
    fn drop(&mut self) {
        // Errors are ignored: the process may have exited already, and `drop` cannot report them.
        #[cfg(unix)]
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::KILL,
        );
        #[cfg(windows)]
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
