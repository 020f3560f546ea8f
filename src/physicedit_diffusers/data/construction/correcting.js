// Corrections made on the page. It can write no file, so it offers the overrides file with them appended.
(() => {
  const file = JSON.parse(document.getElementById("overrides").textContent);
  const [editor, unsaved] = ["editor", "unsaved"].map((id) => document.getElementById(id));
  const fields = editor.querySelector("form").elements;
  const TEXTS = ["instruction", "first_state_prompt", "middle_transition_prompt", "final_state_prompt"];
  const NAMES = ["action", "transition", "start", "end", ...TEXTS];
  const storageKey = `corrections of ${location.pathname}`;
  let clip, built;

  // JSON is YAML, but for the control codes and line ends that YAML wants escaped.
  const quoted = (value) =>
    JSON.stringify(value).replace(/[\x7f-\x9f\u2028\u2029\ufffe\uffff]/g, (code) => `\\u${code.charCodeAt().toString(16).padStart(4, "0")}`);
  const indent = file.text.match(/^( *)- /m)?.[1] ?? "";
  const entryOf = ([clip, changes]) =>
    Object.entries({ clip, ...changes })
      .map(([key, value], line) => `${indent}${line ? " " : "-"} ${key}: ${quoted(value)}\n`)
      .join("");
  const entries = () => [...corrections].map(entryOf).join("");

  // They outlive a reload, until a build has read them.
  const stored = JSON.parse(localStorage.getItem(storageKey)) ?? { text: "", corrections: [] };
  const isRead = (correction) => file.text !== stored.text && file.text.includes(entryOf(correction));
  const corrections = new Map(stored.corrections.filter((correction) => !isRead(correction)));

  function refresh() {
    localStorage.setItem(storageKey, JSON.stringify({ text: file.text, corrections: [...corrections] }));
    unsaved.hidden = !corrections.size;
    unsaved.querySelector("summary").textContent = `Corrections that no build has read yet: ${corrections.size}`;
    unsaved.querySelector("pre").textContent = entries();
  }

  function open(article, button) {
    clip = article.dataset.id;
    const texts = TEXTS.map((name) => [name, article.querySelector(`[data-text="${name}"]`)?.textContent]);
    const values = { ...button.dataset, ...Object.fromEntries(texts) };
    for (const name of NAMES) fields[name].value = values[name] ?? "";
    built = Object.fromEntries(NAMES.map((name) => [name, fields[name].value.trim()]));
    const { trim, ...changes } = corrections.get(clip) ?? {};
    if (trim !== undefined) [changes.start, changes.end] = trim ?? [];
    for (const [name, value] of Object.entries(changes)) fields[name].value = value ?? "";
    editor.querySelector("h2").textContent = clip;
    editor.returnValue = "";
    checkTrim();
    editor.showModal();
  }

  function checkTrim() {
    const { start, end } = fields;
    const isValid = (!start.value && !end.value) || end.valueAsNumber > start.valueAsNumber;
    end.setCustomValidity(isValid ? "" : "Give both times, with the end after the start.");
  }

  // An emptied field becomes null, which takes back an earlier entry's value.
  function apply() {
    const changed = NAMES.filter((name) => fields[name].value.trim() !== built[name]);
    const { start, end, ...changes } = Object.fromEntries(changed.map((name) => [name, fields[name].value.trim() || null]));
    if (start !== undefined || end !== undefined)
      changes.trim = fields.end.value ? [fields.start.valueAsNumber, fields.end.valueAsNumber] : null;
    if (changed.length) corrections.set(clip, changes);
    else corrections.delete(clip);
    refresh();
  }

  function save() {
    const href = URL.createObjectURL(new Blob([file.text.replace(/(?<=[^\n])$/, "\n") + entries()], { type: "text/yaml" }));
    Object.assign(document.createElement("a"), { href, download: file.name }).click();
  }

  collection.list.addEventListener("click", ({ target }) => target.name === "correct" && open(target.closest("article"), target));
  editor.addEventListener("input", checkTrim);
  editor.addEventListener("submit", ({ submitter }) => submitter.value === "apply" && apply());
  unsaved.querySelector("[name=save]").onclick = save;
  unsaved.querySelector("[name=discard]").onclick = () => {
    if (!confirm("Discard these corrections?")) return;
    corrections.clear();
    refresh();
  };
  refresh();
})();
