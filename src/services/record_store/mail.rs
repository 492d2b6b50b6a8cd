//! The headers and the text of an e-mail message, as Python's `email` package gives them.

use std::sync::LazyLock;

use mailparse::body::Body;
use mailparse::{MailAddr, MailHeader, MailHeaderMap, MailParseError, ParsedMail, SingleInfo};
use regex::bytes::{Captures, Regex};

/// The runtime hashes and probes this many characters of a message's text.
const MAX_BODY_LENGTH: usize = 1 << 20;
const MAX_ATTACHED_DEPTH: usize = 16;

/// Matches a soft line break, or an escaped byte, whose digits are the group.
static QUOTED_PRINTABLE_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"=(?:\r?\n|\z|([0-9A-Fa-f]{2}))").expect("the pattern is valid"));

/// Matches the lines at the start of a message that are headers, their continuations, or an mbox separator.
static HEADER_BLOCK_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\A(?:(?:From |[!-9;-~]*:|[\t ])[^\n]*\n?)*").expect("the pattern is valid"));

pub(super) struct ParsedMessage {
    pub message_id: String,
    pub to: String,
    pub from: String,
    pub subject: String,
    /// The text parts, joined by line feeds. They are read as UTF-8, whatever character set they declare.
    pub body: String,
}

/// Unfolds `header` first, since `mailparse` would replace the indentation of each continuation line with one space.
fn decode_unstructured(header: &MailHeader) -> String {
    let value = header.get_value_raw().iter().filter(|byte| !b"\r\n".contains(byte));
    let line: Vec<u8> = b"Unfolded: ".iter().chain(value).copied().collect();
    mailparse::parse_header(&line).map_or_else(|_| header.get_value(), |(unfolded, _)| unfolded.get_value())
}

fn format_display_name(name: &str) -> String {
    match name.contains(|character| "()<>@,:;.\\\"[]".contains(character)) {
        true => format!("\"{}\"", name.replace('\\', r"\\").replace('"', "\\\"")),
        false => name.to_owned(),
    }
}

fn format_mailbox(mailbox: &SingleInfo) -> String {
    match mailbox.display_name.as_deref().filter(|name| !name.is_empty()) {
        Some(name) => format!("{} <{}>", format_display_name(name), mailbox.addr.trim()),
        None => mailbox.addr.trim().to_owned(),
    }
}

/// Formats an address list in its canonical form, without comments and needless quotes.
fn format_addresses(header: &MailHeader) -> String {
    let format_address = |address: &MailAddr| match address {
        MailAddr::Single(mailbox) => format_mailbox(mailbox),
        MailAddr::Group(group) => {
            let members: Vec<_> = group.addrs.iter().map(|member| format!(" {}", format_mailbox(member))).collect();
            format!("{}:{};", format_display_name(&group.group_name), members.join(","))
        }
    };
    match mailparse::addrparse_header(header) {
        Ok(addresses) => addresses.iter().map(format_address).collect::<Vec<_>>().join(", "),
        Err(_) => header.get_value(),
    }
}

/// `mailparse` would convert every line ending of a quoted-printable body to CRLF, which changes its hash.
fn decode_body(part: &ParsedMail) -> Vec<u8> {
    let decode_escape = |escape: &Captures| hex::decode(escape.get(1).map_or(&[][..], |digits| digits.as_bytes()));
    match part.get_body_encoded() {
        Body::QuotedPrintable(body) => QUOTED_PRINTABLE_PATTERN
            .replace_all(body.get_raw(), |escape: &Captures| decode_escape(escape).unwrap_or_default())
            .into_owned(),
        Body::Base64(body) => body.get_decoded().unwrap_or_else(|_| body.get_raw().to_vec()),
        Body::SevenBit(body) | Body::EightBit(body) => body.get_raw().to_vec(),
        Body::Binary(body) => body.get_raw().to_vec(),
    }
}

/// Appends the text parts of `mail`, and of the messages that are attached to it, to `texts`.
fn collect_texts(mail: &ParsedMail, depth: usize, texts: &mut Vec<String>) -> Result<(), MailParseError> {
    for part in mail.parts() {
        match &*part.ctype.mimetype {
            "message/rfc822" if depth == MAX_ATTACHED_DEPTH => {
                return Err(MailParseError::Generic("its attached messages are nested too deeply"));
            }
            "message/rfc822" => collect_texts(&mailparse::parse_mail(&decode_body(part))?, depth + 1, texts)?,
            kind if kind.starts_with("text/") || !kind.contains('/') => {
                texts.push(String::from_utf8_lossy(&decode_body(part)).into_owned());
            }
            _ => {}
        }
    }
    Ok(())
}

impl ParsedMessage {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, MailParseError> {
        // The body starts at the first line that is no header, even if no empty line precedes it.
        let (head, rest) = bytes.split_at(HEADER_BLOCK_PATTERN.find(bytes).map_or(0, |block| block.end()));
        let has_empty_line = rest.starts_with(b"\n") || rest.starts_with(b"\r\n");
        let bytes = [head, if has_empty_line { b"" } else { b"\n" }, rest].concat();
        let mail = mailparse::parse_mail(&bytes)?;
        let format_header = |name, format: fn(&MailHeader) -> String| {
            mail.headers.get_first_header(name).map(format).unwrap_or_default().trim().to_owned()
        };
        let mut texts = Vec::new();
        collect_texts(&mail, 0, &mut texts)?;
        Ok(Self {
            message_id: format_header("Message-ID", |header| header.get_value()),
            to: format_header("To", format_addresses),
            from: format_header("From", format_addresses),
            subject: format_header("Subject", decode_unstructured),
            body: texts.join("\n").chars().take(MAX_BODY_LENGTH).collect(),
        })
    }
}
