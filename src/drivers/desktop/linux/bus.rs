//! Blocking calls to an application on the AT-SPI bus.

use std::time::Duration;

use atspi::proxy::accessible::AccessibleProxy;
use atspi::proxy::action::ActionProxy;
use atspi::proxy::bus::BusProxy;
use atspi::proxy::component::ComponentProxy;
use atspi::proxy::editable_text::EditableTextProxy;
use atspi::proxy::text::TextProxy;
use atspi::zbus::proxy::{self, CacheProperties, Defaults};
use atspi::zbus::{self, Connection, block_on};
use atspi::{CoordType, ObjectRefOwned, Role, State};
use futures_util::{StreamExt, TryStreamExt, future, stream};

use super::tree::{AccessibleNode, AccessibleTree, is_row_role, normalize_space};
use crate::base::Region;

/// An application does not answer while it is busy, or while it runs a dialog that a native action has opened.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// The runtime's limit on the nodes of a window.
const MAX_NODE_COUNT: usize = 20_000;
/// Each reply is offered to every pending call, so more of them at once would be slower.
const CONCURRENT_NODE_COUNT: usize = 4;
const MAX_ACTION_COUNT: i32 = 64;

pub(super) struct AccessibilityBus(Connection);

/// True if the application may still be running, and only did not answer in time.
pub(super) fn is_timeout(error: &zbus::Error) -> bool {
    matches!(error, zbus::Error::InputOutput(cause) if cause.kind() == std::io::ErrorKind::TimedOut)
}

/// A node that lacks an interface, or has just been destroyed, has the default value. Only a timeout is an error.
fn accept_missing<T: Default>(result: zbus::Result<T>) -> zbus::Result<T> {
    result.or_else(|error| if is_timeout(&error) { Err(error) } else { Ok(T::default()) })
}

impl AccessibilityBus {
    pub fn connect_bus() -> zbus::Result<Self> {
        block_on(async {
            let address = match std::env::var("AT_SPI_BUS_ADDRESS") {
                Ok(address) if !address.is_empty() => address,
                _ => BusProxy::new(&Connection::session().await?).await?.get_address().await?,
            };
            zbus::connection::Builder::address(&*address)?.method_timeout(CALL_TIMEOUT).build().await.map(Self)
        })
    }

    async fn build_proxy<P>(&self, object: &ObjectRefOwned) -> zbus::Result<P>
    where
        P: Defaults + From<zbus::Proxy<'static>>,
    {
        let name = object.name().ok_or(zbus::Error::MissingParameter("destination"))?.clone();
        let builder = proxy::Builder::new(&self.0).destination(name)?.path(object.path().clone())?;
        builder.cache_properties(CacheProperties::No).build().await
    }

    /// Returns each running application with its name, or `None` for one that does not answer.
    pub fn list_applications(&self) -> zbus::Result<Vec<Option<(ObjectRefOwned, String)>>> {
        block_on(async {
            let registry = AccessibleProxy::builder(&self.0).destination("org.a11y.atspi.Registry")?;
            let registry = registry.path("/org/a11y/atspi/accessible/root")?.cache_properties(CacheProperties::No);
            let read_name = async |application: ObjectRefOwned| {
                let name = self.build_proxy::<AccessibleProxy>(&application).await.ok()?.name().await.ok()?;
                Some((application, normalize_space(&name)))
            };
            let applications = registry.build().await?.get_children().await?;
            Ok(future::join_all(applications.into_iter().map(read_name)).await)
        })
    }

    pub fn read_process_id(&self, application: &ObjectRefOwned) -> zbus::Result<u32> {
        let name = application.name().ok_or(zbus::Error::MissingParameter("destination"))?.clone();
        block_on(async {
            Ok(zbus::fdo::DBusProxy::new(&self.0).await?.get_connection_unix_process_id(name.into()).await?)
        })
    }

    async fn fetch_region(&self, object: &ObjectRefOwned) -> zbus::Result<Region> {
        let extents = self.build_proxy::<ComponentProxy>(object).await?.get_extents(CoordType::Screen).await?;
        Ok(<[i32; 4]>::from(extents).map(i64::from).into())
    }

    /// Returns the region of `object` on the screen.
    pub fn read_region(&self, object: &ObjectRefOwned) -> zbus::Result<Region> {
        block_on(self.fetch_region(object))
    }

