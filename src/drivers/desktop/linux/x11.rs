//! The X11 side of an application: its pixels, its windows' stacking and focus, and XTEST events.

use x11rb::connection::Connection;
use x11rb::errors::ReplyError;
use x11rb::protocol::xproto::{
    self, Atom, AtomEnum, ClientMessageEvent, ConnectionExt as _, EventMask, ImageFormat, ImageOrder, MapState, Window,
};
use x11rb::protocol::xtest::ConnectionExt as _;
use x11rb::rust_connection::RustConnection;

use super::keyboard::KeyboardMap;
use crate::base::{Point, Region};
use crate::vision::ColorImage;

/// The source of an activation request that a window manager obeys without protecting the focus.
const PAGER_SOURCE: u32 = 2;
/// Lock, Shift, Control, Alt, Super and AltGr, and the bits of the keyboard's group.
const INTERFERING_MODIFIERS: u16 = 0b0110_0000_1100_1111;
const MAX_WINDOW_DEPTH: usize = 64;
const COVER_COLOUR: image::Rgb<u8> = image::Rgb([128; 3]);

x11rb::atom_manager! {
    WindowAtoms: WindowAtomsCookie { _NET_ACTIVE_WINDOW, _NET_CLIENT_LIST_STACKING, _NET_WM_NAME, _NET_WM_PID, }
}

pub(super) type X11Result<T> = Result<T, ReplyError>;

#[derive(Debug, Clone, Copy)]
pub(super) enum X11Event {
    Move(Point),
    /// A button or a key code, and whether it is pressed or released.
    Button(u8, bool),
    Key(u8, bool),
}

pub(super) struct X11Display {
    connection: RustConnection,
    root: Window,
    bounds: Region,
    atoms: WindowAtoms,
    /// The process of the application.
    process_id: u32,
}

impl X11Display {
    pub fn connect_display(process_id: u32) -> Result<Self, Box<dyn std::error::Error>> {
        let (connection, screen_index) = RustConnection::connect(None)?;
        let (setup, atoms) = (connection.setup(), WindowAtoms::new(&connection)?.reply()?);
        let screen = setup.roots.get(screen_index).ok_or("DISPLAY names no screen")?;
        if ![24, 32].contains(&screen.root_depth) || setup.image_byte_order != ImageOrder::LSB_FIRST {
            return Err(format!("the screen has {} bits of colour, expected 24", screen.root_depth).into());
        }
        let bounds = [0, 0, screen.width_in_pixels.into(), screen.height_in_pixels.into()].into();
        Ok(Self { root: screen.root, connection, bounds, atoms, process_id })
    }

    /// Returns the pixels of `region`. Its parts that are off the screen, or in `covered_regions`, are grey.
    pub fn grab_region(&self, region: Region, covered_regions: &[Region]) -> X11Result<ColorImage> {
        let mut frame = ColorImage::from_pixel(region.width as u32, region.height as u32, COVER_COLOUR);
        let Some(Region { x, y, width, height }) = region.find_intersection(self.bounds) else { return Ok(frame) };
        let format = ImageFormat::Z_PIXMAP;
        let request = self.connection.get_image(format, self.root, x as i16, y as i16, width as u16, height as u16, !0);
        let pixels = request?.reply()?.data;
        for (source_row, row_y) in pixels.as_chunks::<4>().0.chunks(width as usize).zip(y..y + height) {
            let row = &mut frame.as_chunks_mut::<3>().0[((row_y - region.y) * region.width + x - region.x) as usize..];
            row.iter_mut().zip(source_row).for_each(|(pixel, [blue, green, red, _])| *pixel = [*red, *green, *blue]);
        }
        for cover in covered_regions.iter().filter_map(|cover| cover.find_intersection(region)) {
            let fill = ColorImage::from_pixel(cover.width as u32, cover.height as u32, COVER_COLOUR);
            image::imageops::replace(&mut frame, &fill, cover.x - region.x, cover.y - region.y);
        }
        Ok(frame)
    }

    /// A window that has just closed has no properties.
    fn read_property(&self, window: Window, property: Atom) -> Option<xproto::GetPropertyReply> {
        self.connection.get_property(false, window, property, AtomEnum::ANY, 0, u16::MAX.into()).ok()?.reply().ok()
    }

    fn read_numbers(&self, window: Window, property: Atom) -> Vec<u32> {
        self.read_property(window, property).and_then(|reply| Some(reply.value32()?.collect())).unwrap_or_default()
    }

    pub fn read_title(&self, window: Window) -> String {
        let property = self.read_property(window, self.atoms._NET_WM_NAME);
        property.map(|reply| String::from_utf8_lossy(&reply.value).into_owned()).unwrap_or_default()
    }

    fn is_app_window(&self, window: Window) -> bool {
        self.read_numbers(window, self.atoms._NET_WM_PID) == [self.process_id]
    }

    /// Returns `None` unless `window` is on the screen.
    fn read_window_region(&self, window: Window) -> Option<Region> {
        let attributes = self.connection.get_window_attributes(window).ok()?;
        let size = self.connection.get_geometry(window).ok()?;
        let origin = self.connection.translate_coordinates(window, self.root, 0, 0).ok()?.reply().ok()?;
        let size = size.reply().ok()?;
        let region = [origin.dst_x.into(), origin.dst_y.into(), size.width.into(), size.height.into()].into();
        (attributes.reply().ok()?.map_state == MapState::VIEWABLE).then_some(region)
    }

