// The API key: prompted for after a 401 response, and kept in sessionStorage.

import { renderField, showConfirmDialog } from "./controls.js";
import { h, renderNotice } from "./dom.js";

const STORAGE_KEY = "api-key";
const forgetButton = document.getElementById("forget-key");
let pendingPrompt = null;

export const getStoredKey = () => sessionStorage.getItem(STORAGE_KEY);

/** Resolves to whether a key was entered. Concurrent callers share one dialog. */
export function promptForKey() {
  pendingPrompt ??= showKeyDialog().finally(() => (pendingPrompt = null));
  return pendingPrompt;
}

async function showKeyDialog() {
  const input = h("input", {
    type: "password",
    required: true,
    pattern: String.raw`\s*[!-~]+\s*`,
    autocomplete: "off",
  });
  const isConfirmed = await showConfirmDialog(
    "This server needs a key",
    "Continue",
    getStoredKey() && renderNotice("bad", "That key was not accepted."),
    renderField(
      "API key",
      input,
      "The secret of one of the server’s name:secret pairs. It is kept until you close this tab.",
    ),
  );
  if (!isConfirmed) return false;
  sessionStorage.setItem(STORAGE_KEY, input.value.trim());
  forgetButton.hidden = false;
  return true;
}

forgetButton.hidden = !getStoredKey();
forgetButton.addEventListener("click", () => {
  sessionStorage.clear();
  location.assign("/");
});
