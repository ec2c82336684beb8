// File attachments. Files are uploaded on selection to a new collection, so they survive a page reload.

import { deleteResource, postRequest, uploadFiles } from "./api.js";
import { renderButton, renderCheckbox, renderFilePicker, showConfirmDialog, showError } from "./controls.js";
import { h, setChildren } from "./dom.js";
import { createDraftStore } from "./drafts.js";
import { formatCount, formatPages } from "./format.js";
import { renderIndexProgress } from "./index-progress.js";

const MAX_BATCH_FILES = 50;
const MAX_BATCH_BYTES = 1_000_000;
const MAX_NOTES = 20;

/** Batches small files, because each upload response causes a layout. */
function* splitIntoBatches(files) {
  let [batch, bytes] = [[], 0];
  for (const file of files) {
    if (batch.length === MAX_BATCH_FILES || (batch.length && bytes + file.size > MAX_BATCH_BYTES)) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(file);
    bytes += file.size;
  }
  if (batch.length) yield batch;
}

function generateCollectionName() {
  const [random] = crypto.getRandomValues(new Uint32Array(1));
  return `upload-${new Date().toISOString().slice(0, 10)}-${random.toString(36)}`;
}

/** Returns a sentence for each part of `documents` that their stored text lacks or has from OCR. */
function listNotes(documents) {
  const notes = documents.flatMap(({ filename, pages_without_text, ocr_pages, unread = [], notices = [] }) =>
    [
      ...(pages_without_text.length ? [`No text on ${formatPages(pages_without_text)}.`] : []),
      ...unread.map(({ name, reason }) => `Not read: ${name}. ${reason}`),
      ...notices,
      ...(ocr_pages ? [`Text from OCR on ${formatPages(ocr_pages)}.`] : []),
    ].map((note) => (filename ? `${filename}: ${note}` : note)),
  );
  if (notes.length > MAX_NOTES) notes.splice(MAX_NOTES, Infinity, `${notes.length - MAX_NOTES} more notes.`);
  return notes;
}

function describeProgress({ stage, filename, pages_done, page_count }, file) {
  if (stage !== "parsing") return "Storing…";
  const member = filename?.startsWith(`${file.name}/`) ? ` ${filename.slice(file.name.length + 1)}` : "";
  return `Reading${member}${page_count ? `: page ${pages_done} of ${page_count}` : ""}…`;
}

