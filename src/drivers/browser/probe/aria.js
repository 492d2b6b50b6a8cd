// Roles, states and accessible names. They follow the W3C's HTML-AAM and AccName as Playwright does, and so differ from
// Chromium's accessibility tree, which applies `text-transform` and omits what is behind a modal dialog.

const toWordSet = (words) => new Set(words.split(/\s+/));

const TAGS_BY_ROLE = {
  article: 'article', blockquote: 'blockquote', button: 'button', caption: 'caption', code: 'code',
  complementary: 'aside', definition: 'dd', deletion: 'del', dialog: 'dialog', document: 'html', emphasis: 'em',
  figure: 'figure', group: 'details fieldset optgroup', heading: 'h1 h2 h3 h4 h5 h6', img: 'svg', insertion: 'ins',
  list: 'menu ol ul', listbox: 'datalist', listitem: 'li', main: 'main', mark: 'mark', math: 'math', meter: 'meter',
  navigation: 'nav', option: 'option', paragraph: 'p', progressbar: 'progress', row: 'tr', rowgroup: 'tbody tfoot thead',
  search: 'search', separator: 'hr', status: 'output', strong: 'strong', subscript: 'sub', superscript: 'sup',
  table: 'table', term: 'dfn dt', textbox: 'textarea', time: 'time',
}; // prettier-ignore
const ROLE_BY_TAG = new Map(
  Object.entries(TAGS_BY_ROLE).flatMap(([role, tags]) => tags.split(' ').map((tag) => [tag, role])),
);
const ROLE_BY_INPUT_TYPE = {
  checkbox: 'checkbox', file: 'button', hidden: '', number: 'spinbutton', radio: 'radio', range: 'slider',
  search: 'searchbox',
}; // prettier-ignore
const ROLES_NAMED_BY_CONTENT = toWordSet(`button cell checkbox columnheader gridcell heading link menuitem
  menuitemcheckbox menuitemradio option radio row rowheader switch tab tooltip treeitem`);
const UNNAMED_ROLES = toWordSet(`caption code definition deletion emphasis insertion mark paragraph strong subscript
  superscript term time`);
/** Besides the two sets above, these roles contribute their content to the name of an ancestor. */
const TRANSPARENT_ROLES = toWordSet('contentinfo list listitem none region rowgroup table');
const ROLES_WITH_DISABLED_STATE = toWordSet(`application button checkbox columnheader combobox grid gridcell group link
  listbox menu menubar menuitem menuitemcheckbox menuitemradio option radio radiogroup row rowheader scrollbar searchbox
  separator slider spinbutton switch tab tablist textbox toolbar tree treegrid treeitem`);
const CAPTION_TAGS = { fieldset: 'legend', figure: 'figcaption', table: 'caption', svg: 'title' };

/** Removes zero-width spaces and soft hyphens, which selectors ignore, and collapses white space. */
const normalizeName = (text) => normalizeText(text?.replace(/[\u200b\u00ad]/g, ''));

function getHeaderCellRole(cell) {
  const isFilledDataCell = (other) =>
    other?.localName === 'td' && (other.textContent.trim() || other.firstElementChild);
  const isInRow = [cell.previousElementSibling, cell.nextElementSibling].some(isFilledDataCell);
  return (cell.scope ? cell.scope.startsWith('row') : isInRow) ? 'rowheader' : 'columnheader';
}

function getImplicitRole(element) {
  const hasLabel = () => element.matches('[aria-label], [aria-labelledby]');
  switch (element.localName) {
    case 'a':
    case 'area':
      return element.hasAttribute('href') ? 'link' : '';
    case 'input':
      if (element.list && /^(text|search|email|tel|url)$/.test(element.type)) return 'combobox';
      return BUTTON_TYPES.test(element.type) ? 'button' : (ROLE_BY_INPUT_TYPE[element.type] ?? 'textbox');
    case 'select':
      return element.multiple || element.size > 1 ? 'listbox' : 'combobox';
    case 'img':
      return element.matches('[alt=""]:not([title], [tabindex])') && !hasLabel() ? 'none' : 'img';
    case 'form':
      return hasLabel() ? 'form' : '';
    case 'section':
      return hasLabel() ? 'region' : '';
    case 'header':
    case 'footer':
      if (findAncestor(element, 'article, aside, main, nav, section')) return '';
      return element.localName === 'header' ? 'banner' : 'contentinfo';
    case 'td':
      return element.closest('table')?.matches('[role=grid], [role=treegrid]') ? 'gridcell' : 'cell';
    case 'th':
      return getHeaderCellRole(element);
    default:
      return ROLE_BY_TAG.get(element.localName) ?? '';
  }
}

