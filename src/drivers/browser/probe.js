// The functions that probe.rs calls. With the files in `probe`, this runs in an isolated world in every frame: it can
// read the DOM, and the page's scripts cannot access it. It modifies only the caret's colour during a screenshot, the
// duration of short colour transitions, and the option that a step selects.

const STATE_ATTRIBUTES = ['aria-pressed', 'aria-checked', 'aria-selected'];
const NON_TEXT_TYPES = /^(hidden|checkbox|radio|file|range|color|image)$/;
const SEGMENTED_TYPES = /^(date|time|datetime-local|month|week)$/;
const MAX_SNAPSHOT_ITEMS = 2000;

const notifyChange = () => globalThis.flowstepOnChange?.('');

/** Most controls fade for about 150 ms when the pointer or the focus moves. A longer transition may be a page's timer. */
const MAX_FINISHED_TRANSITION_MS = 300;
const COLOUR_PROPERTY = /(^|-)color$|^(box|text)-shadow$|^(fill|stroke)$/;
/** For each element, the properties whose transitions were finished early, and whose end events are still to come. */
const finishedProperties = new WeakMap();

/** Moves each short transition of a colour in `root` to its end, which is the state that a wait would lead to. */
function finishColourTransitions(root) {
  for (const animation of root.getAnimations()) {
    const isShort = animation.effect.getComputedTiming().endTime <= MAX_FINISHED_TRANSITION_MS;
    if (!isShort || animation.playState !== 'running' || !COLOUR_PROPERTY.test(animation.transitionProperty)) continue;
    const { target } = animation.effect;
    finishedProperties.set(target, new Set(finishedProperties.get(target)).add(animation.transitionProperty));
    animation.finish();
    notifyChange();
  }
}

function handleTransitionEvent({ type, currentTarget, target, propertyName }) {
  if (type === 'transitionrun') finishColourTransitions(currentTarget);
  else if (!finishedProperties.get(target)?.delete(propertyName)) notifyChange();
}

const observer = new MutationObserver(notifyChange);
function observeRoot(root) {
  observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
  for (const type of ['input', 'change', 'scroll', 'focusin', 'animationend'])
    root.addEventListener(type, notifyChange, { capture: true, passive: true });
  for (const type of ['transitionrun', 'transitionend', 'transitioncancel'])
    root.addEventListener(type, handleTransitionEvent, { capture: true, passive: true });
}
observeRoot(document);
addEventListener('flowstep-debounce-end', notifyChange);

/** True if `debounce.js`, in the page's own world, is waiting for a timer. */
const hasPendingDebounce = () => !dispatchEvent(new Event('flowstep-has-no-debounce', { cancelable: true }));

/** The compositor scrolls on its own thread, so the page may be about to move for this long after a scroll event. */
const SCROLL_PERIOD_MS = 200;
const MAX_TASK_WAIT_MS = 20;
let scrollTime = -Infinity;
for (const type of ['wheel', 'scroll'])
  addEventListener(type, () => (scrollTime = performance.now()), { capture: true, passive: true });

/** Resolves to true if the page has no queued task, and `scheduled_work.js` knows of no callback that is soon due. */
async function isPageIdle() {
  finishColourTransitions(document);
  const isQueueEmpty = await new Promise((resolve) => {
    scheduler.postTask(() => resolve(true), { priority: 'background' });
    setTimeout(() => resolve(false), MAX_TASK_WAIT_MS);
  });
  const mayHaveWork = dispatchEvent(new Event('flowstep-may-have-work', { cancelable: true }));
  return isQueueEmpty && !mayHaveWork && !isPageAnimating() && performance.now() - scrollTime > SCROLL_PERIOD_MS;
}

function isPageAnimating() {
  const isFiniteAndRunning = (animation) =>
    animation.playState === 'running' && Number.isFinite(animation.effect?.getComputedTiming().endTime);
  return document.readyState !== 'complete' || hasPendingDebounce() || document.getAnimations().some(isFiniteAndRunning);
}

function getFieldValue(field) {
  if (field.localName === 'select') return normalizeText(field.selectedOptions[0]?.label);
  if (/^(checkbox|radio)$/.test(field.type)) return field.checked ? '[x]' : '[ ]';
  if (field.matches(FIELD_SELECTOR)) return field.value.toWellFormed();
  return STATE_ATTRIBUTES.map((name) => field.getAttribute(name)).find(Boolean) ?? field.textContent.toWellFormed();
}

