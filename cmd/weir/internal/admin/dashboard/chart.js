// Formats and charts. Rates are bytes a second, and times are seconds.

const chartSpan = 60_000; // ms
const longestGap = 3_500; // ms between two samples that a line still joins

const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en");

function scaled(n, unit) {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log10(n * 1.0005) / 3)));
  return `${figures.format(n / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

const bits = rate => scaled(Math.round(8 * rate), "bit/s");
const time = seconds => (seconds >= 1 ? `${figures.format(seconds)} s` : `${figures.format(Math.round(seconds * 1e4) / 10)} ms`);
const perSecond = n => `${figures.format(Math.round(n * 10) / 10)}/s`;

// roundUp returns the next figure that makes a tidy top for a scale.
function roundUp(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return unit * [1, 1.2, 1.5, 2, 3, 4, 5, 6, 8, 10].find(step => step * unit >= n);
}

// A Chart draws one field of both directions over the last minute.
class Chart {
  // The scale goes up to at least least. limit names a field to draw dashed.
  constructor(figure, { name, field, limit, format, least, unit = 1 }) {
    figure.append(document.getElementById("chart").content.cloneNode(true));
    Object.assign(this, { figure, name, field, limit, format, least, unit });
  }

  draw(samples) {
    const last = samples.at(-1);
    const most = field => Math.max(...samples.flatMap(s => [s.down[field] ?? 0, s.up[field] ?? 0]));
    // A limit far above the traffic would flatten it, and is left off the chart.
    const peak = most(this.field), limit = most(this.limit);
    const top = roundUp(this.unit * Math.max(this.least, 1.08 * (peak === 0 || limit < 20 * peak ? Math.max(peak, limit) : peak))) / this.unit;

    const runs = (direction, field, shows = () => true) => {
      const all = [];
      samples.forEach((s, i) => {
        if (!shows(s[direction][field])) return;
        if (i === 0 || s.at - samples[i - 1].at > longestGap || !shows(samples[i - 1][direction][field])) all.push([]);
        all.at(-1).push([100 - (100 * (last.at - s.at)) / chartSpan, 100 - (100 * s[direction][field]) / top]);
      });
      return all;
    };
    const line = run => `M${run.join("L")}`;
    const area = run => `${line(run)}V100H${run[0][0]}Z`;
    for (const direction of ["down", "up"]) {
      const trace = (kind, paths) => this.figure.querySelector(`path.${direction}.${kind}`).setAttribute("d", paths.join(""));
      trace("line", runs(direction, this.field).map(line));
      if (direction === "down") trace("area", runs(direction, this.field).map(area)); // two would muddy each other
      trace("limit", runs(direction, this.limit, n => n > 0 && n <= top).map(line));
    }
    this.figure.querySelector(".scale").textContent = this.format(top);
    this.figure.querySelector("svg").ariaLabel =
      `${this.name} in the last minute: now ${this.format(last.down[this.field])} down and ${this.format(last.up[this.field])} up`;
  }
}

