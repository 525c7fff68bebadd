// A browser may break a line between a minus and a currency's symbol, and a loss then reads as a gain.
for (const parent of document.querySelectorAll("main :is(p, li, td, small)")) {
  for (const node of [...parent.childNodes].filter((each) => each instanceof Text)) {
    const parts = node.data.split(/([+-][A-Z]*\p{Sc}[\d,.]+)/u);
    const whole = (text) => Object.assign(document.createElement("span"), { className: "whole", textContent: text });
    if (parts.length > 1) node.replaceWith(...parts.map((text, place) => (place % 2 ? whole(text) : text)));
  }
}
