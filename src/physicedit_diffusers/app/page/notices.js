// What the page says of the server: its model, where photos go, what an edit costs, and its API.

import { $, setText } from "./dom.js";
import { HOME, send } from "./server.js";
import { state } from "./state.js";

const GUEST_QUOTA = 120; // seconds a day
let priced;

export function setUpNotices() {
  const { notice, critic, lifetime, has_password } = state.offer;
  const minutes = Math.round(lifetime / 60);
  setText($("notice"), notice ? `${notice} Pick one of its scenes.` : "");
  setText($("critic-notice"), critic ? `Your photos are sent to ${critic.model} at ${critic.host} to be checked.` : "");
  setText($("privacy"), `Pictures are deleted ${minutes} minutes after the last edit that uses them.`);
  setText($("api"), apiExamples(has_password));
}

function apiExamples(hasPassword) {
  return `curl --fail-with-body -F image=@photo.jpg -F instruction="Turn off the lamp" -o edited.png \\
  ${hasPassword ? "-u me:PASSWORD " : ""}${HOME}edit

from gradio_client import Client, handle_file
client = Client("${HOME}"${hasPassword ? ', auth=("me", "PASSWORD")' : ""})
png, reasoning = client.predict(handle_file("photo.jpg"), "Turn off the lamp", api_name="/edit")`;
}

export async function drawCost(order) {
  if (!state.offer.is_rationed) return;
  // The wording costs nothing, so typing asks the server nothing.
  const options = { ...order.options, instruction: "", reasoning: order.options.reasoning.trim() && "given" };
  const key = JSON.stringify({ ...order, options });
  if (key === priced) return;
  priced = key;
  const seconds = order.photo && (await send("cost", { ...order, options }).catch(() => null));
  const advice = seconds > GUEST_QUOTA ? ", so log in to Hugging Face for this" : "";
  const quota = `Without an account you have ${GUEST_QUOTA} s a day${advice}.`;
  if (key === priced) setText($("cost"), seconds ? `This books about ${seconds} s of your GPU quota. ${quota}` : "");
}
