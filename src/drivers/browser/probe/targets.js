// Finds a locator's element, decides whether a click would reach it, and lists the candidates of an ambiguous one.

const MAX_CANDIDATE_COUNT = 8;
/** Longer text is omitted, since truncating it could leave a part of a secret that masking would miss. */
const MAX_DESCRIPTION_LENGTH = 200;

const omitIfLong = (text) => (text.length > MAX_DESCRIPTION_LENGTH ? '' : text);
const quoteCss = (text) => `"${text.replace(/["\\]/g, '\\$&')}"`;
const formatRoleSelector = (role, name) => `role=${role}[name=${quoteCss(name)}]`;

/** Returns the tag of `element` with its id or first class, and the first line of its text. */
function summarizeElement(element) {
  const id = element.getAttribute('id');
  const suffix = id ? `#${id}` : element.classList.length ? `.${element.classList[0]}` : '';
  const text = element.matches('html, body') || isEditable(element) ? '' : element.innerText?.trim().split('\n')[0];
  return { selector: normalizeText(element.localName + suffix), text: omitIfLong(normalizeText(text)) };
}

/** Returns the control that a click on `element` operates, if that is disabled. */
function findDisabledControl(element) {
  const isField = element.matches(FIELD_SELECTOR) || element.isContentEditable;
  const control = (!isField && element.closest('button, [role=button], [role=checkbox], [role=radio]')) || element;
  const isOwnTarget = control.matches(`a, button, option, ${FIELD_SELECTOR}, [role=link], [role=button]`);
  return [(!isOwnTarget && control.closest('label')?.control) || control].find(isDisabled);
}

/** Returns why the point `[x, y]` does not hit `element`, or null if it does. */
function findHitObstruction(element, [x, y]) {
  const hit = findElementAt(x, y);
  if (containsNode(element, hit)) return null;
  const isClipped = listClipBoxes(element).some(
    (box) => x < box.left || x > box.right || y < box.top || y > box.bottom,
  );
  if (!hit || isClipped) return !hit || canScrollIntoView(element) ? 'OutOfView' : 'Hidden';
  const modal = hit.closest(':modal') ?? document.querySelector(':modal');
  if (modal && !containsNode(modal, element)) return { Covered: summarizeElement(modal) };
  if (containsNode(hit, element) || hit.closest('label')?.control === element) return 'Unresponsive';
  // The outermost element that does not contain the target is the cover; the hit may be a mere part of it.
  const covers = listAncestors(hit).filter((ancestor) => !containsNode(ancestor, element));
  const isPositioned = (cover) => /fixed|sticky|absolute/.test(getComputedStyle(cover).position);
  return { Covered: summarizeElement(covers.findLast(isPositioned) ?? hit) };
}

/** True if the innermost ancestor that cuts off its content has a visible area, and scrolls. */
function canScrollIntoView(element) {
  const pane = listAncestors(getLayoutParent(element)).find(
    (ancestor) => getComputedStyle(ancestor).overflow !== 'visible',
  );
  return Boolean(pane) && /auto|scroll/.test(getComputedStyle(pane).overflow) && isRendered(pane);
}

/** The element of the latest lookup that found exactly one. */
let locatedElement = null;

/** Describes `element` as a target. Like OpenAdapt, it tests the centre of the bounding box, and does not scroll. */
function describeTarget(element) {
  const box = element.getBoundingClientRect();
  const centre = [box.x + box.width / 2, box.y + box.height / 2];
  const findObstruction = () => {
    if (!isRendered(element)) return 'Hidden';
    if (getComputedStyle(element).opacity === '0') return 'Transparent';
    return findHitObstruction(element, centre) ?? (findDisabledControl(element) ? 'Disabled' : null);
  };
  locatedElement = element;
  return { region: toRegion(box), obstruction: findObstruction() };
}

const selectsOnly = (selector, element) => {
  const matches = queryElements(selector);
  return matches.length === 1 && matches[0] === element;
};

