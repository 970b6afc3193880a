// Paper cannot be clicked, so whatever is folded opens for print, and folds again afterwards.
addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((each) => { each.open = true; });
  addEventListener("afterprint", () => folded.forEach((each) => { each.open = false; }), { once: true });
});
