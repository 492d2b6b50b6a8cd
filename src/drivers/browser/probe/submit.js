// Describes a control in relation to the fields that the run has filled, by the property names of a submit binding.

const BUTTON_SELECTOR = `button, a[href], [role=button], [role=link],
  input:is([type=button], [type=submit], [type=reset], [type=image])`;
const ENTRY_FIELD_SELECTOR = `input:not([type=hidden], [type=button], [type=submit], [type=reset], [type=image],
  [type=checkbox], [type=radio], [type=range], [type=file]), select, textarea, [contenteditable=""],
  [contenteditable=true], [role=textbox], [role=combobox], [role=searchbox], [role=spinbutton]`;
// The prefix and the attributes that each shape contributes to the text whose hash is a binding's icon_sha256.
const SHAPES = {
  svg: 's viewBox',
  path: 'p d',
  polygon: 'polyg points',
  polyline: 'polyl points',
  circle: 'c cx cy r',
  ellipse: 'e cx cy rx ry',
  rect: 'r x y width height rx ry',
  line: 'l x1 y1 x2 y2',
};

/** The fields into which the run has typed. */
let filledFields = [];

function registerFilledField(field) {
  if (field.matches(ENTRY_FIELD_SELECTOR))
    filledFields = [...filledFields.filter((other) => other.isConnected && other !== field), field];
}

const toKeyword = (text) => text && (/^[a-z][a-z0-9-]{0,31}$/i.test(text) ? text.toLowerCase() : 'other');
const listDomAncestors = (element) => (element ? [element, ...listDomAncestors(element.parentElement)] : []);
const getForm = (element) => (element.form instanceof HTMLFormElement ? element.form : element.closest('form'));
const precedes = (first, second) =>
  Boolean(first.compareDocumentPosition(second) & Node.DOCUMENT_POSITION_FOLLOWING) && !first.contains(second);

/** True if any source of an accessible name has two letters or digits. */
function hasLabel(element) {
  if (element.matches('input:is([type=submit], [type=reset]):not([value])')) return true;
  const attributes = [element, ...element.querySelectorAll('[aria-label], [title], img[alt]')].flatMap((source) =>
    ['aria-label', 'title', 'alt'].map((name) => source.getAttribute(name)),
  );
  const labels = [
    ...(element.getAttribute('aria-labelledby') ?? '').split(/\s+/).map((id) => document.getElementById(id)),
    ...[...document.querySelectorAll('label[for]')].filter((label) => element.id && label.htmlFor === element.id),
    element.closest('label'),
    element,
  ];
  const value = element.localName === 'input' ? element.value : null;
  return [...attributes, value, ...labels.map((label) => label?.textContent)].some(
    (text) => text?.match(/[\p{L}\p{N}]/gu)?.length >= 2,
  );
}

function isDrawn(element) {
  const [{ width, height }, style] = [element.getBoundingClientRect(), getComputedStyle(element)];
  return width > 0 && height > 0 && style.visibility === 'visible' && style.opacity !== '0';
}

function describeShape(shape) {
  if (shape.localName === 'img') return `i${shape.naturalWidth}x${shape.naturalHeight}`;
  if (shape.localName === 'use') return `u${shape.getAttribute('href') || shape.getAttribute('xlink:href') || ''}`;
  const [prefix, ...names] = SHAPES[shape.localName].split(' ');
  return prefix + names.map((name) => shape.getAttribute(name)).join();
}

function describeIcon(element) {
  const shapes = [...element.querySelectorAll([...Object.keys(SHAPES), 'use', 'img'].join())].map(describeShape);
  const codes = [...element.textContent.replace(/\s+/g, ' ').trim()].map((c) => c.codePointAt(0).toString(16));
  return [...shapes, ...(codes.length ? [`g${codes.join('.')}`] : [])].join('|').slice(0, 20000);
}