/** Returns the role of `element`, or an empty string. `presentation` is returned as its synonym `none`. */
function getAriaRole(element) {
  const isPresentational = (other) => other?.matches('[role=none], [role=presentation]');
  if (isPresentational(element)) {
    const keepsRole = `:is(button, a[href], ${FIELD_SELECTOR}, [tabindex]):not(:disabled), [aria-label], [aria-labelledby]`;
    return element.matches(keepsRole) ? getImplicitRole(element) : 'none';
  }
  const explicitRole = element.getAttribute('role')?.trim().toLowerCase().split(/\s+/)[0];
  const owner = element.matches('li, tbody, thead, tfoot, tr, td, th') ? element.closest('ol, ul, table') : null;
  return explicitRole || (isPresentational(owner) ? 'none' : getImplicitRole(element));
}

function isAriaHidden(element) {
  if (element.matches(NON_CONTENT_SELECTOR) || findAncestor(element, '[aria-hidden=true i]')) return true;
  // These elements have no box, so that of an ancestor decides.
  const hasBox = (other) => !other.matches('select *') && getComputedStyle(other).display !== 'contents';
  const isDisplayed = getComputedStyle(element).display !== 'none';
  return !isDisplayed || !listAncestors(element).find(hasBox)?.checkVisibility({ visibilityProperty: true });
}

function isDisabled(element) {
  const owner = findAncestor(element, '[aria-disabled=true i], [aria-disabled=false i]');
  const hasDisabledState =
    owner?.matches('[aria-disabled=true i]') && ROLES_WITH_DISABLED_STATE.has(getAriaRole(element));
  return Boolean(hasDisabledState) || element.matches(':disabled:not(fieldset)');
}

/** The states that `role=…[state]` can test. Each function returns the state's value for an element. */
const ARIA_STATES = {
  checked(element) {
    if (!element.matches('input[type=checkbox], input[type=radio]')) return element.ariaChecked ?? false;
    return element.indeterminate ? 'mixed' : element.checked;
  },
  disabled: isDisabled,
  expanded: (element) => (element.localName === 'details' ? element.open : element.ariaExpanded),
  level: (element) => /^h([1-6])$/.exec(element.localName)?.[1] ?? element.ariaLevel,
  pressed: (element) => element.ariaPressed ?? false,
  selected: (element) => (element.localName === 'option' ? element.selected : (element.ariaSelected ?? false)),
};

function listLabellingElements(element) {
  const ids = element.getAttribute('aria-labelledby')?.split(/\s+/) ?? [];
  return ids.map((id) => element.getRootNode().getElementById(id)).filter(Boolean);
}

