//! Parses the one-line syntax for predicates into the nodes that a bundle would contain.
//!
//! It also parses the call form that OpenAdapt prints in its errors: `and(text_present('a'), …)`.

use crate::base::text::{find_closest_match, quote_text};
use crate::document::{Node, NodeValue, Offset};

const MAX_DEPTH: usize = 32;
const KEYWORDS: [&str; 10] =
    ["text", "text_present", "text_absent", "anchor", "anchor_resolves", "param_equals", "and", "or", "not", "within"];

type ParseResult<T = Node<'static>> = Result<T, String>;

/// Parses the predicate in `line`. Every node of the result has the source offset `offset`.
pub fn parse_line(line: &str, offset: Offset) -> ParseResult {
    let mut parser = PredicateParser { rest: line, offset, depth: 0 };
    let mut predicate = parser.parse_or()?;
    if parser.consume_keyword("within") {
        let seconds = parser
            .read_identifier()
            .trim_end_matches('s')
            .parse()
            .map_err(|_| "`within` needs seconds, as in `within 3s`")?;
        predicate.insert_if_absent("timeout_s", Node { offset, value: NodeValue::Float(seconds) });
    }
    if parser.rest.trim().is_empty() {
        Ok(predicate)
    } else {
        Err(parser.format_expected_error("`and`, `or` or the end"))
    }
}

fn is_identifier_char(c: char) -> bool {
    c.is_alphanumeric() || "_.-:".contains(c)
}

pub(super) fn is_bare_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_identifier_char)
}

/// Parses the quoted string at the start of `text`, with JSON or Python escapes. Returns the string
/// and the rest of `text`.
pub fn parse_leading_string(text: &str) -> Option<(String, &str)> {
    let mut chars = text.chars();
    let closing = match chars.next()? {
        '“' => '”',
        '‘' => '’',
        quote @ ('"' | '\'') => quote,
        _ => return None,
    };
    let mut string = String::new();
    loop {
        match chars.next()? {
            c if c == closing => return Some((string, chars.as_str())),
            '\\' => parse_escape(&mut chars, &mut string)?,
            c => string.push(c),
        }
    }
}

fn parse_escape(chars: &mut std::str::Chars, string: &mut String) -> Option<()> {
    let escape = chars.next()?;
    let mut parse_code_point =
        |digit_count| char::from_u32(u32::from_str_radix(&chars.take(digit_count).collect::<String>(), 16).ok()?);
    let unescaped = match escape {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'b' => '\u{8}',
        'f' => '\u{c}',
        'x' => parse_code_point(2)?,
        'u' => parse_code_point(4)?,
        '\\' | '"' | '\'' => escape,
        other => {
            string.push('\\');
            other
        }
    };
    string.push(unescaped);
    Some(())
}

struct PredicateParser<'a> {
    rest: &'a str,
    offset: Offset,
    depth: usize,
}

impl<'a> PredicateParser<'a> {
    fn parse_or(&mut self) -> ParseResult {
        self.parse_operator_chain("or", Self::parse_and)
    }

    fn parse_and(&mut self) -> ParseResult {
        self.parse_operator_chain("and", Self::parse_unary)
    }

    fn parse_operator_chain(
        &mut self,
        operator: &'static str,
        parse_operand: fn(&mut Self) -> ParseResult,
    ) -> ParseResult {
        let mut operands = vec![parse_operand(self)?];
        while self.consume_keyword(operator) {
            operands.push(parse_operand(self)?);
        }
        Ok(if operands.len() == 1 { operands.remove(0) } else { self.build_compound(operator, operands) })
    }

