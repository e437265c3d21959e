// What both screens use. Text is only ever set as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export function complain(message) {
  $("trouble").textContent = message;
  $("trouble").hidden = !message;
}

export async function call(path, options) {
  const reply = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("automed serve has stopped. Start it again, and open its new address.");
  });
  const body = await reply.json().catch(() => ({}));
  if (reply.ok) return body;
  throw new Error(typeof body.detail === "string" ? body.detail : "The request failed. See the terminal.");
}

// A case's frames, opened at the key one.
export function viewer({ frames, key, total }, { marks, keyIs }) {
  const image = element("img", { draggable: false });
  const where = element("span");
  const isMarked = element("input", { type: "checkbox", checked: true, oninput: show });
  const slider = element("input", { type: "range", max: frames.length - 1, oninput: show });
  slider.value = frames.findIndex((frame) => frame.number === key);
  slider.hidden = frames.length < 2;
  slider.ariaLabel = "Slice";

  function show() {
    const frame = frames[slider.value];
    image.src = (isMarked.checked && frame.marked) || frame.plain;
    image.alt = `Image ${frame.number} of ${total}`;
    const remark = frame.number === key && frame.marked ? `, ${keyIs}` : "";
    where.textContent = total > 1 ? image.alt + remark : "";
  }

  show();
  const toggle = frames.some((frame) => frame.marked) && element("label", {}, isMarked, ` ${marks}`);
  return element("figure", { className: "viewer" }, image, slider, element("figcaption", {}, toggle, where));
}