/** Creates the dropzone and the picker of stored `collections`. Calls `onchange` when the selection changes. */
export function createAttachments(kind, collections, onchange) {
  const draft = createDraftStore(`${kind}:files`);
  const state = draft.load() ?? { collection: generateCollectionName(), added: [], rejected: [], chosen: [] };
  const hasCollection = (name) => collections.some((collection) => collection.name === name);
  state.chosen = state.chosen.filter(hasCollection);
  if (!hasCollection(state.collection)) state.added = [];
  const pendingRows = new Map(); // maps each pending File to its row
  let uploadQueue = Promise.resolve();

  const fileList = h("ul.files", { "aria-live": "polite" });
  // `rejectedList` and `pendingLabel` precede `fileList`, so a long list cannot push them out of view.
  const rejectedList = h("ul.files", { "aria-live": "polite" });
  const rejectedRows = new Map(); // maps each rejected file's name to its row
  let rejectionCount = 0;
  state.rejected.forEach(appendRejectedRow);
  const pendingLabel = h("small");
  const indexProgress = renderIndexProgress(collections.find(({ name }) => name === state.collection));
  const dropPrompt = h("span", `Drop ${kind === "debate" ? "the deck and other files" : "files"} here`);
  const formats = h("small", "PDF, Office files, images, email, HTML, Markdown, text or a ZIP archive");
  const dropzone = h(
    "div.dropzone",
    h(
      "div.row.space-between",
      h("div", dropPrompt, formats),
      renderFilePicker("Choose files", enqueueFiles, { multiple: true }),
    ),
    pendingLabel,
    indexProgress.element,
    rejectedList,
    fileList,
  );
  const otherCollections = collections.filter(({ name }) => name !== state.collection);
  const collectionPicker =
    otherCollections.length > 0 &&
    h(
      "fieldset.wide",
      h("legend", "Stored collections"),
      h("ul.files", otherCollections.map(renderCollectionRow)),
    );
  // Rows are updated individually: there may be thousands, and one may have the focus.
  const addedRows = new Map(state.added.map((file) => [file.id, renderAddedRow(file)]));
  setChildren(fileList, [...addedRows.values()]);

  function commitChange() {
    draft.save(state);
    setChildren(
      pendingLabel,
      pendingRows.size > 0 && `${formatCount(pendingRows.size, "file")} still to read…`,
    );
    onchange();
  }

  function renderAddedRow(file) {
    return h(
      "li",
      h("span", file.name),
      file.documentCount > 1 && h("small", formatCount(file.documentCount, "document")),
      file.notes?.length > 0 && h("small.warn", file.notes.join(" ")),
      renderButton("Remove", () => deleteFile(file), { class: "plain", "aria-label": `Remove ${file.name}` }),
    );
  }

  function removeAddedRow(id) {
    if (!addedRows.has(id)) return;
    addedRows.get(id).remove();
    addedRows.delete(id);
    state.added = state.added.filter((file) => file.id !== id);
  }

  function enqueueFiles(files) {
    for (const file of files) {
      pendingRows.set(file, fileList.appendChild(h("li", h("span", file.name), h("small", "Reading…"))));
    }
    for (const batch of splitIntoBatches(files))
      uploadQueue = uploadQueue.then(() => uploadBatch(batch)).catch(showError);
    commitChange();
  }

  async function uploadBatch(files) {
    const showProgress = (progress) => {
      const file = files[Math.min(progress.files_done, files.length - 1)];
      setChildren(pendingRows.get(file).lastChild, describeProgress(progress, file));
    };
    const results = await uploadFiles(state.collection, files, showProgress).catch((error) =>
      rejectUnsentFiles(files, error),
    );
    files.forEach((file, index) => {
      const { added, rejected } = results[index];
      for (const name of [file.name, ...added.map(({ filename }) => filename)]) removeRejectedRow(name);
      if (added.length) acceptFile(file, added);
      rejected.forEach(rejectFile);
      pendingRows.get(file).remove();
      pendingRows.delete(file);
    });
    if (state.added.length) indexProgress.watchCollection(state.collection);
    commitChange();
  }

  /** Returns the results of a failed request. The server records them if it can, so that runs list them. */
  async function rejectUnsentFiles(files, error) {
    const rejections = files.map(({ name }) => ({ name, reason: error.message }));
    if (error.status !== 401)
      await postRequest(`/collections/${state.collection}/rejections`, { rejections }).catch(() => {});
    return rejections.map((rejection) => ({ added: [], rejected: [rejection] }));
  }

  function acceptFile(file, documents) {
    const id = documents[0].container_id ?? documents[0].id;
    const added = { id, name: file.name, documentCount: documents.length, notes: listNotes(documents) };
    removeAddedRow(id);
    state.added.push(added);
    addedRows.set(id, fileList.insertBefore(renderAddedRow(added), pendingRows.get(file)));
  }

  function rejectFile(rejection) {
    removeRejectedRow(rejection.name);
    state.rejected.push(rejection);
    appendRejectedRow(rejection);
    rejectionCount += 1;
  }

  function appendRejectedRow({ name, reason }) {
    const dismissFile = async () => {
      const query = new URLSearchParams({ filename: name });
      await deleteResource(`/collections/${state.collection}/rejections?${query}`).catch((error) => {
        if (error.status !== 404) throw error;
      });
      removeRejectedRow(name);
      commitChange();
    };
    const row = h(
      "li.rejected",
      h("span", name),
      h("small", `Not added. ${reason}`),
      renderButton("Dismiss", dismissFile, { class: "plain", "aria-label": `Dismiss ${name}` }),
    );
    rejectedRows.set(name, rejectedList.appendChild(row));
  }

  function removeRejectedRow(name) {
    if (!rejectedRows.has(name)) return;
    rejectedRows.get(name).remove();
    rejectedRows.delete(name);
    state.rejected = state.rejected.filter((rejection) => rejection.name !== name);
  }

  async function deleteFile(file) {
    const rejectedMembers = state.rejected.filter(({ name }) => name.startsWith(`${file.name}/`));
    const isLast =
      state.added.length === 1 && !pendingRows.size && state.rejected.length === rejectedMembers.length;
    await deleteResource(
      `/collections/${state.collection}${isLast ? "" : `/documents/${encodeURIComponent(file.id)}`}`,
    );
    removeAddedRow(file.id);
    for (const { name } of rejectedMembers) removeRejectedRow(name);
    commitChange();
  }

  function renderCollectionRow(collection) {
    const { name, documents } = collection;
    const setSelected = (isSelected) => {
      state.chosen = [...state.chosen.filter((other) => other !== name), ...(isSelected ? [name] : [])];
      commitChange();
    };
    const deleteCollection = async () => {
      const warning = h(
        "p",
        `${name} and its ${formatCount(documents, "document")} will be erased. Runs keep the text that they used.`,
      );
      if (!(await showConfirmDialog("Delete this collection?", "Delete", warning))) return;
      await deleteResource(`/collections/${name}`);
      row.remove();
      setSelected(false);
    };
    const row = h(
      "li",
      renderCheckbox(name, {
        checked: state.chosen.includes(name),
        onchange: ({ target }) => setSelected(target.checked),
      }),
      h("small", formatCount(documents, "document")),
      renderIndexProgress(collection).element,
      renderButton("Delete", deleteCollection, { class: "plain", "aria-label": `Delete ${name}` }),
    );
    return row;
  }

  return {
    dropzone,
    collectionPicker,
    clearDraft: draft.clear,
    hasDocuments: () => state.added.length + state.chosen.length + pendingRows.size > 0,
    /** Resolves to the collection names once uploads finish. Throws if a file is rejected while waiting. */
    async resolveCollections() {
      const previousRejectionCount = rejectionCount;
      while (pendingRows.size) await uploadQueue;
      if (rejectionCount > previousRejectionCount)
        throw new Error("A file was not added. Start again to go on without it.");
      return [...(state.added.length ? [state.collection] : []), ...state.chosen];
    },
    acceptDrops(target) {
      target.addEventListener("dragover", () => dropzone.classList.add("drag-over"));
      target.addEventListener("dragleave", () => dropzone.classList.remove("drag-over"));
      target.addEventListener("drop", ({ dataTransfer }) => {
        dropzone.classList.remove("drag-over");
        if (dataTransfer.files.length) enqueueFiles([...dataTransfer.files]);
      });
    },
  };
}