    fn parse_unary(&mut self) -> ParseResult {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("the predicate is nested more than {MAX_DEPTH} deep"));
        }
        let parsed = if self.consume_token("(") {
            self.parse_or().and_then(|inner| self.expect_closing_parenthesis(inner))
        } else {
            self.parse_atom()
        };
        self.depth -= 1;
        parsed
    }

    fn parse_atom(&mut self) -> ParseResult {
        let saved_input = self.rest;
        if let Some(comparison) = self.parse_comparison()? {
            return Ok(comparison);
        }
        self.rest = saved_input;
        match self.read_identifier().to_lowercase().as_str() {
            "not" if self.consume_token("()") => Ok(self.build_compound("not", Vec::new())),
            "not" => self.parse_unary().map(|operand| self.build_compound("not", vec![operand])),
            "and" if self.consume_token("(") => {
                self.parse_arguments().map(|operands| self.build_compound("and", operands))
            }
            "or" if self.consume_token("(") => {
                self.parse_arguments().map(|operands| self.build_compound("or", operands))
            }
            "text" | "text_present" => self.parse_leaf("text_present", "text"),
            "text_absent" => self.parse_leaf("text_absent", "text"),
            "anchor" | "anchor_resolves" => self.parse_leaf("anchor_resolves", "anchor"),
            "param_equals" if self.consume_token("()") => Ok(self.build_node("param_equals", [])),
            "param_equals" => self.parse_unary(),
            identifier => {
                self.rest = saved_input;
                let suggestion = find_closest_match(identifier, KEYWORDS)
                    .map(|suggestion| format!("; did you mean `{suggestion}`?"));
                Err(self.format_expected_error("`text \"…\"`, `anchor \"…\"` or `name == \"…\"`")
                    + &suggestion.unwrap_or_default())
            }
        }
    }

    fn parse_comparison(&mut self) -> ParseResult<Option<Node<'static>>> {
        let Some(param) = self.read_string_or_identifier() else { return Ok(None) };
        let negated = self.consume_token("!=");
        if !(negated || self.consume_token("==") || self.consume_token("=")) {
            return Ok(None);
        }
        let value = self.read_string_or_identifier().ok_or_else(|| self.format_expected_error("a value"))?;
        let equals = self.build_node("param_equals", [("param", param), ("value", value)]);
        Ok(Some(if negated { self.build_compound("not", vec![equals]) } else { equals }))
    }

    fn parse_leaf(&mut self, kind: &'static str, field: &'static str) -> ParseResult {
        if self.consume_token("()") || self.consume_token("(None)") {
            return Ok(self.build_node(kind, []));
        }
        let is_parenthesized = self.consume_token("(");
        let text = self.read_string().ok_or_else(|| self.format_expected_error("text between two quotes"))?;
        let leaf = self.build_node(kind, [(field, text)]);
        if is_parenthesized { self.expect_closing_parenthesis(leaf) } else { Ok(leaf) }
    }

    fn parse_arguments(&mut self) -> ParseResult<Vec<Node<'static>>> {
        if self.consume_token(")") {
            return Ok(Vec::new());
        }
        let mut operands = vec![self.parse_or()?];
        while self.consume_token(",") {
            operands.push(self.parse_or()?);
        }
        self.expect_closing_parenthesis(operands)
    }

    fn expect_closing_parenthesis<T>(&mut self, inner: T) -> ParseResult<T> {
        if self.consume_token(")") { Ok(inner) } else { Err(self.format_expected_error("`)`")) }
    }

    fn build_node<const N: usize>(&self, kind: &'static str, fields: [(&'static str, String); N]) -> Node<'static> {
        let fields = fields.into_iter().map(|(key, text)| (key, Node::from_text(self.offset, text)));
        Node::from_entries(self.offset, [("kind", Node::from_text(self.offset, kind))].into_iter().chain(fields))
    }

    fn build_compound(&self, kind: &'static str, operands: Vec<Node<'static>>) -> Node<'static> {
        Node::from_entries(
            self.offset,
            [("kind", Node::from_text(self.offset, kind)), ("operands", Node::from_items(self.offset, operands))],
        )
    }

    fn consume_token(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn consume_keyword(&mut self, keyword: &str) -> bool {
        let saved_input = self.rest;
        let is_match = self.read_identifier().eq_ignore_ascii_case(keyword);
        if !is_match {
            self.rest = saved_input;
        }
        is_match
    }

    fn read_identifier(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let (identifier, rest) = text.split_at(text.find(|c| !is_identifier_char(c)).unwrap_or(text.len()));
        self.rest = rest;
        identifier
    }

    fn read_string(&mut self) -> Option<String> {
        let (string, rest) = parse_leading_string(self.rest.trim_start())?;
        self.rest = rest;
        Some(string)
    }

    fn read_string_or_identifier(&mut self) -> Option<String> {
        self.read_string()
            .or_else(|| Some(self.read_identifier().to_owned()).filter(|identifier| !identifier.is_empty()))
    }

    fn format_expected_error(&self, expected: &str) -> String {
        match self.rest.trim() {
            "" => format!("expected {expected} at the end"),
            rest => format!("expected {expected} at {}", quote_text(rest)),
        }
    }
}
