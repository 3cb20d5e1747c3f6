// On every page: the buttons that copy a next step, and coming back to the place that was left.
"use strict";

async function copyNextStep(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch { // a page that is served over plain HTTP has no clipboard
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
}

/** A browser restores the scroll position, but not what was unfolded above it. */
function notePlace(link) {
  const place = {
    unfolded: [...document.querySelectorAll("details")].flatMap((details, number) => (details.open ? [number] : [])),
    link: link.getAttribute("href"),
    twin: twinsOf(link.getAttribute("href")).indexOf(link),
    top: link.getBoundingClientRect().top,
  };
  history.replaceState(place, "");
}

function twinsOf(href) {
  return [...document.links].filter((link) => link.getAttribute("href") === href);
}

function returnTo({ unfolded, link: href, twin, top }) {
  document.querySelectorAll("details").forEach((details, number) => { details.open = unfolded.includes(number); });
  const link = twinsOf(href)[twin];
  link?.focus({ preventScroll: true });
  if (link) scrollBy(0, link.getBoundingClientRect().top - top);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".next button")) copyNextStep(target);
  if (target.closest("main a")) notePlace(target.closest("a"));
});
addEventListener("pageshow", () => {
  const [{ type }] = performance.getEntriesByType("navigation");
  if (type === "back_forward" && history.state?.unfolded) returnTo(history.state);
});
