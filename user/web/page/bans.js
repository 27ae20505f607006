// The bans. There may be a million, so the server searches them, and is asked only when something
// has changed. Between its answers, the time left is counted down here.
import { byId, fill } from "./dom.js";
import { get } from "./server.js";
import { count, duration, note, prose, table } from "./widgets.js";

const TYPING_MS = 250;
const LEAST_REST_MS = 2000;
const REST_PER_WAIT = 10;
// Not every change shows in the count or in the events.
const LONGEST_REST_MS = 60000;

let state, answer, isAsking, hasFailed, typing;

const search = () => byId("ban-search").value.trim();
const lastChange = ({ status, events }) =>
  `${status.bans} ${events.findLast(({ type }) => type === "ban" || type === "unban")?.time}`;

function isDue() {
  if (!state.status.bans || isAsking || typing || document.hidden) return false;
  if (answer?.search !== search()) return true;
  const age = performance.now() - answer.cameMs;
  return age > Math.max(REST_PER_WAIT * answer.tookMs, answer.change === lastChange(state) ? LONGEST_REST_MS : LEAST_REST_MS);
}

async function ask() {
  const question = { search: search(), change: lastChange(state) }, beganMs = performance.now();
  isAsking = true;
  const report = await get("json", "bans.json", { search: question.search });
  isAsking = false;
  hasFailed = !report;
  if (report) answer = { ...report, ...question, cameMs: performance.now(), tookMs: performance.now() - beganMs };
  draw();
}

function rowOf({ address, cause, reason, seconds_left, dry_run }) {
  const left = seconds_left - Math.floor((performance.now() - answer.cameMs) / 1000);
  return {
    key: `${address} ${cause}`,
    cells: [
      address,
      state.status.dry_run && !dry_run ? `${cause} (dry run)` : cause,
      seconds_left === null ? "until lifted" : duration(Math.max(left, 0)),
      reason,
    ],
  };
}

function summary() {
  if (!state.status.bans) return "none";
  if (hasFailed) return "cannot be listed now; trying again…";
  if (answer?.search !== search()) return search() ? "searching…" : "";
  return answer.search ? `${count(answer.matching)} of ${count(answer.total)} match` : count(answer.total);
}

function draw() {
  if (!state.status.bans) answer = undefined;
  const bans = answer?.bans ?? [];
  const headings = ["Address", "Cause", "Time left", bans.some(({ reason }) => reason) ? "Reason" : ""];

  byId("bans-card").hidden = !state.status.bans && !search();
  fill(byId("ban-count"), summary());
  fill(byId("bans"), table("bans", headings, bans.map(rowOf)),
    answer?.matching > bans.length && note(prose(`${count(answer.matching - bans.length)} more; search for one, or run \`weir bans\`.`)));
}

export function showBans(latest) {
  state = latest;
  if (isDue()) ask();
  draw();
}

byId("ban-search").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    typing = undefined;
    showBans(state);
  }, TYPING_MS);
});
