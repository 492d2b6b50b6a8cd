//! The English words of control labels that a sentence embedding confuses. It scores opposites, and different actions
//! on one object, as high as synonyms.

/// Each line has words that may name one action. A word may be in several lines.
const ACTIONS: &str = "save store apply update keep record submit commit
    send submit post file forward
    add create new register enrol enroll make start insert invite raise
    open view show display see preview
    edit change modify update amend adjust
    search find lookup filter refine
    next continue proceed
    back previous
    finish done complete confirm finalize finalise submit
    approve accept agree confirm allow grant authorize authorise ok yes
    upload attach import add
    download export
    copy duplicate clone
    run process generate execute start launch begin resume
    schedule book reserve
    enable activate
    print
    email
    share
    move transfer
    refresh reload
    pay payment
    close dismiss hide";

/// The same, for actions that undo or destroy. A label with one of them conflicts with any label without it.
const DESTRUCTIVE_ACTIONS: &str = "delete remove erase trash discard clear
    cancel void abort discard
    reject decline deny refuse no
    stop end terminate close
    pause suspend
    revoke withdraw
    reset clear
    refund
    discharge
    disable deactivate";

/// Each line has other words with one meaning.
const SYNONYMS: &str = "sign log
    help support
    bill invoice
    quantity qty
    phone telephone
    comment remark note
    zip postal
    cart basket
    resolve solve resolved solved
    last family";

/// The alternatives in a line exclude each other. Each is a list of synonyms.
const CONTRASTS: &str = "in,on out,off up
    up down
    first,given middle last,family
    start,from,begin end,to,until
    min,minimum max,maximum
    old,current new
    now later
    home,personal work,business mobile,cell
    billing shipping,delivery
    credit debit
    buy sell
    deposit withdraw,withdrawal
    increase,more decrease,less
    expand collapse
    undo redo
    include exclude
    public private
    arrival departure return
    all selected none";

const NEGATING_PREFIXES: [&str; 4] = ["un", "de", "dis", "non"];
const NEGATIONS: [&str; 4] = ["not", "don", "never", "without"];
const STOP_WORDS: [&str; 8] = ["a", "an", "the", "as", "for", "of", "my", "your"];

/// The words in which two labels differ.
pub struct LabelDifference {
    /// For the recorded label and for the candidate, the words that the other has no equal or synonym of.
    pub unmatched_words: [Vec<String>; 2],
    pub has_common_word: bool,
    /// True if the labels name opposite or different actions, or alternatives that exclude each other.
    pub is_conflict: bool,
}

fn split_words(label: &str) -> Vec<String> {
    let words = label.split(|character: char| !character.is_alphanumeric()).map(str::to_lowercase);
    words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(&word.as_str())).collect()
}

fn contains_word(list: &str, word: &str) -> bool {
    list.split([' ', ',', '\n']).any(|entry| entry == word)
}

fn is_synonym(word: &str, other: &str) -> bool {
    let is_in_group =
        |group, word: &str| contains_word(group, word) || contains_word(group, word.trim_end_matches('s'));
    let mut groups = ACTIONS.lines().chain(DESTRUCTIVE_ACTIONS.lines());
    groups.any(|group| contains_word(group, word) && contains_word(group, other))
        || SYNONYMS.lines().any(|group| is_in_group(group, word) && is_in_group(group, other))
}

fn is_contrast(word: &str, other: &str) -> bool {
    let is_negated = |word: &str, stem| NEGATING_PREFIXES.iter().any(|prefix| word.strip_prefix(prefix) == Some(stem));
    let is_in_line = |line: &str| {
        let [index, other_index] = [word, other].map(|word| line.split(' ').position(|list| contains_word(list, word)));
        index.zip(other_index).is_some_and(|(index, other_index)| index != other_index)
    };
    is_negated(word, other) || is_negated(other, word) || CONTRASTS.lines().any(is_in_line)
}

impl LabelDifference {
    pub fn from_labels(recorded: &str, candidate: &str) -> Self {
        let words = [recorded, candidate].map(split_words);
        let [removed, added] = [0, 1].map(|side| {
            let is_matched =
                |word: &String| words[1 - side].iter().any(|other| word == other || is_synonym(word, other));
            words[side].iter().filter(|word| !is_matched(word)).cloned().collect::<Vec<_>>()
        });
        let has_any = |words: &[String], list| words.iter().any(|word| contains_word(list, word));
        let is_action = |word: &&String| contains_word(ACTIONS, word) || contains_word(DESTRUCTIVE_ACTIONS, word);
        // A later word that can name an action is the object, as in "Upload file".
        let is_action_removed = words[0].iter().find(is_action).is_some_and(|action| removed.contains(action));
        let is_action_added = added.iter().any(|word| is_action(&word));
        let has_common_word = removed.len() < words[0].len();
        // With a common object, other words in place of the action name something else, as in "Claim history".
        let is_conflict = is_action_removed && (is_action_added || has_common_word && !added.is_empty())
            || [&removed, &added].into_iter().any(|words| has_any(words, DESTRUCTIVE_ACTIONS))
            || removed.iter().any(|word| added.iter().any(|other| is_contrast(word, other)))
            || removed.iter().chain(&added).any(|word| NEGATIONS.contains(&word.as_str()));
        Self { has_common_word, unmatched_words: [removed, added], is_conflict }
    }
}

#[test]
fn detects_conflicting_labels() {
    for (recorded, candidate, expected) in [
        ("Lock account", "Unlock account", true),
        ("Import contacts", "Export contacts", true),
        ("Log in", "Log out", true),
        ("Save", "Don't save", true),
        ("Booking", "Cancel booking", true),
        ("Billing address", "Shipping address", true),
        ("Save changes", "Apply changes", false),
        ("Delete", "Remove", false),
        ("Upload file", "Attach document", false),
        ("Sign in", "Log on", false),
    ] {
        assert_eq!(LabelDifference::from_labels(recorded, candidate).is_conflict, expected, "{recorded}, {candidate}");
    }
}