/** True if the nearest ancestor within `scope` that has any field has only one, as around a field's clear button. */
function isFieldAdornment(element, scope) {
  const ancestors = listDomAncestors(element.parentElement).filter((ancestor) => scope.contains(ancestor));
  return ancestors.map((ancestor) => ancestor.querySelectorAll(ENTRY_FIELD_SELECTOR).length).find(Boolean) === 1;
}

function findFormOwner(control, fields) {
  const forms = new Set(fields.map(getForm));
  if (forms.size > 1) return 'mixed';
  if (getForm(control)) return forms.has(getForm(control)) ? 'shared' : 'other_form';
  return forms.has(null) ? 'none' : 'fields_only';
}

/** Returns the one of `names` that says whether `control` is before, among or after `fields` along one axis. */
function describePosition(control, fields, [start, end], names) {
  const [box, ...fieldBoxes] = [control, ...fields].map((element) => element.getBoundingClientRect());
  const centre = (box[start] + box[end]) / 2;
  if (fieldBoxes.every((fieldBox) => centre > fieldBox[end])) return names[2];
  return fieldBoxes.every((fieldBox) => centre < fieldBox[start]) ? names[0] : names[1];
}

function describeRelation(control, fields) {
  const formOwner = findFormOwner(control, fields);
  const isShared = formOwner === 'shared';
  const members = fields.map((field) => getForm(field) ?? field);
  const scope = isShared
    ? members[0]
    : listDomAncestors(control.parentElement).find((ancestor) => members.every((member) => ancestor.contains(member)));
  if (!scope) return { form_owner: formOwner };
  const ancestors = listDomAncestors(control);
  const path = ancestors.slice(0, ancestors.includes(scope) ? ancestors.indexOf(scope) : undefined).slice(0, 64);
  const isCandidate = (other) =>
    fields.every((field) => precedes(field, other)) &&
    !other.querySelector(BUTTON_SELECTOR) &&
    !other.closest(ROW_SELECTOR) &&
    isDrawn(other) &&
    !hasLabel(other) &&
    !isFieldAdornment(other, scope);
  const candidates = [...scope.querySelectorAll(BUTTON_SELECTOR)].filter(isCandidate);
  const formRole = /^(submit|image)$/.test(control.type) ? 'form_submit' : 'form_control';
  return {
    form_owner: formOwner,
    submit_role: isShared ? formRole : 'detached',
    scope_kind: isShared ? 'form' : 'container',
    scope_path: path
      .map((element) => toKeyword(element.localName))
      .reverse()
      .join('>'),
    fields_in_scope: fields.every((field) => scope.contains(field)),
    order: fields.every((field) => precedes(field, control)) ? 'after' : 'not after',
    is_candidate: candidates.includes(control),
    unlabeled_controls_after_fields: candidates.length,
    vertical: describePosition(control, fields, ['top', 'bottom'], ['above', 'level', 'below']),
    horizontal: describePosition(control, fields, ['left', 'right'], ['left', 'within', 'right']),
  };
}

/** Returns null if `element` is in no control. */
function describeSubmitControl(element) {
  const control = element.closest(ACTIONABLE_SELECTOR);
  if (!control) return null;
  const fields = filledFields.filter((field) => field.isConnected && field.ownerDocument === document);
  const properties = {
    is_labelled: hasLabel(control),
    is_in_row: Boolean(control.closest(ROW_SELECTOR)),
    control_tag: toKeyword(control.localName),
    control_type: toKeyword(control.type),
    control_role: toKeyword(control.getAttribute('role')),
    icon: describeIcon(control).toWellFormed(),
    fixed_position: listDomAncestors(control).some((other) => /^(fixed|sticky)$/.test(getComputedStyle(other).position)),
    filled_fields: fields.length,
    ...(fields.length ? describeRelation(control, fields) : {}),
  };
  return Object.fromEntries(Object.entries(properties).map(([name, value]) => [name, String(value ?? '')]));
}
