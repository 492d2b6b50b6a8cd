// The row that contains an element: the text and the ids that identify its record.

const ACTIONABLE_SELECTOR = `button, a[href], select, input:is([type=button], [type=submit], [type=reset], [type=checkbox],
  [type=radio]), [role=button], [role=link], [role=menuitem], [role=tab], [role=option], [role=checkbox], [role=radio],
  [role=switch]`;
/** On a page with more rows, OpenAdapt does not count those with equal text. */
const MAX_COUNTED_ROWS = 5000;

/** Returns the text under `root`. A non-null result of `getReplacement(element)` replaces that element's text. */
function collectText(root, getReplacement) {
  const getNodeText = (node) =>
    node instanceof Element
      ? (getReplacement(node) ?? collectText(node, getReplacement))
      : node instanceof Text
        ? node.data
        : '';
  return [...root.childNodes].map(getNodeText).join('');
}

const findCell = (element) => element.closest('td, th, [role=cell], [role=gridcell]') ?? element;

/** Returns the text of the row of `element`, without the cell of `element`. It is empty outside any row. */
function getRowText(element) {
  const [row, cell] = [element.closest(ROW_SELECTOR), findCell(element)];
  if (!row) return '';
  const declaredIdentity = normalizeText(
    row.getAttribute('data-openadapt-identity') || row.getAttribute('aria-label'),
  );
  return declaredIdentity || normalizeText(collectText(row, (other) => (other === cell ? '' : null)));
}

/** For a field outside any row, returns the text of its labelled group, including the other fields' values. */
function getGroupText(element) {
  const field = element.closest(FIELD_SELECTOR);
  if (!field || BUTTON_TYPES.test(field.type) || /^(hidden|password)$/.test(field.type)) return '';
  const isNonContent = (other) => other.matches('script, style, template');
  const formatValue = (other) =>
    other === field || /^(hidden|password)$/.test(other.type) ? ' ' : ` ${getFieldValue(other)} `;
  let group = field.parentElement;
  for (let depth = 0; depth < 4 && group; depth++, group = group.parentElement) {
    if (group.matches('html, body, form, fieldset') || group.querySelectorAll(FIELD_SELECTOR).length > 8) break;
    if (
      !normalizeText(
        collectText(group, (other) => (other.matches(FIELD_SELECTOR) || isNonContent(other) ? '' : null)),
      )
    )
      continue;
    const text = normalizeText(
      collectText(group, (other) =>
        other.matches(FIELD_SELECTOR) ? formatValue(other) : isNonContent(other) ? '' : null,
      ),
    );
    return text.length <= 512 ? text : '';
  }
  return '';
}

/** True if `value`, such as `row-3`, encodes the position of `row`, and so does not identify its record. */
function isPositionalId(value, row) {
  const positionPattern = 'row|item|idx|index|cell|col|column|line|pos|position|listviewitem|node|child';
  const normalized = value.replace(/[^a-z0-9]+/gi, ' ').trim();
  const [numbers, rowIndex] = [value.match(/\d+/g), [...(row.parentElement?.children ?? [])].indexOf(row)];
  return (
    new RegExp(`\\b((${positionPattern})\\d+|(${positionPattern}|r|c) \\d+|r\\d+c\\d+)\\b`, 'i').test(normalized) ||
    /^\d{1,3}( \d{1,3})+$/.test(normalized) ||
    (numbers?.length === 1 && [rowIndex, rowIndex + 1].includes(Number(numbers[0])))
  );
}

function listLinkKeys(row, element) {
  const [enclosingLink, rowLinks] = [element.closest('a[href]'), row.querySelectorAll('a[href]')];
  const link = row.contains(enclosingLink) ? enclosingLink : rowLinks.length === 1 && rowLinks[0];
  if (!/^https?:$/.test(link?.protocol)) return [];
  const ids = [...new URLSearchParams(link.search)].filter(([name]) =>
    /(^|[_-])(id|key|uid|uuid|guid|mrn|pid)$/i.test(name),
  );
  const queryString = ids.length
    ? `?${ids
        .map((pair) => pair.join('='))
        .sort()
        .join('&')}`
    : '';
  const value = link.pathname + queryString + link.hash;
  return value !== location.pathname && value.length <= 512 ? [['href', value]] : [];
}

/** Returns the record ids in the markup of `row`, in the format that is hashed for a bundle's record_key. */
function buildRecordKey(row, element) {
  const isIdAttribute = (name) =>
    name === 'data-openadapt-record' ||
    (/^data-([\w-]*-)?(id|key|uid|uuid|guid|mrn|pid|record|recordid)$/.test(name) &&
      !/index|idx|pos|order|rank|seq/.test(name));
  const ancestors = [];
  for (let ancestor = element; row.contains(ancestor) && ancestors.length < 12; ancestor = ancestor.parentElement)
    ancestors.push(ancestor);
  const ids = ancestors
    .flatMap((ancestor) => [...ancestor.attributes])
    .filter(({ name }) => isIdAttribute(name))
    .map(({ name, value }) => [name, value.trim()]);
  const pairs = [...ids.filter(([, value]) => value && value.length <= 256), ...listLinkKeys(row, element)];
  return [...new Set(pairs.filter(([, value]) => !isPositionalId(value, row)).map((pair) => pair.join('=')))]
    .sort()
    .join('\n');
}

/** Returns the element in `otherRow` at the same child path as `element` in `row`. */
function findCounterpart(element, row, otherRow) {
  if (element === row || !row.contains(element)) return otherRow;
  return findCounterpart(element.parentElement, row, otherRow)?.children[
    [...element.parentElement.children].indexOf(element)
  ];
}

/** Lists the row of `element`, and then the other visible rows that have the same text. */
function listEqualRows(element, text) {
  const [row, allRows] = [element.closest(ROW_SELECTOR), [...document.querySelectorAll(ROW_SELECTOR)]];
  if (allRows.length > MAX_COUNTED_ROWS) return null;
  const isEqualRow = (cell, other) => cell?.closest(ROW_SELECTOR) === other && other !== row && getRowText(cell) === text;
  const cells = allRows.flatMap((other) => {
    const cell = findCounterpart(findCell(element), row, other);
    return isEqualRow(cell, other) && isVisible(other) ? [cell] : [];
  });
  const origin = row.getBoundingClientRect();
  return [element, ...cells].map((member) => {
    const memberRow = member.closest(ROW_SELECTOR);
    const { x, y } = memberRow.getBoundingClientRect();
    return {
      record_key: buildRecordKey(memberRow, member),
      offset: window === top ? [x - origin.x, y - origin.y].map(Math.round) : null,
    };
  });
}

function describeRow(element) {
  const text = getRowText(element);
  if (!text) return { text: getGroupText(element), membership: 'outside', equal_rows: [] };
  const control = element.closest(ACTIONABLE_SELECTOR);
  return {
    text,
    membership: control && getRowText(control) ? 'control' : 'content',
    equal_rows: listEqualRows(element, text),
  };
}
