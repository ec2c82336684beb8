// Unsubmitted form values, kept in sessionStorage so that they survive a page reload.

export function createDraftStore(name) {
  const key = `draft:${name}`;
  return {
    load: () => JSON.parse(sessionStorage.getItem(key)),
    save: (value) => sessionStorage.setItem(key, JSON.stringify(value)),
    clear: () => sessionStorage.removeItem(key),
  };
}

/** Restores the named controls of `form` from draft `name` and saves each change. Returns the draft store. */
export function persistForm(form, name) {
  const draft = createDraftStore(name);
  const getValueProperty = (control) => (control.type === "checkbox" ? "checked" : "value");
  for (const [controlName, value] of Object.entries(draft.load() ?? {})) {
    const control = form.elements[controlName];
    if (control) control[getValueProperty(control)] = value;
  }
  form.addEventListener("input", ({ target }) => {
    if (target.name) draft.save({ ...draft.load(), [target.name]: target[getValueProperty(target)] });
  });
  return draft;
}
