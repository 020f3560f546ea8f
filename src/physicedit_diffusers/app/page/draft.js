// The form: the next edit. It starts as a copy of the selected one.

import { $, setPicture, setText } from "./dom.js";
import { thumbnail } from "./server.js";
import { isUnderWay, selectedEntry, state } from "./state.js";

const { unsent } = state;
const fields = $("draft").elements;
const NUMBERS = ["variants", "seed", "steps", "guidance"];
const SWITCHES = ["lightning", "fast", "keep_detail", "embed_prompt", "with_plain"];
const SET_BY_LIGHTNING = ["steps", "guidance", "fast"];

export function setUpDraft() {
  const { limits, defaults, can_show_plain } = state.offer;
  for (const name of NUMBERS) fields[name].max = limits[name];
  fields.lightning.parentElement.hidden = !defaults.lightning;
  fields.with_plain.parentElement.hidden = !can_show_plain;
  fill({ ...defaults, ...unsent.fields });
}

export function fill(values) {
  for (const [name, value] of Object.entries(values)) {
    if (SWITCHES.includes(name)) fields[name].checked = value && !fields[name].parentElement.hidden;
    else if (name === "instruction" || NUMBERS.includes(name)) fields[name].value = value;
  }
}

export function copyFrom({ photo, mask, reference, options }) {
  unsent.pictures = { photo, mask, reference };
  const copied = Object.entries(options).filter(([name]) => !(options.lightning && SET_BY_LIGHTNING.includes(name)));
  fill({ variants: 1, with_plain: false, ...Object.fromEntries(copied) });
}

function values() {
  return Object.fromEntries([
    ["instruction", fields.instruction.value.trim()],
    ...NUMBERS.map((name) => [name, fields[name].valueAsNumber]),
    ...SWITCHES.map((name) => [name, fields[name].checked]),
  ]);
}

/** A reasoning is about these, and never follows the visitor to another photo or instruction. */
const subject = ({ photo, reference }, instruction) => JSON.stringify([photo?.id, reference?.id, instruction]);

function reasoning() {
  const own = subject(unsent.pictures, values().instruction);
  const selected = selectedEntry();
  const entry =
    selected && !selected.options.plain && subject(selected, selected.options.instruction) === own ? selected : null;
  const key = entry?.id ?? own;
  const isArriving = isUnderWay(entry) && (entry.is_reasoning || !entry.reasoning) && !entry.progress;
  return {
    entry,
    key,
    isArriving,
    isWritten: key in unsent.reasonings,
    text: unsent.reasonings[key] ?? entry?.reasoning ?? "",
  };
}

export function keepReasoning() {
  unsent.reasonings[reasoning().key] = $("reasoning").value;
}

/** Returns what undoes the visitor's text, for now or for once it has been sent. */
export function reasoningUndoer() {
  const { key, text } = reasoning();
  return () => unsent.reasonings[key] === text && delete unsent.reasonings[key];
}

export function order() {
  const { variants, with_plain, ...options } = values();
  const { photo, mask, reference } = unsent.pictures;
  const { isArriving, text } = reasoning();
  options.reasoning = isArriving ? "" : text;
  return { photo: photo?.id, mask: mask?.id, reference: reference?.id, options, variants, with_plain };
}

/** Opens the settings if one of them is wrong, so that the browser can point at it. */
export function isValid() {
  $("more").open ||= !$("draft").checkValidity();
  return $("draft").reportValidity();
}

export function drawDraft() {
  const { entry, isArriving, isWritten, text } = reasoning();
  unsent.fields = values();
  drawPictures();
  setText($("edit"), entry ? "Edit again" : "Edit");
  $("examples").hidden = Boolean(selectedEntry()) && !state.offer.examples[0].scene;
  $("paint").disabled = !unsent.pictures.photo;
  for (const name of SET_BY_LIGHTNING) fields[name].disabled = fields.lightning.checked;

  $("reasoning-box").hidden = !unsent.pictures.photo || !(entry || unsent.fields.instruction);
  $("reasoning").readOnly = isArriving;
  if ($("reasoning").value !== text) $("reasoning").value = text;
  $("undo").hidden = !(entry && isWritten);
  setText($("reasoning-hint"), hint(isArriving, isWritten, text));
}

function hint(isArriving, isWritten, text) {
  if (isArriving) return "It appears here as the model writes it.";
  if (!text.trim()) return "Leave it empty, and the model writes it.";
  return isWritten ? "The next edit will use your text." : "Correct it, then edit again with the same seed.";
}

function drawPictures() {
  const { photo, reference } = unsent.pictures;
  const origin = state.entries.find((entry) => photo && entry.result?.id === photo.id);
  const names = { photo: origin ? `Result ${origin.number}` : photo?.name, mask: "Region", reference: "Reference" };
  $("pictures").hidden = !photo && !reference;
  for (const item of $("pictures").children) {
    const picture = unsent.pictures[item.dataset.role];
    item.hidden = !picture;
    setPicture(item.querySelector("img"), thumbnail(picture));
    setText(item.querySelector("span"), picture ? names[item.dataset.role] : "");
  }
}