const getFieldName = (field) =>
  normalizeText(field.id || field.getAttribute('name') || field.getAttribute('aria-label') || field.localName);

function describeField(field) {
  return {
    field: getFieldName(field),
    value: field.type === 'password' && field.value ? '***' : getFieldValue(field),
  };
}

function findBlockAncestor(element) {
  while (element.parentElement && getComputedStyle(element).display === 'inline') element = element.parentElement;
  return element;
}

/** True if the text of `element` is too faint to read. The limits are those of OpenAdapt. */
function isTextFaint(element, getOpacity) {
  const alpha = /^rgba\(.*, ([\d.]+)\)$|\/ ([\d.]+)\)$/.exec(getComputedStyle(element).color)?.findLast(Boolean) ?? 1;
  return alpha < 0.1 || listAncestors(element).some((ancestor) => getOpacity(ancestor) < 0.1);
}

/** Returns a point at which one of `boxes`, which are those of a text node of `parent`, can be seen, or null. */
function findExposedPoint(parent, boxes) {
  const findCentre = (clipBoxes) => boxes.map((box) => getVisibleCentre(box, clipBoxes)).find(Boolean);
  if (containsNode(parent, findElementAt(...findCentre([])))) return findCentre([]);
  const point = findCentre(listClipBoxes(parent));
  const hit = point && findElementAt(...point);
  // A hit test passes through text that takes no pointer events, to what is behind it.
  const isPassedThrough = getComputedStyle(parent).pointerEvents === 'none' && containsNode(hit, parent);
  return containsNode(parent, hit) || isPassedThrough ? point : null;
}

/** Returns the visible text lines under `root`. Adjacent text nodes in the same row and block form one line. */
function listTextLines(root) {
  const [lines, range, walker] = [[], new Range(), document.createTreeWalker(root, NodeFilter.SHOW_TEXT)];
  const getOpacity = memoize((element) => getComputedStyle(element).opacity);
  const isFaint = memoize((element) => isTextFaint(element, getOpacity));
  let lastLine = null;
  while (walker.nextNode() && lines.length < MAX_SNAPSHOT_ITEMS) {
    const node = walker.currentNode;
    if (!node.data.trim()) {
      if (lastLine) lastLine.text += ' ';
      continue;
    }
    range.selectNodeContents(node);
    const boxes = [...range.getClientRects()];
    if (!boxes.some((box) => getVisibleCentre(box))) continue;
    const parent = listAncestors(getLayoutParent(node)).find((other) => getComputedStyle(other).display !== 'contents');
    if (!isVisible(parent) || parseFloat(getComputedStyle(parent).fontSize) < 6) continue;
    const [box, block] = [range.getBoundingClientRect(), findBlockAncestor(parent)];
    const point = isFaint(parent) ? null : findExposedPoint(parent, boxes);
    if (lastLine?.block === block && !lastLine.point === !point && box.top < lastLine.box.bottom - 2) {
      const [x, y] = [Math.min(lastLine.box.x, box.x), Math.min(lastLine.box.y, box.y)];
      lastLine.box = new DOMRect(
        x,
        y,
        Math.max(lastLine.box.right, box.right) - x,
        Math.max(lastLine.box.bottom, box.bottom) - y,
      );
      lastLine.text += node.data;
      lastLine.nodes.push([node, box]);
    } else {
      lines.push((lastLine = { text: node.data, box, block, point, nodes: [[node, box]] }));
    }
  }
  return lines;
}

function listValueLines(field) {
  const box = field.getBoundingClientRect();
  const point = getVisibleCentre(box);
  const isText = field.matches(FIELD_SELECTOR) && field.type !== 'password' && !NON_TEXT_TYPES.test(field.type);
  return point && isText && getFieldValue(field).trim()
    ? [{ text: getFieldValue(field), box, point: containsNode(field, findElementAt(...point)) ? point : null }]
    : [];
}

// This script survives the first navigation of a new tab or frame, but a style sheet belongs to one document.
let caretSheet = null;
function hideCaret() {
  if (document.adoptedStyleSheets.includes(caretSheet)) return;
  caretSheet = new CSSStyleSheet();
  caretSheet.replaceSync('* { caret-color: transparent !important }');
  document.adoptedStyleSheets.push(caretSheet);
}

/** Hides the caret, and observes new shadow roots, so that every later change is reported. Returns all roots. */
function prepareCapture() {
  const allRoots = listRoots();
  allRoots.forEach(observeRoot);
  hideCaret();
  return allRoots;
}

function showCaret() {
  document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== caretSheet);
}

let snapshotLines = [];