    /// Returns the windows that the window manager manages, from the bottom to the top.
    fn list_managed_windows(&self) -> Vec<Window> {
        self.read_numbers(self.root, self.atoms._NET_CLIENT_LIST_STACKING)
    }

    /// Returns the application's window that overlaps `region` most, preferring one that has `title`.
    pub fn find_app_window(&self, title: &str, region: Region) -> Option<Window> {
        let windows = self.list_managed_windows().into_iter().filter(|window| self.is_app_window(*window));
        windows.max_by_key(|window| {
            let overlap = self.read_window_region(*window).and_then(|other| other.find_intersection(region));
            (self.read_title(*window) == title, overlap.map(|overlap| overlap.width * overlap.height))
        })
    }

    fn is_app_dialog(&self, window: Window) -> bool {
        self.is_app_window(window) && !self.read_numbers(window, AtomEnum::WM_TRANSIENT_FOR.into()).is_empty()
    }

    /// Returns the topmost dialog of the application.
    pub fn find_app_dialog(&self) -> Option<Window> {
        let mut windows = self.list_managed_windows().into_iter();
        windows.rfind(|window| self.is_app_dialog(*window) && self.read_window_region(*window).is_some())
    }

    /// Returns the parts of `region` in which something other than `window` or a dialog of the application shows.
    pub fn list_covered_regions(&self, window: Window, region: Region) -> Vec<Region> {
        if self.read_window_region(window).is_none() {
            return vec![region];
        }
        let higher_windows = self.list_managed_windows().into_iter().skip_while(|other| *other != window).skip(1);
        let covers = higher_windows.filter(|other| !self.is_app_dialog(*other));
        covers.filter_map(|other| self.read_window_region(other)?.find_intersection(region)).collect()
    }

    /// Asks the window manager to raise `window` and give it the focus.
    pub fn activate_window(&self, window: Window) -> X11Result<()> {
        let event = ClientMessageEvent::new(32, window, self.atoms._NET_ACTIVE_WINDOW, [PAGER_SOURCE, 0, 0, 0, 0]);
        let mask = EventMask::SUBSTRUCTURE_REDIRECT | EventMask::SUBSTRUCTURE_NOTIFY;
        self.connection.send_event(false, self.root, mask, event)?.check()
    }

    /// Returns the top-level window that has the keyboard's focus, of any application.
    pub fn find_focused_window(&self) -> Option<Window> {
        let focus = self.connection.get_input_focus().ok()?.reply().ok()?.focus;
        let find_parent = |window: &Window| Some(self.connection.query_tree(*window).ok()?.reply().ok()?.parent);
        let mut ancestors = std::iter::successors(Some(focus), find_parent).take(MAX_WINDOW_DEPTH);
        ancestors.find(|window| !self.read_numbers(*window, self.atoms._NET_WM_PID).is_empty())
    }

    /// True if a click at `point` goes to `window`, or to a menu of the application.
    pub fn is_point_in_window(&self, [x, y]: Point, window: Window) -> bool {
        let find_child = |parent: &Window| {
            let reply = self.connection.translate_coordinates(self.root, *parent, x as i16, y as i16).ok()?.reply();
            Some(reply.ok()?.child).filter(|child| *child != x11rb::NONE)
        };
        let is_menu = |other: Window| {
            let attributes = self.connection.get_window_attributes(other).ok().and_then(|cookie| cookie.reply().ok());
            attributes.is_some_and(|attributes| attributes.override_redirect) && self.is_app_window(other)
        };
        let mut windows = std::iter::successors(Some(self.root), find_child).take(MAX_WINDOW_DEPTH);
        self.bounds.find_intersection([x, y, 1, 1].into()).is_some()
            && windows.any(|other| other == window || is_menu(other))
    }

    pub fn has_active_modifier(&self) -> X11Result<bool> {
        Ok(u16::from(self.connection.query_pointer(self.root)?.reply()?.mask) & INTERFERING_MODIFIERS != 0)
    }

    pub fn read_keyboard_map(&self) -> X11Result<KeyboardMap> {
        let (first, last) = (self.connection.setup().min_keycode, self.connection.setup().max_keycode);
        let reply = self.connection.get_keyboard_mapping(first, last - first + 1)?.reply()?;
        Ok(KeyboardMap::new(first, reply.keysyms_per_keycode.into(), reply.keysyms))
    }

    /// Returns once the server has processed `events`.
    pub fn send_events(&self, events: &[X11Event]) -> X11Result<()> {
        events.iter().try_for_each(|event| {
            let (kind, detail, [x, y]) = match *event {
                X11Event::Move(point) => (xproto::MOTION_NOTIFY_EVENT, 0, point),
                X11Event::Button(button, true) => (xproto::BUTTON_PRESS_EVENT, button, [0, 0]),
                X11Event::Button(button, false) => (xproto::BUTTON_RELEASE_EVENT, button, [0, 0]),
                X11Event::Key(key_code, true) => (xproto::KEY_PRESS_EVENT, key_code, [0, 0]),
                X11Event::Key(key_code, false) => (xproto::KEY_RELEASE_EVENT, key_code, [0, 0]),
            };
            self.connection.xtest_fake_input(kind, detail, 0, self.root, x as i16, y as i16, 0)?.check()
        })
    }
}
