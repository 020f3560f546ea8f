// What the visitor can do. Each action changes the state, and then the whole page is drawn from it.

import { $, element, setText } from "./dom.js";
import { copyFrom, drawDraft, fill, isValid, keepReasoning, order, reasoningUndoer, setUpDraft } from "./draft.js";
import { drawCost, setUpNotices } from "./notices.js";
import { paintRegion } from "./painter.js";
import { NO_ANSWER, quotaHeaders, read, request, send, upload } from "./server.js";
import { isUnderWay, saveUnsent, selectedEntry, state } from "./state.js";
import { drawViewer } from "./viewer.js";

const { unsent } = state;
const PAUSES = { busy: 200, idle: 3000 }; // ms between looks at the server
let actions = Promise.resolve();
let looks = 0;
let nextLook;

function draw() {
  const focused = document.activeElement;
  drawDraft();
  drawViewer();
  drawCost(order());
  setText($("offline"), state.isOnline ? "" : NO_ANSWER);
  saveUnsent();
  if (focused.closest("[hidden]")) $($("add-photo").hidden ? "status" : "add-photo").focus({ preventScroll: true });
}

/** Actions run in order, so an Edit that is pressed during an upload waits for the photo. */
function act(action) {
  actions = actions.then(async () => {
    setText($("problem"), "");
    const earlierIds = getDraftPictureIds();
    try {
      await action();
    } catch (error) {
      setText($("problem"), error.message);
    }
    draw();
    // The server keeps a picture that an edit uses, and one that has expired is gone already.
    for (const id of earlierIds.filter((id) => !getDraftPictureIds().includes(id)))
      request(`pictures/${id}`, { method: "DELETE" }).catch(() => {});
  });
}

const getDraftPictureIds = () => Object.values(unsent.pictures).flatMap((picture) => picture?.id ?? []);

async function refresh() {
  const look = ++looks;
  clearTimeout(nextLook);
  const entries = await read("edits").catch(() => null);
  if (look !== looks) return;
  state.isOnline = Boolean(entries);
  if (entries) takeEntries(entries);
  nextLook = setTimeout(refresh, state.isOnline && state.entries.some(isUnderWay) ? PAUSES.busy : PAUSES.idle);
  draw();
}

/** Lets go of whatever the server no longer has, and says so if it was in view. */
function takeEntries(entries) {
  const pictureIds = (list) =>
    list.flatMap(({ photo, mask, reference, result }) => [photo, mask, reference, result]).map((each) => each?.id);
  const [before, selected] = [pictureIds(state.entries), selectedEntry()];
  state.entries = entries;
  for (const [role, picture] of Object.entries(unsent.pictures)) {
    if (before.includes(picture?.id) && !pictureIds(entries).includes(picture?.id)) unsent.pictures[role] = null;
  }
  if (selected && !selectedEntry()) {
    setText(
      $("problem"),
      `Edit ${selected.number} is gone with its files: it has expired or was deleted, or the server was restarted.`,
    );
  }
}

function select(entry) {
  unsent.selected = entry?.id;
  if (entry) copyFrom(entry);
}

function usePhoto(photo) {
  Object.assign(unsent.pictures, { photo, mask: null });
  unsent.selected = null;
}

async function add(file) {
  const limit = state.offer.limits.upload;
  if (file.size > limit) throw new Error(`${file.name} is past the limit of ${limit / 2 ** 20} MB.`);
  state.isUploading = true;
  draw();
  return upload(file).finally(() => (state.isUploading = false));
}

async function addPhoto(file) {
  usePhoto(await add(file));
  $("instruction").focus({ preventScroll: true });
}

async function start(path, content) {
  [unsent.selected] = await send(path, content, await quotaHeaders());
  state.compared = "";
  await refresh();
  $("viewer").scrollIntoView({ block: "nearest" });
}

async function edit() {
  if (!isValid()) return;
  const undo = reasoningUndoer();
  await start("edits", order());
  undo(); // the new edit holds it now
}

async function discard() {
  await request(`edits/${unsent.selected}`, { method: "DELETE" });
  unsent.selected = null;
  await refresh();
  select(state.entries.at(-1));
}

async function paint() {
  const file = await paintRegion(unsent.pictures.photo, unsent.pictures.mask);
  if (file === undefined) return;
  unsent.pictures.mask = file && (await add(file));
}

async function useExample({ instruction, scene }) {
  if (scene) usePhoto(await add(new File([await (await request(scene)).blob()], "scene.png")));
  fill({ instruction });
  $("edit").focus({ preventScroll: true });
}

function goOnFromResult() {
  usePhoto(selectedEntry().result);
  unsent.pictures.reference = null;
  fill({ instruction: "" });
  $("instruction").focus();
}

/** A double click must not order two edits, or delete two. */
const isFirstClick = (event) => event.detail < 2;

function onFile(button, input, use) {
  button.onclick = () => input.click();
  input.onchange = () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    if (file) act(() => use(file));
  };
}

function takeFile(event, files) {
  if (!files.length) return;
  event.preventDefault();
  const [file] = files;
  act(() => addPhoto(file));
}

function listen() {
  onFile($("add-photo"), $("photo-file"), addPhoto);
  onFile($("add-reference"), $("reference-file"), async (file) => (unsent.pictures.reference = await add(file)));
  document.onpaste = (event) => takeFile(event, event.clipboardData.files);
  document.ondrop = (event) => takeFile(event, event.dataTransfer.files);
  document.ondragover = (event) => event.preventDefault();
  document.onvisibilitychange = refresh;

  $("draft").onsubmit = (event) => {
    event.preventDefault();
    act(edit);
  };
  $("edit").onclick = isFirstClick;
  $("reasoning").oninput = keepReasoning;
  $("draft").oninput = $("divider").oninput = draw;
  $("undo").onclick = () => act(reasoningUndoer());
  $("paint").onclick = () => act(paint);
  for (const item of $("pictures").children) {
    const remove = () => (item.dataset.role === "photo" ? usePhoto(null) : (unsent.pictures[item.dataset.role] = null));
    item.querySelector("button").onclick = () => act(remove);
  }
  $("examples").append(
    ...state.offer.examples.map((example) =>
      element("button", { type: "button", onclick: () => act(() => useExample(example)) }, example.instruction),
    ),
  );

  $("cancel").onclick = () => act(() => send(`edits/${unsent.selected}/cancel`).then(refresh));
  $("check-again").onclick = () => act(() => start(`edits/${unsent.selected}/check`));
  $("delete").onclick = (event) => isFirstClick(event) && act(discard);
  $("continue").onclick = () => act(goOnFromResult);
  $("entries").onchange = ({ target }) => act(() => select(state.entries.find((entry) => entry.id === target.value)));
  $("compare").onchange = ({ target }) => {
    state.compared = target.value;
    draw();
  };
}

/** What a reloaded tab remembers may have expired meanwhile. */
async function dropExpiredPictures() {
  for (const [role, picture] of Object.entries(unsent.pictures)) {
    if (!picture) continue;
    await request(`pictures/${picture.id}/thumbnail.jpg`).catch((error) => {
      unsent.pictures[role] = null;
      setText($("problem"), error.message);
    });
  }
}

try {
  const isNewTab = !unsent.fields;
  [state.offer, state.entries] = await Promise.all([read("offer"), read("edits"), dropExpiredPictures()]);
  setUpNotices();
  setUpDraft();
  if (isNewTab) select(state.entries.at(-1));
  listen();
  document.querySelector("main").hidden = false;
  draw();
  refresh();
} catch (error) {
  setText($("offline"), `${error.message} Please reload the page.`);
}
