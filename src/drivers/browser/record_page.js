({
  /** Returns null until the element of `selector` is in the document. */
  findElement: (selector) => (document.querySelector(selector) ? true : null),

  /** Selects the text of the field of `selector`, or clicks that control. Returns null until it is operable. */
  operateControl(selector, isField) {
    const control = document.querySelector(selector);
    if (!control?.checkVisibility() || control.disabled || document.readyState === 'loading') return null;
    if (!isField) {
      // The reply must be sent before the click unloads the document.
      setTimeout(() => control.click());
      return true;
    }
    control.focus();
    control.select();
    return control.matches(':read-write') && document.activeElement === control ? true : null;
  },

  /** Returns the content of a record page with `layout`, or null until it has loaded. */
  readContent(layout) {
    const container = document.querySelector(layout.ready);
    const hasElement = (selector) => Boolean(selector && document.querySelector(selector));
    if (document.readyState === 'loading' || !(container || hasElement(layout.not_found))) return null;
    const readField = (parent, { selector, attribute }) => {
      const element = selector ? parent.querySelector(selector) : parent;
      return (attribute ? element?.getAttribute(attribute) : (element?.innerText ?? element?.textContent)) ?? null;
    };
    const readRow = (row) => layout.fields.map(([, location]) => readField(row, location));
    return {
      is_not_found: !container,
      has_empty_marker: hasElement(layout.empty),
      identity: readField(document, layout.identity),
      rows: Array.from(container?.querySelectorAll(layout.row) ?? [], readRow),
    };
  },
})
