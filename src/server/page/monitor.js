// The live view of the engine: speed, drives, expert cache and memory.

import { byId, element, fill, patch, setText } from "./dom.js";
import { count, figure, percent, shortPaths, size, tokens } from "./format.js";
import { HISTORY_POINTS, Rates } from "./rates.js";

const CHART_HEIGHT = 100;
const MEMORY_PARTS = { spine: "Spine", expert: "Experts", other: "Other" };

const show = (id, text) => setText(byId(id), text);
const row = (...children) => element("div", { className: "row" }, ...children);

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// Draws the values with the newest at the right, and `top` at the top.
function drawChart(chart, values, top) {
  const right = HISTORY_POINTS - 1;
  const left = HISTORY_POINTS - values.length;
  const line = values.map((value, index) =>
    `${left + index},${(CHART_HEIGHT * (1 - value / (top || 1))).toFixed(1)}`).join(" ");
  chart.setAttribute("viewBox", `0 0 ${right} ${CHART_HEIGHT}`);
  chart.setAttribute("preserveAspectRatio", "none");
  chart.replaceChildren(
    svg("polygon", { points: `${left},${CHART_HEIGHT} ${line} ${right},${CHART_HEIGHT}` }),
    svg("polyline", { points: line }));
  return chart;
}

function showDrives(drives, history) {
  const names = shortPaths(drives.map((drive) => drive.path));
  const series = drives.map((_, index) => history.map((point) => point.drives[index].bytesPerS));
  // One scale for all, so that a slow drive looks slow.
  const top = Math.max(0, ...series.flat());
  patch(byId("drives"), element("ul", {}, ...drives.map((drive, index) => {
    const now = history.at(-1)?.drives[index];
    const chart = svg("svg", { class: "chart", "aria-hidden": true });
    return element("li", {},
      row(element("span", { className: "name", title: drive.path }, names[index]),
        drive.state === "ok"
          ? element("span", { className: "note" }, now ? `${percent(now.busy)} busy` : "")
          : element("span", { className: "down" }, drive.state),
        element("span", { className: "rate" }, now ? `${size(now.bytesPerS)}/s` : "–")),
      drawChart(chart, series[index], top));
  })));
}

// Several GPUs are shown one by one, in place of their sum.
function showMemory({ memory, gpus }) {
  const tiers = gpus.length < 2 ? memory
    : [...gpus.map((gpu, index) => ({ ...gpu, tier: `vram ${index}` })), memory.at(-1)];
  patch(byId("tiers"), element("ul", {}, ...tiers.map((tier) => {
    const parts = Object.entries(MEMORY_PARTS).map(([className, label]) =>
      ({ className, label, bytes: tier[`${className}_bytes`] }));
    const used = parts.reduce((sum, part) => sum + part.bytes, 0);
    const whole = Math.max(tier.budget_bytes, used);
    return element("li", {},
      row(element("span", { title: tier.device ?? "" }, tier.tier.toUpperCase()),
        element("span", {}, `${size(used)} of ${size(tier.budget_bytes)}`)),
      element("div", { className: "bar" }, ...parts.map(({ className, bytes }) =>
        fill(element("span", { className }), bytes / whole))),
      element("div", { className: "legend" }, ...parts.map(({ className, label, bytes }) =>
        element("span", { className }, `${label} `, element("span", {}, size(bytes))))));
  })));
}

function showFacts({ model, source, device, context, exact }) {
  show("model", model);
  show("source", shortPaths([source])[0]);
  byId("source").title = source;
  show("device", device);
  show("context", tokens(context));
  show("results", exact ? "Exact" : "Not exact");
  byId("inexact").hidden = exact;
}

export class Monitor {
  #rates = new Rates();

  constructor() {
    const toggle = byId("monitor-toggle");
    toggle.onclick = () =>
      toggle.setAttribute("aria-expanded", toggle.getAttribute("aria-expanded") !== "true");
  }

  show(status) {
    this.#rates.add(status);
    const { history } = this.#rates;
    const now = history.at(-1);
    const { requests: { running, queued }, experts } = status;

    byId("monitor").dataset.state = running ? "busy" : "idle";
    const activity = [running && `${running} running`, queued && `${queued} queued`];
    show("activity", activity.filter(Boolean).join(", ") || "Idle");

    const speed = now ? figure(now.tokensPerS) : "–";
    const speeds = history.map((point) => point.tokensPerS);
    show("speed", speed);
    drawChart(byId("speed-chart"), speeds, Math.max(0, ...speeds));
    const { generated, prompt } = status.tokens;
    show("token-totals", `${tokens(generated)} written, ${count(prompt)} in prompts`);

    const readRate = now ? `${size(now.drives.reduce((sum, d) => sum + d.bytesPerS, 0))}/s` : "–";
    show("read-rate", readRate);
    showDrives(status.drives, history);

    const overall = experts.hits / experts.uses;
    const hitShare = Number.isFinite(now?.hitShare) ? now.hitShare : overall;
    const hits = experts.uses ? percent(hitShare) : "–";
    show("hit-rate", hits);
    fill(byId("hit-bar"), hitShare);
    show("hit-totals", experts.uses
      ? `${percent(overall)} of ${count(experts.uses)} uses since the start`
      : "No expert has been used yet");

    showMemory(status);
    showFacts(status);
    show("glance", `${speed} tok/s · ${readRate}${experts.uses ? ` · ${hits} hits` : ""}`);
  }

  // Dims the last figures, and says why there are no new ones.
  showOffline(reason) {
    byId("monitor").dataset.state = "offline";
    for (const id of ["activity", "glance"]) show(id, reason);
    for (const id of ["speed", "read-rate"]) show(id, "–");
  }
}
