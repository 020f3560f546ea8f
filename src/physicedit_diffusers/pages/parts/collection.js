// Search, filters, order and pages. All of it is kept in the address, so that any view can be linked to.
const collection = (() => {
  const index = JSON.parse(document.getElementById("collection-index").textContent);
  const section = document.getElementById("collection");
  const [form, status, showAll, list, pager] = ["form", "[role=status]", ".show-all", ".items", "nav"].map(
    (selector) => section.querySelector(selector),
  );
  const [previous, pageField, next] = pager.querySelectorAll("button, input");
  const everything = index.ids.map((_, number) => number);
  const facets = new Map(index.facets.map(([name, members]) => [name, new Map(members)]));
  const orders = new Map(index.orders);
  const thousands = (number) => number.toLocaleString("en");
  const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("’", "'");
  const address = () => new URLSearchParams(location.hash.slice(1));
  let searched, found = [], page = 1, latest = 0;

  function addSelect(name, label, options) {
    const select = Object.assign(document.createElement("select"), { name });
    for (const [text, value] of options) select.add(new Option(text, value));
    select.ariaLabel = label;
    form.appendChild(document.createElement("label")).append(label, select);
  }

  function searchedTexts() {
    const texts = everything.map((number) => `${index.ids[number]} ${index.texts[number]}`);
    for (const members of facets.values())
      for (const [value, numbers] of members) for (const number of numbers) texts[number] += ` ${value}`;
    return texts.map(folded);
  }

  function find(state) {
    if (state.has("item")) return everything.filter((number) => index.ids[number] === state.get("item"));
    let numbers = orders.get(state.get("order")) ?? index.orders[0]?.[1] ?? everything;
    for (const [name, members] of facets) {
      const wanted = state.get(name) && new Set(members.get(state.get(name)));
      if (wanted) numbers = numbers.filter((number) => wanted.has(number));
    }
    const query = (state.get("q") ?? "").trim();
    if (!query) return numbers;
    searched ??= searchedTexts();
    const words = folded(query).split(/\s+/);
    numbers = numbers.filter((number) => words.every((word) => searched[number].includes(word)));
    return numbers.sort((a, b) => (index.ids[b] === query) - (index.ids[a] === query));
  }

  function loadBatch(source) {
    return new Promise((resolve, reject) => {
      const script = Object.assign(document.createElement("script"), { src: source });
      script.onload = () => resolve(script.batch);
      script.onerror = () => reject(new Error(`Keep the folder ${decodeURIComponent(source.split("/")[0])} beside this page.`));
      document.head.append(script);
    });
  }

  async function articleOf(number) {
    const place = Math.floor(number / index.batchSize);
    if (typeof index.batches[place] === "string") index.batches[place] = loadBatch(index.batches[place]);
    const article = document.createElement("article");
    article.innerHTML = (await index.batches[place])[number % index.batchSize]; // escaped when the page was written
    const link = Object.assign(document.createElement("a"), { className: "permalink", textContent: index.ids[number] });
    link.href = `#${new URLSearchParams({ item: index.ids[number] })}`;
    article.dataset.id = index.ids[number];
    article.prepend(link);
    return article;
  }

  async function show() {
    const state = address(), turn = ++latest;
    for (const field of form.elements) {
      const value = state.get(field.name) ?? field.options?.[0].value ?? "";
      if (field.value !== value) field.value = value;
    }
    found = find(state);
    const pages = Math.ceil(found.length / index.perPage);
    page = Math.max(1, Math.min(parseInt(state.get("page")) || 1, pages));
    const first = (page - 1) * index.perPage, numbers = found.slice(first, first + index.perPage);
    const articles = await Promise.all(numbers.map(articleOf)).catch((error) => error);
    if (turn !== latest) return;
    const isWhole = Array.isArray(articles), isAll = found.length === everything.length;
    list.replaceChildren(...(isWhole ? articles : []));
    const counted = `${isAll ? "" : `${thousands(found.length)} of `}${thousands(everything.length)} ${index.noun}`;
    const span = pages > 1 ? `, showing ${thousands(first + 1)} to ${thousands(first + numbers.length)}` : "";
    status.textContent = isWhole ? `${counted}${span}.` : `The ${index.noun} cannot be read. ${articles.message}`;
    showAll.hidden = isAll;
    pager.hidden = pages < 2;
    pager.querySelector("span").textContent = `of ${thousands(pages)}`;
    Object.assign(pageField, { value: page, max: pages });
    [previous.disabled, next.disabled] = [page === 1, page === pages];
  }

  function go(state) {
    history.replaceState(null, "", `#${state}`);
    return show();
  }

  function turnTo(number) {
    const state = address();
    state.set("page", number);
    return go(state);
  }

  async function showInView() {
    const isOurs = location.hash.includes("=");
    await show();
    if (isOurs) section.scrollIntoView();
  }

  /** The item `step` (1 or -1) places from `article`, which may be on another page. */
  async function neighbour(article, step) {
    const sibling = step > 0 ? article.nextElementSibling : article.previousElementSibling;
    if (sibling || pager.hidden || (step > 0 ? next : previous).disabled) return sibling;
    await turnTo(page + step);
    return step > 0 ? list.firstElementChild : list.lastElementChild;
  }

  for (const [name, members] of facets) {
    const options = [...members].map(([value, numbers]) => [`${value} (${thousands(numbers.length)})`, value]);
    addSelect(name, name, [["All", ""], ...options]);
  }
  if (orders.size > 1) addSelect("order", "Order", [...orders.keys()].map((name) => [name, name]));
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => go(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  previous.onclick = () => turnTo(page - 1).then(() => section.scrollIntoView());
  next.onclick = () => turnTo(page + 1).then(() => section.scrollIntoView());
  pageField.onchange = () => turnTo(pageField.value).then(() => section.scrollIntoView());
  addEventListener("hashchange", showInView);
  addEventListener("click", ({ target }) => {
    const link = target.closest("a[href^='#']");
    if (link?.hash === location.hash) showInView(); // no `hashchange` follows
  });
  showInView();
  return { list, neighbour };
})();
