// Elements are only ever built from nodes and text, so nothing that a user wrote can become markup.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const h = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces a container's content. The focused link or button, and scrolled lists, stay where they were. */
export function fill(container, ...children) {
  const identity = (element) => element.getAttribute("href") ?? element.getAttribute("name") ?? element.textContent;
  const focused = container.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = [...container.querySelectorAll(".scroll")].map((each) => [each.scrollLeft, each.scrollTop]);
  container.replaceChildren(...present(children));
  container
    .querySelectorAll(".scroll")
    .forEach((each, at) => scrolled[at]?.some(Boolean) && each.scrollTo(...scrolled[at]));
  if (!focused) return;
  const successor = [...container.querySelectorAll("a, button, select")].find((each) => identity(each) === focused);
  successor?.focus({ preventScroll: true });
}
