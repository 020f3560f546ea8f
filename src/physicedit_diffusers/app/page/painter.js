// Painting the region that may change, as a mask: white on black.

import { $ } from "./dom.js";
import { address, preview, request } from "./server.js";

const SIDE = 1024;
const KEY_STEP = 0.04; // of the picture's side
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const canvas = $("canvas");
const pen = canvas.getContext("2d", { willReadFrequently: true });
let brush = { x: 0.5, y: 0.5 };

/** The new mask as a file, `null` if nothing is painted, or `undefined` if the visitor cancels. */
export async function paintRegion(photo, mask) {
  const scale = SIDE / Math.max(...photo.size);
  [canvas.width, canvas.height] = photo.size.map((side) => Math.round(side * scale));
  clear();
  if (mask) pen.drawImage(await createImageBitmap(await (await request(address(mask, "mask.png"))).blob()), 0, 0);
  $("painted").src = preview(photo);
  $("easel").style.setProperty("--aspect", photo.size[0] / photo.size[1]);
  $("erase").checked = false;
  moveBrush({ x: 0.5, y: 0.5 }, false);

  $("painter").returnValue = "";
  $("painter").showModal();
  await new Promise((resolve) => $("painter").addEventListener("close", resolve, { once: true }));
  if ($("painter").returnValue !== "use") return undefined;
  if (!pen.getImageData(0, 0, canvas.width, canvas.height).data.some((level, index) => index % 4 === 0 && level > 127))
    return null;
  return new File([await new Promise((resolve) => canvas.toBlob(resolve))], "mask.png");
}

function clear() {
  pen.fillStyle = "black";
  pen.fillRect(0, 0, canvas.width, canvas.height);
}

/** Places are shares of the picture's sides. */
function moveBrush({ x, y }, paints) {
  const [from, width] = [brush, (SIDE * $("brush-size").value) / 100];
  brush = { x: Math.min(Math.max(x, 0), 1), y: Math.min(Math.max(y, 0), 1) };
  Object.assign($("brush").style, {
    left: `${100 * brush.x}%`,
    top: `${100 * brush.y}%`,
    width: `${(100 * width) / canvas.width}%`,
  });
  if (!paints) return;
  Object.assign(pen, { lineWidth: width, lineCap: "round", strokeStyle: $("erase").checked ? "black" : "white" });
  pen.beginPath();
  pen.moveTo(from.x * canvas.width, from.y * canvas.height);
  pen.lineTo(brush.x * canvas.width + 0.01, brush.y * canvas.height); // a line of no length would leave no dot
  pen.stroke();
}

const placeOf = (event) => ({ x: event.offsetX / canvas.clientWidth, y: event.offsetY / canvas.clientHeight });

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  moveBrush(placeOf(event), false);
  moveBrush(brush, true);
};
canvas.onpointermove = (event) => moveBrush(placeOf(event), canvas.hasPointerCapture(event.pointerId));
canvas.onkeydown = (event) => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [right, down] = ARROWS[event.key];
  moveBrush({ x: brush.x + right * KEY_STEP, y: brush.y + down * KEY_STEP }, event.shiftKey);
};
$("brush-size").oninput = () => moveBrush(brush, false);
$("clear").onclick = clear;