/** Returns the regions of `substrings` in line `lineIndex` of the latest snapshot, or null unless all are located. */
function locateSubstrings(lineIndex, substrings) {
  const [range, regions] = [new Range(), []];
  let matchCount = 0;
  for (const [node, box] of snapshotLines[lineIndex]?.nodes ?? []) {
    range.selectNodeContents(node);
    if (JSON.stringify(range.getBoundingClientRect()) !== JSON.stringify(box)) return null;
    for (const substring of new Set(substrings)) {
      for (
        let start = node.data.indexOf(substring);
        start >= 0;
        start = node.data.indexOf(substring, start + substring.length)
      ) {
        range.setStart(node, start);
        range.setEnd(node, start + substring.length);
        regions.push(...[...range.getClientRects()].map(toRegion));
        matchCount++;
      }
    }
  }
  return matchCount === substrings.length ? regions : null;
}

function captureSnapshot() {
  const allRoots = prepareCapture();
  const findVisible = (selector) =>
    allRoots.flatMap((root) => [...root.querySelectorAll(selector)]).filter(isVisible);
  const isInViewport = (element) => getVisibleCentre(element.getBoundingClientRect());
  const fields = findVisible(
    `${FIELD_SELECTOR}, [contenteditable], ${STATE_ATTRIBUTES.map((name) => `[${name}]`).join()}`,
  ).slice(0, MAX_SNAPSHOT_ITEMS);
  [visibleFields, activeGuard] = [fields, null];
  snapshotLines = [...allRoots.flatMap(listTextLines), ...fields.flatMap(listValueLines)];
  const focus = fields.find((field) => field === getFocusedElement());
  return {
    url: location.href,
    title: normalizeText(document.title),
    bounds: toRegion({ x: 0, y: 0, width: innerWidth, height: innerHeight }),
    lines: snapshotLines.map(({ text, box, point }, index) => ({
      text: normalizeText(text),
      region: toRegion(box),
      exposed_point: point,
      index,
    })),
    fields: fields
      .filter((field) => !BUTTON_TYPES.test(field.localName === 'input' && field.type))
      .map(describeField),
    focus: focus ? describeField(focus) : null,
    is_in_list: focus?.localName === 'select',
    is_animating: isPageAnimating(),
    has_canvas: findVisible('canvas, video').some(isInViewport),
    child_iframes: findVisible('iframe, frame').filter(isInViewport).map(describeIframe),
  };
}

function hitTestPoint(x, y) {
  const element = findElementAt(x, y);
  if (!element) return {};
  if (isFrame(element)) return { child_iframe: describeIframe(element) };
  return {
    is_control: Boolean(element.closest(CONTROL_SELECTOR)) || getComputedStyle(element).cursor === 'pointer',
    is_disabled: Boolean(findDisabledControl(element)),
    is_field:
      isEditable(element) ||
      (element.matches(FIELD_SELECTOR) && !BUTTON_TYPES.test(element.type) && !NON_TEXT_TYPES.test(element.type)),
  };
}

function getLabel(element) {
  const labelledByText = (element.getAttribute('aria-labelledby') || '')
    .split(/\s+/)
    .map((id) => document.getElementById(id)?.innerText)
    .join(' ');
  const labelText = [...(element.labels ?? [])]
    .map((label) => collectText(label, (other) => (other.matches(FIELD_SELECTOR) ? '' : null)))
    .join(' ');
  const innerLabel = element.matches(FIELD_SELECTOR)
    ? BUTTON_TYPES.test(element.type) && element.value
    : !isEditable(element) && element.innerText;
  const fallbacks = ['placeholder', 'title', 'alt', 'name', 'id'].map((name) => element.getAttribute(name));
  return (
    [labelledByText, element.getAttribute('aria-label'), labelText, innerLabel, ...fallbacks]
      .map(normalizeText)
      .find(Boolean)
      ?.slice(0, 200)
      .toWellFormed() ?? ''
  );
}

