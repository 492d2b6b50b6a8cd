//! An established RDP session. A thread applies the server's updates, so that it is answered during a pause too.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ironrdp::connector::connection_activation::{
    ConnectionActivationFactory, ConnectionActivationSequence, ConnectionActivationState,
};
use ironrdp::connector::{DesktopSize, Sequence};
use ironrdp::core::WriteBuf;
use ironrdp::graphics::image_processing::PixelFormat;
use ironrdp::input::{Database, Operation};
use ironrdp::pdu::Action;
use ironrdp::session::image::DecodedImage;
use ironrdp::session::{ActiveStage, ActiveStageBuilder, ActiveStageOutput, fast_path};
use rustls::{ClientConnection, StreamOwned};

use super::handshake::EstablishedConnection;
use crate::vision::{ColorImage, MAX_SIDE_LENGTH};

type SessionResult<T> = Result<T, Box<dyn std::error::Error>>;

pub(super) struct RdpSession(Arc<Mutex<SessionState>>);

struct SessionState {
    stream: StreamOwned<ClientConnection, TcpStream>,
    /// The decrypted bytes that do not yet form a whole message.
    unread_bytes: Vec<u8>,
    stage: ActiveStage,
    image: DecodedImage,
    input_state: Database,
    activation_factory: ConnectionActivationFactory,
    /// The exchange of capabilities that the server has restarted, as it does to change the desktop's size.
    reactivation: Option<ConnectionActivationSequence>,
    /// Why the session has ended.
    error: Option<String>,
}

fn create_image(size: DesktopSize) -> SessionResult<DecodedImage> {
    if u32::from(size.width.max(size.height)) > MAX_SIDE_LENGTH {
        return Err(format!("its desktop is {}×{} pixels", size.width, size.height).into());
    }
    Ok(DecodedImage::new(PixelFormat::RgbA32, size.width, size.height))
}

impl SessionState {
    fn write_bytes(&mut self, bytes: &[u8]) -> SessionResult<()> {
        self.stream.conn.writer().write_all(bytes)?;
        while self.stream.conn.wants_write() {
            self.stream.conn.write_tls(&mut self.stream.sock)?;
        }
        Ok(())
    }

    fn handle_outputs(&mut self, outputs: Vec<ActiveStageOutput>) -> SessionResult<()> {
        for output in outputs {
            match output {
                ActiveStageOutput::ResponseFrame(bytes) => self.write_bytes(&bytes)?,
                ActiveStageOutput::Terminate(reason) => return Err(reason.description().into()),
                ActiveStageOutput::DeactivateAll => self.reactivation = Some(self.activation_factory.create()),
                _ => {}
            }
        }
        Ok(())
    }

    fn advance_reactivation(
        &mut self,
        mut sequence: ConnectionActivationSequence,
        message: &[u8],
    ) -> SessionResult<()> {
        let mut output = WriteBuf::new();
        sequence.step(message, &mut output)?;
        while sequence.next_pdu_hint().is_none() && !sequence.state().is_terminal() {
            sequence.step_no_input(&mut output)?;
        }
        self.write_bytes(output.filled())?;
        let ConnectionActivationState::Finalized {
            desktop_size,
            share_id,
            enable_server_pointer,
            pointer_software_rendering,
        } = sequence.connection_activation_state()
        else {
            self.reactivation = Some(sequence);
            return Ok(());
        };
        self.image = create_image(desktop_size)?;
        let processor = fast_path::ProcessorBuilder {
            io_channel_id: sequence.io_channel_id(),
            user_channel_id: sequence.user_channel_id(),
            share_id,
            enable_server_pointer,
            pointer_software_rendering,
            bulk_decompressor: None,
        };
        self.stage.set_fastpath_processor(processor.build());
        self.stage.set_share_id(share_id);
        Ok(())
    }

