// Paints a site's imagery and damage on a canvas: the map's, or a small one for print.
// A view is { west, north, scale, width, height }, with scale in pixels to a metre.
"use strict";

class Painter {
  static OUTLINED_FROM_PX = 14;

  constructor(site) {
    this.site = site;
    this.leastMarkPx = site.pictures.length ? 2.5 : 5;
    const pieces = [...site.pictures.flatMap((each) => each.pieces), ...site.moments.flatMap((each) => each.unseen)];
    this.loaded = Promise.all(pieces.map((piece) => new Promise((done) => {
      piece.image = Object.assign(new Image(), { onload: done, src: piece.image });
    })));
  }

  // With `split`, that share of the canvas shows the site as it was before.
  paint(canvas, view, index, { withMarks = true, split = 0 } = {}) {
    const context = canvas.getContext("2d"), moment = this.site.moments[index], sharpness = devicePixelRatio;
    Object.assign(canvas, { width: view.width * sharpness, height: view.height * sharpness });
    context.scale(sharpness, sharpness);
    this.paintPieces(context, view, this.site.pictures[moment.picture]?.pieces ?? []);
    if (withMarks) {
      context.imageSmoothingEnabled = false;
      this.paintPieces(context, view, moment.unseen);
      context.imageSmoothingEnabled = true;
      this.paintMarks(context, view, index);
    }
    if (!split) return;
    context.rect(0, 0, split * view.width, view.height);
    context.clip();
    context.clearRect(0, 0, view.width, view.height);
    this.paintPieces(context, view, this.site.pictures[0].pieces);
    context.fillStyle = "#fff";
    context.fillRect(split * view.width - 3, 0, 3, view.height);
  }

  paintPieces(context, view, pieces) {
    const x = (east) => Math.round((east - view.west) * view.scale);
    const y = (north) => Math.round((view.north - north) * view.scale);
    for (const { image, bounds: [west, south, east, north] } of pieces) {
      context.drawImage(image, x(west), y(north), x(east) - x(west), y(south) - y(north));
    }
  }

  // From near by, a mark is an outline, so that the ruin shows.
  paintMarks(context, view, index) {
    const { side, corner, columns, rows, estimated, assessed } = this.site.marks;
    const exact = side * view.scale, size = Math.max(exact, this.leastMarkPx);
    const left = (corner[0] * side - view.west) * view.scale - (size - exact) / 2;
    const top = (view.north + corner[1] * side) * view.scale - (size - exact) / 2;
    const isOutlined = size >= Painter.OUTLINED_FROM_PX;
    Object.assign(context, { globalAlpha: isOutlined ? 1 : 0.75, lineWidth: 2 });
    for (const [kind, isShown] of [
      ["estimated", (mark) => estimated[mark] <= index && assessed[mark] > index],
      ["assessed", (mark) => assessed[mark] <= index],
    ]) {
      context.fillStyle = context.strokeStyle = this.site.colours[kind];
      for (let mark = 0; mark < columns.length; mark++) {
        const x = left + columns[mark] * exact, y = top + rows[mark] * exact;
        if (!isShown(mark) || x < -size || y < -size || x > view.width || y > view.height) continue;
        if (isOutlined) context.strokeRect(x + 1, y + 1, size - 2, size - 2);
        else context.fillRect(x, y, size, size);
      }
    }
    context.globalAlpha = 1;
  }
}