/** Returns the innermost clickable controls, and the child iframes, which may contain more. */
function listControls() {
  const isReachable = ({ x, y, width, height }, element) => containsNode(element, findElementAt(x + width / 2, y + height / 2));
  const isUsable = (element) =>
    isVisible(element) && !element.disabled && element.localName !== 'label' && isReachable(element.getBoundingClientRect(), element);
  const roots = listRoots();
  const usable = listDescendants(document, CONTROL_SELECTOR).slice(0, 5000).filter(isUsable);
  const describeControl = (element) => {
    const box = toRegion(element.getBoundingClientRect());
    const hitResult = hitTestPoint(box.x + box.width / 2, box.y + box.height / 2);
    return {
      label: getLabel(element),
      role: getAriaRole(element) || null,
      selector: findUniqueSelector(element, roots),
      region: box,
      is_field: Boolean(hitResult.is_field),
      submits: Boolean(element.form) && /^(submit|image)$/.test(element.type),
      row: getRowText(element) || null,
    };
  };
  const frames = listDescendants(document, 'iframe, frame').filter((frame) => isVisible(frame) && findUniqueSelector(frame));
  return [
    usable
      .filter((outer) => !usable.some((inner) => inner !== outer && outer.contains(inner)))
      .slice(0, 300)
      .map(describeControl),
    frames.map((frame) => [findUniqueSelector(frame), describeIframe(frame)]),
  ];
}

const listEnabledOptions = (field) =>
  field.localName === 'select' ? [...field.options].filter((option) => !option.matches(':disabled')) : [];

/** Selects enabled option `index` directly. Typing its label would commit an option for each prefix typed. */
function selectOption(index, reopensPopup) {
  const field = getFocusedElement();
  const option = listEnabledOptions(field)[index];
  if (!option) return false;
  if (!option.selected || field.selectedOptions.length > 1) {
    field.selectedIndex = option.index;
    for (const type of ['input', 'change'])
      field.dispatchEvent(new Event(type, { bubbles: true, composed: type === 'input' }));
  }
  try {
    if (reopensPopup && field === getFocusedElement()) field.showPicker();
  } catch {
    // `showPicker` throws in a cross-origin frame. The option is selected regardless.
  }
  return true;
}

function describeInputField(field) {
  return {
    name: getFieldName(field),
    value: getFieldValue(field),
    is_list: field.localName === 'select',
    is_one_line: field.localName === 'input',
    is_read_only: field.readOnly === true,
    segmented_type: SEGMENTED_TYPES.test(field.type) ? field.type : null,
    is_clicked: field === findClickedField(),
    is_revealed: fieldsBeforeClick?.includes(field) === false,
    options: listEnabledOptions(field).map((option) => normalizeText(option.label)),
  };
}

/** With `startsTyping`, the keys that follow are guarded. */
function describeFocusedField(startsTyping) {
  const field = getFocusedElement();
  if (isFrame(field)) return { child_iframe: describeIframe(field) };
  if (!field || !(field.matches(FIELD_SELECTOR) || isEditable(field))) return {};
  if (startsTyping) {
    guardTyping(field);
    registerFilledField(field);
  }
  return { field: describeInputField(field) };
}

/** Describes the field of the latest click, which was at the given point, unless it has the focus. */
function describeUnfocusedField(x, y) {
  const [hit, field] = [findElementAt(x, y), findClickedField()];
  if (isFrame(hit)) return { child_iframe: describeIframe(hit) };
  return field && !containsNode(field, getFocusedElement()) ? { field: describeInputField(field) } : {};
}

function selectElements(locator) {
  const describe = (element) => ({ text: normalizeText(element.innerText), has_focus: element === getFocusedElement() });
  return queryElements(toSelector(locator)).slice(0, 5000).map(describe);
}

/** Returns a function that applies `describe` to the element at a point. As in OpenAdapt, shadow roots are opaque. */
const buildPointProbe = (describe) => (x, y) => {
  const element = findElementAt(x, y);
  if (isFrame(element)) return { child_iframe: describeIframe(element) };
  return element ? describe(document.elementFromPoint(x, y)) : {};
};

globalThis.flowstep = {
  iframes: iframeElements,
  captureSnapshot,
  hitTestPoint,
  isPageIdle,
  inspectScreen,
  describeRow: buildPointProbe((element) => ({ row: describeRow(element) })),
  describeSubmitControl: buildPointProbe((element) => ({ submit_control: describeSubmitControl(element) })),
  describeFocusedField,
  describeUnfocusedField,
  describeCandidateAt,
  listControls,
  prepareScreenshot: () => void prepareCapture(),
  showCaret,
  locateSubstrings,
  locateTarget,
  locateIframe,
  toSelector,
  guardClick,
  selectElements,
  selectOption,
  isPopupOpen: () => CSS.supports('selector(:open)') && getFocusedElement().matches(':open'),
  findIframeObstruction: (index, point) => findHitObstruction(iframeElements[index], point),
  hitsIframe: (index, points) => points.map((point) => findElementAt(...point) === iframeElements[index]),
};
