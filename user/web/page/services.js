// A card for the packets of each service, and for the requests of each service and route.
// Only one page of cards exists at a time, however many services there are.
import { arrange, byId, element, fill } from "./dom.js";
import { requestSeries } from "./history.js";
import { TrafficView, amount, badge, milliseconds, note, percent } from "./widgets.js";

const PAGE_SIZE = 12;

const cards = new Map();
let page = 0;
let redraw = () => {};

const refusalBadge = (isDryRun, text) => (isDryRun ? badge("warn", `${text} (dry run)`) : badge("refused", text));

function badgesOf(service, flooded) {
  const partial = service.breaker === "closed" && service.breakers?.length;
  return [
    flooded && refusalBadge(flooded.every(({ dry_run }) => dry_run), "flooded"),
    service.breaker !== "closed" && badge(service.breaker, `breaker ${service.breaker}${service.breaker_dry_run ? " (dry run)" : ""}`),
    partial && badge("warn", service.breakers[0].state === "recovering" ? "recovering" : `breaker open for ${partial} ${partial > 1 ? "peers" : "peer"}${service.breaker_dry_run ? " (dry run)" : ""}`),
    service.switch === "off" && refusalBadge(service.dry_run, "switched off"),
    service.switch === "on" && badge("warn", "switched on"),
  ].filter(Boolean);
}

function describeCalls({ observed, concurrent, requests }, countsRequests) {
  if (requests && !countsRequests) return concurrent ? `${amount(concurrent)} open` : "";
  return [
    observed?.calls && `${amount(observed.calls)} calls in ${observed.window_s} s`,
    observed?.calls && `${percent(observed.errors / observed.calls)} failed`,
    observed?.slow && `${percent(observed.slow / observed.calls)} slow`,
    observed?.latency.mean_ms != null && `mean ${milliseconds(observed.latency.mean_ms)}`,
    requests ? requests.in_flight && `${amount(requests.in_flight)} in flight` : concurrent && `${amount(concurrent)} open`,
  ].filter(Boolean).join(" · ");
}

class Card {
  constructor(name) {
    const figures = element("div", "figures"), chart = element("div"), reasons = note("");
    this.match = element("span", "note");
    this.badges = element("span", "badges");
    this.calls = note("");
    this.root = element("article", "card",
      element("div", "heading", element("h3", "", name), this.match, this.badges), figures, chart, reasons, this.calls);
    byId("services").append(this.root);
    this.traffic = new TrafficView(figures, chart, reasons, 105);
  }

  show(history, { series, service, match, badges, countsRequests }) {
    fill(this.match, match.length > 40 ? `${match.slice(0, 40)}…` : match);
    fill(this.badges, ...badges);
    fill(this.calls, describeCalls(service, countsRequests));
    this.traffic.show(history, series);
  }

  remove() {
    this.traffic.chart.destroy();
    this.root.remove();
  }
}

// By orders of magnitude, so that cards do not trade places at every sample.
const magnitude = (rate) => Math.ceil(Math.log10(1 + rate));

function listServices(status) {
  const flooded = new Map();
  for (const [path, contest] of Object.entries(status.contests ?? {})) {
    const service = path.split(".").slice(0, -1).join(".");
    if (contest.flooded && service) flooded.set(service, [...flooded.get(service) ?? [], contest]);
  }

  return Object.entries(status.services).flatMap(([name, service]) => {
    const badges = badgesOf(service, flooded.get(name));
    const match = service.match.join(", ") + (service.direction === "out" ? " outbound" : "");
    const packets = { name, series: name, service, badges, match };
    const requests = { ...packets, series: requestSeries(name), countsRequests: true, match: `requests · ${service.service ? match : service.protocol}` };
    return [!service.service && packets, service.requests && requests].filter(Boolean);
  });
}

function sortByUrgency(entries, history) {
  for (const entry of entries)
    entry.rank = [entry.badges.length > 0, ...["refused", "passed"].map((counter) => magnitude(history.peakOf(entry.series, counter)))];
  entries.sort((a, b) => b.rank[0] - a.rank[0] || b.rank[1] - a.rank[1] || b.rank[2] - a.rank[2]);
}

function showCards(entries, history) {
  for (const [series, card] of cards) {
    if (entries.some((entry) => entry.series === series)) continue;
    card.remove();
    cards.delete(series);
  }
  for (const entry of entries)
    (cards.get(entry.series) ?? cards.set(entry.series, new Card(entry.name)).get(entry.series)).show(history, entry);
  arrange(byId("services"), entries.map(({ series }) => cards.get(series).root));
}

// The series that have a card now.
export const shownServices = () => [...cards.keys()];

export function showServices(status, history) {
  const filter = byId("filter").value.trim().toLowerCase();
  const entries = listServices(status)
    .filter(({ name, match }) => `${name} ${match}`.toLowerCase().includes(filter));
  const pageCount = Math.max(1, Math.ceil(entries.length / PAGE_SIZE));

  page = Math.min(page, pageCount - 1);
  const first = page * PAGE_SIZE, end = Math.min(first + PAGE_SIZE, entries.length);
  if (pageCount > 1) sortByUrgency(entries, history);
  showCards(entries.slice(first, end), history);
  fill(byId("service-count"),
    pageCount > 1 ? `${first + 1}–${end} of ${entries.length}, the troubled and the busy first`
      : entries.length ? `packets${status.requests ? " or requests" : ""} a second`
        : filter ? "none matches the filter" : "the rules name none");
  byId("pages").hidden = pageCount === 1;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === pageCount - 1;
  redraw = () => showServices(status, history);
}

function turnTo(wanted) {
  page = wanted;
  redraw();
}

byId("filter").value = new URLSearchParams(location.search).get("filter") ?? "";
byId("filter").addEventListener("input", () => turnTo(0));
byId("previous").addEventListener("click", () => turnTo(page - 1));
byId("next").addEventListener("click", () => turnTo(page + 1));
