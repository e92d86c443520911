
// Finds frames by a regular expression, or by any text that the page, the text report or a stack trace prints for one.

const exactly = (name) => `"${name}"`;
const isExact = (text) => /^".+"$/s.test(text);

// The names that a pasted text may stand for.
function pastedNames(text) {
  const traced = /^(?:at )?(?:[\w.]+(?:@[\w.]+)?\/(?=\w+\.\w+\.))?([^\s(]+)\((?:[\w$]+\.\w+(:\d+)?|Native Method|Unknown Source)\)$/.exec(text);
  if (traced) return [traced[1] + (traced[2] ?? "")];
  const names = text.replace(/^at /, "").split(" > ").map((name) => name.replace(/(\s+(\[(native|JVM|kernel)\]|\(\d+(%| times)\)))+$/, ""));
  const row = /^(\S+\.\S+)\s+(\S+)$/.exec(text); // the table has the package last
  return [text, ...names, ...(row ? [`${row[2]}/${row[1]}`] : [])].filter(Boolean);
}

// Returns `matches`, with a flag for each frame, and whether the text is a regular expression.
function searchFrames(profile, typed) {
  const text = typed.trim(), flags = text === text.toLowerCase() ? "i" : "", patterns = [];
  let isValid = true;
  if (isExact(text)) {
    patterns.push(new RegExp(`^${escapeRegExp(text.slice(1, -1))}$`));
  } else {
    // A package is written with dots or with slashes, and line 7 is not line 75.
    const literal = (name) => name.split(/[./]/).map(escapeRegExp).join("[./]") + (/:\d+$/.test(name) ? "$" : "");
    patterns.push(new RegExp([escapeRegExp(text) + (/:\d+$/.test(text) ? "(?!\\d)" : ""), ...pastedNames(text).map(literal)].join("|"), flags));
    // [truncated] and byte[] would be taken for sets of characters.
    const escape = (part) => (/\[\]|^\[[^\]]*(\]$|\] )/.test(part) ? escapeRegExp(part) : part.replace(/:\d+$/, "$&(?!\\d)"));
    try {
      patterns.push(new RegExp(text.split("|").map(escape).join("|"), flags));
    } catch {
      isValid = false; // it may be half typed
    }
  }
  const test = (name) => patterns.some((pattern) => pattern.test(name)), byLine = text.includes(":");
  const matches = new Uint8Array(profile.data.frames.length / 4);
  for (let frame = 0; frame < matches.length; frame++)
    matches[frame] = test(profile.name(frame)) || (byLine && profile.line(frame) > 0 && test(profile.nameAndLine(frame)));
  return { matches, isValid };
}
