// Markdown within a line: code, emphasis and links. One pass, with a bounded stack of open marks,
// so that time is linear and nesting shallow whatever the text. An unclosed mark stays as text.

import { element } from "./dom.js";

const MAX_OPEN_MARKS = 16;
const TOKEN = new RegExp([
  /\\[!-/:-@[-`{-~]/, /`+|\*+|_+|~+/, /!?\[|\]/,
  /<(?:https?:\/\/|mailto:)[^\s<>\0]+>/, /\bhttps?:\/\//,
].map((part) => part.source).join("|"), "g");
// No address holds a NUL, which marks the place of a formula.
const DESTINATION = /\(((?:[^\s()\0]|\([^\s()\0]*\)){1,2000})(?: +"[^"\n]*")?\)/y;
// Ends at anything but ASCII, since Chinese and Japanese put no space after an address.
const BARE_ADDRESS = /(?:[\w\-.~:/?#@!$&'+,;=%]|\([\w\-.,%]*\)){1,2000}/y;
const SCHEMES = ["http:", "https:", "mailto:"];

// Returns null for an address that is not plainly of the web or mail.
function makeLink(address) {
  let url;
  try {
    url = new URL(address);
  } catch {
    return null;
  }
  if (!SCHEMES.includes(url.protocol)) return null;
  const { href } = url;
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" });
}

// Maps the start of each run of backticks to that of the next run of its length.
export function pairBackticks(text) {
  const pairs = new Map();
  const lastOfLength = new Map();
  for (const { 0: run, index } of text.matchAll(/`+/g)) {
    if (lastOfLength.has(run.length)) pairs.set(lastOfLength.get(run.length), index);
    lastOfLength.set(run.length, index);
  }
  return pairs;
}

class InlineParser {
  constructor(text) {
    this.text = text;
    this.at = 0;
    this.pieces = []; // Strings and elements.
    this.open = []; // Indices of the pieces that are marks awaiting their match.
    this.backticks = pairBackticks(text);
  }

  parse() {
    for (;;) {
      TOKEN.lastIndex = this.at;
      const match = TOKEN.exec(this.text);
      this.pieces.push(this.text.slice(this.at, match?.index));
      if (!match) return this.takeFrom(0);
      const { 0: token, index: start } = match;
      this.at = start + token.length;
      // TeX's brackets keep their backslashes, so that a formula can be read and copied.
      if (token[0] === "\\") this.pieces.push("()[]".includes(token[1]) ? token : token[1]);
      else if (token[0] === "`") this.code(token, start);
      else if (token[0] === "<") this.address(token.slice(1, -1));
      else if (token[0] === "h") this.bareAddress(start);
      else if (token.endsWith("[")) this.openMark(token);
      else if (token === "]") this.closeLink();
      else this.emphasis(token, start);
    }
  }

  // Removes the pieces from `first` on, and returns them as a fragment.
  takeFrom(first) {
    const fragment = new DocumentFragment();
    let text = "";
    for (const piece of this.pieces.splice(first)) {
      if (typeof piece === "string") {
        text += piece;
        continue;
      }
      if (text) fragment.append(text);
      fragment.append(piece);
      text = "";
    }
    if (text) fragment.append(text);
    while (this.open.at(-1) >= first) this.open.pop();
    return fragment;
  }

  openMark(mark) {
    if (this.open.length === MAX_OPEN_MARKS) this.open.shift();
    this.open.push(this.pieces.push(mark) - 1);
  }

  findOpen(character) {
    return this.open.findLast((index) => this.pieces[index].endsWith(character));
  }

  code(ticks, start) {
    const end = this.backticks.get(start);
    if (end === undefined) return this.pieces.push(ticks);
    let code = this.text.slice(this.at, end);
    if (code.startsWith(" ") && code.endsWith(" ") && code.trim()) code = code.slice(1, -1);
    this.pieces.push(element("code", {}, code));
    this.at = end + ticks.length;
  }

  address(text) {
    const link = makeLink(text);
    link?.append(text);
    this.pieces.push(link ?? text);
  }

  bareAddress(start) {
    BARE_ADDRESS.lastIndex = start;
    let end = start + BARE_ADDRESS.exec(this.text)[0].length;
    while (".,;:!?'_~".includes(this.text[end - 1])) end--;
    this.address(this.text.slice(start, end));
    this.at = end;
  }

  closeLink() {
    const opener = this.findOpen("[");
    DESTINATION.lastIndex = this.at;
    const destination = opener === undefined ? null : DESTINATION.exec(this.text);
    const link = destination && makeLink(destination[1]);
    if (!link) {
      this.open = this.open.filter((index) => index !== opener);
      return this.pieces.push("]");
    }
    this.at += destination[0].length;
    // An image becomes a link too: loading it would tell a stranger's server about the chat.
    link.append(this.takeFrom(opener + 1));
    this.takeFrom(opener);
    for (const inner of link.querySelectorAll("a")) inner.replaceWith(inner.textContent);
    if (!link.textContent) link.append(link.href);
    this.pieces.push(link);
  }

  emphasis(run, start) {
    const mark = run[0];
    if (mark === "~" ? run.length !== 2 : run.length > 3) return this.pieces.push(run);
    const before = this.text[start - 1] ?? " ";
    const after = this.text[this.at] ?? " ";
    // Marks inside snake_case and 2*3*4 are not emphasis.
    const word = mark === "_" ? /[\p{L}\p{N}]/u : /[A-Za-z0-9)(]/;
    const strict = mark === "_" || run === "*";
    const opens = /\S/.test(after) && !(strict && before !== "(" && word.test(before));
    const closes = /\S/.test(before) && !(strict && after !== ")" && word.test(after));

    let left = run.length;
    for (let opener; closes && left && (opener = this.findOpen(mark)) !== undefined; ) {
      const marks = this.pieces[opener];
      // In `*a (**b**)*` the first pair of stars opens, though it could close.
      if (opens && marks.length !== 3 && marks.length !== left) break;
      const used = Math.min(marks.length, left, 2);
      const tag = mark === "~" ? "del" : used === 2 ? "strong" : "em";
      const node = element(tag, {}, this.takeFrom(opener + 1));
      this.pieces[opener] = marks.slice(used);
      if (marks.length === used) this.open.pop();
      this.pieces.push(node);
      left -= used;
    }
    if (left && opens) this.openMark(mark.repeat(left));
    else if (left) this.pieces.push(mark.repeat(left));
  }
}

export const renderInline = (text) => new InlineParser(text).parse();
