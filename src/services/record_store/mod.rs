//! Read-only clients for systems of record.

mod directory;
mod endpoint;
mod fhir;
mod file_pattern;
mod graphql;
mod mail;
mod options;
mod postgresql;
mod reader;
mod record_page;
mod rest;
mod smart_auth;
mod smart_key;
mod sql;
mod sqlite;
mod verifier;

use std::path::Path;
use std::time::Duration;

use self::directory::{DirectoryRecordStore, FileFormat};
use self::fhir::FhirRecordStore;
use self::graphql::GraphqlRecordStore;
use self::options::RedactionRule;
pub use self::options::{RecordListing, StoreAddress, StoreOverrides};
pub use self::reader::StoreReader;
pub use self::record_page::{PageContent, RecordPage, RecordPageReader};
use self::rest::RestRecordStore;
use self::sql::SqlRecordStore;
pub use self::verifier::EffectVerifier;
use crate::base::text::quote_text;
use crate::base::{Error, ErrorKind, Name, Result};
use crate::document::{Node, Problem};
use crate::engine::Scope;
use crate::program::Expression;
use crate::services::settings::build_unsupported_problem;

#[derive(Debug, Clone, PartialEq)]
pub struct RecordStore {
    kind: RecordStoreKind,
    /// The values of the placeholders in the REST path or the query, or of the search parameters.
    params: Vec<(Name, Expression)>,
    dropped_fields: Vec<Name>,
    /// The rules of its own section, and of the section that lists it as a candidate.
    redactions: Vec<RedactionRule>,
    /// The delay between two reads of the records.
    pub poll_interval: Duration,
}

#[derive(Debug, Clone, PartialEq)]
enum RecordStoreKind {
    Rest(RestRecordStore),
    Fhir(FhirRecordStore),
    Graphql(GraphqlRecordStore),
    Sql(SqlRecordStore),
    Directory(DirectoryRecordStore),
    Page(Box<RecordPage>),
}

impl RecordStoreKind {
    /// Returns the store of the kind `name`, and the key of its parameters in `effects`.
    fn from_node(name: &str, effects: &Node, overrides: &StoreOverrides) -> Result<(Self, &'static str), Problem> {
        let build_directory_store =
            |format| DirectoryRecordStore::from_node(effects, overrides, format).map(Self::Directory);
        Ok(match name {
            "rest" => (Self::Rest(RestRecordStore::from_node(effects, overrides)?), "path_params"),
            "fhir" => (Self::Fhir(FhirRecordStore::from_node(effects, overrides)?), "search_param_exprs"),
            "graphql" => (Self::Graphql(GraphqlRecordStore::from_node(effects, overrides)?), "graphql_variables"),
            "sql" => (Self::Sql(SqlRecordStore::from_node(effects, overrides.base_directory)?), "sql_query_params"),
            "file" => (build_directory_store(FileFormat::from_arrival_settings(effects)?)?, ""),
            "email" => (build_directory_store(FileFormat::from_mail_settings(effects)?)?, ""),
            "document" => (build_directory_store(FileFormat::from_document_settings(effects)?)?, ""),
            "document-hash" | "document_hash" | "doc-hash" => (build_directory_store(FileFormat::Hash)?, ""),
            _ => {
                return Err(build_unsupported_problem(
                    &effects["kind"],
                    format!("record stores of the kind {}", quote_text(name)),
                    "use rest, fhir, graphql, sql, file, email, document, document-hash, ui_readback or onscreen",
                ));
            }
        })
    }
}

impl RecordStore {
    fn from_node(kind_name: &str, effects: &Node, overrides: &StoreOverrides) -> Result<Self, Problem> {
        let parse_param = |(name, node): (&str, &Node)| (name.into(), Expression::from_node(node));
        let (kind, params) = match kind_name {
            "ui_readback" | "ui-readback" => {
                RecordPage::from_node(effects).map(|(page, params)| (RecordStoreKind::Page(page.into()), params))?
            }
            _ => RecordStoreKind::from_node(kind_name, effects, overrides)
                .map(|(kind, params_key)| (kind, effects[params_key].iter_entries().map(parse_param).collect()))?,
        };
        Ok(Self {
            kind,
            params,
            redactions: Vec::from_iter(RedactionRule::from_node(effects)),
            dropped_fields: effects["records_drop_fields"].get_items().iter().filter_map(Node::to_name).collect(),
            poll_interval: crate::base::to_duration(effects["poll_interval_s"].as_number().unwrap_or(0.0).max(0.01)),
        })
    }

