// Playwright's selector syntax: parts of the form `engine=body`, joined by `>>`. Each part searches the previous one's
// results.

const ROLE_ATTRIBUTE = new RegExp(
  `\\s*\\[\\s*([\\w-]+)\\s*(?:([*^$|~]?=)\\s*(${QUOTED_STRING.source}|/(?:[^/\\\\]|\\\\.)+/[a-z]*|[^\\s\\]"']+)\\s*([is]?)\\s*)?\\]`,
  'gisy',
);
const STRING_OPERATORS = {
  '=': (text, expected) => text === expected,
  '*=': (text, expected) => text.includes(expected),
  '^=': (text, expected) => text.startsWith(expected),
  '$=': (text, expected) => text.endsWith(expected),
  '|=': (text, expected) => `${text}-`.startsWith(`${expected}-`),
  '~=': (text, expected) => text.split(' ').includes(expected),
};

/** Returns the regular expression that `source` writes as `/pattern/flags`, or null. */
function parsePattern(source) {
  const match = /^\/(.*)\/([a-z]*)$/s.exec(source);
  return match && new RegExp(match[1], match[2]);
}

/** Splits `selector` at each `>>` outside quotes. In unquoted text after `text=`, a quote is an ordinary character. */
function splitSelector(selector) {
  const part = new RegExp(
    `\\s*(text\\s*=[^"'](?:\\\\.|(?!>>).)*|(?:${QUOTED_STRING.source}|\\\\.|(?!>>).)+)(?:>>|$)`,
    'gsy',
  );
  const matches = [...selector.matchAll(part)];
  if (matches.map(([source]) => source).join('') !== selector || /(^|>>)\s*$/.test(selector))
    throw new SyntaxError('one of its parts is empty');
  return matches.map(([, source]) => source.trim());
}

/** Returns the test for the body of an `internal:` engine: a pattern, `"exact"s`, or `"substring"i`. */
function parseInternalTextTest(body) {
  const pattern = parsePattern(body);
  if (pattern) return buildPatternTest(pattern);
  return (body.endsWith('i') ? buildSubstringTest : buildEqualityTest)(JSON.parse(body.replace(/[is]$/, '')));
}

function compileTextEngine(body) {
  const pattern = parsePattern(body);
  if (pattern) return buildInnermostMatcher(buildPatternTest(pattern));
  return isQuoted(body) ? buildOwnTextMatcher(unquoteCss(body)) : buildInnermostMatcher(buildSubstringTest(body));
}

/** In an `internal:` engine, `="text"i` matches a substring. */
function buildAttributeTest([, name, operator, source, flag], isInternal) {
  if (!operator) throw new SyntaxError(`[${name}] needs a value`);
  const pattern = parsePattern(source);
  if (pattern) return buildPatternTest(pattern);
  const ignoresCase = flag.toLowerCase() === 'i';
  const foldCase = (text) => (ignoresCase ? text.toLowerCase() : text);
  const expected = foldCase(normalizeName(isQuoted(source) ? source.slice(1, -1).replace(/\\(.)/gs, '$1') : source));
  const compare = STRING_OPERATORS[isInternal && ignoresCase ? '*=' : operator];
  return (text) => compare(foldCase(normalizeName(text)), expected);
}

function parseAttributes(source) {
  const attributes = [...source.matchAll(ROLE_ATTRIBUTE)];
  if (attributes.map(([text]) => text).join('') !== source) throw new SyntaxError(`cannot parse ${source}`);
  return attributes;
}

