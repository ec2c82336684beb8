// Buttons, fields, menus and dialogs.

import { h, setChildren } from "./dom.js";

export function showError(error) {
  if (error.name === "AbortError") return;
  const dismissButton = h("button.plain", { type: "button", onclick: clearError }, "Dismiss");
  setChildren(document.getElementById("alerts"), h("div.toast", h("span", error.message), dismissButton));
}

export const clearError = () => setChildren(document.getElementById("alerts"));

/** Wraps `action` in an event handler that ignores events while it is pending and displays its errors. */
export function createHandler(action) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy) return;
    const control = event.currentTarget;
    isBusy = true;
    control.setAttribute("aria-busy", "true");
    clearError();
    try {
      await action(event);
    } catch (error) {
      showError(error);
    } finally {
      isBusy = false;
      control.removeAttribute("aria-busy");
    }
  };
}

export const renderButton = (label, action, attributes = {}) =>
  h("button", { type: "button", onclick: createHandler(action), ...attributes }, label);

export const renderSubmitButton = (label) => h("button.primary", { type: "submit" }, label);

export const renderField = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("small", hint));

export const renderCheckbox = (label, attributes) =>
  h("label.check", h("input", { type: "checkbox", ...attributes }), h("span", label));

export const renderSelect = (attributes, labels) =>
  h(
    "select",
    attributes,
    Object.entries(labels).map(([value, label]) => h("option", { value }, label)),
  );

/** A button that opens the system's file chooser. */
export function renderFilePicker(label, onSelect, attributes = {}) {
  const onchange = createHandler(async () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) await onSelect(files);
  });
  const input = h("input", { type: "file", hidden: true, onchange, ...attributes });
  return [renderButton(label, () => input.click()), input];
}

export function renderMenu(label, items) {
  const closeMenu = () => {
    details.open = false;
    details.firstChild.focus();
  };
  const onkeydown = (event) => {
    if (event.key !== "Escape" || !details.open) return;
    event.stopPropagation();
    closeMenu();
  };
  const details = h("details.menu", { name: "menu", onkeydown }, h("summary", label), h("div", items));
  // Close in the capture phase, so that a dialog opened by the item restores the focus to the menu.
  details.lastChild.addEventListener("click", closeMenu, { capture: true });
  return details;
}

document.addEventListener("click", (event) => {
  const openMenu = document.querySelector(".menu[open]");
  if (openMenu && !openMenu.contains(event.target)) openMenu.open = false;
});

/** Shows a modal dialog with `content`, and resolves to whether the user confirmed. */
export function showConfirmDialog(title, confirmLabel, ...content) {
  const cancelButton = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const buttons = h("div.row.end", cancelButton, h("button.primary", { value: "yes" }, confirmLabel));
  const dialog = h(
    "dialog.modal",
    { "aria-label": title },
    h("form", { method: "dialog" }, h("h2", title), content, buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