/** Returns the text of the pseudo-element `name`. Alternative text, after a slash, replaces the displayed text. */
function getGeneratedText(element, name) {
  const { content, display, visibility } = getComputedStyle(element, name);
  const strings = /^(?:.*\s\/\s)?((?:"(?:[^"\\]|\\.)*"\s*)+)$/s.exec(content)?.[1].match(/"(?:[^"\\]|\\.)*"/gs);
  if (!strings || display === 'none' || visibility === 'hidden') return '';
  const text = strings.map(unquoteCss).join('');
  return display === 'inline' ? text : ` ${text} `;
}

/** Returns what a field contributes to the name of another element, or null if `element` is not a field. */
function getEmbeddedValue(element, role) {
  if (element.localName === 'select') return [...element.selectedOptions].map((option) => option.label).join(' ');
  if (/^(textbox|searchbox|combobox)$/.test(role) && element.matches(FIELD_SELECTOR)) return element.value;
  if (/^(textbox|searchbox)$/.test(role)) return element.textContent;
  if (/^(combobox|listbox|menu)$/.test(role))
    return [...element.querySelectorAll('[role=option][aria-selected=true]')]
      .map((option) => option.textContent)
      .join(' ');
  if (!/^(slider|spinbutton|progressbar|meter|scrollbar)$/.test(role)) return null;
  return element.ariaValueText ?? element.ariaValueNow ?? element.getAttribute('value') ?? '';
}

/** Returns the accessible name of `target`. With `includesHidden`, hidden content counts too. */
function computeAccessibleName(target, includesHidden = false) {
  const visited = new Set();

  // A label counts even if it is hidden, and then so does all its content.
  const joinLabels = (labels, state) =>
    labels
      .map((label) =>
        getText(label, { ...state, isInLabel: true, includesHidden: state.includesHidden || isAriaHidden(label) }),
      )
      .join(' ');

  /** Returns the name that HTML gives `element`, or null if its content decides. */
  function getNativeText(element, state) {
    const findAttribute = (...names) => names.map((name) => element.getAttribute(name)?.trim()).find(Boolean);
    const isInput = element.localName === 'input';
    if (isInput && /^(button|submit|reset)$/.test(element.type))
      return element.value.trim() || { submit: 'Submit', reset: 'Reset' }[element.type] || element.title;
    if (listLabels(element).length) return joinLabels(listLabels(element), state);
    if (isInput && element.type === 'file') return 'Choose File';
    if (isInput && element.type === 'image') return findAttribute('alt', 'title') ?? 'Submit';
    if (element.matches(FIELD_SELECTOR)) return findAttribute('title', 'placeholder') ?? '';
    if (element.matches('img, area')) return findAttribute('alt', 'title') ?? '';
    if (element.matches('option, optgroup')) return findAttribute('label') ?? null;
    const caption = listChildren(element).find((child) => child.localName === CAPTION_TAGS[element.localName]);
    return caption ? joinLabels([caption], state) : null;
  }

  function getContentText(element, state) {
    const assignedNodes = element.localName === 'slot' ? element.assignedNodes() : [];
    const parts = (assignedNodes.length ? assignedNodes : [...(element.shadowRoot ?? element).childNodes]).map(
      (node) => {
        if (!(node instanceof Element)) return node instanceof Text ? node.data : '';
        const isInline = getComputedStyle(node).display === 'inline' && node.localName !== 'br';
        return isInline ? getText(node, state) : ` ${getText(node, state)} `;
      },
    );
    return getGeneratedText(element, '::before') + parts.join('') + getGeneratedText(element, '::after');
  }

  function getText(element, state) {
    const isExcluded = state.includesHidden ? element.matches(NON_CONTENT_SELECTOR) : isAriaHidden(element);
    if (isExcluded || visited.has(element)) return '';
    const referencedText = state.isInReference
      ? ''
      : joinLabels(listLabellingElements(element), { ...state, isInReference: true });
    if (referencedText.trim()) return referencedText;
    visited.add(element);
    const [role, isTarget] = [getAriaRole(element), element === target];
    const explicitText = (isTarget ? null : getEmbeddedValue(element, role)) ?? (element.ariaLabel?.trim() || null);
    const text = explicitText ?? (role === 'none' ? null : getNativeText(element, state));
    if (text !== null) return text;
    const passesContent = !isTarget && (!role || UNNAMED_ROLES.has(role) || TRANSPARENT_ROLES.has(role));
    const usesContent =
      state.isInLabel || passesContent || ROLES_NAMED_BY_CONTENT.has(role) || element.localName === 'summary';
    const content = usesContent ? getContentText(element, state) : '';
    return (isTarget ? content.trim() : content) || (element.getAttribute('title') ?? '');
  }

  return UNNAMED_ROLES.has(getAriaRole(target)) ? '' : normalizeName(getText(target, { includesHidden }));
}

/** Returns the elements below `root` that have `role`, and a name for which `isMatchingName`, if given, is true. */
function queryRole(root, role, isMatchingName, includesHidden = false) {
  return listDescendants(root).filter(
    (element) =>
      getAriaRole(element) === (role === 'presentation' ? 'none' : role) &&
      (includesHidden || !isAriaHidden(element)) &&
      (!isMatchingName || isMatchingName(computeAccessibleName(element, includesHidden))),
  );
}
