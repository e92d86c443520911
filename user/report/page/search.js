// Finds frames by a regular expression, or by any text that the page, the text report or a stack trace prints for one.

const exactly = (name) => `"${name}"`;
const isExact = (text) => /^".+"$/s.test(text);

// The parts of "at java.base@21/java.lang.Thread.run(Thread.java:840)". The groups are the method and its line.
const TRACED_MODULE = /(?:[\w.]+(?:@[\w.]+)?\/(?=\w+\.\w+\.))?/.source;
const TRACED_SOURCE = /\((?:[\w$]+\.\w+(:\d+)?|Native Method|Unknown Source)\)/.source;
const TRACED_FRAME = new RegExp(`^(?:at )?${TRACED_MODULE}([^\\s(]+)${TRACED_SOURCE}$`);

// The names that a pasted text may stand for.
function pastedNames(text) {
  const traced = TRACED_FRAME.exec(text);
  if (traced) return [traced[1] + (traced[2] ?? "")];
  const names = text
    .replace(/^at /, "")
    .split(" > ")
    .map((name) => name.replace(/(\s+(\[(native|JVM|kernel)\]|\(\d+(%| times)\)))+$/, ""));
  const row = /^(\S+\.\S+)\s+(\S+)$/.exec(text); // the table has the package last
  return [text, ...names, ...(row ? [`${row[2]}/${row[1]}`] : [])].filter(Boolean);
}

// A package is written with dots or with slashes, and line 7 is not line 75.
function literalPattern(text) {
  const ofName = (name) => name.split(/[./]/).map(escapeRegExp).join("[./]") + (/:\d+$/.test(name) ? "$" : "");
  return [escapeRegExp(text) + (/:\d+$/.test(text) ? "(?!\\d)" : ""), ...pastedNames(text).map(ofName)].join("|");
}

// Returns null if the text is no regular expression; it may be half typed.
function expressionOf(text, flags) {
  // [truncated] and byte[] would be taken for sets of characters.
  const isName = (part) => /\[\]|^\[[^\]]*(\]$|\] )/.test(part);
  const parts = text.split("|").map((part) => (isName(part) ? escapeRegExp(part) : part.replace(/:\d+$/, "$&(?!\\d)")));
  try {
    return new RegExp(parts.join("|"), flags);
  } catch {
    return null;
  }
}

// Returns `matches`, with a flag for each frame, and whether the text is a regular expression.
function searchFrames(profile, typed) {
  const text = typed.trim();
  const flags = text === text.toLowerCase() ? "i" : "";
  const patterns = isExact(text)
    ? [new RegExp(`^${escapeRegExp(text.slice(1, -1))}$`)]
    : [new RegExp(literalPattern(text), flags), expressionOf(text, flags)];
  const isValid = !patterns.includes(null);
  const test = (name) => patterns.some((pattern) => pattern?.test(name));
  const byLine = text.includes(":");
  const matches = new Uint8Array(profile.data.frames.length / 4);
  for (let frame = 0; frame < matches.length; frame++)
    matches[frame] =
      test(profile.name(frame)) || (byLine && profile.line(frame) > 0 && test(profile.nameAndLine(frame)));
  return { matches, isValid };
}
