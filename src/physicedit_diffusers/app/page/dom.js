// The page is drawn again at each reply, so these change only what differs: focus stays, and screen readers stay calm.

export const $ = (id) => document.getElementById(id);

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function setPicture(image, source, description) {
  image.hidden = !source;
  if (!source) image.removeAttribute("src");
  else if (image.getAttribute("src") !== source) image.src = source;
  if (description !== undefined) image.alt = description;
}

export function setChildren(parent, items, build) {
  const content = JSON.stringify(items);
  if (parent.shownItems !== content) parent.replaceChildren(...items.map(build));
  parent.shownItems = content;
}

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
