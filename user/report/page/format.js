// Numbers as text, and small helpers for the document. Names only ever enter it as text nodes.

const $ = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}

function svgShape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const paragraph = (text, className = "") => element("p", { className }, text);
const remarks = (lines) => lines.filter(Boolean).map((line) => paragraph(line, "faint"));
// What ends a list that was cut.
const moreLine = (count, rest) => count > 0 && paragraph(`${formatCount(count)} more${rest}.`, "faint");

const faint = (text) => element("span", { className: "faint" }, text);
const fact = (name, text) => element("p", {}, faint(`${name} `), text);
// A long name wraps where `breaks` matches, by default after its slashes, and not in the middle of a word.
const wrapping = (name, breaks = /(?<=\/)/) =>
  element(
    "span",
    {},
    name.split(breaks).flatMap((part) => [part, element("wbr", {})]),
  );
const badge = (text) => element("span", { className: "badge" }, text);

// `key` names the control, so that it keeps the focus when its part of the page is made anew.
function button(key, properties, ...children) {
  const made = element("button", properties, ...children);
  made.dataset.key = key;
  return made;
}

// Makes a row or a card act as a switch, while its text can still be selected.
function selectable(target, key, isSelected, action) {
  target.tabIndex = 0;
  target.dataset.key = key;
  target.ariaCurrent = String(isSelected);
  target.addEventListener("click", (event) => !event.target.closest("a") && getSelection().isCollapsed && action());
  target.addEventListener("keydown", (event) => {
    if (event.target !== target || (event.key !== "Enter" && event.key !== " ")) return;
    event.preventDefault();
    action();
  });
  return target;
}

// Shows `children` beside the pointer, or hides the tip if there are none.
function showTip(event, ...children) {
  const tip = $("tip");
  tip.hidden = !children.length;
  if (tip.hidden) return;
  tip.replaceChildren(...children.filter(Boolean));
  tip.style.left = "0";
  const fitsBelow = event.clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - 10 - tip.offsetHeight}px`;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 8))}px`;
}

function swatch(color) {
  const made = element("span", { className: "swatch" });
  made.style.background = color;
  return made;
}

const legendEntry = (color, name) => element("span", {}, swatch(`var(${color})`), name);
const cssValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

// Sizes a canvas for the screen's pixels, and returns its context in the page's.
function prepareCanvas(canvas, width, height) {
  const ratio = window.devicePixelRatio || 1;
  canvas.width = Math.round(width * ratio);
  canvas.height = Math.round(height * ratio);
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}

// These round as base/units.c does, so that a figure reads the same here as in the text.
function scaled(value, scale, unit) {
  const tenths = Math.round((value * 10) / scale);
  return `${tenths >= 1000 ? Math.round(tenths / 10) : tenths / 10} ${unit}`;
}

function formatSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const step = Math.max(
    0,
    units.findLastIndex((_, i) => bytes >= 1024 ** i),
  );
  return scaled(bytes, 1024 ** step, units[step]);
}

const twoDigits = (number) => String(number).padStart(2, "0");

function formatTime(ns) {
  const units = ["ns", "µs", "ms", "s"];
  const step = Math.max(
    0,
    units.findLastIndex((_, i) => ns >= 1000 ** i),
  );
  if (ns < 60e9) return scaled(ns, 1000 ** step, units[step]);
  const minutes = Math.floor(ns / 60e9);
  return minutes < 60
    ? `${minutes}m${twoDigits(Math.floor(ns / 1e9) % 60)}s`
    : `${Math.floor(minutes / 60)}h${twoDigits(minutes % 60)}m`;
}

const formatCount = (count) => Math.round(count).toLocaleString("en-US");
const counted = (count, noun) => `${formatCount(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;
const formatShare = (share) => `${(100 * share).toFixed(share > 0 && share < 0.001 ? 2 : 1)}%`;
const formatPercent = (share) => `${Math.round(100 * share)}%`;
const formatChange = (share) => `${share <= -0.0005 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;

// Time since the start of the recording, to the nearest `step` or finer: 2.5 s, 1:05.25, 2:00:30.
function formatOffset(ns, step = 1e7) {
  if (ns < 0) return `−${formatOffset(-ns, step)}`;
  const decimals = Math.max(0, Math.min(6, 9 - Math.floor(Math.log10(step))));
  const seconds = Number((ns / 1e9).toFixed(decimals));
  const minutes = Math.floor(seconds / 60);
  if (!minutes) return `${seconds} s`;
  const rest = Number((seconds % 60).toFixed(decimals));
  const lead = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${twoDigits(minutes % 60)}`;
  return `${lead}:${rest < 10 ? "0" : ""}${rest}`;
}

const formatRange = (from, to) => `${formatOffset(from, (to - from) / 100)} to ${formatOffset(to, (to - from) / 100)}`;

function formatValue(value, { unit, decimals }) {
  if (unit === "bytes") return formatSize(value);
  if (unit === "ns") return formatTime(value);
  const noun = value === 1 ? unit.slice(0, -1) : unit;
  return `${value.toLocaleString("en-US", { maximumFractionDigits: decimals })} ${noun}`;
}

// A value that accrued in `ns`, per second; nothing if that means nothing. Samples count as the time they stand for.
function formatRate(value, ns, series, side = 0) {
  const rate = (value * 1e9) / ns;
  if (!(ns > 0) || !series.isAdditive) return "";
  if (series.unit === "bytes") return `${formatSize(rate)}/s`;
  if (series.unit === "ns" && (rate < 1e9 || !series.showsThreads)) return `${formatTime(rate)}/s`;
  if (series.unit !== "ns" && !series.sampleNs[side]) return `${Number(rate.toPrecision(3)).toLocaleString("en-US")}/s`;
  const threads = (rate * (series.sampleNs[side] || 1)) / 1e9;
  const noun = series.isOnCpu ? "cores" : "threads";
  if (threads >= 10) return `${threads.toFixed(1)} ${noun}`;
  return `${threads.toFixed(threads && threads < 0.1 ? 3 : 2)} ${noun}`;
}

// A short name for a text, which stays the same when the page is made again.
function hashOf(text) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 1 || 1;
}

const escapeRegExp = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const linesOf = (text) => (text ? text.trimEnd().split("\n") : []);
const sumOf = (list, value = (item) => item) => list.reduce((sum, item) => sum + value(item), 0);
const addTo = (sums, key, amount) => sums.set(key, (sums.get(key) ?? 0) + amount);
const ranked = (sums) => [...sums].sort((a, b) => b[1] - a[1]);

function entryOf(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

// In the order of enum frame_category in report/frame_names.h.
const SHADES = [
  "Java",
  "Java, C1",
  "inlined",
  "interpreted",
  "native",
  "JVM",
  "kernel",
  "class or reason",
  "process or thread",
  "marker",
];
const LAST_JAVA_SHADE = 3;
const KERNEL_SHADE = 6;
const DETAIL_SHADE = 7;
const OWNER_SHADE = 8;

// A Java name without its package. A hidden class has a slash before its address, too.
function shortName(name, shade) {
  return shade <= LAST_JAVA_SHADE ? name.replace(/^.*\/(?!\d)/, "") : name;
}
