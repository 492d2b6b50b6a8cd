// Traversal of the DOM across open shadow roots, and hit testing.

const FIELD_SELECTOR = 'input, textarea, select';
const ROW_SELECTOR = 'tr, li, [role=row], [role=listitem]';
const CONTROL_SELECTOR = `${FIELD_SELECTOR}, a[href], button, label, summary, canvas, [onclick], [tabindex], [contenteditable], [role=button],
  [role=link], [role=menuitem], [role=tab], [role=option], [role=checkbox], [role=radio], [role=switch], [role=textbox]`;
const NON_CONTENT_SELECTOR = 'script, style, noscript, template';
const BUTTON_TYPES = /^(submit|button|reset|image)$/;

const normalizeText = (text) => (text || '').replace(/\s+/g, ' ').trim().toWellFormed();
const isVisible = (element) => element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
const isFrame = (element) => /^i?frame$/.test(element?.localName);
const isEditable = (element) => element.isContentEditable || element.getAttribute('role') === 'textbox';
const getParent = (node) => node.parentElement ?? (node.parentNode instanceof ShadowRoot ? node.parentNode.host : null);
const getLayoutParent = (node) => node.assignedSlot ?? getParent(node);
/** A form's `children` property is shadowed by a field of that name. */
const listChildren = (element) => [...element.childNodes].filter((node) => node instanceof Element);
const listLabels = (element) => (element.labels instanceof NodeList ? [...element.labels] : []);
const toRegion = (box) => ({
  x: Math.round(box.x),
  y: Math.round(box.y),
  width: Math.round(box.width),
  height: Math.round(box.height),
});

/** Returns a function that calls `compute` once for each distinct argument. */
function memoize(compute) {
  const results = new Map();
  return (key) => (results.has(key) ? results : results.set(key, compute(key))).get(key);
}

/** Returns `element` and its ancestors in the tree that is rendered, innermost first. */
function listAncestors(element) {
  const ancestors = [];
  for (; element; element = getLayoutParent(element)) ancestors.push(element);
  return ancestors;
}

const findAncestor = (element, selector) => listAncestors(element).find((ancestor) => ancestor.matches(selector));
const containsNode = (ancestor, element) => listAncestors(element).includes(ancestor);

/** Returns `root` and every open shadow root of it or below it. */
function listRoots(root = document) {
  const hosts = [root, ...root.querySelectorAll('*')].filter((element) => element.shadowRoot);
  return [root, ...hosts.flatMap((host) => listRoots(host.shadowRoot))];
}

/** Returns the elements below `root`, also in shadow roots, that match the browser's own CSS `selector`. */
const listDescendants = (root, selector = '*') =>
  listRoots(root).flatMap((tree) => [...tree.querySelectorAll(selector)]);

function findElementAt(x, y, root = document) {
  const element = root.elementFromPoint(x, y);
  const shadowElement = element?.shadowRoot && element.shadowRoot !== root && findElementAt(x, y, element.shadowRoot);
  return shadowElement || element;
}

function getFocusedElement(root = document) {
  const element = root.activeElement;
  return (element?.shadowRoot && getFocusedElement(element.shadowRoot)) || element;
}

/** Returns the centre of the part of `box` within the viewport and all `clipBoxes`, or null if it is under 2 pixels. */
function getVisibleCentre(box, clipBoxes = []) {
  let [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
  let [right, bottom] = [Math.min(box.right, innerWidth), Math.min(box.bottom, innerHeight)];
  for (const clipBox of clipBoxes) {
    [left, top] = [Math.max(left, clipBox.left), Math.max(top, clipBox.top)];
    [right, bottom] = [Math.min(right, clipBox.right), Math.min(bottom, clipBox.bottom)];
  }
  return right - left >= 2 && bottom - top >= 2 ? [(left + right) / 2, (top + bottom) / 2] : null;
}

/** Returns the boxes of `element` and of its ancestors that cut off overflowing content, up to the first fixed one. */
function listClipBoxes(element) {
  const boxes = [];
  for (const ancestor of listAncestors(element).filter((other) => !other.matches('html, body'))) {
    const style = getComputedStyle(ancestor);
    if (style.overflow !== 'visible' && !/^(inline|contents)$/.test(style.display))
      boxes.push(ancestor.getBoundingClientRect());
    if (style.position === 'fixed') break;
  }
  return boxes;
}

/** True if `element` takes up space and is not `visibility: hidden`. This is Playwright's `:visible`. */
function isRendered(element) {
  const hasArea = ({ width, height }) => width > 0 && height > 0;
  if (getComputedStyle(element).display !== 'contents')
    return element.checkVisibility({ visibilityProperty: true }) && hasArea(element.getBoundingClientRect());
  const range = new Range();
  range.selectNodeContents(element);
  return hasArea(range.getBoundingClientRect());
}

/** The iframes that were reported to the caller, which refers to them by index. */
const iframeElements = [];

/** True unless `element` is rotated, skewed, mirrored or in perspective. */
function isAxisAligned(element) {
  return listAncestors(element).every((ancestor) => {
    const { transform, rotate, scale, perspective } = getComputedStyle(ancestor);
    const { is2D, a, b, c, d } = new DOMMatrix(transform);
    const isUpright = is2D && a > 0 && d > 0 && Math.abs(b) + Math.abs(c) < 1e-6;
    return isUpright && /^(none|0deg)$/.test(rotate) && !scale.includes('-') && perspective === 'none';
  });
}

/** Returns the index of `element` in `iframeElements`, and how its content maps to this document's viewport. */
function describeIframe(element) {
  const [box, style] = [element.getBoundingClientRect(), getComputedStyle(element)];
  // The offset size is rounded, so a difference under one pixel is not a scale.
  const getScale = (size, offsetSize) => (Math.abs(size - offsetSize) < 1 ? 1 : size / offsetSize);
  const scale = [getScale(box.width, element.offsetWidth), getScale(box.height, element.offsetHeight)];
  if (!iframeElements.includes(element)) iframeElements.push(element);
  return {
    element_index: iframeElements.indexOf(element),
    region: toRegion(box),
    origin: [
      box.x + (element.clientLeft + parseFloat(style.paddingLeft)) * scale[0],
      box.y + (element.clientTop + parseFloat(style.paddingTop)) * scale[1],
    ],
    scale,
    is_axis_aligned: isAxisAligned(element),
  };
}
