//! The client's side of the protocol: what it declares, and the notifications that it takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rmcp::model::{
    ClientCapabilities, ClientConfig, ProtocolVersion, ResourceUpdatedNotificationParam,
};
use rmcp::service::NotificationContext;
use rmcp::{ClientHandler, RoleClient};
use tokio::sync::mpsc;

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) capabilities: ClientCapabilities,
    /// Takes the URIs of the resources that changed.
    pub(crate) updates: mpsc::UnboundedSender<String>,
    pub(crate) has_list_changed: Arc<AtomicBool>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.capabilities = self.capabilities.clone();
        // For `initialize`: this is the last version that has that handshake.
        info.protocol_version = ProtocolVersion::V_2025_11_25;
        info
    }

    async fn on_resource_updated(
        &self,
        update: ResourceUpdatedNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let _ = self.updates.send(update.uri);
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.has_list_changed.store(true, Relaxed);
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.has_list_changed.store(true, Relaxed);
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.has_list_changed.store(true, Relaxed);
    }
}
