// The last hour. The agent keeps it in steps of ten seconds; for the last minutes this makes finer
// rates of its own, from the counters in successive states.
import { get } from "./server.js";

const LIVE_SECONDS = 300;
const LEAST_CHART_SECONDS = 60;
const GAP_SECONDS = 30;
const STEP_MS = 10000;
export const HOUR_SECONDS = 3600;

const COUNTERS = ["passed", "refused", "would_refuse"];

// Counters fall when weir is taken down and up again.
const rate = (before, now, seconds) => (seconds && now >= before ? (now - before) / seconds : null);

// A column for each counter, and the latest rate of each reason.
class Rates {
  constructor(length) {
    for (const counter of COUNTERS) this[counter] = Array(length).fill(null);
    this.reasons = [];
  }

  add(tally, seconds) {
    const before = this.tally;
    const reasonsBefore = new Map(Object.entries(before?.reasons ?? {}));

    for (const counter of COUNTERS) this[counter].push(rate(before?.[counter], tally?.[counter], seconds));
    this.reasons = Object.entries((before && tally?.reasons) ?? {})
      .map(([reason, count]) => [reason, rate(reasonsBefore.get(reason) ?? 0, count, seconds)])
      .filter(([, perSecond]) => perSecond)
      .sort((a, b) => b[1] - a[1]);
    this.tally = tally;
  }

  forget(count) {
    for (const counter of COUNTERS) this[counter].splice(0, count);
  }
}

// The name under which the agent keeps a service's or a route's requests.
export const requestSeries = (service) => `${service}/requests`;

// What each service has counted, as [name of the series, counts]. A route has no packets.
const seriesOf = (status) => Object.entries(status?.services ?? {}).flatMap(([name, service]) =>
  [!service.service && [name, service], service.requests && [requestSeries(name), service.requests]].filter(Boolean));

// A flood of a route's requests is also one of its service's.
const seriesOfFlood = ({ service = "", requests }) =>
  (requests === undefined ? [service] : [service, service.split(".")[0]].map(requestSeries));

const breakerName = (service, peer) => (peer ? `${service} for ${peer}` : service);

// The state of each breaker that is open or half-open.
function trippedBreakers(status) {
  return new Map(Object.entries(status?.services ?? {}).flatMap(([name, { breakers }]) =>
    (breakers ?? [])
      .filter(({ state }) => state.endsWith("open"))
      .map(({ state, source, destination }) => [breakerName(name, source ?? destination), state])));
}

const perCounter = (valueOf) => Object.fromEntries(COUNTERS.map((counter) => [counter, valueOf(counter)]));

const NO_PAST = { monotonic_ms: [], total: {}, services: {}, peaks: {} };
const ownMember = (object, name) => (Object.hasOwn(object, name) ? object[name] : undefined);

// Its times are Unix seconds, except in #live and #past, which go by the host's monotonic clock.
export class History {
  chartSeconds = HOUR_SECONDS;
  // Of every chart's points.
  times = [];
  // Each as in the state, with `from` and `to`.
  floods = [];
  // For each breaker, its changes as {time, state}, oldest first.
  breakers = new Map();
  #live = { times: [], cpu: [], shed: [], total: new Rates(0), services: new Map() };
  #past = NO_PAST;
  #pastCount = 0; // of its points that the charts show
  #hasGap = false; // between those and the live ones
  #recalled = { services: [], ms: -Infinity };
  #latest;
  #now;
  #bootTime;
  #eventsSeen = new Set();

