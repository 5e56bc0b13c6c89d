// The stretch of time that the timeline shows.

export class View {
  constructor(length, changed) {
    this.length = Math.max(length, 1);
    // Below this, the numbers that place things would be too coarse.
    this.least = Math.min(this.length, Math.max(20, this.length * 2 ** -46));
    this.changed = changed;
    this.start = 0;
    this.span = this.length;
    this.width = 1;
  }

  get end() {
    return this.start + this.span;
  }

  x(time) {
    return ((time - this.start) / this.span) * this.width;
  }

  // Just outside the canvas at most, since a huge rectangle is not drawn.
  clippedX(time) {
    return Math.max(-1, Math.min(this.width + 1, this.x(time)));
  }

  time(x) {
    return this.start + (x / this.width) * this.span;
  }

  limited(span) {
    return Math.max(this.least, Math.min(this.length, span));
  }

  move(start, span) {
    this.span = this.limited(span);
    this.start = Math.max(0, Math.min(this.length - this.span, start));
    this.changed();
  }

  show(start, end, margin = 0) {
    const span = this.limited((end - start) * (1 + 2 * margin));
    this.move((start + end - span) / 2, span);
  }

  zoom(factor, x = this.width / 2) {
    const span = this.limited(this.span * factor);
    this.move(this.time(x) - (x / this.width) * span, span);
  }

  pan(pixels) {
    this.move(this.time(pixels), this.span);
  }
}