function compileRoleEngine(body, isInternal) {
  const [, role, attributeSource] = /^\s*([\w-]*)(.*)$/s.exec(body);
  const predicates = [];
  let [isMatchingName, includesHidden] = [null, false];
  for (const attribute of parseAttributes(attributeSource)) {
    const [name, value] = [attribute[1], (attribute[3] ?? 'true').replace(/^["']|["']$/g, '')];
    if (name === 'name') isMatchingName = buildAttributeTest(attribute, isInternal);
    else if (name === 'include-hidden') includesHidden = value === 'true';
    else if (Object.hasOwn(ARIA_STATES, name))
      predicates.push((element) => String(ARIA_STATES[name](element)) === value);
    else throw new SyntaxError(`role= has no attribute ${name}`);
  }
  if (!role) throw new SyntaxError('role= names no role');
  return (scope) =>
    queryRole(scope, role.toLowerCase(), isMatchingName, includesHidden).filter((element) =>
      predicates.every((predicate) => predicate(element)),
    );
}

function queryXpath(scope, path) {
  const relativePath = scope !== document && path.startsWith('/') ? `.${path}` : path;
  const result = document.evaluate(relativePath, scope, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
  return Array.from({ length: result.snapshotLength }, (_, index) => result.snapshotItem(index)).filter(
    (node) => node instanceof Element,
  );
}

function listLabelTexts(element, getText) {
  const references = listLabellingElements(element);
  if (references.length) return references.map(getText);
  return element.ariaLabel?.trim() ? [element.ariaLabel] : listLabels(element).map(getText);
}

/** Returns a function from one scope to the elements that the engine `name` selects with `body`. */
function compileEngine(name, body) {
  const searchBelow = (isMatch) => (scope) => listDescendants(scope).filter(isMatch);
  const testScope = (isMatch) => (scope) => (scope !== document && isMatch(scope) ? [scope] : []);
  const searchFrom = (isMatch) => (scope) => [...testScope(isMatch)(scope), ...searchBelow(isMatch)(scope)];
  const getText = createTextReader();
  switch (name) {
    case 'css':
      return compileCss(body.trim());
    case 'xpath':
      return (scope) => queryXpath(scope, body);
    case 'text':
      return searchFrom(compileTextEngine(body));
    case 'role':
    case 'internal:role':
      return compileRoleEngine(body, name !== 'role');
    case 'id':
    case 'data-testid':
    case 'data-test-id':
    case 'data-test':
      return searchBelow((element) => element.getAttribute(name) === body);
    case 'visible':
      return testScope((element) => isRendered(element) === (body === 'true'));
    case 'internal:text':
      return searchFrom(buildInnermostMatcher(parseInternalTextTest(body)));
    case 'internal:label': {
      const test = parseInternalTextTest(body);
      return searchBelow((element) => listLabelTexts(element, getText).some(test));
    }
    case 'internal:attr':
    case 'internal:testid': {
      const [attribute] = parseAttributes(body);
      const test = buildAttributeTest(attribute, true);
      return searchBelow((element) => element.hasAttribute(attribute[1]) && test(element.getAttribute(attribute[1])));
    }
    case 'internal:has-text':
    case 'internal:has-not-text': {
      const test = parseInternalTextTest(body);
      return testScope((element) => test(getText(element)) !== name.includes('not'));
    }
    case 'internal:has':
    case 'internal:has-not':
      return testScope((element) => queryElements(JSON.parse(body), element).length > 0 !== name.includes('not'));
    default: {
      if (!name.endsWith(':light')) throw new SyntaxError(`there is no selector engine ${name}`);
      const query = compileEngine(name.slice(0, -':light'.length), body);
      return (scope) => query(scope).filter((element) => scope.contains(element));
    }
  }
}

/** Returns the engine and the body of `part`, and whether a leading `*` makes its elements the selector's result. */
function parseSelectorPart(part) {
  const [, star, name, body] = /^(\*?)([\w:+-]+)\s*=(.*)$/s.exec(part) ?? [];
  if (name) return { name, body, isCaptured: Boolean(star) };
  return { name: isQuoted(part) ? 'text' : /^(\(*\/\/|\.\.)/.test(part) ? 'xpath' : 'css', body: part };
}

function applySelectorParts(parts, root) {
  let elements = [root];
  for (const [index, { name, body, isCaptured }] of parts.entries()) {
    if (name === 'nth')
      elements = body >= -1 ? [elements.at(Number(body))].filter((node) => node instanceof Element) : [];
    else elements = [...new Set(elements.flatMap(compileEngine(name, body)))];
    if (isCaptured) return elements.filter((element) => applySelectorParts(parts.slice(index + 1), element).length > 0);
  }
  return elements;
}

/** Returns the elements that `selector` selects below `root`. Throws if it is invalid. */
function queryElements(selector, root = document) {
  return applySelectorParts(splitSelector(selector).map(parseSelectorPart), root);
}
