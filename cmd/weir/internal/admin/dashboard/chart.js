// This script has the number formatters and the Chart class. As in the API, rates are in bytes per
// second, and durations are in seconds.

const chartSpan = 60_000; // ms
const maxGap = 3_500; // A line breaks where two samples are more than this many ms apart.

const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en");

// scaled formats n with an SI prefix. The factor 1.0005 makes 999.5 appear as 1 k, not as 1,000.
function scaled(n, unit) {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log10(n * 1.0005) / 3)));
  return `${figures.format(n / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

const bits = rate => scaled(Math.round(8 * rate), "bit/s");
const time = seconds => (seconds >= 1 ? `${figures.format(seconds)} s` : `${figures.format(Math.round(seconds * 1e4) / 10)} ms`);
const perSecond = n => `${figures.format(Math.round(n * 10) / 10)}/s`;

// roundUp rounds n up to a round number, for the top of an axis.
function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * [1, 1.2, 1.5, 2, 3, 4, 5, 6, 8, 10].find(step => step * unit >= n);
}

// A Chart draws one field of both directions over the last minute.
class Chart {
  // field names the value of a sample to draw, and limit names an optional value to draw dashed.
  // The axis reaches at least minTop. Its top is a round number after multiplying by unit, which is
  // 8 for a chart of bytes that is labeled in bits.
  constructor(figure, { name, field, limit, format, minTop, unit = 1 }) {
    figure.append(document.getElementById("chart").content.cloneNode(true));
    Object.assign(this, { figure, name, field, limit, format, minTop, unit });
  }

  draw(samples) {
    const last = samples.at(-1);
    const maxOf = field => Math.max(...samples.flatMap(s => [s.down[field] ?? 0, s.up[field] ?? 0]));
    // A limit far above the traffic is left off the chart, because it would flatten the traffic's line.
    const peak = maxOf(this.field), limit = maxOf(this.limit);
    const highest = peak === 0 || limit < 20 * peak ? Math.max(peak, limit) : peak;
    const top = roundUp(this.unit * Math.max(this.minTop, 1.08 * highest)) / this.unit;

    // runs returns the unbroken stretches of a line, as lists of points in a 100 by 100 view box.
    const runs = (direction, field, isVisible = () => true) => {
      const all = [];
      samples.forEach((s, i) => {
        if (!isVisible(s[direction][field])) return;
        if (i === 0 || s.at - samples[i - 1].at > maxGap || !isVisible(samples[i - 1][direction][field])) all.push([]);
        all.at(-1).push([100 - (100 * (last.at - s.at)) / chartSpan, 100 - (100 * s[direction][field]) / top]);
      });
      return all;
    };
    const line = run => `M${run.join("L")}`;
    const area = run => `${line(run)}V100H${run[0][0]}Z`;
    for (const direction of ["down", "up"]) {
      const trace = (kind, paths) => this.figure.querySelector(`path.${direction}.${kind}`).setAttribute("d", paths.join(""));
      trace("line", runs(direction, this.field).map(line));
      if (direction === "down") trace("area", runs(direction, this.field).map(area)); // Two filled areas would obscure each other.
      trace("limit", runs(direction, this.limit, n => n > 0 && n <= top).map(line));
    }
    this.figure.querySelector(".scale").textContent = this.format(top);
    this.figure.querySelector("svg").ariaLabel =
      `${this.name} in the last minute: now ${this.format(last.down[this.field])} down and ${this.format(last.up[this.field])} up`;
  }
}