    /// Returns a store that reads every row of `table_name` in the SQLite database `file`.
    pub fn from_sqlite_table(file: &Path, table_name: &str) -> Self {
        let kind = RecordStoreKind::Sql(SqlRecordStore::from_sqlite_table(file, table_name));
        Self {
            kind,
            params: Vec::new(),
            dropped_fields: Vec::new(),
            redactions: Vec::new(),
            poll_interval: Duration::from_millis(50),
        }
    }

    /// Returns a copy with its parameters bound from `scope`. Fails if a parameter or a credential is not set.
    pub fn bind_params(&self, scope: &Scope) -> Result<Self> {
        let build_error =
            |cause: String| Error::new(ErrorKind::InvalidInput, format!("the record store cannot be used: {cause}"));
        let bind_param = |(name, value): &(Name, Expression)| match crate::engine::evaluate_expression(value, scope) {
            Ok(text) => Ok((name.clone(), Expression::Literal(text))),
            Err(cause) => Err(build_error(cause.format_detail()).with_hint("give it with --param")),
        };
        match &self.kind {
            RecordStoreKind::Rest(RestRecordStore { endpoint, .. })
            | RecordStoreKind::Graphql(GraphqlRecordStore { endpoint, .. }) => endpoint.build_auth_header().map(drop),
            RecordStoreKind::Fhir(fhir) => fhir.check_credentials(),
            RecordStoreKind::Sql(sql) => sql.check_credentials(),
            RecordStoreKind::Page(page) => page.sign_in.read_credentials().map(drop),
            RecordStoreKind::Directory(_) => Ok(()),
        }
        .map_err(|cause| build_error(cause).with_hint("set the credential that the deployment file names"))?;
        Ok(Self { params: self.params.iter().map(bind_param).collect::<Result<_>>()?, ..self.clone() })
    }

    /// Yields the names of the run parameters that the store references.
    pub fn iter_param_names(&self) -> impl Iterator<Item = &Name> {
        self.params
            .iter()
            .filter_map(|(_, value)| if let Expression::Param { name, .. } = value { Some(name) } else { None })
    }

    /// Returns the location of the records, without credentials.
    pub fn get_address(&self) -> StoreAddress<'_> {
        match &self.kind {
            RecordStoreKind::Rest(rest) => StoreAddress::Url(&rest.endpoint.base_url),
            RecordStoreKind::Fhir(fhir) => StoreAddress::Url(&fhir.endpoint.base_url),
            RecordStoreKind::Graphql(graphql) => StoreAddress::Url(&graphql.endpoint.base_url),
            RecordStoreKind::Page(page) => StoreAddress::Url(&page.base_url),
            RecordStoreKind::Sql(sql) => sql.get_address(),
            RecordStoreKind::Directory(directory) => StoreAddress::Path(&directory.root),
        }
    }

    /// Returns the base URL of a REST store, and `None` for other kinds.
    pub fn get_base_url(&self) -> Option<&url::Url> {
        if let RecordStoreKind::Rest(rest) = &self.kind { Some(&rest.endpoint.base_url) } else { None }
    }

    fn is_redacted(&self, field: &str) -> bool {
        self.redactions.iter().any(|rule| rule.covers_field(field))
    }

    fn list_bound_params(&self) -> Vec<(Name, String)> {
        let to_bound_param = |(name, value): &(Name, Expression)| {
            if let Expression::Literal(text) = value { Some((name.clone(), text.to_string())) } else { None }
        };
        self.params.iter().filter_map(to_bound_param).collect()
    }

    /// Returns all records without `dropped_fields` and unredacted, or the reason that they cannot be read.
    pub fn read_records(&self) -> Result<RecordListing, String> {
        let params = self.list_bound_params();
        let mut listing = match &self.kind {
            RecordStoreKind::Page(_) => return Err("a record page can be read only in a browser".to_owned()),
            RecordStoreKind::Rest(rest) => rest.read_records(&params)?,
            RecordStoreKind::Fhir(fhir) => fhir.read_records(&params)?.into(),
            RecordStoreKind::Graphql(graphql) => graphql.read_records(&params)?.into(),
            RecordStoreKind::Sql(sql) => sql.read_records(&params)?.into(),
            RecordStoreKind::Directory(directory) => directory.read_records()?.into(),
        };
        for record in &mut listing.records {
            record.0.retain(|(field, _)| !self.dropped_fields.contains(field));
        }
        Ok(listing)
    }
}
