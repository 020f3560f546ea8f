// Draws the selected edit and the list of all. Nothing here comes from any other edit than the one that it names.

import { $, element, setChildren, setPicture, setText } from "./dom.js";
import { address, preview, thumbnail } from "./server.js";
import { isUnderWay, selectedEntry, state, titleOf } from "./state.js";

const VERDICTS = { supported: "✓ Holds:", contradicted: "✕ Fails:", unknown: "? Unclear:" };
const tiles = new Map();

export function drawViewer() {
  const entry = selectedEntry();
  drawStage(entry);
  drawActions(entry);
  drawStatus(entry);
  drawReview(entry?.review);
  drawHistory();
}

function drawStage(entry) {
  const { photo, mask } = entry ?? state.unsent.pictures;
  const result = entry?.sketch ?? preview(entry?.result);
  const label = !result ? "Photo" : `${entry.sketch ? "Forming" : "Result"} ${titleOf(entry)}`;
  $("add-photo").hidden = Boolean(photo);
  setPicture($("shown"), result ?? preview(photo), result ? label : `The photo ${photo?.name}`);
  setPicture($("shown-mask"), !result && preview(mask));
  $("captions").hidden = !photo;

  const choices = comparisons(entry);
  const other = choices.find((choice) => choice.value === state.compared && choice.picture);
  setChildren($("compare"), choices, ({ text, value }) => new Option(text, value));
  $("compare").value = other?.value ?? "";
  setPicture($("other"), preview(other?.picture), `Left of the divider: ${other?.label}`);
  setText($("other-label"), other ? `Left: ${other.label}` : "");
  setText($("shown-label"), other ? `Right: ${label}` : label);
  $("other-label").hidden = $("divider").hidden = !other;
  $("stage").style.setProperty("--divide", `${$("divider").value}%`);
}

function comparisons(entry) {
  if (entry?.state !== "done") return [];
  const others = state.entries.filter((each) => each.state === "done" && each !== entry);
  return [
    { value: "", text: "nothing" },
    { value: "photo", text: "the photo", label: "Photo", picture: entry.photo },
    ...others.map((each) => ({
      value: each.id,
      text: titleOf(each),
      label: `Result ${titleOf(each)}`,
      picture: each.result,
    })),
  ];
}

function drawActions(entry) {
  const isDone = entry?.state === "done";
  $("actions").hidden = !entry || !state.isOnline;
  $("download").hidden = $("change-map").hidden = $("continue").hidden = $("comparing").hidden = !isDone;
  if (!isDone) return;
  $("download").href = address(entry.result, entry.download);
  $("change-map").href = `changes/${entry.photo.id}/${entry.result.id}`;
  $("change-map").download = entry.download.replace(/png$/, "changes.png");
}

function drawStatus(entry) {
  const isLive = isUnderWay(entry) && state.isOnline;
  let status = entry ? `Edit ${entry.number}${entry.state === "failed" ? " failed" : ""}: ${entry.status}` : "";
  let detail = "";
  if (state.isUploading) status = "Sending the picture";
  else if (isUnderWay(entry) && !state.isOnline) status = `Edit ${entry.number}: Unknown, until the server answers.`;
  else if (isLive && entry.progress > 0 && entry.progress < 1)
    detail = `step ${Math.round(entry.progress * entry.options.steps)} of ${entry.options.steps}`;
  else if (entry?.state === "done" && state.isOnline)
    detail = `Kept for ${Math.ceil(entry.seconds_left / 60)} more min.`;
  setText($("status"), status);
  setText($("detail"), detail);
  $("status").dataset.tone = entry?.state ?? "";
  $("progress").hidden = $("cancel").hidden = !isLive;
  if (entry?.progress) $("progress").value = entry.progress;
  else $("progress").removeAttribute("value");
  $("check-again").hidden = !entry?.is_unchecked;
}

function drawReview(review) {
  $("review").hidden = !review;
  const attempts = review?.attempts > 1 ? `, after ${review.attempts} attempts` : "";
  const verdicts = {
    passed: `Passed by ${review?.critic}${attempts}.`,
    failed: `Not passed by ${review?.critic}${attempts}.${attempts && " This is the best."}`,
    unchecked: `Unchecked: ${review?.error}`,
  };
  setText($("verdict"), verdicts[review?.status] ?? "");
  $("verdict").dataset.tone = review?.status ?? "";
  setChildren($("checks"), review?.checks ?? [], ({ verdict, claim, comment }) => {
    const mark = element("b", {}, VERDICTS[verdict]);
    mark.dataset.tone = verdict;
    return element("li", {}, mark, ` ${claim}`, element("span", { className: "hint" }, comment));
  });
}

function drawHistory() {
  $("history").hidden = !state.entries.length;
  for (const [id, tile] of tiles) {
    if (state.entries.some((entry) => entry.id === id)) continue;
    tile.remove();
    tiles.delete(id);
  }
  for (const entry of state.entries) {
    if (!tiles.has(entry.id))
      tiles.set(entry.id, $("entries").appendChild($("entry").content.firstElementChild.cloneNode(true)));
    const tile = tiles.get(entry.id);
    const [choice, image, title, note] = tile.children;
    const isSelected = entry.id === state.unsent.selected;
    if (isSelected && !choice.checked)
      $("entries").scrollLeft = tile.offsetLeft - $("entries").offsetLeft - tile.offsetWidth;
    Object.assign(choice, { value: entry.id, checked: isSelected });
    tile.dataset.state = entry.state;
    tile.title = titleOf(entry);
    setPicture(image, thumbnail(entry.result ?? entry.photo));
    setText(title, titleOf(entry));
    setText(note, entry.state === "done" ? `seed ${entry.options.seed}` : entry.state);
  }
}
