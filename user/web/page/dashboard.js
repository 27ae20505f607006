// Asks the agent for its state every second, and says plainly when there is none to show.
import { History } from "./history.js";
import { showPanels } from "./panels.js";
import { showServices } from "./services.js";
import { badge, byId, duration, element, fill, prose, timeOfDay } from "./widgets.js";

const POLL_MS = 1000;
const PATIENCE_MS = 10000;

const history = new History();
let rulesGeneration, heardSeconds;

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`${path}: status ${response.status}`);
  return response;
}

const notice = (tone, headline, text) => element("p", `notice ${tone}`, element("strong", "", headline), prose(text));

function noticesOf({ status, generation, problem }) {
  if (!status && !generation) return [notice("warn", "weir is not up.", "No rules are loaded, so nothing is limited. Run `weir up`.")];
  if (!status) return [notice("refused", "The state cannot be read.", problem)];
  return [
    !status.agent.running && notice("refused", "The agent is not controlling.",
      `Limits still hold${status.agent.inactive.length ? `, but these are inactive: ${status.agent.inactive.join(", ")}` : ""}. See its log.`),
    ...status.interfaces.map(({ name, attached }) => !attached && notice("refused", `${name} is not protected.`, "See `weir status`.")),
    status.dry_run && notice("warn", "Dry run.", "The rules count what they would refuse, and refuse nothing."),
    status.confirm_within_s !== undefined && notice("warn", "On trial.", status.confirm_within_s
      ? `These rules are rolled back in ${duration(status.confirm_within_s)}, unless \`weir confirm\` follows.`
      : "The time to confirm these rules is up; run `weir rollback`."),
    status.fleet && !status.fleet.connected && notice("warn", `Out of touch with fleet ${status.fleet.name}.`, status.fleet.problem ?? "See `weir status`."),
    ...Object.entries(status.contests ?? {}).filter(([, { flooded }]) => flooded).slice(0, 5).map(([path, { patterns }]) =>
      notice("refused", `${path} is flooded.`, `Light and known clients go first.${patterns.length ? ` The flood's packets are: ${patterns.join("; ")}.` : ""}`)),
  ];
}

function showConnection(tone, text) {
  byId("connection").className = `badge ${tone}`;
  fill(byId("connection"), text);
  document.body.classList.toggle("lost", text === "agent lost");
  document.title = [text !== "live" && text, "weir", byId("host").textContent].filter(Boolean).join(" · ");
}

function show(state) {
  const { status } = state;

  heardSeconds = state.time_ms / 1000;
  history.add(state);
  fill(byId("host"), state.host.name);
  fill(byId("version"), `weir ${state.version}`);
  fill(byId("interfaces"), ...(status?.interfaces ?? []).map(({ name, mode, attached }) =>
    (attached ? badge("", `${name} · ${mode} XDP`) : badge("refused", name))));
  fill(byId("notices"), ...noticesOf(state));
  showConnection(...(status ? ["good", "live"] : ["warn", state.generation ? "unreadable" : "not up"]));
  byId("main").hidden = !status;
  if (!status) return;
  showPanels(state, history);
  showServices(status, history);
}

function showLost() {
  history.interrupt();
  rulesGeneration = undefined;
  showConnection("refused", "agent lost");
  fill(byId("notices"), notice("refused", "Agent lost.",
    `${heardSeconds ? `These figures are from ${timeOfDay(heardSeconds)}. ` : ""}Limits hold without it; breakers and shedding do not. Trying again…`));
}

async function followRules({ status, generation }) {
  if (!status || generation === rulesGeneration) return;
  const text = await get("rules.yaml").then((response) => response.text()).catch(() => null);
  if (text === null) return;
  byId("rules").textContent = text;
  rulesGeneration = generation;
}

async function poll() {
  const began = performance.now();
  try {
    const state = await get("state.json").then((response) => response.json()).catch(() => null);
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

poll();
