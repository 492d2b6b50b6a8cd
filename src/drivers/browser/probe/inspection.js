// Reports text as it becomes visible, and describes the page after a failure.

const MAX_TEXT_LENGTH = 300;
const MAX_CHANGED_ELEMENTS = 50;
const MAX_MESSAGES = 12;
// A notification that fades in is visible after this many milliseconds.
const REPORT_DELAY = 120;
const ALERT_SELECTOR = '[role=alert], [role=status], [aria-live=assertive], [aria-live=polite]';
const ERROR_SELECTOR = ['error', 'invalid', 'danger'].flatMap((name) => [`[class*=${name} i]`, `[id*=${name} i]`]).join();

function hasVisibleBox(element) {
  const box = element.getBoundingClientRect();
  return box.width > 1 && box.height > 1 && isVisible(element);
}

/** Returns the text of `element` if it is visible and short enough for a message, and else an empty string. */
function readMessage(element) {
  if (!element || element.textContent.length > 20 * MAX_TEXT_LENGTH || !hasVisibleBox(element)) return '';
  const text = normalizeText(element.innerText);
  return text.length <= MAX_TEXT_LENGTH ? text : '';
}

const changedElements = new Set();
const reportedTexts = new WeakMap();

function reportChangedText() {
  for (const element of changedElements) {
    // The text of an editable element may be a secret that is only partly typed, which could not be masked.
    const isStatic = !isEditable(element) && !element.querySelector('textarea, [contenteditable], [role=textbox]');
    const lines = isStatic && readMessage(element) ? listTextLines(element).filter((line) => line.point) : [];
    const texts = lines.map((line) => normalizeText(line.text));
    for (const text of texts) if (!reportedTexts.get(element)?.includes(text)) globalThis.flowstepOnText?.(text);
    reportedTexts.set(element, texts);
  }
  changedElements.clear();
}

new MutationObserver((mutations) => {
  if (document.readyState === 'loading') return;
  const wasEmpty = changedElements.size === 0;
  for (const mutation of mutations) {
    for (const node of mutation.type === 'childList' ? mutation.addedNodes : [mutation.target]) {
      const element = node instanceof Element ? node : node.parentElement;
      if (element && changedElements.size < MAX_CHANGED_ELEMENTS) changedElements.add(element);
    }
  }
  if (wasEmpty && changedElements.size > 0) setTimeout(reportChangedText, REPORT_DELAY);
}).observe(document, { subtree: true, childList: true, characterData: true, attributeFilter: ['class', 'style', 'hidden', 'open'] });

const queryVisible = (selector) => listDescendants(document, selector).filter(hasVisibleBox);

function listReferencedElements(element, attribute) {
  const ids = normalizeText(element.getAttribute(attribute)).split(' ');
  return ids.map((id) => element.getRootNode().getElementById(id)).filter(Boolean);
}

function describeInvalidField(field) {
  const label = field.labels?.[0]?.innerText || field.getAttribute('aria-label') || field.name || field.id;
  const descriptions = listReferencedElements(field, 'aria-describedby');
  const elements = [
    ...listReferencedElements(field, 'aria-errormessage'),
    ...descriptions.filter((element) => element.matches(`${ERROR_SELECTOR}, ${ALERT_SELECTOR}`)),
    ...descriptions,
  ];
  const text = elements.map(readMessage).find(Boolean) || normalizeText(field.validationMessage);
  return { text, field: normalizeText(label).replace(/\s*[:*]+$/, '') || null, is_error: true };
}

function listMessages() {
  const isMessage = (element) => !element.closest('a, button, label') && !element.querySelector(FIELD_SELECTOR);
  const elements = queryVisible(`${ERROR_SELECTOR}, ${ALERT_SELECTOR}`).slice(0, 200).filter(isMessage).filter(readMessage);
  const messages = [
    ...queryVisible('[aria-invalid=true], :user-invalid').map(describeInvalidField),
    ...elements
      .filter((outer) => !elements.some((inner) => inner !== outer && outer.contains(inner)))
      .map((element) => ({
        text: readMessage(element),
        field: null,
        is_error: elements.some((outer) => outer.contains(element) && outer.matches(ERROR_SELECTOR)),
      })),
  ];
  const isFirstOccurrence = ({ text }, index) => text && messages.findIndex((other) => other.text === text) === index;
  return messages.filter(isFirstOccurrence).slice(0, MAX_MESSAGES);
}

/** A form that sets a password has two password fields, marks its field as new, or has many other fields. */
function hasSignInForm() {
  const passwords = queryVisible('input[type=password]');
  const otherFields = queryVisible('input:not([type]), input[type=text], input[type=email], textarea');
  return passwords.length === 1 && passwords[0].autocomplete !== 'new-password' && otherFields.length <= 2;
}

function findModalTitle() {
  const modal = queryVisible('dialog:modal, [role=dialog], [role=alertdialog], [aria-modal=true]').at(-1);
  if (!modal) return null;
  const titleElements = [...listReferencedElements(modal, 'aria-labelledby'), modal.querySelector('h1, h2, h3, h4, h5, h6')];
  const titles = [...titleElements.map(readMessage), modal.getAttribute('aria-label'), modal.innerText.trim().split('\n')[0]];
  return titles.map(normalizeText).find((title) => title && title.length <= MAX_TEXT_LENGTH) ?? null;
}

const inspectScreen = () => ({
  messages: listMessages(),
  has_sign_in_form: hasSignInForm(),
  modal_title: findModalTitle(),
});
