// The three ways in which files come: the attach button, a paste and a drop.

import { byId } from "./dom.js";

function watchPicker(onFiles) {
  const picker = byId("picker");
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => {
    onFiles([...picker.files]);
    picker.value = ""; // So that choosing the same file again fires "change".
  };
}

function watchPastes(onFiles) {
  addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    if (files.length === 0 || event.target.closest?.("dialog, .editor")) return;
    // A copied file's text is only its name. But a spreadsheet's cells come with a picture of
    // themselves, and there the text is wanted.
    if (!types.includes("text/html")) event.preventDefault();
    onFiles([...files]);
  });
}

function watchDrops(onFiles) {
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  // Left to itself, the browser opens a dropped file or link in the page's place.
  const keepPage = (event) => {
    if (hasFiles(event) || !event.target.closest?.("textarea, input")) event.preventDefault();
  };
  const invite = (on) => byId("composer").classList.toggle("inviting", on);
  addEventListener("dragover", (event) => {
    keepPage(event);
    invite(hasFiles(event));
  });
  addEventListener("dragleave", () => invite(false));
  addEventListener("drop", (event) => {
    keepPage(event);
    invite(false);
    if (hasFiles(event)) onFiles([...event.dataTransfer.files]);
  });
}

export function watchForFiles(onFiles) {
  watchPicker(onFiles);
  watchPastes(onFiles);
  watchDrops(onFiles);
}
