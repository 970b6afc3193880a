// Districts on a map and in a ranked list, which keep in step. Positions are metres east and north.
// Users' text only ever goes into textContent.
"use strict";

function element(tag, className = "", text = "", style = {}) {
  const made = Object.assign(document.createElement(tag), { className, textContent: text });
  Object.assign(made.style, style);
  return made;
}

const pointAt = (east, north) => L.latLng(north, east);

function ringFrom(steps) {
  const points = [];
  for (let index = 0, east = 0, north = 0; index < steps.length; index += 2) {
    east += steps[index];
    north += steps[index + 1];
    points.push(pointAt(east, north));
  }
  return points;
}

class Districts {
  static LEAST_PX = 24;
  static LISTED_WITHOUT_SEARCH = 12;

  constructor(explorer, map, districts, style) {
    Object.assign(this, { explorer, map, districts, rows: new Map(), selected: null });
    this.list = explorer.querySelector(".ranking");
    this.search = explorer.querySelector(".find");
    this.shapes = districts.map((district, index) => L.polygon(district.rings.map(ringFrom), style)
      .bindTooltip(element("span", "", district.name), { sticky: true })
      .on("click", () => this.select(index))
      .addTo(map));
    this.shapes.forEach((shape) => shape.getElement()?.setAttribute("tabindex", -1)); // The list is their way in.
    this.outlines = [{ color: "#fff", weight: 6 }, { color: "#111", weight: 3 }]
      .map((line) => L.polygon([], { ...line, fill: false, interactive: false }).addTo(map));
    this.names = L.layerGroup().addTo(map);

    map.on("moveend", () => this.showNames());
    this.showNames();
    this.search.hidden = districts.length <= Districts.LISTED_WITHOUT_SEARCH;
    this.search.addEventListener("input", () => this.filter());
    this.list.addEventListener("keydown", (event) => this.step(event));
  }

  showNames() {
    const scale = 2 ** this.map.getZoom(), view = this.map.getBounds();
    this.names.clearLayers();
    for (const { name, label, labelScale } of this.districts) {
      if (labelScale > scale || !view.contains(pointAt(...label))) continue;
      const icon = L.divIcon({ className: "name", html: element("span", "", name), iconSize: [0, 0] });
      this.names.addLayer(L.marker(pointAt(...label), { icon, interactive: false, keyboard: false }));
    }
  }

  // Each row is [district, figure, range, the bar's three positions, colour, facts].
  rank(rows) {
    this.rows = new Map(rows.map((row, place) => [row[0], { button: this.button(row, place), facts: row[5] }]));
    this.list.replaceChildren(...[...this.rows.values()].map(({ button }) => {
      const item = element("li");
      item.append(button);
      return item;
    }));
    this.select(this.isChosen ? this.selected : rows[0]?.[0] ?? 0, Boolean(this.isChosen));
  }

  button([index, figure, range, [low, middle, high], colour], place) {
    const button = Object.assign(element("button"), { type: "button", tabIndex: -1, ariaPressed: "false" });
    const bar = element("span", "bar"), figures = element("span", "figure");
    bar.append(
      element("i", "", "", { left: `${low}%`, width: `${high - low}%` }),
      element("b", "", "", { left: `${middle}%` }),
    );
    const rank = element("span", "rank", place + 1, { borderColor: colour ?? "" });
    figures.append(element("strong", "", figure), " ", element("small", "", range));
    button.append(rank, element("span", "district", this.districts[index].name), bar, figures);
    button.addEventListener("click", () => {
      this.select(index);
      this.bringIntoView(this.shapes[index].getBounds());
    });
    return button;
  }

  select(index, isChosen = true) {
    Object.assign(this, { selected: index, isChosen });
    this.outlines.forEach((outline) => outline.setLatLngs(this.shapes[index].getLatLngs()));
    this.explorer.querySelector(".card h4").textContent = this.districts[index].name;
    const facts = this.rows.get(index)?.facts ?? [["No estimate", "There is too little data here."]];
    this.explorer.querySelector(".card dl")
      .replaceChildren(...facts.flatMap(([term, text]) => [element("dt", "", term), element("dd", "", text)]));
    this.rows.forEach(({ button }, other) => { button.ariaPressed = String(other === index); });
    if (!this.matches(index)) this.search.value = "";
    this.filter();

    // Not scrollIntoView, which would move the whole page too.
    const row = this.rows.get(index)?.button, list = this.list;
    if (row && (row.offsetTop < list.scrollTop || row.offsetTop + row.offsetHeight > list.scrollTop + list.clientHeight)) {
      list.scrollTop = row.offsetTop - list.clientHeight / 2;
    }
  }

  bringIntoView(bounds) {
    const size = this.map.project(bounds.getNorthEast()).distanceTo(this.map.project(bounds.getSouthWest()));
    if (size < Districts.LEAST_PX) this.map.fitBounds(bounds.pad(2), { animate: false });
    else if (!this.map.getBounds().contains(bounds.getCenter())) this.map.panTo(bounds.getCenter(), { animate: false });
  }

  matches(index) {
    const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
    return plain(this.districts[index].name).includes(plain(this.search.value.trim()));
  }

  // The list is one stop for the Tab key, however long it is.
  filter() {
    this.rows.forEach(({ button }, index) => { button.parentElement.hidden = !this.matches(index); });
    const shown = this.shownButtons(), stop = shown.find((button) => button.ariaPressed === "true") ?? shown[0];
    this.rows.forEach(({ button }) => { button.tabIndex = button === stop ? 0 : -1; });
  }

  shownButtons() {
    return [...this.list.querySelectorAll("li:not([hidden]) button")];
  }

  step(event) {
    const shown = this.shownButtons(), place = shown.indexOf(event.target);
    const next = shown[{ ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: shown.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    next.focus({ preventScroll: true });
    next.click();
  }
}
