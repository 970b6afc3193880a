// Turns each chapter's data into a map with its controls. Until then, and in print, its picture stands in.
"use strict";

const PRINTED_FRAME_PX = 360;
const ROOM_FOR_CONTROLS_PX = 170;
const CLOSEST_PX_PER_M = 8;

function openMap(explorer, { bounds: [west, south, east, north], districts }) {
  const bounds = L.latLngBounds(pointAt(west, south), pointAt(east, north));
  const box = explorer.querySelector(".map");
  box.style.maxHeight = `${box.clientWidth * (north - south) / (east - west) + ROOM_FOR_CONTROLS_PX}px`;
  const map = L.map(box, {
    crs: L.CRS.Simple,
    minZoom: -20,
    maxZoom: Math.log2(CLOSEST_PX_PER_M),
    maxBounds: bounds.pad(2),
    zoomSnap: 0,
    zoomAnimation: false,
    scrollWheelZoom: false, // Until it is clicked, the wheel scrolls the page.
    attributionControl: false,
    preferCanvas: districts.length > 2000,
  });
  const showWhole = () => map.fitBounds(bounds, { padding: [12, 12], animate: false });
  showWhole();
  map.setMinZoom(map.getZoom() - 2);
  map.on("focus click", () => map.scrollWheelZoom.enable()).on("blur mouseout", () => map.scrollWheelZoom.disable());
  L.control.scale({ imperial: false }).addTo(map);
  explorer.querySelector(".whole").addEventListener("click", showWhole);
  return map;
}

function showLegend(explorer, legend, title = "") {
  const items = legend.map(([colour, meaning]) => {
    const item = element("li", "", meaning);
    item.prepend(element("i", "", "", { background: colour }));
    return item;
  });
  const heading = title ? [element("li", "", `${title}:`, { fontWeight: 600 })] : [];
  explorer.querySelector(".legend").replaceChildren(...heading, ...items);
}

function povertyMap(explorer, data, number) {
  const style = { color: "#fff", weight: data.districts.length < 200 ? 0.8 : 0.4, fillOpacity: 1, smoothFactor: 0.3 };
  const districts = new Districts(explorer, openMap(explorer, data), data.districts, style);

  function show({ title, rows, legend }) {
    const colours = new Map(rows.map((row) => [row[0], row[4]]));
    districts.shapes.forEach((shape, index) => shape.setStyle({ fillColor: colours.get(index) ?? data.noEstimate }));
    districts.rank(rows);
    showLegend(explorer, legend, title);
  }

  const controls = explorer.querySelector(".controls");
  controls.replaceChildren();
  for (const ranking of data.rankings.length > 1 ? data.rankings : []) {
    const label = element("label", "", ranking.title), checked = ranking === data.rankings[0];
    label.prepend(Object.assign(element("input"), { type: "radio", name: `figure-${number}`, checked }));
    label.addEventListener("change", () => show(ranking));
    controls.append(label);
  }
  show(data.rankings[0]);
}

async function siteMap(explorer, site) {
  const find = (selector) => explorer.querySelector(selector), hasList = site.moments.some((each) => each.ranking);
  explorer.classList.toggle("alone", !hasList);
  find(".side").hidden = !hasList;
  const map = openMap(explorer, site), painter = new Painter(site), canvas = element("canvas", "painted");
  map.getPane("tilePane").append(canvas);
  const style = { color: site.pictures.length ? "#fff" : "#55616d", weight: 1.3, fillOpacity: 0 };
  const districts = site.districts.length ? new Districts(explorer, map, site.districts, style) : null;
  const [date, marks, compare, swipe] = [".date", ".marks", ".compare", ".swipe"].map(find);
  Object.assign(date, { max: site.moments.length - 1, value: site.moments.length - 1 });
  date.parentElement.hidden = site.moments.length < 2;
  compare.parentElement.hidden = marks.parentElement.hidden = !site.pictures.length;
  showLegend(explorer, site.legend);

  function paint() {
    const { x: width, y: height } = map.getSize(), corner = map.containerPointToLatLng([0, 0]);
    const view = { west: corner.lng, north: corner.lat, scale: 2 ** map.getZoom(), width, height };
    L.DomUtil.setPosition(canvas, map.containerPointToLayerPoint([0, 0]));
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const split = compare.checked ? swipe.valueAsNumber / 100 : 0;
    painter.paint(canvas, view, date.valueAsNumber, { withMarks: marks.checked, split });
  }

  function show() {
    const moment = site.moments[date.valueAsNumber], picture = site.pictures[moment.picture];
    date.ariaValueText = moment.date;
    find(".moment").value = [moment.date, moment.count].filter(Boolean).join(": ");
    Object.assign(find(".after"), { hidden: !picture, textContent: `Image of ${picture?.date}` });
    Object.assign(find(".before"), { hidden: !compare.checked, textContent: `Before: ${site.pictures[0]?.date}` });
    swipe.hidden = !compare.checked;
    if (hasList) districts.rank(moment.ranking?.rows ?? []);
    paint();
  }

  await painter.loaded;
  map.on("move resize", paint);
  swipe.addEventListener("input", paint);
  compare.addEventListener("input", () => { marks.checked = !compare.checked; }); // They would hide the ruins.
  [date, marks, compare].forEach((input) => input.addEventListener("input", show));
  for (const button of explorer.parentElement.querySelectorAll("[data-at]")) {
    button.addEventListener("click", () => {
      const zoom = Math.log2(map.getSize().x / (20 * site.marks.side));
      map.setView(pointAt(...button.dataset.at.split(",").map(Number)), zoom, { animate: false });
      map.getContainer().focus();
    });
  }
  show();
  addEventListener("beforeprint", () => printFrames(explorer, site, painter));
  const print = matchMedia("print");
  print.addEventListener("change", () => printFrames(explorer, site, painter));
  if (print.matches) printFrames(explorer, site, painter);
}

// On paper, every date has a small map of its own.
function printFrames(explorer, site, painter) {
  const frames = explorer.querySelector(".frames"), [west, south, east, north] = site.bounds;
  if (frames.children.length || site.moments.length < 2) return;
  const scale = PRINTED_FRAME_PX / Math.max(east - west, north - south);
  const view = { west, north, scale, width: (east - west) * scale, height: (north - south) * scale };
  site.moments.forEach((moment, index) => {
    const figure = element("figure"), canvas = element("canvas");
    painter.paint(canvas, view, index);
    figure.append(canvas, element("figcaption", "", [moment.date, moment.count].filter(Boolean).join(": ")));
    frames.append(figure);
  });
}

document.querySelectorAll(".explorer").forEach(async (explorer, number) => {
  const data = JSON.parse(explorer.querySelector("script").textContent);
  explorer.hidden = false;
  await { poverty: povertyMap, site: siteMap }[explorer.dataset.kind](explorer, data, number);
  explorer.classList.add("ready");
});
