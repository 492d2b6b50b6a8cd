// Withholds an input from the page if it would reach another element than the one that was checked, because the page
// changed in between. A guard ends at the next snapshot, or after `GUARD_TIMEOUT_MS` without an event.

const GUARD_TIMEOUT_MS = 5000;
const POINTER_EVENTS = [
  'pointerdown',
  'mousedown',
  'pointerup',
  'mouseup',
  'click',
  'auxclick',
  'dblclick',
  'contextmenu',
];
const KEY_EVENTS = ['keydown', 'keypress', 'beforeinput', 'keyup'];

/** Once its `isAllowed` has refused an event, the guard withholds all that follow. */
let activeGuard = null;
/** The fields that were visible in the latest snapshot, and in the one before the latest click. */
let [visibleFields, fieldsBeforeClick] = [[], null];
let clickedElement = null;

const getEventTarget = (event) => event.composedPath()[0];

function applyGuard(event) {
  if (!event.isTrusted) return;
  if (event.type === 'pointerdown') [clickedElement, fieldsBeforeClick] = [getEventTarget(event), visibleFields];
  if (!activeGuard?.eventTypes.includes(event.type) || performance.now() > activeGuard.expiryTime) return;
  activeGuard.expiryTime = performance.now() + GUARD_TIMEOUT_MS;
  activeGuard.isBlocking ||= !activeGuard.isAllowed(event);
  if (!activeGuard.isBlocking) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}
for (const type of [...POINTER_EVENTS, ...KEY_EVENTS]) addEventListener(type, applyGuard, true);

function startGuard(eventTypes, isAllowed) {
  activeGuard = { eventTypes, isAllowed, expiryTime: performance.now() + GUARD_TIMEOUT_MS };
}

/** Withholds the next click, and reports it, unless it begins on `locatedElement` or the button or link around it. */
function guardClick() {
  const control = locatedElement.closest('button, a, [role=button], [role=link]') ?? locatedElement;
  let hasStarted = false;
  startGuard(POINTER_EVENTS, (event) => {
    if (hasStarted || (hasStarted = event.composedPath().includes(control))) return true;
    globalThis.flowstepOnChange?.(JSON.stringify(summarizeElement(getEventTarget(event))));
    return false;
  });
}

/** Withholds the keys that follow once the focus has left `field`, unless a field that was not visible took it. */
function guardTyping(field) {
  const otherFields = visibleFields;
  startGuard(KEY_EVENTS, (event) => {
    const target = getEventTarget(event);
    const isNewField = (target.matches(FIELD_SELECTOR) || isEditable(target)) && !otherFields.includes(target);
    return event.type === 'keyup' || containsNode(field, target) || isNewField;
  });
}

/** Returns the writable field that the latest click hit, directly or by its label, if it is still visible. */
function findClickedField() {
  if (!clickedElement?.isConnected) return null;
  const field =
    clickedElement.closest(`${FIELD_SELECTOR}, [contenteditable]:read-write`) ??
    clickedElement.closest('label')?.control;
  return field?.matches(':read-write, select') && isVisible(field) ? field : null;
}