  add(state) {
    const seconds = (state.monotonic_ms - this.#latest?.monotonic_ms) / 1000;
    const time = state.time_ms / 1000, monotonic = state.monotonic_ms / 1000;
    const isUnbroken = seconds > 0 && seconds < GAP_SECONDS && state.status && this.#latest.status;

    if (seconds === 0) return;
    // The host's clock was set back.
    if (time <= this.#now) this.breakers.clear();
    // The two clocks are not read at one instant, and times must not waver with that.
    if (!(Math.abs(time - monotonic - this.#bootTime) < 0.5)) this.#bootTime = time - monotonic;
    this.#latest = state;
    this.#now = time;
    this.#addRates(monotonic, state, isUnbroken ? seconds : 0);
    this.#addBreakers(time, state);
    // What came before a break is left to the agent, which may have seen the break itself.
    this.#forget(isUnbroken ? this.#live.times.findIndex((then) => then >= monotonic - LIVE_SECONDS) : Infinity);
    const timeOf = (secondsAgo) => this.#bootTime + Math.floor(monotonic) - secondsAgo;
    this.floods = state.floods.map((flood) => ({ ...flood, from: timeOf(flood.first_seconds_ago), to: timeOf(flood.seconds_ago) + 1 }));
    this.#join();
  }

  // For when the agent could not be reached.
  interrupt() {
    this.#latest = undefined;
    this.#recalled.ms = -Infinity;
  }

  // Asks the agent for the past of these services, if there is more to know. Returns whether there was.
  async recall(services) {
    const isKnown = services.every((name) => this.#recalled.services.includes(name));
    if (document.hidden || (isKnown && performance.now() - this.#recalled.ms < STEP_MS)) return false;
    const recalled = this.#recalled = { services, ms: performance.now() };
    const past = await get("json", "history.json", { services });
    if (!past) recalled.ms = -Infinity;
    if (!past || recalled !== this.#recalled) return false;
    this.#past = past;
    this.#join();
    return true;
  }

  span() {
    const now = this.#now;
    return [Math.max(Math.min(this.times[0] ?? now, now - LEAST_CHART_SECONDS), now - this.chartSeconds), now];
  }

  // "cpu" or "shed".
  columnOf(name) {
    return this.#joined(this.#past[name], this.#live[name]);
  }

  // Of all packets if `service`, which names a series, is undefined.
  trafficOf(service) {
    const live = service === undefined ? this.#live.total : this.#live.services.get(service);
    const past = service === undefined ? this.#past.total : ownMember(this.#past.services, service);
    return {
      latest: perCounter((counter) => live[counter].at(-1)),
      columns: perCounter((counter) => this.#joined(past?.[counter], live[counter])),
      reasons: live.reasons,
      floods: this.floods.filter((flood) => service === undefined || seriesOfFlood(flood).includes(service)),
    };
  }

  // A service's highest rate of the hour.
  peakOf(service, counter) {
    return Math.max(ownMember(this.#past.peaks, service)?.[counter] ?? 0, ...this.#live.services.get(service)[counter]);
  }

  #join() {
    const past = this.#past.monotonic_ms.map((ms) => ms / 1000), live = this.#live.times;
    const liveFrom = live[0] ?? this.#now - this.#bootTime;

    this.#pastCount = past.findLastIndex((then) => then < liveFrom) + 1;
    this.#hasGap = liveFrom - past[this.#pastCount - 1] > GAP_SECONDS;
    this.times = this.#joined(past, live, liveFrom - 1).map((then) => this.#bootTime + then);
  }

  #joined(past, live, gap = null) {
    return [...Array.from({ length: this.#pastCount }, (_, i) => past?.[i] ?? null), ...(this.#hasGap ? [gap] : []), ...live];
  }

  #addRates(monotonic, { status, host }, seconds) {
    const services = new Map(seriesOf(status)), live = this.#live;

    for (const name of live.services.keys())
      if (status && !services.has(name)) live.services.delete(name);
    for (const name of services.keys())
      if (!live.services.has(name)) live.services.set(name, new Rates(live.times.length));
    for (const [name, rates] of live.services) rates.add(services.get(name), seconds);
    live.total.add(status, seconds);
    live.times.push(monotonic);
    live.cpu.push(host.cpu ?? null);
    live.shed.push(status?.system ? Math.max(...Object.values(status.system.shed)) : null);
  }

  // The journal knows the past, and states too brief to be seen. The snapshot knows the present.
  #addBreakers(time, { status, events }) {
    const changesOf = (name) => this.breakers.get(name) ?? this.breakers.set(name, []).get(name);
    const present = trippedBreakers(status);
    const seen = new Set();

    for (const event of events ?? []) {
      if (event.type !== "breaker" || !event.state) continue;
      const key = JSON.stringify(event);
      seen.add(key);
      if (!this.#eventsSeen.has(key))
        changesOf(breakerName(event.service, event.address)).push({ time: Math.min(time, Date.parse(event.time) / 1000), state: event.state });
    }
    this.#eventsSeen = seen;
    for (const name of present.keys()) changesOf(name);
    for (const [name, changes] of this.breakers) {
      const state = present.get(name) ?? "closed";
      changes.sort((a, b) => a.time - b.time);
      if (changes.at(-1)?.state !== state) changes.push({ time, state });
      while (changes[1]?.time < time - HOUR_SECONDS) changes.shift();
      if (changes.length === 1 && state === "closed") this.breakers.delete(name);
    }
  }

  #forget(count) {
    const { times, cpu, shed, total, services } = this.#live;
    for (const column of [times, cpu, shed]) column.splice(0, count);
    for (const rates of [total, ...services.values()]) rates.forget(count);
  }
}
