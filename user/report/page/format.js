// Numbers as text, and small helpers for the document. Names only ever enter it as text nodes.

const $ = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function svgShape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const paragraph = (text, className = "") => element("p", { className }, text);

function swatch(color) {
  const made = element("span", { className: "swatch" });
  made.style.background = color;
  return made;
}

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

function scaled(value, steps) {
  const [size, unit] = steps.findLast(([size]) => value >= size) ?? steps[0];
  return `${Number((value / size).toPrecision(value / size >= 1000 ? 4 : 3))} ${unit}`;
}

const formatCount = (count) => Math.round(count).toLocaleString("en-US");
const formatSize = (bytes) => scaled(bytes, ["B", "KiB", "MiB", "GiB", "TiB"].map((unit, i) => [1024 ** i, unit]));
const formatTime = (ns) => scaled(ns, ["ns", "µs", "ms", "s"].map((unit, i) => [1000 ** i, unit]));
const formatShare = (share) => `${(100 * share).toFixed(share > 0 && share < 0.001 ? 2 : 1)}%`;
const formatChange = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;

// Time since the start of the recording: 2.5 s, 1:05, 2:00:30.
function formatOffset(ns) {
  const seconds = Math.round(ns / 1e7) / 100;
  if (seconds < 60) return `${seconds} s`;
  const whole = Math.round(seconds);
  const pad = (number) => String(number).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${pad(minutes % 60)}`}:${pad(whole % 60)}`;
}

function formatValue(value, { unit, decimals }) {
  if (unit === "bytes") return formatSize(value);
  if (unit === "ns") return formatTime(value);
  return `${value.toLocaleString("en-US", { maximumFractionDigits: decimals })} ${value === 1 ? unit.slice(0, -1) : unit}`;
}

// In the order of enum frame_category in report/frame_names.h.
const SHADES = ["Java", "Java, C1", "inlined", "interpreted", "native", "JVM", "kernel", "class or reason",
  "process or thread", "marker"];
const LAST_JAVA_SHADE = 3;
const KERNEL_SHADE = 6;
const DETAIL_SHADE = 7;
const OWNER_SHADE = 8;

// A Java name without its package. A hidden class has a slash before its address, too.
function shortName(name, shade) {
  return shade <= LAST_JAVA_SHADE ? name.replace(/^.*\/(?!\d)/, "") : name;
}
