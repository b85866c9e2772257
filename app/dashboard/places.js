// Where the reader was on each page of the tab's history, so that Back returns there.

const places = new Map();
let entry;

history.scrollRestoration = "manual";

/** Notes the place on the page that is being left. Gives a function that goes to the one noted for the new page. */
export function swapPlaces() {
  const link = document.activeElement.closest("main a");
  places.set(entry, { scroll: scrollY, href: link?.getAttribute("href"), top: link?.getBoundingClientRect().top });
  entry = history.state ?? Math.random();
  history.replaceState(entry, "");
  const place = places.get(entry);
  return () => place && returnTo(place);
}

/** By the link that was followed, since a live list may have new rows above it. */
function returnTo({ scroll, href, top }) {
  const link = [...document.querySelectorAll("main a")].find((each) => each.getAttribute("href") === href);
  scrollTo(0, link ? scrollY + link.getBoundingClientRect().top - top : scroll);
  link?.focus({ preventScroll: true });
}
