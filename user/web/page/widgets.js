// What the panels are built from. Data reaches the page only through `element` and `fill`, which
// insert strings as text.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// Leaves alone what has not changed, and what is selected, so that an address can be copied.
export function fill(parent, ...children) {
  const fresh = element("div", "", ...children);
  const selection = getSelection();
  if (!selection.isCollapsed && parent.contains(selection.anchorNode)) return;
  const old = parent.childNodes;
  if (old.length !== fresh.childNodes.length || [...fresh.childNodes].some((node, i) => !node.isEqualNode(old[i])))
    parent.replaceChildren(...fresh.childNodes);
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });
const calendar = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });

export const amount = (value) => (value == null ? "–" : compact.format(value >= 10 ? Math.round(value) : value.toFixed(1)));
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const milliseconds = (ms) => `${ms < 100 ? ms.toFixed(1) : Math.round(ms)} ms`;
export const timeOfDay = (seconds) => clock.format(1000 * seconds);
export const day = (seconds) => calendar.format(1000 * seconds);

export function duration(seconds) {
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

export const badge = (tone, text) => element("span", `badge ${tone}`, text);
export const note = (text) => element("p", "note", text);
// What stands between backticks becomes code.
export const prose = (text) =>
  element("span", "", ...text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? element("code", "", part) : part)));
export const figure = (tone, value, label) => element("span", tone, element("b", "", value), label);

export function table(className, headings, rows) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("table", className, row("th", headings), ...rows.map((cells) => row("td", cells)));
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// A label too near the right edge would be cut off.
const labelTimes = (plot, ticks) =>
  ticks.map((time) => (plot.valToPos(time, "x") < plot.bbox.width / uPlot.pxRatio - 24 ? timeOfDay(time) : ""));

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
      hooks: { setCursor: [showCursor] },
    }, [[], ...lines.map(() => [])], parent);
    parent.append(readout);
    this.observer = new ResizeObserver(() => this.plot.setSize({ width: parent.clientWidth, height }));
    this.observer.observe(parent);
  }

  show(history, columns) {
    this.span = history.span();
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

  show(history, rates, ...moreFigures) {
    const isTrial = rates.would_refuse.some(Boolean);
    const unlessIdle = (column) => (column.some(Boolean) ? column : column.map(() => null));
    const reasons = rates.reasons.map(([reason, rate]) => `${reason} ${amount(rate)}/s`);

    fill(this.figures,
      figure("passed", amount(rates.passed.at(-1)), "passed"),
      figure(rates.refused.at(-1) ? "refused" : "", amount(rates.refused.at(-1)), "refused"),
      isTrial && figure("warn", amount(rates.would_refuse.at(-1)), "would refuse"),
      ...moreFigures);
    fill(this.reasons, reasons.length > 0 && `Refused by ${reasons.join(", ")}`);
    this.chart.show(history, [rates.passed, unlessIdle(rates.refused), unlessIdle(rates.would_refuse)]);
  }
}