    /// Decrypts `encrypted_bytes`, and handles each message that is now complete.
    fn receive_bytes(&mut self, mut encrypted_bytes: &[u8]) -> SessionResult<()> {
        loop {
            let plaintext_length = self.stream.conn.process_new_packets()?.plaintext_bytes_to_read();
            self.stream.conn.reader().take(plaintext_length as u64).read_to_end(&mut self.unread_bytes)?;
            if encrypted_bytes.is_empty() || self.stream.conn.read_tls(&mut encrypted_bytes)? == 0 {
                break;
            }
        }
        while let Some(header) =
            ironrdp::pdu::find_size(&self.unread_bytes)?.filter(|header| header.length <= self.unread_bytes.len())
        {
            let message: Vec<_> = self.unread_bytes.drain(..header.length.max(1)).collect();
            match self.reactivation.take_if(|_| header.action == Action::X224) {
                Some(sequence) => self.advance_reactivation(sequence, &message)?,
                None => {
                    let outputs = self.stage.process(&mut self.image, header.action, &message);
                    self.handle_outputs(outputs.map_err(|cause| cause.report().to_string())?)?;
                }
            }
        }
        Ok(())
    }
}

fn lock_state(state: &Mutex<SessionState>) -> MutexGuard<'_, SessionState> {
    state.lock().unwrap_or_else(|poisoned: PoisonError<_>| {
        let mut state: MutexGuard<SessionState> = poisoned.into_inner();
        state.error.get_or_insert_with(|| "an update could not be decoded".to_owned());
        state
    })
}

fn receive_updates(state: &Mutex<SessionState>, mut socket: TcpStream) -> SessionResult<()> {
    socket.set_read_timeout(None)?;
    let mut buffer = vec![0; 1 << 16];
    lock_state(state).receive_bytes(&[])?;
    loop {
        match socket.read(&mut buffer) {
            Ok(0) => return Err("the server closed it".into()),
            Ok(byte_count) => lock_state(state).receive_bytes(&buffer[..byte_count])?,
            Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause.into()),
        }
    }
}

impl RdpSession {
    pub fn from_connection(connection: EstablishedConnection) -> SessionResult<Self> {
        let EstablishedConnection { result, stream, unread_bytes } = connection;
        let socket = stream.sock.try_clone()?;
        let stage = ActiveStageBuilder {
            static_channels: result.static_channels,
            user_channel_id: result.user_channel_id,
            io_channel_id: result.io_channel_id,
            message_channel_id: result.message_channel_id,
            share_id: result.share_id,
            compression_type: result.compression_type,
            enable_server_pointer: result.enable_server_pointer,
            pointer_software_rendering: result.pointer_software_rendering,
        };
        let state = Arc::new(Mutex::new(SessionState {
            stream,
            unread_bytes,
            stage: stage.build(),
            image: create_image(result.desktop_size)?,
            input_state: Database::new(),
            activation_factory: result.activation_factory,
            reactivation: None,
            error: None,
        }));
        let thread_state = state.clone();
        std::thread::Builder::new().name("rdp".to_owned()).spawn(move || {
            let error = receive_updates(&thread_state, socket).err().map(|cause| cause.to_string());
            lock_state(&thread_state).error = error;
        })?;
        Ok(Self(state))
    }

    /// Returns why the session has ended, if it has.
    pub fn find_error(&self) -> Option<String> {
        lock_state(&self.0).error.as_ref().map(|cause| format!("the remote desktop's connection is lost: {cause}"))
    }

    pub fn copy_image(&self) -> ColorImage {
        let state = lock_state(&self.0);
        let mut image = ColorImage::new(state.image.width().into(), state.image.height().into());
        for (pixel, source) in image.as_chunks_mut::<3>().0.iter_mut().zip(state.image.data().as_chunks::<4>().0) {
            *pixel = [source[0], source[1], source[2]];
        }
        image
    }

    /// Sends `operations` in one message. Returns false if that failed, in which case it may still have arrived.
    pub fn send_operations(&self, operations: impl IntoIterator<Item = Operation>) -> bool {
        let state = &mut *lock_state(&self.0);
        let events = state.input_state.apply(operations);
        let outputs = state.stage.process_fastpath_input(&mut state.image, &events);
        state.error.is_none()
            && state.reactivation.is_none()
            && outputs.is_ok_and(|outputs| state.handle_outputs(outputs).is_ok())
    }
}

impl Drop for RdpSession {
    /// The remote session stays signed in. Closing the socket ends the thread, and fails only if it is already closed.
    fn drop(&mut self) {
        let _ = lock_state(&self.0).stream.sock.shutdown(Shutdown::Both);
    }
}
