// The embedding progress of a collection, polled while the collection is indexing.

import { fetchJson } from "./api.js";
import { h, setChildren } from "./dom.js";

const POLL_INTERVAL_MILLISECONDS = 1000;
const DETAIL_MESSAGES = {
  downloading_model: "Downloading the embedding model.",
  model_unavailable: "The embedding model is unavailable.",
};

function describeIndexing({ index_detail, passages, embedded_passages }) {
  const counts = `${embedded_passages.toLocaleString("en")} of ${passages.toLocaleString("en")} passages`;
  return `${DETAIL_MESSAGES[index_detail] ?? `Embedding: ${counts}.`} Searches match only words for now.`;
}

/** Returns an element that is empty unless `initialCollection`, or one that is watched later, is indexing. */
export function renderIndexProgress(initialCollection) {
  const element = h("small.index-progress");
  let timer;

  function showProgress(collection) {
    const isIndexing = collection?.index_status === "indexing";
    setChildren(element, isIndexing && describeIndexing(collection));
    clearTimeout(timer);
    if (isIndexing)
      timer = setTimeout(
        () => element.isConnected && watchCollection(collection.name),
        POLL_INTERVAL_MILLISECONDS,
      );
  }

  // A failed poll only hides the progress: the collection was deleted, or the next request reports the error.
  function watchCollection(name) {
    fetchJson(`/collections/${name}`).then(showProgress, () => showProgress(null));
  }

  showProgress(initialCollection);
  return { element, watchCollection };
}
