// What the panels are built from.
import { element, fill, keyed } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const zonedClock = new Intl.DateTimeFormat("en", { timeStyle: "long", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

export const amount = (value) => (value == null ? "–" : compact.format(value >= 10 ? Math.round(value) : value.toFixed(1)));
export const count = (value) => value.toLocaleString("en");
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const milliseconds = (ms) => `${ms < 100 ? ms.toFixed(1) : Math.round(ms)} ms`;
export const timeOfDay = (seconds) => zonedClock.format(1000 * seconds);
export const zone = (seconds) => zonedClock.formatToParts(1000 * seconds).find(({ type }) => type === "timeZoneName").value;
export const day = (seconds) => calendar.format(1000 * seconds);

export function duration(seconds) {
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

export const badge = (tone, text) => element("span", `badge ${tone}`, text);
export const note = (text) => element("p", "note", text);

const splitInto = (text, pattern, outside, inside) => text.split(pattern).flatMap((part, i) => (i % 2 ? inside(part) : outside(part)));
// What has six colons or fewer, and no two together, is a time of day.
const ADDRESS = /((?<![\w:.])(?:\d+(?:\.\d+){3}|(?:[\da-f]+:){7}[\da-f]+|[\da-f:]*::[\da-f:]*)(?:\/\d+)?)/;
// The style sheet keeps each address on one line.
const markAddresses = (text) => splitInto(text, ADDRESS, (part) => part, (part) => element("span", "address", part));

export const plain = (text) => element("span", "", ...markAddresses(text));
// What stands between backticks becomes code.
export const prose = (text) =>
  element("span", "", ...splitInto(text, /`([^`]+)`/, markAddresses, (part) => element("code", "", plain(part))));
export const figure = (tone, value, label) => keyed(label, element("span", tone, element("b", "", value), label));

// Each row is {key, cells}. A table without rows shows only `otherwise`, and is still there for a
// row that is selected to stay in.
export function table(className, headings, rows, otherwise) {
  const cell = (content, i) => {
    const made = element("td", "", ...(typeof content === "string" ? markAddresses(content) : [content]));
    made.dataset.heading = headings[i];
    return made;
  };
  return element("table", className,
    rows.length ? keyed("headings", element("tr", "headings", ...headings.map((heading) => element("th", "", heading))))
      : otherwise && element("caption", "note", otherwise),
    ...rows.map(({ key, cells }) => keyed(key, element("tr", "", ...cells.map(cell)))));
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// A label too near the right edge would be cut off.
const labelTimes = (plot, ticks) =>
  ticks.map((time) => (plot.valToPos(time, "x") < plot.bbox.width / uPlot.pxRatio - 24 ? clock.format(1000 * time) : ""));

const LEAST_MARK_PIXELS = 3;

// Shades the time of each flood, under a bar. One path keeps those that overlap from darkening it.
function markFloods(plot, floods) {
  const { ctx, bbox } = plot, least = LEAST_MARK_PIXELS * uPlot.pxRatio;
  const shade = new Path2D(), bar = new Path2D();

  for (const { from, to } of floods) {
    const right = Math.min(plot.valToPos(to, "x", true), bbox.left + bbox.width);
    const left = Math.max(Math.min(plot.valToPos(from, "x", true), right - least), bbox.left);
    if (!(right > left)) continue;
    shade.rect(left, bbox.top, right - left, bbox.height);
    bar.rect(left, bbox.top - 2 * least, right - left, least);
  }
  ctx.save();
  ctx.fillStyle = `${colour("flood")}1c`;
  ctx.fill(shade);
  ctx.fillStyle = colour("flood");
  ctx.fill(bar);
  ctx.restore();
}

// `lines` is a list of {label, tone}. The axis reaches at least to `leastTop`.
export class Chart {
  constructor(parent, { height, lines, format, leastTop }) {
    const readout = element("span", "readout");
    const axis = { stroke: () => colour("faint"), font: "11px system-ui, sans-serif", ticks: { show: false }, gap: 4 };
    const showCursor = ({ cursor: { idx }, data }) =>
      fill(readout, idx != null && [
        timeOfDay(data[0][idx]),
        ...lines.flatMap(({ label }, i) => (data[i + 1][idx] == null ? [] : `${format(data[i + 1][idx])} ${label}`)),
      ].join(" · "));

    parent.classList.add("chart");
    this.plot = new uPlot({
      width: parent.clientWidth,
      height,
      padding: [10, 4, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: {
        x: { range: () => this.span ?? [0, 1] },
        y: { range: (_, least, most) => [0, Math.max(1.05 * most, leastTop)] },
      },
      axes: [
        { ...axis, size: 22, space: 80, grid: { show: false }, values: labelTimes },
        { ...axis, size: 42, space: 24, grid: { stroke: () => colour("line"), width: 1 }, values: (_, ticks) => ticks.map(format) },
      ],
      series: [{}, ...lines.map(({ tone }) => ({
        stroke: () => colour(tone), fill: () => `${colour(tone)}22`, width: 1.5, points: { show: false },
      }))],
      hooks: { setCursor: [showCursor], drawAxes: [(plot) => markFloods(plot, this.floods ?? [])] },
    }, [[], ...lines.map(() => [])], parent);
    parent.append(readout);
    this.observer = new ResizeObserver(() => this.plot.setSize({ width: parent.clientWidth, height }));
    this.observer.observe(parent);
  }

  show(history, columns, floods) {
    this.span = history.span();
    this.floods = floods;
    this.plot.setData([history.times, ...columns]);
  }

  destroy() {
    this.observer.disconnect();
    this.plot.destroy();
  }
}

// The figures, chart and reasons of a service, or of all traffic.
export class TrafficView {
  constructor(figures, chart, reasons, height) {
    Object.assign(this, { figures, reasons });
    this.chart = new Chart(chart, {
      height, format: amount, leastTop: 4,
      lines: [{ label: "passed", tone: "passed" }, { label: "refused", tone: "refused" }, { label: "would refuse", tone: "warn" }],
    });
  }

  // `service` is undefined for all traffic.
  show(history, service, ...moreFigures) {
    const { latest, columns, reasons, floods } = history.trafficOf(service);
    const unlessIdle = (column) => (column.some(Boolean) ? column : column.map(() => null));

    fill(this.figures,
      figure("passed", amount(latest.passed), "passed"),
      figure(latest.refused ? "refused" : "", amount(latest.refused), "refused"),
      columns.would_refuse.some(Boolean) && figure("warn", amount(latest.would_refuse), "would refuse"),
      ...moreFigures);
    fill(this.reasons, reasons.length > 0 && `Refused by ${reasons.map(([reason, rate]) => `${reason} ${amount(rate)}/s`).join(", ")}`);
    this.chart.show(history, [columns.passed, unlessIdle(columns.refused), unlessIdle(columns.would_refuse)], floods);
  }
}
