// Runs in the page's own world. It tracks the callbacks that the page has scheduled, so that a page with none counts as
// settled without waiting for the whole settle period.
(() => {
  /** Equals `SETTLE_PERIOD` in capture.rs. */
  const SETTLE_PERIOD_MS = 100;
  /** Classes and namespaces whose results arrive later without a timer or a request, each with its methods or all. */
  const UNTRACKED_APIS = `AbortSignal.timeout Blob CacheStorage Clipboard CookieStore CredentialsContainer FileReader
    FontFace.load Geolocation History.back History.forward History.go HTMLCanvasElement.toBlob HTMLImageElement.decode
    HTMLMediaElement.play IDBFactory LockManager Navigation Permissions RTCPeerConnection Scheduler StorageManager
    SubtleCrypto WebAssembly.compile WebAssembly.instantiate window.createImageBitmap`;

  // If the document has content, its scripts may have scheduled callbacks already, so it never counts as idle.
  if (document.documentElement) return;

  const now = performance.now.bind(performance);
  /** When each scheduled callback is due, by the kind of its id and that id. */
  const dueTimes = new Map();
  let hasUntrackedWork = false;

  function interceptCalls(owner, name, apply) {
    const { value, writable } = Object.getOwnPropertyDescriptor(owner, name) ?? {};
    if (writable && typeof value === 'function' && name !== 'constructor') owner[name] = new Proxy(value, { apply });
  }

  function trackCallbacks(idKind, startName, cancelName) {
    interceptCalls(globalThis, startName, (start, receiver, [callback, ...parameters]) => {
      hasUntrackedWork ||= typeof callback !== 'function';
      if (hasUntrackedWork) return Reflect.apply(start, receiver, [callback, ...parameters]);
      // The browser converts a delay to a 32-bit integer.
      const delay = idKind === 'timer' ? parameters[0] | 0 : 0;
      function runCallback(...values) {
        if (startName === 'setInterval') dueTimes.set(idKind + id, now() + delay);
        else dueTimes.delete(idKind + id);
        return Reflect.apply(callback, this, values);
      }
      const id = Reflect.apply(start, receiver, [runCallback, ...parameters]);
      dueTimes.set(idKind + id, now() + delay);
      return id;
    });
    interceptCalls(globalThis, cancelName, (cancel, receiver, parameters) => {
      if (typeof parameters[0] === 'number') dueTimes.delete(idKind + parameters[0]);
      return Reflect.apply(cancel, receiver, parameters);
    });
  }
  trackCallbacks('timer', 'setTimeout', 'clearTimeout');
  trackCallbacks('timer', 'setInterval', 'clearInterval');
  trackCallbacks('frame', 'requestAnimationFrame', 'cancelAnimationFrame');
  trackCallbacks('idle', 'requestIdleCallback', 'cancelIdleCallback');

  function callUntracked(method, receiver, parameters) {
    hasUntrackedWork = true;
    return Reflect.apply(method, receiver, parameters);
  }
  for (const [ownerName, methodName] of UNTRACKED_APIS.split(/\s+/).map((path) => path.split('.'))) {
    for (const owner of [globalThis[ownerName], globalThis[ownerName]?.prototype].filter(Boolean)) {
      const names = methodName ? [methodName] : Object.getOwnPropertyNames(owner);
      names.forEach((name) => interceptCalls(owner, name, callUntracked));
    }
  }

  addEventListener('flowstep-may-have-work', (event) => {
    const hasDueCallback = [...dueTimes.values()].some((dueTime) => dueTime < now() + SETTLE_PERIOD_MS);
    if (!hasUntrackedWork && !hasDueCallback) event.preventDefault();
  });
})();