    /// Returns the node with its children. A hidden node is omitted unless it may take part in a row's identity.
    async fn fetch_node(
        &self,
        object: ObjectRefOwned,
        is_in_row: bool,
    ) -> zbus::Result<Option<(AccessibleNode, Vec<ObjectRefOwned>)>> {
        let accessible = self.build_proxy::<AccessibleProxy>(&object).await?;
        let (states, role) = future::join(accessible.get_state(), accessible.get_role()).await;
        let (states, role) = (accept_missing(states)?, role.unwrap_or(Role::Unknown));
        if !states.contains(State::Showing) && !is_in_row && !is_row_role(role) {
            return Ok(None);
        }
        let fetch_text = async {
            if !is_in_row && !AccessibleNode::is_field_role(role) {
                return Ok(String::new());
            }
            self.build_proxy::<TextProxy>(&object).await?.get_text(0, -1).await
        };
        let (name, id, region, text, children) = future::join5(
            accessible.name(),
            accessible.accessible_id(),
            self.fetch_region(&object),
            fetch_text,
            accessible.get_children(),
        )
        .await;
        let node = AccessibleNode {
            role,
            states,
            name: normalize_space(&accept_missing(name)?).into(),
            id: normalize_space(&accept_missing(id)?).into(),
            text: accept_missing(text)?,
            region: accept_missing(region)?,
            object,
            parent_index: None,
            depth: 0,
            end_index: 0,
        };
        Ok(Some((node, accept_missing(children)?)))
    }

    fn read_nodes(
        &self,
        objects: Vec<ObjectRefOwned>,
        is_in_row: bool,
    ) -> zbus::Result<Vec<(AccessibleNode, Vec<ObjectRefOwned>)>> {
        let objects = objects.into_iter().filter(|object| !object.is_null());
        let nodes = stream::iter(objects).map(|object| self.fetch_node(object, is_in_row));
        block_on(nodes.buffered(CONCURRENT_NODE_COUNT).try_filter_map(future::ok).try_collect())
    }

    /// Reads the windows of `application`, and the descendants of those that `is_included` selects.
    pub fn read_tree(
        &self,
        application: &ObjectRefOwned,
        is_included: impl Fn(&AccessibleNode) -> bool,
    ) -> zbus::Result<AccessibleTree> {
        let windows = block_on(async { self.build_proxy::<AccessibleProxy>(application).await?.get_children().await })?;
        let mut pending = self.read_nodes(windows, false)?;
        pending.reverse();
        let (mut nodes, mut visited_count) = (Vec::new(), 0);
        while let Some((node, mut children)) = pending.pop() {
            if node.parent_index.is_none() && !is_included(&node) {
                children.clear();
            }
            visited_count += children.len();
            if visited_count <= MAX_NODE_COUNT {
                for (child, grandchildren) in self.read_nodes(children, is_row_role(node.role))?.into_iter().rev() {
                    let depth = node.depth.saturating_add(1);
                    pending.push((AccessibleNode { parent_index: Some(nodes.len()), depth, ..child }, grandchildren));
                }
            }
            nodes.push(node);
        }
        Ok(AccessibleTree::new(nodes, visited_count > MAX_NODE_COUNT))
    }

    /// Returns the index of the first action of `object` that has one of `names`.
    pub fn find_action(&self, object: &ObjectRefOwned, names: &[&str]) -> Option<i32> {
        block_on(async {
            let actions = self.build_proxy::<ActionProxy>(object).await.ok()?;
            // `GetActions` has the translated names.
            for index in 0..(actions.get_actions().await.ok()?.len() as i32).min(MAX_ACTION_COUNT) {
                if names.contains(&&*actions.get_name(index).await.ok()?.trim().to_lowercase()) {
                    return Some(index);
                }
            }
            None
        })
    }

    /// This and the next two return whether the application accepted the request.
    pub fn perform_action(&self, object: &ObjectRefOwned, index: i32) -> zbus::Result<bool> {
        block_on(async { self.build_proxy::<ActionProxy>(object).await?.do_action(index).await })
    }

    pub fn grab_focus(&self, object: &ObjectRefOwned) -> zbus::Result<bool> {
        block_on(async { self.build_proxy::<ComponentProxy>(object).await?.grab_focus().await })
    }

    pub fn replace_text(&self, object: &ObjectRefOwned, text: &str) -> zbus::Result<bool> {
        block_on(async { self.build_proxy::<EditableTextProxy>(object).await?.set_text_contents(text).await })
    }
}
