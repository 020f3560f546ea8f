// All that the page knows. The server has the edits; the tab keeps only what the visitor has not sent yet.

/** A browser may forbid storage, and then a reload starts afresh. */
function withStorage(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

const randomId = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((n) => n.toString(16).padStart(2, "0")).join("");

export const visitor = withStorage(() => (localStorage.visitor ??= randomId())) ?? randomId();

export const state = {
  offer: null, // what the server can do
  entries: [],
  isOnline: true,
  isUploading: false,
  compared: "", // an entry's id, or "photo"
  unsent: {
    selected: null,
    pictures: { photo: null, mask: null, reference: null },
    fields: null, // the form's values
    reasonings: {}, // what the visitor wrote, by the entry or the draft that it belongs to
    ...withStorage(() => JSON.parse(sessionStorage.unsent)),
  },
};

export const saveUnsent = () => withStorage(() => (sessionStorage.unsent = JSON.stringify(state.unsent)));

export const selectedEntry = () => state.entries.find((entry) => entry.id === state.unsent.selected);

export const isUnderWay = (entry) => entry?.state === "waiting" || entry?.state === "running";

export const titleOf = (entry) =>
  `${entry.number}. ${entry.options.plain ? "Plain base: " : ""}${entry.options.instruction}`;
