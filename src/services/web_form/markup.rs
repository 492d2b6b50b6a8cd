//! Finds a form and its controls in a page's HTML.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use indexmap::IndexMap;

/// A start tag's attributes, by their lower-case names.
#[derive(Default)]
pub struct TagAttributes(IndexMap<String, String>);

#[derive(Default)]
pub struct FormControl {
    pub attributes: TagAttributes,
    /// An input's lower-case type, or else the tag's name.
    pub kind: String,
    /// An input's value, or a text area's content.
    content: String,
    options: Vec<SelectOption>,
}

struct SelectOption {
    attributes: TagAttributes,
    label: String,
}

#[derive(Default)]
pub struct FormMarkup {
    pub attributes: TagAttributes,
    /// The first control of each name, other than buttons and files.
    pub controls: IndexMap<String, FormControl>,
}

#[derive(Default)]
struct FormCollector {
    forms: Vec<FormMarkup>,
    /// The number of open `form` tags. Only the outermost starts a form.
    depth: usize,
    /// The name of the open list or text area.
    open_control: Option<String>,
    is_in_option: bool,
}

impl TagAttributes {
    pub fn get_value(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn has_event_handler(&self) -> bool {
        self.0.keys().any(|name| name.starts_with("on"))
    }
}

impl SelectOption {
    fn get_value(&self) -> &str {
        self.attributes.get_value("value").unwrap_or(self.label.trim())
    }
}

impl FormControl {
    /// Returns the value that the control has before anything is entered.
    pub fn get_default(&self) -> &str {
        let selected = self.options.iter().find(|option| option.attributes.get_value("selected").is_some());
        let first = self.options.first().filter(|_| self.attributes.get_value("multiple").is_none());
        selected.or(first).map_or(&self.content, SelectOption::get_value)
    }

    /// Returns the value of the only option that has `label`.
    pub fn find_option_value(&self, label: &str) -> Option<&str> {
        let mut options = self.options.iter().filter(|option| option.label.trim() == label);
        options.next().filter(|_| options.next().is_none()).map(SelectOption::get_value)
    }
}

impl FormCollector {
    fn get_open_control(&mut self) -> Option<&mut FormControl> {
        self.forms.last_mut()?.controls.get_mut(self.open_control.as_ref()?)
    }

    fn open_tag(&mut self, tag: &str, attributes: TagAttributes) {
        match tag {
            "form" => {
                self.depth += 1;
                self.forms.extend((self.depth == 1).then(|| FormMarkup { attributes, ..FormMarkup::default() }));
            }
            "input" | "select" | "textarea" if self.depth > 0 => self.add_control(tag, attributes),
            "option" => {
                self.is_in_option = true;
                if let Some(control) = self.get_open_control() {
                    control.options.push(SelectOption { attributes, label: String::new() });
                }
            }
            _ => {}
        }
    }

    fn add_control(&mut self, tag: &str, attributes: TagAttributes) {
        let kind = if tag == "input" { attributes.get_value("type").unwrap_or("text") } else { tag }.to_lowercase();
        let content = match &*kind {
            "submit" | "button" | "image" | "reset" | "file" => return,
            "select" | "textarea" => None,
            "checkbox" | "radio" => {
                attributes.get_value("checked").map(|_| attributes.get_value("value").unwrap_or("on"))
            }
            _ => attributes.get_value("value"),
        };
        let name = attributes.get_value("name").unwrap_or_default().to_owned();
        if let Some(form) = self.forms.last_mut().filter(|form| !name.is_empty() && !form.controls.contains_key(&name))
        {
            self.open_control = (tag != "input").then(|| name.clone());
            let content = content.unwrap_or_default().to_owned();
            form.controls.insert(name, FormControl { attributes, kind, content, options: Vec::new() });
        }
    }

    fn close_tag(&mut self, tag: &str) {
        match tag {
            "form" => self.depth = self.depth.saturating_sub(1),
            "option" => self.is_in_option = false,
            "select" | "textarea" => self.open_control = None,
            _ => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        let is_in_option = self.is_in_option;
        let Some(control) = self.get_open_control() else { return };
        match control.options.last_mut() {
            Some(option) if is_in_option => option.label += text,
            None if control.kind == "textarea" => control.content += text,
            _ => {}
        }
    }
}

/// Returns the first form in `html` whose action has the path `save_path`, or ends with the same segment.
pub fn find_form(html: &str, save_path: &str) -> Option<FormMarkup> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let decode_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut collector = FormCollector::default();
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            Token::StartTag(tag) => {
                let attributes = tag.attributes.iter().map(|(name, value)| (decode_text(name), decode_text(value)));
                collector.open_tag(&decode_text(&tag.name), TagAttributes(attributes.collect()));
            }
            Token::EndTag(tag) => collector.close_tag(&decode_text(&tag.name)),
            Token::String(text) => collector.add_text(&decode_text(&text)),
            _ => {}
        }
    }
    let last_segment = save_path.rsplit('/').next().filter(|segment| !segment.is_empty());
    collector.forms.into_iter().find(|form| {
        let action = form.attributes.get_value("action").unwrap_or_default();
        let absolute_url = url::Url::parse(action).ok();
        let path = absolute_url.as_ref().map_or(action.split(['?', '#']).next().unwrap_or_default(), |url| url.path());
        path == save_path || path.rsplit('/').next() == last_segment
    })
}
