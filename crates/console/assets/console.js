"use strict";

const PART_BYTES = 64 * 2 ** 20;
const MOST_PARTS = 10000;

/** The most that each kind of work has had left, against which its bar is drawn. */
const mostLeft = JSON.parse(sessionStorage.getItem("work") ?? "{}");

function decorate(content) {
  for (const time of content.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
  if (!content.dataset.refresh) return;
  const bars = [...content.querySelectorAll("[data-work]")];
  for (const kind of Object.keys(mostLeft)) {
    if (!bars.some((bar) => bar.dataset.work === kind)) delete mostLeft[kind];
  }
  for (const bar of bars) {
    const { work, left } = bar.dataset;
    mostLeft[work] = Math.max(mostLeft[work] ?? 1, Number(left));
    bar.value = 1 - left / mostLeft[work];
  }
  sessionStorage.setItem("work", JSON.stringify(mostLeft));
}

/** Keeps the focus and the scroll positions. */
function replace(content, fresh) {
  const stops = () => [...content.querySelectorAll("a, button, .scroll")];
  const before = stops().map((stop) => [stop === document.activeElement, stop.scrollLeft, stop.tagName]);
  content.replaceChildren(...fresh.childNodes);
  stops().forEach((stop, at) => {
    const [hadFocus, left, tag] = before[at] ?? [];
    if (tag !== stop.tagName) return;
    if (hadFocus) stop.focus({ preventScroll: true });
    stop.scrollLeft = left;
  });
  decorate(content);
}

async function keepFresh(content) {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, content.dataset.refresh * 1000));
    if (document.hidden) continue;
    const answer = await fetch(`${location.pathname}?live=1`, { signal: AbortSignal.timeout(30000) }).catch(() => null);
    if (answer?.redirected) return location.reload();
    const text = answer?.ok ? await answer.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("content");
    document.getElementById("stale").hidden = Boolean(fresh);
    if (fresh && getSelection().isCollapsed) replace(content, fresh);
  }
}

async function uploadFile({ target, folder, token }, file, bar) {
  const send = (step, body, offset) =>
    new Promise((resolve, reject) => {
      // Unlike fetch, it tells how far the body has come.
      const request = new XMLHttpRequest();
      request.open("PUT", `${target}&key=${folder}${encodeURIComponent(file.name)}&${step}`);
      request.setRequestHeader("x-console-token", token);
      request.setRequestHeader("content-type", file.type || "application/octet-stream");
      if (offset !== undefined) request.upload.onprogress = ({ loaded }) => (bar.value = (offset + loaded) / file.size);
      request.onload = () => (request.status === 200 ? resolve(request.response) : reject(new Error(request.response)));
      request.onerror = () => reject(new Error("the connection failed, or the file cannot be read"));
      request.send(body);
    });
  if (file.size <= PART_BYTES) return send("step=whole", file, 0);

  const upload = `upload=${encodeURIComponent(await send("step=begin"))}`;
  const size = Math.max(PART_BYTES, Math.ceil(file.size / MOST_PARTS));
  try {
    const etags = [];
    for (let at = 0; at < file.size; at += size) {
      etags.push(await send(`step=part&${upload}&part=${etags.length + 1}`, file.slice(at, at + size), at));
    }
    await send(`step=complete&${upload}`, etags.join("\n"));
  } catch (error) {
    await send(`step=abort&${upload}`).catch(() => null);
    throw error;
  }
}

function takeUploads(input) {
  const list = document.getElementById("uploads");
  let running = 0;
  const upload = async (files) => {
    running += 1;
    for (const file of files) {
      const [row, bar] = [document.createElement("li"), document.createElement("progress")];
      row.append(bar, " ", file.name);
      list.append(row);
      await uploadFile(input.dataset, file, bar).catch((error) => {
        row.className = "bad";
        row.textContent = `${file.name}: ${error.message}`;
      });
    }
    running -= 1;
    if (!running && !list.querySelector(".bad")) location.reload();
  };
  input.addEventListener("change", () => upload([...input.files]).then(() => (input.value = "")));
  addEventListener("beforeunload", (event) => running && event.preventDefault());
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    if (event.dataTransfer.files.length) upload([...event.dataTransfer.files]);
  });
}

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

addEventListener("click", ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  target.parentElement.querySelector("input").select();
  // The clipboard's own interface is missing on plain HTTP.
  if (document.execCommand("copy")) target.textContent = "Copied";
});

const [content, upload, refused] = ["content", "upload", "refused"].map((id) => document.getElementById(id));
const editor = document.querySelector("textarea");
if (content) decorate(content);
if (content?.dataset.refresh) keepFresh(content);
if (upload) takeUploads(upload);
if (refused && editor) {
  [editor.value, refused.hidden] = [refused.textContent, true];
  editor.form.querySelectorAll("[name=name]").forEach((name) => (name.value = refused.dataset.name));
}
