// Every panel but the services' and the bans'.
import { byId, element, fill, keyed } from "./dom.js";
import { HOUR_SECONDS } from "./history.js";
import {
  Chart, TrafficView, amount, badge, day, duration, figure, milliseconds, note, percent, plain, prose, table, timeOfDay, zone,
} from "./widgets.js";

const LEAST_TIMELINE_SECONDS = 60;
const MAX_TIMELINES = 50;
const MAX_SOURCES = 7;
const MAX_EVENTS = 100;
const QUIET_SECONDS = 5;
const SIGNAL_FORMATS = { cpu: percent, pressure: percent, latency: (seconds) => milliseconds(1000 * seconds) };

let traffic, systemChart;

function showTraffic({ status, time_ms }, history) {
  traffic ??= new TrafficView(byId("traffic-figures"), byId("traffic-chart"), byId("traffic-reasons"), 140);
  traffic.show(history, undefined, figure("", amount(status.bans), status.bans === 1 ? "ban" : "bans"));
  fill(byId("zone"), zone(time_ms / 1000));
}

// With its day, unless that is today.
const moment = (seconds, { time_ms }) => `${day(seconds) === day(time_ms / 1000) ? "" : `${day(seconds)} `}${timeOfDay(seconds)}`;

const counted = (packets, requests) => (requests ? `${amount(requests)} requests` : amount(packets));

function showFloods(state, { floods }) {
  const rows = floods.map(({ rule, dry_run, from, to, seconds_ago, peak_per_second, packets, requests, address }) => ({
    key: `${rule} ${dry_run} ${from} ${!requests}`,
    cells: [
      moment(from, state),
      dry_run ? `${rule} (dry run)` : rule,
      `${duration(Math.round(to - from))}${seconds_ago > QUIET_SECONDS ? "" : " so far"}`,
      `${amount(peak_per_second)}/s`,
      `${counted(packets, requests)} ${dry_run ? "would be refused" : "refused"}`,
      address,
    ],
  }));
  byId("floods-card").hidden = !rows.length;
  fill(byId("floods"), table("floods", ["Began", "Rule", "Lasted", "Peak", "Packets", "Most from"], rows));
}

function describeSignal([name, { value, threshold, excused }]) {
  const format = SIGNAL_FORMATS[name] ?? amount;
  return `${name} ${format(value)} of ${format(threshold)}${excused ? " (caused elsewhere)" : ""}`;
}

function showSystem({ host, status: { system } }, history) {
  const verb = system?.dry_run ? "would shed" : "shedding";
  systemChart ??= new Chart(byId("system-chart"), {
    height: 140, format: percent, leastTop: 1,
    lines: [{ label: "CPU", tone: "cpu" }, { label: "shed", tone: "refused" }],
  });
  systemChart.show(history, [history.columnOf("cpu"), history.columnOf("shed").map((share, i, all) => (share || all[i - 1] || all[i + 1] ? share : null))]);
  fill(byId("system-figures"), figure("cpu", percent(host.cpu), "CPU"), figure("", host.load?.toFixed(2) ?? "–", "load"));
  fill(byId("shedding"), system && !system.shedding && badge("good", "not shedding"),
    ...Object.entries(system?.shed ?? {}).map(([priority, share]) => share > 0 && badge(verb === "shedding" ? "refused" : "warn", `${verb} ${percent(share)} of ${priority}`)));
  fill(byId("signals"), system ? Object.entries(system.signals ?? {}).map(describeSignal).join(" · ") : "System protection is not in force.");
}

// Each built-in budget counts a source apart, and here they are all "no service".
function mergeByRule(sources) {
  const merged = new Map();
  for (const source of sources) {
    const rule = ([source.service, source.reason].filter(Boolean).join(".") || "no service") + (source.dry_run ? " (dry run)" : "");
    const key = `${source.address} ${rule} ${!source.requests}`;
    const sum = merged.get(key) ?? merged.set(key, { ...source, key, rule, packets: 0, per_second: 0 }).get(key);
    sum.packets += source.packets ?? 0;
    sum.per_second += source.per_second;
    sum.seconds_ago = Math.min(sum.seconds_ago, source.seconds_ago);
  }
  return [...merged.values()];
}

function showSources({ status }) {
  for (const kind of ["refused", "admitted"]) {
    const rows = mergeByRule(status.sources[kind]).slice(0, MAX_SOURCES).map(({ key, address, rule, seconds_ago, per_second, packets, requests }) => ({
      key,
      cells: [address, rule, seconds_ago > QUIET_SECONDS ? `idle ${duration(seconds_ago)}` : `${amount(per_second)}/s`, counted(packets, requests)],
    }));
    fill(byId(`${kind}-sources`),
      table("sources", ["Source", kind === "refused" ? "By" : "To", "Now", "Packets"], rows, `No source has been ${kind} lately.`));
  }
}

function showKeys({ status: { keys = [] } }) {
  const rows = keys.map(({ key, limit, dry_run, seconds_ago, passed, refused, passed_per_second, refused_per_second }) => ({
    key: `${limit} ${key}`,
    cells: [
      element("code", "", key),
      dry_run ? `${limit} (dry run)` : limit,
      seconds_ago > QUIET_SECONDS ? `idle ${duration(seconds_ago)}` : `${amount(passed_per_second)}/s passed, ${amount(refused_per_second)}/s refused`,
      amount(passed),
      amount(refused),
    ],
  }));
  byId("keys-card").hidden = !rows.length;
  fill(byId("hot-keys"), table("sources", ["Key", "Limit", "Now", "Passed", "Refused"], rows));
}

function trackOf(changes, start, now) {
  const track = element("div", "track");
  [{ time: start, state: "closed" }, ...changes].forEach(({ time, state }, i) => {
    const from = Math.max(time, start), to = changes[i]?.time ?? now;
    if (to < from) return;
    const stretch = element("span", state);
    stretch.style.right = `${100 * (now - to) / (now - start)}%`;
    stretch.style.width = `${100 * (to - from) / (now - start)}%`;
    stretch.title = i ? `${state} from ${timeOfDay(time)}` : state;
    track.append(stretch);
  });
  return track;
}

function showBreakers({ time_ms }, history) {
  const now = time_ms / 1000;
  const latestFirst = [...history.breakers].sort(([, a], [, b]) => b.at(-1).time - a.at(-1).time);
  const shown = latestFirst.slice(0, MAX_TIMELINES).sort(([a], [b]) => a.localeCompare(b));
  const oldest = Math.min(...shown.map(([, changes]) => changes[0].time));
  const start = now - Math.min(Math.max(1.1 * (now - oldest), LEAST_TIMELINE_SECONDS), HOUR_SECONDS);

  fill(byId("breakers"),
    shown.length ? element("div", "timeline",
      ...shown.map(([name, changes]) => keyed(name, element("div", "breaker", plain(name), trackOf(changes, start, now)))),
      element("div", "ends note", element("span", "", timeOfDay(start)), element("span", "", "now")))
      : note("No breaker has opened lately."),
    latestFirst.length > shown.length && note(`${latestFirst.length - shown.length} more changed earlier.`));
}

function showEvents(state) {
  const rows = state.events.slice(-MAX_EVENTS).map(({ time, type, text }) =>
    ({ key: `${time} ${text}`, cells: [moment(Date.parse(time) / 1000, state), type, prose(text)] }));
  fill(byId("events"), table("events", ["Time", "Type", "What"], rows.reverse(), "Nothing has happened lately."));
}

export function showPanels(state, history) {
  for (const show of [showTraffic, showSystem, showFloods, showKeys, showSources, showBreakers, showEvents]) show(state, history);
}
