// CSS selectors with Playwright's extensions: combinators cross shadow boundaries, and there are pseudo-classes for
// text, visibility and layout. The browser matches the rest of each compound selector.

const QUOTED_STRING = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/s;
/** A string, an escape, a pseudo-class's name, or any other single character. */
const CSS_TOKEN = new RegExp(`${QUOTED_STRING.source}|\\\\[0-9a-f]{1,6}\\s?|\\\\.|::?[\\w-]+|.`, 'gis');
const DEFAULT_NEAR_DISTANCE = 50;

const isQuoted = (text) => /^(["']).*\1$/s.test(text);

function unquoteCss(text) {
  if (!isQuoted(text ?? '')) throw new SyntaxError(`expected a quoted string, found ${text ?? 'nothing'}`);
  const decodeEscape = (_, hex, character) => character ?? String.fromCodePoint(parseInt(hex, 16));
  return text.slice(1, -1).replace(/\\(?:([0-9a-f]{1,6})\s?|(.))/gis, decodeEscape);
}

/** Splits `source` into tokens. A bracketed group is one token, with the pseudo-class that precedes it. */
function tokenizeCss(source) {
  const tokens = [];
  let depth = 0;
  for (const token of source.match(CSS_TOKEN) ?? []) {
    if (depth > 0 || (token === '(' && tokens.length)) tokens[tokens.length - 1] += token;
    else tokens.push(token);
    depth += /^[([]$/.test(token) - /^[)\]]$/.test(token);
  }
  if (depth !== 0) throw new SyntaxError('its brackets are unbalanced');
  return tokens;
}

function splitArguments(source) {
  const parts = [''];
  for (const token of tokenizeCss(source)) token === ',' ? parts.push('') : (parts[parts.length - 1] += token);
  return parts.map((part) => part.trim());
}

/** Returns a function from a node to its text, which is cached. An `<input>` button's text is its value. */
function createTextReader() {
  const getText = memoize((node) => {
    if (node instanceof Text) return node.data;
    if (node instanceof Comment || node.matches?.(`${NON_CONTENT_SELECTOR}, head, head *`)) return '';
    if (node.matches?.('input[type=submit], input[type=button], input[type=reset]')) return node.value;
    return [...node.childNodes, node.shadowRoot].filter(Boolean).map(getText).join('');
  });
  return getText;
}

const buildSubstringTest = (expected) => (text) =>
  normalizeName(text).toLowerCase().includes(normalizeName(expected).toLowerCase());
const buildEqualityTest = (expected) => (text) => normalizeName(text) === normalizeName(expected);
const buildPatternTest = (pattern) => (text) => text.search(pattern) >= 0;

/** Returns a predicate for the innermost elements whose text passes `test`. */
function buildInnermostMatcher(test) {
  const getText = createTextReader();
  const hasText = (node) => node && test(getText(node));
  return (element) => hasText(element) && ![...listChildren(element), element.shadowRoot].some(hasText);
}

/** Returns a predicate for the elements that have `expected` as a whole run of text between child elements. */
function buildOwnTextMatcher(expected) {
  const [getText, test] = [createTextReader(), buildEqualityTest(expected)];
  return (element) => {
    const runs = [...element.childNodes].map((node) => (node instanceof Element ? '\0' : getText(node))).join('');
    return (
      getText(element) !== '' && (element.localName === 'input' ? [getText(element)] : runs.split('\0')).some(test)
    );
  };
}

/** Returns the gap from `anchor` to `box` in the direction of the layout pseudo-class `name`, and their misalignment. */
function measureOffset(name, box, anchor) {
  const gaps = {
    'right-of': box.left - anchor.right,
    'left-of': anchor.left - box.right,
    below: box.top - anchor.bottom,
    above: anchor.top - box.bottom,
  };
  const sumPositive = (values) => values.reduce((sum, value) => sum + Math.max(value, 0), 0);
  if (name === 'near') return [sumPositive(Object.values(gaps)), 0];
  const insets = name.endsWith('-of')
    ? [box.top - anchor.top, anchor.bottom - box.bottom]
    : [box.left - anchor.left, anchor.right - box.right];
  return [gaps[name], sumPositive(insets)];
}

/** The predicate records each match's distance in `distances`, by which the results are sorted. */
function compileLayoutMatcher(name, parts, distances) {
  const hasLimit = /^[\d.]+$/.test(parts.at(-1));
  const maxGap = hasLimit ? Number(parts.pop()) : name === 'near' ? DEFAULT_NEAR_DISTANCE : Infinity;
  const listAnchors = memoize(compileCss(parts.join()));
  return (element, scope) => {
    const offsets = listAnchors(scope)
      .filter((anchor) => anchor !== element)
      .map((anchor) => measureOffset(name, element.getBoundingClientRect(), anchor.getBoundingClientRect()))
      .filter(([gap]) => gap >= 0 && gap <= maxGap);
    distances.set(
      element,
      offsets.reduce((least, [gap, misalignment]) => Math.min(least, gap + misalignment), Infinity),
    );
    return offsets.length > 0;
  };
}

/** Returns a predicate of an element and a scope for the pseudo-class `token`, or null if the browser matches it. */
function compilePseudoClass(token, distances) {
  const [, name, source = ''] = /^:([\w-]+)(?:\((.*)\))?$/s.exec(token) ?? [];
  const parts = splitArguments(source);
  switch (name?.toLowerCase()) {
    case 'scope':
      return (element, scope) => element === (scope.documentElement ?? scope);
    case 'visible':
      return isRendered;
    case 'is':
    case 'where':
      return compileSelectorList(source, distances);
    case 'not': {
      const isMatch = compileSelectorList(source, distances);
      return (element, scope) => !isMatch(element, scope);
    }
    case 'light': {
      const isMatch = compileSelectorList(source, distances);
      return (element, scope) => scope.contains(element) && isMatch(element, scope);
    }
    case 'has': {
      const query = compileCss(source);
      return (element) => query(element).length > 0;
    }
    case 'has-text': {
      const [getText, test] = [createTextReader(), buildSubstringTest(unquoteCss(source.trim()))];
      return (element) => test(getText(element));
    }
    case 'text':
      return buildInnermostMatcher(buildSubstringTest(unquoteCss(source.trim())));
    case 'text-is':
      return buildOwnTextMatcher(unquoteCss(source.trim()));
    case 'text-matches':
      return buildInnermostMatcher(buildPatternTest(new RegExp(...parts.map(unquoteCss))));
    case 'nth-match': {
      const [index, listMatches] = [parts.pop() - 1, memoize(compileCss(parts.join()))];
      return (element, scope) => listMatches(scope)[index] === element;
    }
    case 'right-of':
    case 'left-of':
    case 'above':
    case 'below':
    case 'near':
      return compileLayoutMatcher(name.toLowerCase(), parts, distances);
    default:
      return null;
  }
}

function compileCompound(tokens, distances) {
  const predicates = tokens.map((token) => compilePseudoClass(token, distances));
  const nativeSelector = tokens.filter((_, index) => !predicates[index]).join('') || (tokens.length ? '*' : '');
  // Throws for an invalid selector, even if no element is ever tested against it.
  new DocumentFragment().querySelector(nativeSelector);
  return (element, scope) =>
    element.matches(nativeSelector) && predicates.every((predicate) => !predicate || predicate(element, scope));
}

/** Returns the predicate for the right operand of `combinator`: the left one, `isMatch`, matches a related element. */
function compileCombinator(combinator, isMatch) {
  const getNext = /[+~]/.test(combinator) ? (element) => element.previousElementSibling : getParent;
  const isTransitive = /[ ~]/.test(combinator);
  // Caching each element's result bounds a query's time by the number of elements.
  const getResults = memoize(() => new Map());
  return (element, scope) => {
    const [results, path] = [getResults(scope), []];
    let result = results.get(element);
    while (result === undefined) {
      path.push(element);
      element = getNext(element);
      const isFound = Boolean(element) && isMatch(element, scope);
      result = isFound || !element || !isTransitive ? isFound : results.get(element);
    }
    for (const visitedElement of path) results.set(visitedElement, result);
    return result;
  };
}

const startsWithCombinator = (source) => /^[>+~]/.test(source);
const refersToScope = (source) => startsWithCombinator(source) || tokenizeCss(source).includes(':scope');

function compileComplex(source, distances) {
  const compounds = [{ tokens: startsWithCombinator(source) ? [':scope'] : [] }];
  for (const token of tokenizeCss(source)) {
    const last = compounds.at(-1);
    if (!/^[\s>+~]$/.test(token)) last.tokens.push(token);
    else if (last.tokens.length) compounds.push({ combinator: token.trim() || ' ', tokens: [] });
    else if (token.trim()) last.combinator = token;
  }
  // Without `:scope`, every compound must match below the scope.
  const mayLeaveScope = refersToScope(source);
  const isInScope = (element, scope) =>
    mayLeaveScope || scope === document || (element !== scope && containsNode(scope, element));
  return compounds.reduce((isLeftMatch, { combinator, tokens }) => {
    const isMatch = compileCompound(tokens, distances);
    const hasRelative = isLeftMatch && compileCombinator(combinator, isLeftMatch);
    return (element, scope) =>
      isMatch(element, scope) && isInScope(element, scope) && (!hasRelative || hasRelative(element, scope));
  }, null);
}

function compileSelectorList(source, distances) {
  const predicates = splitArguments(source).map((part) => compileComplex(part, distances));
  return (element, scope) => predicates.some((isMatch) => isMatch(element, scope));
}

/** Returns a function from a scope to the elements that `source` selects in it. It is valid until the DOM changes. */
function compileCss(source) {
  const distances = new Map();
  const isMatch = compileSelectorList(source, distances);
  const mayMatchSiblings = splitArguments(source).some((part) => /^(:scope\s*)?[+~]/.test(part));
  const mayMatchScope = splitArguments(source).some(refersToScope);
  return (scope) => {
    const candidates = listDescendants((mayMatchSiblings && getParent(scope)) || scope);
    if (mayMatchScope && !mayMatchSiblings && scope !== document) candidates.unshift(scope);
    const matches = candidates.filter((element) => isMatch(element, scope));
    return distances.size ? matches.sort((a, b) => distances.get(a) - distances.get(b)) : matches;
  };
}
