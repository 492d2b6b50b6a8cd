// Runs in the page's own world. It tracks the timers that typing starts, as an autocomplete's or a validator's debounce
// does, so that the page does not count as settled while it still shows the results for an earlier text.
(() => {
  /** A timer counts if it starts this soon after a key, or from a timer that counts, and is due within `MAX_DELAY_MS`. */
  const START_WINDOW_MS = 100;
  const MAX_DELAY_MS = 1100;
  const QUERY_EVENT = 'flowstep-has-no-debounce';

  // The event is cancelled if this script has already run in the document, as it has in a browser attached before.
  if (!dispatchEvent(new Event('flowstep-debounce-install', { cancelable: true }))) return;
  addEventListener('flowstep-debounce-install', (event) => event.preventDefault());

  const now = performance.now.bind(performance);
  const pendingIds = new Set();
  let inputTime = -Infinity;
  /** Whether the timer whose callback is running counts, or null outside any. */
  let isInTrackedTimer = null;

  function recordInput(event) {
    const isText =
      event.type === 'input' ? event.inputType : now() - inputTime < MAX_DELAY_MS && event.key?.length === 1;
    if (event.isTrusted && isText) inputTime = now();
  }
  for (const type of ['input', 'keyup']) addEventListener(type, recordInput, true);
  addEventListener(QUERY_EVENT, (event) => pendingIds.size && event.preventDefault());

  function startTimer(start, receiver, [callback, delay, ...parameters]) {
    if (typeof callback !== 'function') return Reflect.apply(start, receiver, [callback, delay, ...parameters]);
    const elapsed = now() - inputTime;
    const isTracked = (isInTrackedTimer ?? elapsed < START_WINDOW_MS) && elapsed + (Number(delay) || 0) < MAX_DELAY_MS;
    function runCallback(...values) {
      isInTrackedTimer = pendingIds.delete(id);
      try {
        return Reflect.apply(callback, this, values);
      } finally {
        if (isInTrackedTimer) dispatchEvent(new Event('flowstep-debounce-end'));
        isInTrackedTimer = null;
      }
    }
    const id = Reflect.apply(start, receiver, [runCallback, delay, ...parameters]);
    if (isTracked) pendingIds.add(id);
    return id;
  }

  function clearTimer(clear, receiver, parameters) {
    pendingIds.delete(parameters[0]);
    return Reflect.apply(clear, receiver, parameters);
  }

  for (const name of ['setTimeout', 'setInterval'])
    globalThis[name] = new Proxy(globalThis[name], { apply: startTimer });
  for (const name of ['clearTimeout', 'clearInterval'])
    globalThis[name] = new Proxy(globalThis[name], { apply: clearTimer });
})();
