//! How the run gate classifies a step: its risk, its tags and the evidence that it has.

use std::sync::LazyLock;

use crate::base::is_full_match;
use crate::document::Node;
use crate::program::PythonRegex;

const CLICK_ACTIONS: [&str; 3] = ["click", "double_click", "right_click"];
const COMMAND_MODIFIERS: [&str; 4] = ["control", "ctrl", "meta", "command"];
const OVERRIDE_PREFIX: &str = "operator-qualified override:";

const FILE_WRITE_PATTERN: &str = r"(?i).*\b(?:(?:download|export|import)(?:s|ed|ing)?|rename[sd]?|(?:replace[sd]?|writes?)\s+(?:a\s+|the\s+)?file)\b.*";
const SENSITIVE_PATTERN: &str = r"(?i).*\b(?:secret|pass(?:word|code)|credential|token|phi|pii|patient|mrn|dob|ssn|api[-\s_]?key|member[-\s_]?id|medical[-\s_]?record|date[-\s_]?of[-\s_]?birth|social[-\s_]?security)\b.*";

const WRITE_WORD_PATTERN: &str = r"(?ix)\b(?: (?:sav|creat|delet|remov|updat|overwrit|archiv|finaliz|purchas)(?:e|es|ing)
    | (?:approv|discharg|continu)(?:e|es|ed|ing) | (?:confirm|cancel|enroll|add|insert|accept|upload|discard)(?:s|ed|ing)?
    | (?:send|pay)(?:s|ing)? | submit(?:s|ted|ting)? | transfer(?:s|red|ring)? | publish(?:es|ed|ing)?
    | next | enrollment | finalise | appl(?:y|ies|ied) | regist(?:er|ers|ering|ration) | check[-\s_]?out | place[-\s_]order
    | sign[-\s_]?up | (?:(?:co|e)[-_]?)?sign(?:s|ed|ing)?(?![-\s_]*(?:in|on|out)\b)
    | (?:sign|log)(?:s|g?ed|g?ing)?[-\s_]*out[-\s_]+(?!(?:of|now|here|and|from|all|everywhere|completely|securely|safely)\b)[a-z]+ )\b";

fn has_write_word(text: &str) -> bool {
    static PATTERN: LazyLock<PythonRegex> =
        LazyLock::new(|| PythonRegex::new(WRITE_WORD_PATTERN).expect("the pattern is valid"));
    PATTERN.has_match(text) != Ok(false)
}

pub struct GatedStep<'n> {
    pub node: &'n Node<'n>,
    /// Its intent, and the labels of its targets.
    pub text: String,
    /// True if an operator's classification in a current qualification decides its risk.
    has_risk_override: bool,
}

impl<'n> GatedStep<'n> {
    pub fn new(node: &'n Node<'n>, qualification: &Node) -> Self {
        let anchors = [&node["anchor"], &node["drag_end_anchor"]];
        let labels = anchors.into_iter().flat_map(|anchor| [&anchor["ocr_text"], &anchor["structural"]["name"]]);
        let texts: Vec<_> = labels.chain([&node["intent"], &node["field_label"]]).filter_map(Node::as_text).collect();
        let classification = &qualification["action_classifications"][node["id"].as_str()];
        let classified_risk = match classification["classification"].as_str() {
            "consequential" | "irreversible" => "irreversible",
            "unknown" => "",
            _ => "reversible",
        };
        let has_risk_override = classification["operator_confirmed"].is_true()
            && node["risk"].as_str() == classified_risk
            && !node["risk_review_required"].is_true()
            && node["risk_explanation"].as_str() == format!("{OVERRIDE_PREFIX} {classified_risk}");
        Self { node, text: texts.join(" | "), has_risk_override }
    }

    fn get_action(&self) -> &str {
        self.node["action"].as_str()
    }

    fn has_postcondition_kind(&self, kind: &str) -> bool {
        self.node["expect"].get_items().iter().any(|postcondition| postcondition["kind"].as_str() == kind)
    }

    fn is_local_edit(&self) -> bool {
        self.node["risk_explanation"].as_str().starts_with("local edit:") && self.has_postcondition_kind("local_edit")
    }

