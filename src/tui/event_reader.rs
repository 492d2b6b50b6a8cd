//! Reads terminal events on a thread that can be stopped synchronously. Crossterm's `EventStream` cannot: its thread
//! may continue reading after the stream is dropped, and block the next reader.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crossterm::event::{self, Event};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// The maximum time between the reader thread's checks of its stop flag. It adds no latency to events.
const POLL_TIMEOUT: Duration = if cfg!(unix) { Duration::from_secs(3600) } else { Duration::from_millis(50) };

pub struct TerminalEventReader {
    sender: UnboundedSender<io::Result<Event>>,
    events: UnboundedReceiver<io::Result<Event>>,
    /// The reader thread and its stop flag.
    reader_thread: Option<(JoinHandle<()>, Arc<AtomicBool>)>,
}

impl TerminalEventReader {
    pub fn new() -> Self {
        let (sender, events) = unbounded_channel();
        #[cfg(unix)]
        {
            let sender = sender.clone();
            std::thread::spawn(move || report_hangup(&sender));
        }
        Self { sender, events, reader_thread: None }
    }

    /// Returns the next event, starting the reader thread if necessary. Returns `None` once the terminal is closed.
    pub async fn read_event(&mut self) -> Option<Event> {
        if self.reader_thread.is_none() {
            let sender = self.sender.clone();
            let stop_flag = Arc::<AtomicBool>::default();
            let thread_stop_flag = stop_flag.clone();
            self.reader_thread =
                Some((std::thread::spawn(move || forward_events(&sender, &thread_stop_flag)), stop_flag));
        }
        self.events.recv().await?.ok()
    }

    /// Returns true if the terminal answers a query for the cursor's position before any key is pressed. Unlike the
    /// graphics query, this loses no key, and crossterm discards an answer that comes late.
    #[cfg(unix)]
    pub fn probe_terminal(&mut self) -> io::Result<bool> {
        use std::io::Write;

        use rustix::event::{PollFd, PollFlags, Timespec, poll};

        const PARSE_TIMEOUT: Duration = Duration::from_millis(2);
        const ANSWER_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
        self.stop_reading();
        while event::poll(PARSE_TIMEOUT)? {
            // Sending cannot fail, since `self` has the receiver.
            let _ = self.sender.send(Ok(event::read()?));
        }
        io::stdout().write_all(b"\x1b[6n").and_then(|()| io::stdout().flush())?;
        let has_input = poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&ANSWER_TIMEOUT))? > 0;
        Ok(has_input && !event::poll(PARSE_TIMEOUT)?)
    }

    #[cfg(not(unix))]
    pub fn probe_terminal(&mut self) -> io::Result<bool> {
        Ok(true)
    }

    /// Stops the reader thread and waits for it to exit. The terminal is not read again until `read_event` is called.
    pub fn stop_reading(&mut self) {
        if let Some((thread, stop_flag)) = self.reader_thread.take() {
            stop_flag.store(true, Ordering::Relaxed);
            while !thread.is_finished() {
                // Crossterm reports SIGWINCH as a resize, which ends its poll. If `raise` fails, the loop retries.
                #[cfg(unix)]
                let _ = signal_hook::low_level::raise(signal_hook::consts::SIGWINCH);
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}

/// Blocks until the terminal is closed, then sends an error. Crossterm ignores the end of input, and
/// SIGHUP does not reach a process that its shell has disowned.
#[cfg(unix)]
fn report_hangup(sender: &UnboundedSender<io::Result<Event>>) {
    use rustix::event::{PollFd, PollFlags, poll};

    let stdin = io::stdin();
    let mut descriptors = [PollFd::new(&stdin, PollFlags::empty())];
    if rustix::io::retry_on_intr(|| poll(&mut descriptors, None)).is_ok()
        && descriptors[0].revents().contains(PollFlags::HUP)
    {
        // Sending fails only if the receiver has been dropped, and then nothing waits for the error.
        let _ = sender.send(Err(io::ErrorKind::UnexpectedEof.into()));
    }
}

fn forward_events(sender: &UnboundedSender<io::Result<Event>>, stop_flag: &AtomicBool) {
    while !stop_flag.load(Ordering::Relaxed) && !sender.is_closed() {
        let Some(event) =
            event::poll(POLL_TIMEOUT).and_then(|is_ready| is_ready.then(event::read).transpose()).transpose()
        else {
            continue;
        };
        let has_failed = event.is_err();
        if sender.send(event).is_err() || has_failed {
            return;
        }
    }
}
