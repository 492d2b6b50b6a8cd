//! Regular expressions in Python's syntax, as programs and deployment files write them.

use fancy_regex::{Regex, RegexBuilder};

/// A search of one mebibyte backtracks at least once for each character, if the pattern has look-around.
const MAX_BACKTRACK_COUNT: usize = 50_000_000;

/// Equivalent to Python's `re.compile`. The error says what is wrong with `pattern`.
pub fn compile_pattern(pattern: &str) -> Result<Regex, String> {
    let mut builder = RegexBuilder::new(&translate_pattern(pattern)?);
    builder.backtrack_limit(MAX_BACKTRACK_COUNT).build().map_err(|cause| cause.to_string())
}

/// Equivalent to Python's `re.fullmatch` with `re.DOTALL`. An invalid `pattern` matches nothing.
pub fn is_full_match(pattern: &str, text: &str) -> bool {
    let regex = translate_pattern(pattern).ok().and_then(|body| Regex::new(&format!(r"(?s)\A(?:{body})\z")).ok());
    regex.is_some_and(|regex| regex.is_match(text).unwrap_or(false))
}

/// An escape sequence, or one character of a set.
enum PatternAtom {
    Literal(char),
    /// A class, an assertion or a back-reference, in the target syntax.
    Syntax(String),
}

impl PatternAtom {
    fn into_syntax(self) -> String {
        match self {
            Self::Literal(c) => format!(r"\x{{{:x}}}", u32::from(c)),
            Self::Syntax(syntax) => syntax,
        }
    }
}

/// Rewrites the constructs that Python and `fancy_regex` read differently.
struct PatternTranslator<'p> {
    rest: &'p str,
    /// True after `(?a)`, which restricts `\d`, `\w`, `\s` and `\b` to ASCII.
    is_ascii: bool,
}

fn translate_pattern(pattern: &str) -> Result<String, String> {
    let (flags, rest) = pattern
        .strip_prefix("(?")
        .and_then(|rest| rest.split_once(')'))
        .filter(|(flags, _)| !flags.is_empty() && flags.chars().all(|flag| "aimsux".contains(flag)))
        .unwrap_or(("", pattern));
    let mut output: String = flags.matches(['i', 'm', 's']).map(|flag| format!("(?{flag})")).collect();
    let is_verbose = flags.contains('x');
    let mut translator = PatternTranslator { rest, is_ascii: flags.contains('a') };
    while let Some(c) = translator.take_char() {
        match c {
            '\\' => output += &translator.parse_escape(false)?.into_syntax(),
            '[' => output += &translator.translate_set()?,
            '{' => output += &translator.translate_brace(),
            '$' => output += r"(?:$|(?=\n\z))",
            '(' if translator.skip_prefix("?#") => {
                translator.rest = translator.rest.split_once(')').ok_or("a comment is not closed")?.1
            }
            '#' if is_verbose => translator.rest = translator.rest.split_once('\n').unwrap_or_default().1,
            _ if is_verbose && c.is_ascii_whitespace() => {}
            _ => output.push(c),
        }
    }
    Ok(output)
}

impl<'p> PatternTranslator<'p> {
    fn take_char(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn skip_prefix(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn count_digits(&self, radix: u32, max_count: usize) -> usize {
        self.rest.chars().take(max_count).take_while(|c| c.is_digit(radix)).count()
    }

    fn take_digits(&mut self, radix: u32, max_count: usize) -> &'p str {
        let (digits, rest) = self.rest.split_at(self.count_digits(radix, max_count));
        self.rest = rest;
        digits
    }

    /// Parses a character's code of `min_count` to `max_count` digits.
    fn parse_code(&mut self, radix: u32, min_count: usize, max_count: usize) -> Result<PatternAtom, String> {
        let digits = self.take_digits(radix, max_count);
        let code = u32::from_str_radix(digits, radix).ok().filter(|_| digits.len() >= min_count);
        code.and_then(char::from_u32).map(PatternAtom::Literal).ok_or_else(|| "a character code is invalid".to_owned())
    }

    /// Parses what follows a backslash.
    fn parse_escape(&mut self, is_in_set: bool) -> Result<PatternAtom, String> {
        let octal_count = self.count_digits(8, 3);
        if self.rest.starts_with('0') || octal_count == 3 || is_in_set && octal_count > 0 {
            return self.parse_code(8, 1, 3);
        }
        if !is_in_set && self.count_digits(10, 1) > 0 {
            return Ok(PatternAtom::Syntax(format!(r"(?:\{})", self.take_digits(10, 2))));
        }
        let c = self.take_char().ok_or("it ends with a backslash")?;
        let control_index = "abtnvfr".find(c).filter(|_| c != 'b' || is_in_set);
        if let Some(index) = control_index {
            return Ok(PatternAtom::Literal(char::from(7 + index as u8)));
        }
        let negation = if c.is_ascii_uppercase() { "^" } else { "" };
        Ok(PatternAtom::Syntax(match c {
            'x' => return self.parse_code(16, 2, 2),
            'u' => return self.parse_code(16, 4, 4),
            'U' => return self.parse_code(16, 8, 8),
            'd' | 'D' if self.is_ascii => format!("[{negation}0-9]"),
            'w' | 'W' if self.is_ascii => format!("[{negation}0-9A-Za-z_]"),
            's' | 'S' if self.is_ascii => format!(r"[{negation}\t-\r\x20]"),
            'b' if self.is_ascii => {
                r"(?:(?<![0-9A-Za-z_])(?=[0-9A-Za-z_])|(?<=[0-9A-Za-z_])(?![0-9A-Za-z_]))".to_owned()
            }
            'd' | 'D' | 'w' | 'W' | 's' | 'S' => format!(r"\{c}"),
            'A' | 'b' | 'B' if !is_in_set => format!(r"\{c}"),
            'Z' if !is_in_set => r"\z".to_owned(),
            _ if c.is_ascii_alphanumeric() => return Err(format!(r"\{c} is not a supported escape")),
            _ => return Ok(PatternAtom::Literal(c)),
        }))
    }

    /// Translates what follows `[`. Python has no nested sets and no set operators.
    fn translate_set(&mut self) -> Result<String, String> {
        let mut output = String::from(if self.skip_prefix("^") { "[^" } else { "[" });
        loop {
            output += &self.translate_set_atom()?;
            if !self.rest.starts_with("-]") && self.skip_prefix("-") {
                output = output + "-" + &self.translate_set_atom()?;
            }
            if self.skip_prefix("]") {
                return Ok(output + "]");
            }
        }
    }

    fn translate_set_atom(&mut self) -> Result<String, String> {
        match self.take_char().ok_or("a character set is not closed")? {
            '\\' => self.parse_escape(true).map(PatternAtom::into_syntax),
            c => Ok(PatternAtom::Literal(c).into_syntax()),
        }
    }

    /// Translates what follows `{`: a repetition, whose minimum may be omitted, or else a literal brace.
    fn translate_brace(&mut self) -> String {
        let is_repetition = |(bounds, _): &(&str, &str)| {
            !bounds.is_empty() && bounds.replacen(',', "", 1).chars().all(|c| c.is_ascii_digit())
        };
        let Some((bounds, rest)) = self.rest.split_once('}').filter(is_repetition) else { return r"\{".to_owned() };
        self.rest = rest;
        format!("{{{}{bounds}}}", if bounds.starts_with(',') { "0" } else { "" })
    }
}
