// The large view. It flips between the pictures of one item, and keeps its place and zoom while it does.
(() => {
  const viewer = document.getElementById("viewer");
  const [title, stage, tabs, side] = ["h2", ".stage", "nav", "aside"].map((selector) => viewer.querySelector(selector));
  const button = (name) => viewer.querySelector(`header [name=${name}]`);
  const figuresOf = (item) => [...item.querySelectorAll("figure:has(.frame)")];
  const isZoomed = () => viewer.classList.contains("zoomed");
  const PAN = 120;
  let article, figures = [], shown = 0, isMoving = false;

  function enlarged(figure) {
    const small = figure.querySelector(".frame"), frame = document.createElement("div");
    frame.className = "frame";
    frame.style.cssText = small.style.cssText;
    frame.append(...small.cloneNode(true).children);
    const image = frame.querySelector("img");
    image.loading = "eager";
    if (image.dataset.large) image.src = image.dataset.large;
    return frame;
  }

  function tabFor(figure, number) {
    const tab = Object.assign(document.createElement("button"), { type: "button", textContent: figure.dataset.label });
    tab.onclick = () => flipTo(number);
    return tab;
  }

  function open(item, number) {
    [article, figures] = [item, figuresOf(item)];
    title.textContent = item.querySelector("h2, h3, h4")?.textContent ?? item.dataset.id;
    stage.replaceChildren(...figures.map(enlarged));
    tabs.replaceChildren(...figures.map(tabFor));
    side.hidden = figures.every((figure) => figure.querySelector("figcaption").textContent.trim() === figure.dataset.label);
    button("regions").hidden = !stage.querySelector(".region");
    if (!viewer.open) viewer.showModal();
    stage.focus();
    flipTo(number);
  }

  function flipTo(number) {
    shown = (number + figures.length) % figures.length;
    figures.forEach((_, each) => {
      stage.children[each].classList.toggle("shown", each === shown);
      tabs.children[each].ariaPressed = each === shown;
    });
    side.replaceChildren(...figures[shown].querySelector("figcaption").cloneNode(true).childNodes);
    for (const details of side.querySelectorAll("details")) details.open = true;
  }

  async function move(step) {
    if (isMoving) return;
    isMoving = true;
    let item = article;
    do item = await collection.neighbour(item, step);
    while (item && !figuresOf(item).length);
    isMoving = false;
    const isAlike = (figure) => figure.dataset.label === figures[shown].dataset.label;
    if (item) open(item, Math.max(0, figuresOf(item).findIndex(isAlike)));
    else if (!article.isConnected) viewer.close(); // the search went on to the end of the list
  }

  /** `across` and `down` are the point to bring to the middle, as shares of the picture's sides. */
  function zoom(isOn, across = 0.5, down = 0.5) {
    button("zoom").ariaPressed = viewer.classList.toggle("zoomed", isOn);
    stage.scrollTo(across * stage.scrollWidth - stage.clientWidth / 2, down * stage.scrollHeight - stage.clientHeight / 2);
  }

  function toggleRegions() {
    button("regions").ariaPressed = !viewer.classList.toggle("no-regions");
  }

  function actionFor({ key, shiftKey }) {
    const [across, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key] ?? [];
    if (across !== undefined && shiftKey) return () => stage.scrollBy(PAN * across, PAN * down);
    if (across) return () => flipTo(shown + across);
    if (down) return () => move(down);
    if (/^[1-9]$/.test(key) && key <= figures.length) return () => flipTo(key - 1);
    return { z: () => zoom(!isZoomed()), r: toggleRegions }[key.toLowerCase()];
  }

  viewer.onkeydown = (event) => {
    const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  };
  stage.onclick = (event) => {
    const box = stage.children[shown].getBoundingClientRect();
    zoom(!isZoomed(), (event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
  };
  button("earlier").onclick = () => move(-1);
  button("later").onclick = () => move(1);
  button("regions").onclick = toggleRegions;
  button("zoom").onclick = () => zoom(!isZoomed());
  button("close").onclick = () => viewer.close();
  viewer.onclose = () => {
    zoom(false);
    figures[shown].querySelector(".frame").focus();
  };
  addEventListener("hashchange", () => viewer.close());
  collection.list.onclick = ({ target }) => {
    const item = target.closest(".frame")?.closest("article");
    if (item) open(item, figuresOf(item).indexOf(target.closest("figure")));
  };
})();
