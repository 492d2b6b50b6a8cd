//! The signals that terminate or suspend the interface.

pub use self::system::SignalListener;

#[cfg(unix)]
mod system {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::time::{Duration, Instant};

    use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
    use signal_hook::consts::SIGTSTP;
    use tokio::signal::unix::{Signal, SignalKind, signal};

    /// The maximum expected delivery delay of a SIGINT or SIGTSTP that was raised while the terminal was released.
    const SIGNAL_GRACE_PERIOD: Duration = Duration::from_millis(100);

    pub struct SignalListener {
        interrupt: Signal,
        suspend: Signal,
        termination_signals: [Signal; 3],
        /// While true, SIGTSTP has its default action, which suspends the process.
        is_terminal_released: Arc<AtomicBool>,
        reacquired_at: Option<Instant>,
    }

    impl SignalListener {
        pub fn new() -> std::io::Result<Self> {
            let is_terminal_released = Arc::<AtomicBool>::default();
            signal_hook::flag::register_conditional_default(SIGTSTP, is_terminal_released.clone())?;
            Ok(Self {
                interrupt: signal(SignalKind::interrupt())?,
                suspend: signal(SignalKind::from_raw(SIGTSTP))?,
                termination_signals: [
                    signal(SignalKind::terminate())?,
                    signal(SignalKind::hangup())?,
                    signal(SignalKind::quit())?,
                ],
                is_terminal_released,
                reacquired_at: None,
            })
        }

        /// Waits for a signal. Returns `None` for one that terminates, or a Ctrl-Z key event for SIGTSTP.
        pub async fn wait_for_signal(&mut self) -> Option<Event> {
            loop {
                let termination = futures_util::future::select_all(
                    self.termination_signals.iter_mut().map(|signal| Box::pin(signal.recv())),
                );
                let event = tokio::select! {
                    _ = termination => return None,
                    _ = self.interrupt.recv() => None,
                    _ = self.suspend.recv() => Some(Event::Key(KeyEvent::new(KeyCode::Char('z'), KeyModifiers::CONTROL))),
                };
                if self.reacquired_at.is_none_or(|reacquired_at| reacquired_at.elapsed() > SIGNAL_GRACE_PERIOD) {
                    return event;
                }
            }
        }

        /// Runs `operation`, which uses the terminal. A Ctrl-C or Ctrl-Z meant for it also signals this process, so
        /// `wait_for_signal` ignores SIGINT and SIGTSTP for `SIGNAL_GRACE_PERIOD` afterwards.
        pub fn run_with_terminal_released<T>(&mut self, operation: impl FnOnce() -> T) -> T {
            self.is_terminal_released.store(true, Ordering::SeqCst);
            let result = operation();
            self.is_terminal_released.store(false, Ordering::SeqCst);
            self.reacquired_at = Some(Instant::now());
            result
        }
    }
}

/// On other platforms, Ctrl-C arrives as a key event and there are no termination signals.
#[cfg(not(unix))]
mod system {
    pub struct SignalListener;

    impl SignalListener {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self)
        }

        pub async fn wait_for_signal(&mut self) -> Option<crossterm::event::Event> {
            std::future::pending().await
        }

        pub fn run_with_terminal_released<T>(&mut self, operation: impl FnOnce() -> T) -> T {
            operation()
        }
    }
}
