// Requests to the server.

import { visitor } from "./state.js";

export const HOME = location.origin + location.pathname;
export const NO_ANSWER = "The server does not answer. It may have stopped, or the connection is lost.";

const HUB = "https://huggingface.co";
const HANDSHAKE = "supports-zerogpu-headers";
let isInHub = false;

export const address = (picture, view) => picture && `pictures/${picture.id}/${encodeURIComponent(view)}`;
export const preview = (picture) => address(picture, "preview.jpg");
export const thumbnail = (picture) => address(picture, "thumbnail.jpg");

/** Throws an error whose message is for the visitor. */
export async function request(path, options = {}) {
  const headers = { "X-Visitor": visitor, ...options.headers };
  const reply = await fetch(new URL(path, HOME), { ...options, headers }).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  throw new Error(error ?? `${NO_ANSWER} (HTTP ${reply.status})`);
}

export async function read(path) {
  return (await request(path, { signal: AbortSignal.timeout(15_000) })).json();
}

export async function send(path, content, headers = {}) {
  headers = { ...headers, "Content-Type": "application/json" };
  return (await request(path, { method: "POST", body: JSON.stringify(content), headers })).json();
}

export async function upload(file) {
  const body = new FormData();
  body.append("file", file);
  return (await request("pictures", { method: "POST", body })).json();
}

/** The Hub's page around a Space knows who is logged in, and so whose ZeroGPU quota an edit is charged to. */
export async function quotaHeaders() {
  if (!isInHub) return {};
  const { port1, port2 } = new MessageChannel();
  const headers = await new Promise((resolve) => {
    port1.onmessage = (message) => resolve(message.data);
    setTimeout(resolve, 5000);
    parent.postMessage("zerogpu-headers", HUB, [port2]);
  });
  return { ...headers, "X-Gradio-User": "app" };
}

if (parent !== window && location.hostname.endsWith(".hf.space")) {
  addEventListener("message", ({ data, origin, source }) => {
    isInHub ||= data === HANDSHAKE && origin === HUB && source === parent;
  });
  parent.postMessage(HANDSHAKE, HUB);
}