    /// True for a click on "Continue" or "Next" that is known only to close a message.
    fn is_dismissal(&self) -> bool {
        let is_weak_word = |word: &&str| is_full_match("(?i)continue[sd]?|next", word);
        let other_words: Vec<_> =
            self.text.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_weak_word(word)).collect();
        self.is_local_edit()
            && self.node["risk_explanation"].as_str().starts_with("local edit: dismisses an informational dialog")
            && self.has_postcondition_kind("text_absent")
            && !has_write_word(&other_words.join(" "))
    }

    fn is_writing_hotkey(&self) -> bool {
        let has_modifier = |names: &[&str]| {
            self.node["modifiers"].get_items().iter().any(|name| names.contains(&&*name.as_str().to_lowercase()))
        };
        let (has_command, has_shift) =
            (has_modifier(&COMMAND_MODIFIERS) || has_modifier(&["cmd"]), has_modifier(&["shift"]));
        match &*self.node["key"].as_str().to_lowercase() {
            "c" | "x" | "v" if has_command => is_full_match(SENSITIVE_PATTERN, &self.text),
            "insert" if has_command || has_shift => is_full_match(SENSITIVE_PATTERN, &self.text),
            "s" | "enter" | "return" if has_command => true,
            "delete" | "backspace" if has_shift => true,
            _ => has_write_word(&self.text),
        }
    }

    /// True if its action and its words suggest a write, whatever its declared risk.
    fn appears_to_write(&self) -> bool {
        let is_commit_key =
            || ["enter", "return", "delete", "backspace"].contains(&&*self.node["key"].as_str().to_lowercase());
        self.node["api_binding"].is_present()
            || self.is_input_action() && self.get_action() != "type" && is_full_match(FILE_WRITE_PATTERN, &self.text)
            || match self.get_action() {
                "click" => has_write_word(&self.text) && !self.is_dismissal(),
                "double_click" | "right_click" | "drag" | "select_option" => has_write_word(&self.text),
                "key" => is_commit_key() && has_write_word(&self.text),
                "hotkey" => self.is_writing_hotkey(),
                _ => false,
            }
    }

    pub fn is_irreversible(&self) -> bool {
        self.node["risk"].as_str() == "irreversible" || !self.has_risk_override && self.appears_to_write()
    }

    pub fn is_consequential(&self) -> bool {
        self.is_irreversible() || self.iter_effects().next().is_some()
    }

    pub fn needs_risk_review(&self) -> bool {
        self.node["risk_review_required"].is_true()
            || self.node["risk_explanation"].as_str().starts_with(OVERRIDE_PREFIX) && !self.has_risk_override
    }

    fn is_input_action(&self) -> bool {
        !["wait", "scroll", "read", "switch_surface"].contains(&self.get_action())
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        let action = self.get_action();
        let is_click = CLICK_ACTIONS.contains(&action);
        match tag {
            "click" => is_click,
            "type" => matches!(action, "type" | "select_option"),
            "key" => matches!(action, "key" | "hotkey"),
            "write" | "irreversible" => self.is_irreversible(),
            "reversible" => !self.is_irreversible(),
            "identity_applicable" => self.is_input_action() && self.node["anchor"].is_present(),
            "navigation" => is_click && !self.is_irreversible(),
            "entity_navigation" => {
                self.has_tag("navigation") && self.has_tag("identity_applicable") && !self.is_local_edit()
            }
            _ => tag == action && (self.is_input_action() || action == "scroll"),
        }
    }

    /// Returns its API binding, if that can run. A web form's binding cannot without an admission.
    fn get_usable_binding(&self) -> Option<&'n Node<'n>> {
        let binding = self.node["api_binding"].as_option();
        binding.filter(|binding| binding["kind"].as_str() != "web_form" || binding["admission"].is_present())
    }

    pub fn has_screen_path(&self) -> bool {
        self.get_usable_binding().is_none_or(|binding| binding["on_unavailable"].as_str() != "halt")
    }

    /// Yields the effects of each way in which the step can run.
    pub fn iter_path_effects(&self) -> impl Iterator<Item = &'n [Node<'n>]> + use<'n> {
        let owners = self.has_screen_path().then_some(self.node).into_iter().chain(self.get_usable_binding());
        owners.map(|owner| owner["effects"].get_items())
    }

    pub fn iter_effects(&self) -> impl Iterator<Item = &'n Node<'n>> + use<'n> {
        self.iter_path_effects().flatten()
    }

    pub fn has_effects_on_all_paths(&self) -> bool {
        self.iter_path_effects().all(|effects| !effects.is_empty())
    }

    pub fn has_placeholder_effect(&self) -> bool {
        self.iter_effects().any(|effect| effect["needs_operator_confirmation"].is_true())
    }

    pub fn lacks_postcondition(&self) -> bool {
        self.has_screen_path() && self.node["expect"].get_items().is_empty()
    }

    /// True if nothing would show that its input had no effect. Typed text is always read back.
    pub fn is_unverified(&self) -> bool {
        self.is_input_action() && !self.has_tag("type") && self.lacks_postcondition()
    }

    fn has_anchor_field(&self, keys: &[&str]) -> bool {
        let is_set = |node: &Node| node.is_present() && node.as_text() != Some("");
        keys.iter().any(|key| is_set(&self.node["anchor"][*key]))
    }

    fn has_text_identity(&self) -> bool {
        self.has_anchor_field(&["context_text", "structured_identity", "identity_template"])
    }

    pub fn is_identity_armed(&self) -> bool {
        let is_disarmed = self.node["identity_armed"].is_present() && !self.node["identity_armed"].is_true();
        !is_disarmed && (self.has_text_identity() || self.has_anchor_field(&["identifier_crop"]))
    }

    pub fn has_identity_on_all_paths(&self) -> bool {
        (!self.has_screen_path() || self.is_identity_armed())
            && self.get_usable_binding().is_none_or(|binding| !binding["identity"].get_items().is_empty())
    }

    /// Scores the evidence for its target, from 0 to 1.
    pub fn compute_confidence(&self) -> f64 {
        let scores = [
            (self.has_anchor_field(&["template"]), 0.5),
            (self.has_anchor_field(&["structural", "ocr_text"]), 0.3),
            (self.has_text_identity(), 0.2),
        ];
        let score = scores.into_iter().filter(|(has_evidence, _)| *has_evidence).map(|(_, score)| score).sum();
        if self.node["anchor"].is_present() { score } else { 1.0 }
    }
}
