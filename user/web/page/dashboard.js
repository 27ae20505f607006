// Asks the agent for its state every second, and says plainly when there is none to show.
import { showBans } from "./bans.js";
import { byId, element, fill, keyed } from "./dom.js";
import { History } from "./history.js";
import { showPanels } from "./panels.js";
import { get } from "./server.js";
import { showServices, shownServices } from "./services.js";
import { badge, duration, prose, timeOfDay } from "./widgets.js";

const POLL_MS = 1000;

const history = new History();
let rulesGeneration, heard;

const notice = (tone, headline, text) => keyed(headline, element("p", `notice ${tone}`, element("strong", "", headline), prose(text)));

function floodNotice([path, { dry_run, patterns }]) {
  const packets = patterns.length ? ` The flood's packets are: ${patterns.join("; ")}.` : "";
  return notice("refused", `${path} is flooded.`,
    `${dry_run ? "It is a dry run, and lets the flood through." : "Light and known clients go first."}${packets}`);
}

// What is left without the agent.
function remainingProtection(status) {
  if (!status) return "";
  return status.dry_run ? "The dry run goes on, and refuses nothing." : "Limits hold without it.";
}

function noticesOf({ status, generation, problem }) {
  if (!status && !generation) return [notice("warn", "weir is not up.", "No rules are loaded, so nothing is limited. Run `weir up`.")];
  if (!status) return [notice("refused", "The state cannot be read.", problem)];
  return [
    !status.agent.running && notice("refused", "The agent is not controlling.",
      `${remainingProtection(status)}${status.agent.inactive.length ? ` These are inactive: ${status.agent.inactive.join(", ")}.` : ""} See its log.`),
    ...status.interfaces.map(({ name, attached }) => !attached && notice("refused", `${name} is not protected.`, "See `weir status`.")),
    status.dry_run && notice("warn", "Dry run.", "The rules count what they would refuse, and refuse nothing."),
    status.confirm_within_s !== undefined && notice("warn", "On trial.", status.confirm_within_s
      ? `These rules are rolled back in ${duration(status.confirm_within_s)}, unless \`weir confirm\` follows.`
      : "The time to confirm these rules is up; run `weir rollback`."),
    status.fleet && !status.fleet.connected && notice("warn", `Out of touch with fleet ${status.fleet.name}.`, status.fleet.problem ?? "See `weir status`."),
    ...Object.entries(status.contests ?? {}).filter(([, { flooded }]) => flooded).slice(0, 5).map(floodNotice),
  ];
}

function showConnection(tone, text) {
  byId("connection").className = `badge ${tone}`;
  fill(byId("connection"), text);
  document.body.classList.toggle("lost", text === "agent lost");
  document.title = [text !== "live" && text, "weir", byId("host").textContent].filter(Boolean).join(" · ");
}

function draw() {
  if (!heard.status) return;
  showPanels(heard, history);
  showServices(heard.status, history);
}

async function followHistory() {
  if (await history.recall(shownServices())) draw();
}

function show(state) {
  const { status } = state;

  heard = state;
  history.add(state);
  fill(byId("host"), state.host.name);
  fill(byId("version"), `weir ${state.version}`);
  fill(byId("interfaces"), ...(status?.interfaces ?? []).map(({ name, mode, attached }) =>
    (attached ? badge("", `${name} · ${mode}${mode === "tc" ? "" : " XDP"}`) : badge("refused", name))));
  fill(byId("notices"), ...noticesOf(state));
  showConnection(...(status ? ["good", "live"] : ["warn", state.generation ? "unreadable" : "not up"]));
  byId("main").hidden = !status;
  if (!status) return;
  draw();
  showBans(state);
  followHistory();
}

function showLost() {
  history.interrupt();
  rulesGeneration = undefined;
  showConnection("refused", "agent lost");
  fill(byId("notices"), notice("refused", "Agent lost.", [
    heard?.status && `These figures are from ${timeOfDay(heard.time_ms / 1000)}. ${remainingProtection(heard.status)}`,
    "Breakers and shedding need it. Trying again…",
  ].filter(Boolean).join(" ")));
}

async function followRules({ status, generation }) {
  if (!status || generation === rulesGeneration) return;
  const text = await get("text", "rules.yaml");
  if (text === null) return;
  fill(byId("rules"), text);
  rulesGeneration = generation;
}

async function poll() {
  const began = performance.now();
  try {
    const state = await get("json", "state.json");
    if (state) {
      show(state);
      await followRules(state);
    } else {
      showLost();
    }
  } finally {
    setTimeout(poll, Math.max(POLL_MS - (performance.now() - began), POLL_MS / 2));
  }
}

byId("span").addEventListener("change", () => {
  history.chartSeconds = Number(byId("span").value);
  draw();
});
poll();
