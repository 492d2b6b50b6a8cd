//! The web app of the `front-desk` sample: one page, an API and an SQLite file, on loopback.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::Connection;
use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};
use url::Url;

use crate::base::{Error, ErrorKind, Result};
use crate::run::{Deployment, LiveOptions};
use crate::services::{ApiClient, RecordStore};

const PAGE_HTML: &str = include_str!("../../samples/front-desk/app.html");
const CREATE_TABLE_SQL: &str =
    "CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY AUTOINCREMENT, chart TEXT, note TEXT)";

/// Serves requests on a background thread until it is dropped.
pub struct DemoServer {
    pub url: Url,
    database_path: PathBuf,
    server: Arc<Server>,
}

type DemoResult<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn handle_request(request: &mut Request, database: &Connection) -> DemoResult<(&'static str, String)> {
    let method = request.method().to_string();
    let path = request.url().split('?').next().unwrap_or_default().to_owned();
    let body = match (&*method, &*path, path.strip_prefix("/api/notes/")) {
        ("GET", "/", _) => return Ok(("text/html; charset=utf-8", PAGE_HTML.to_owned())),
        ("GET", "/api/notes", _) => {
            let mut statement = database.prepare("SELECT id, chart, note FROM notes")?;
            let notes = statement.query_map([], |row| Ok(json!({"id": row.get::<_, i64>(0)?, "chart": row.get::<_, String>(1)?, "note": row.get::<_, String>(2)?})))?;
            json!({"records": notes.collect::<Result<Vec<_>, _>>()?})
        }
        ("POST", "/api/notes", _) => {
            let note: Value = serde_json::from_reader(request.as_reader().take(1 << 20))?;
            database.execute(
                "INSERT INTO notes (chart, note) VALUES (?, ?)",
                ["chart", "note"].map(|key| note[key].as_str().unwrap_or_default()),
            )?;
            json!({"id": database.last_insert_rowid()})
        }
        ("DELETE", _, Some(id)) => json!({"deleted": database.execute("DELETE FROM notes WHERE id = ?", [id])?}),
        _ => return Err("there is no such page".into()),
    };
    Ok(("application/json", body.to_string()))
}

/// True if the Host and Origin headers match `url`. Blocks cross-site forms and DNS rebinding from other open sites.
fn is_same_origin(request: &Request, url: &Url) -> bool {
    request.headers().iter().all(|header| match header.value.as_str() {
        host if header.field.equiv("Host") => host == url.authority(),
        origin if header.field.equiv("Origin") => origin == url.origin().ascii_serialization(),
        _ => true,
    })
}

impl DemoServer {
    /// Starts the server on a free port, with its SQLite file in `directory`.
    pub fn start_server(directory: &Path) -> Result<Self> {
        let try_start = || -> DemoResult<Self> {
            let server = Arc::new(Server::http("127.0.0.1:0")?);
            let database_path = directory.join("notes.db");
            let database = Connection::open(&database_path)?;
            let url = Url::parse(&format!("http://{}/", server.server_addr()))?;
            database.execute(CREATE_TABLE_SQL, [])?;
            let demo_server = Self { url: url.clone(), database_path, server: server.clone() };
            std::thread::spawn(move || {
                for mut request in server.incoming_requests() {
                    let result = if is_same_origin(&request, &url) {
                        handle_request(&mut request, &database)
                    } else {
                        Err("foreign Host or Origin header".into())
                    };
                    let status = if result.is_ok() { 200 } else { 404 };
                    let (content_type, body) = result.unwrap_or_else(|cause| ("text/plain", cause.to_string()));
                    let mut response = Response::from_string(body);
                    if let Ok(header) = Header::from_bytes("Content-Type", content_type) {
                        response = response.with_header(header);
                    }
                    // A failure affects only this client, which may have disconnected.
                    let _ = request.respond(response.with_status_code(status));
                }
            });
            Ok(demo_server)
        };
        try_start().map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot serve the sample's app: {cause}")).with_source(cause)
        })
    }

    /// Returns `deployment` with its app URL, record store and API replaced by this server's.
    pub fn override_deployment(&self, deployment: &Deployment) -> Deployment {
        Deployment {
            options: LiveOptions {
                url: Some(self.url.clone()),
                delete_path: Some("/api/notes/{id}".to_owned()),
                ..deployment.options.clone()
            },
            record_store: Some(RecordStore::from_sqlite_table(&self.database_path, "notes")),
            api_client: Some(ApiClient::new(Some(self.url.clone()), 5.0)),
            ..deployment.clone()
        }
    }
}

impl Drop for DemoServer {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
