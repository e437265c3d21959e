// Reviewing the labels that the model doubts.
import { $, call, complain, element, viewer } from "./parts.js";

const NO_LABELS = "|";
let model;
let actions;
let number;
let loading = Promise.resolve(); // one case at a time, so that those passed over are never read
let shown = null; // the number of the case on the screen, which alone can be answered

export async function openReview(about) {
  model = about;
  ({ actions } = await call("review"));
  if (location.hash !== "#review") return;
  $("review-page").hidden = false;
  await open(number ?? (actions.indexOf(null) + 1 || 1));
}

async function open(wanted) {
  number = wanted;
  shown = null;
  $("review-case").inert = true;
  $("scan").replaceChildren(element("p", { className: "soft" }, "Loading…"));
  $("place").textContent = `Opening case ${wanted}`;
  const earlier = loading;
  await (loading = earlier.then(() => wanted === number && load(wanted)).catch((error) => complain(error.message)));
}

async function load(wanted) {
  const [own, pictures] = await Promise.all([
    call(`review/${wanted}`),
    call(`review/${wanted}/pictures`).catch((error) => error),
  ]);
  if (wanted !== number) return;
  $("scan").replaceChildren(
    pictures instanceof Error
      ? element("p", { className: "error" }, pictures.message)
      : viewer(pictures, { marks: "The study's mask", keyIs: "with the most of the mask" }),
  );
  shown = wanted;
  $("review-case").inert = false;
  show(own);
}

async function answer(action, label = "") {
  const answered = shown;
  if (!answered) return;
  const own = await call(`review/${answered}`, {
    method: "PUT",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ action, label }),
  }).catch((error) => {
    throw new Error(`Case ${answered} was not saved. ${error.message}`);
  });
  if ($("trouble").textContent.startsWith(`Case ${answered} `)) complain("");
  actions[answered - 1] = own.answer.action;
  if (answered === shown) show(own);
}

function show({ path, label, answer: given, opinion, revised }) {
  const count = (action) => actions.filter((each) => each === action).length;
  const said = { keep: "kept", exclude: "excluded", change: `changed to ${spoken(given?.label)}` }[given?.action];
  $("place").textContent = `Case ${shown} of ${actions.length}`;
  $("decided").textContent = `${count("keep")} kept, ${count("change")} changed, ${count("exclude")} excluded`;
  $("path").textContent = path;
  $("label").textContent = model.task === "segmentation" ? "Is this mask right?" : `Labelled: ${spoken(label)}`;
  $("keep").ariaPressed = given?.action === "keep";
  $("exclude").ariaPressed = given?.action === "exclude";
  $("saved").textContent = given ? `Saved: ${said}${revised ? ", after seeing the model's opinion" : ""}.` : "";
  $("opinion").textContent = opinion;
  $("back").disabled = shown === 1;
  $("next").disabled = shown === actions.length;
  $("change").replaceChildren(...changers(given?.action === "change" ? given.label : label, label));
}

const spoken = (label) => (label === NO_LABELS ? "none" : label?.replaceAll("|", ", "));

function keyed(key, title, properties) {
  const button = element("button", { type: "button", ...properties }, key && element("kbd", {}, key), " ", title);
  button.dataset.key = String(key).toLowerCase();
  return button;
}

// The controls that give a case another label.
function changers(current, original) {
  const digit = (place) => (place < 9 ? place + 1 : "");
  if (model.task === "segmentation") return [];
  if (model.task === "classes" || model.task === "ordinal") {
    const pick = (name) => ({ onclick: () => answer("change", name), ariaPressed: name === current && name !== original });
    return ["Change to", ...model.classes.map((name, place) => keyed(digit(place), name, pick(name)))];
  }
  const save = keyed("C", "Change", { type: "submit" });
  if (model.task === "multi_label") {
    const had = current.split("|");
    const toggle = ({ currentTarget: own }) => (own.ariaPressed = own.ariaPressed !== "true");
    const toggles = model.classes.map((name, place) => keyed(digit(place), name, { onclick: toggle, ariaPressed: had.includes(name) }));
    const spelt = (name, place) => (toggles[place].ariaPressed === "true" ? name : had.find((each) => each === `${name}?`));
    submits(() => model.classes.map(spelt).filter(Boolean).join("|") || NO_LABELS);
    return [...toggles, save];
  }
  const input = element("input", { type: "text", value: current, ariaLabel: "The right label" });
  submits(() => input.value);
  const edit = keyed("C", "Edit", { onclick: () => input.select() || input.focus() });
  return [edit, input, element("button", {}, element("kbd", {}, "↵"), " Change")];
}

function submits(label) {
  $("change").onsubmit = (event) => {
    event.preventDefault();
    answer("change", label());
  };
}

$("keep").onclick = () => answer("keep");
$("exclude").onclick = () => answer("exclude");
$("back").onclick = () => open(Math.max(number - 1, 1));
$("next").onclick = () => open(Math.min(number + 1, actions.length));

addEventListener("keydown", (event) => {
  const isTyping = event.target.type === "text";
  if (isTyping && event.key === "Escape") event.target.blur();
  if ($("review-page").hidden || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const slider = $("scan").querySelector("[type=range]");
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const button = [...$("review-page").querySelectorAll("button")].find((each) => each.dataset.key === key);
  if (step && slider && !slider.hidden) {
    slider.stepUp(step);
    slider.dispatchEvent(new Event("input"));
  } else if (button) {
    if (!event.repeat || event.key.startsWith("Arrow")) button.click();
  } else return;
  event.preventDefault();
});