/** Returns a selector that matches only `element`, by its id or a naming attribute, or null if there is none. */
function findUniqueSelector(element, roots = listRoots()) {
  const attributeSelectors = ['data-testid', 'name', 'aria-label']
    .filter((name) => element.hasAttribute(name))
    .map((name) => `${element.localName}[${name}=${quoteCss(element.getAttribute(name)).replace(/\n/g, '\\a ')}]`);
  const id = element.getAttribute('id');
  const isUnique = (selector) => roots.flatMap((root) => [...root.querySelectorAll(selector)]).length === 1;
  return [...(id ? [`#${CSS.escape(id)}`] : []), ...attributeSelectors].find(isUnique) ?? null;
}

/** Yields selectors that may tell `element` from the other matches of `baseSelector`, the most stable first. */
function* generateSelectors(element, baseSelector) {
  const row = element.closest(ROW_SELECTOR);
  const getText = createTextReader();
  const cellTexts = [...(row?.children ?? [])].slice(0, 8).map((cell) => omitIfLong(normalizeName(getText(cell))));
  const rowSelector = row?.matches('tr, li') ? row.localName : `[role=${row?.getAttribute('role')}]`;
  // A row's id attribute is often its position, so its text comes first.
  for (const text of cellTexts.filter(Boolean)) yield `${rowSelector}:has-text(${quoteCss(text)}) >> ${baseSelector}`;
  yield findUniqueSelector(element);
  const name = omitIfLong(computeAccessibleName(element));
  if (name && getAriaRole(element)) yield formatRoleSelector(getAriaRole(element), name);
  for (const attribute of ['href', 'placeholder']) {
    const value = omitIfLong(normalizeText(element.getAttribute(attribute)));
    if (value) yield `${CSS.escape(element.localName)}[${attribute}=${quoteCss(value)}]`;
  }
  const section = getParent(element)?.closest('[id]');
  if (section) yield `#${CSS.escape(section.getAttribute('id'))} >> ${baseSelector}`;
  yield `${baseSelector} >> visible=true`;
  yield `${baseSelector} >> nth=${queryElements(baseSelector).indexOf(element)}`;
}

function describeCandidate(element, baseSelector) {
  const context = element.closest(ROW_SELECTOR) ?? element;
  let selector = null;
  for (selector of generateSelectors(element, baseSelector)) if (selector && selectsOnly(selector, element)) break;
  const text = omitIfLong(normalizeText(context.innerText) || computeAccessibleName(element));
  return { frames: [], selector, text, is_visible: isRendered(element) };
}

/** Describes the control at a point as a candidate. If that is an iframe, it is returned as `child_iframe` too. */
function describeCandidateAt(x, y) {
  const hit = findElementAt(x, y);
  const element = hit?.closest('a[href], button, [role=button], [role=link]') ?? hit;
  if (!element) return {};
  const [role, name] = [getAriaRole(element), omitIfLong(computeAccessibleName(element))];
  const roleSelector = role && name && !isAriaHidden(element) && formatRoleSelector(role, name);
  return {
    candidate: describeCandidate(element, roleSelector || CSS.escape(element.localName)),
    child_iframe: isFrame(element) ? describeIframe(element) : null,
  };
}

/** Returns the selector of `locator`. A role and a name are matched exactly, as OpenAdapt matches them. */
const toSelector = ({ selector, role, name }) => selector ?? formatRoleSelector(role, name);

/** Evaluates `locator`, and calls `describe` on its element if there is exactly one. */
function lookUpElement(locator, describe) {
  const selector = toSelector(locator);
  try {
    const elements = queryElements(selector);
    if (elements.length <= 1) return elements.length ? describe(elements[0]) : 'Missing';
    return {
      Ambiguous: {
        regions: elements.map((element) => toRegion(element.getBoundingClientRect())),
        candidates: elements.slice(0, MAX_CANDIDATE_COUNT).map((element) => describeCandidate(element, selector)),
      },
    };
  } catch (error) {
    return { Invalid: error.message.replace(/^Failed to execute '\w+' on '\w+': /, '').toWellFormed() };
  }
}

const locateTarget = (locator) => lookUpElement(locator, (element) => ({ Unique: describeTarget(element) }));
const locateIframe = (selector) =>
  lookUpElement({ selector }, (element) => (isFrame(element) ? { Iframe: describeIframe(element) } : 'Missing'));
