// Trying the model on dropped files.
import { $, call, complain, element, viewer } from "./parts.js";

const NOT_OUTPUTS = ["path", "predicted", "unit", "mask", "unlike_training", "error"];
const LEGEND =
  "Red to yellow marks what swayed the answer, either way, and a blue line is the model's own outline. " +
  "It is a rough guide: heat outside the anatomy hints at a shortcut, but heat inside proves nothing.";
const TITLES = [
  [/^event_free_/, "event-free at "],
  [/^size_/, "size of "],
  [/^low$/, "90% interval, from"],
  [/^high$/, "to"],
];
let model;
let files = [];

export function prepareTrying(about) {
  model = about;
  $("needs-masks").hidden = !model.needs_masks;
  $("files").onchange = () => choose($("files").files);
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    const { files: dropped, items } = event.dataTransfer;
    if (!dropped.length) return;
    const folder = [...items].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
    if (folder) return complain(`${folder.name} is a folder. Zip it, or drop the files in it.`);
    location.hash = "try";
    choose(dropped);
  });
  $("details").onsubmit = (event) => {
    event.preventDefault();
    ask([...$("rows").querySelectorAll(".file")].map(detailsIn));
  };
}

function choose(chosen) {
  if (!chosen.length || !$("working").hidden) return;
  files = [...chosen];
  $("files").value = "";
  $("answers").hidden = $("details").hidden = true;
  complain("");
  const bytes = files.reduce((sum, file) => sum + file.size, 0);
  if (files.length > model.most_files || bytes > model.most_bytes) {
    const limit = `${model.most_files} files or ${model.most_bytes / 2 ** 30} GiB`;
    return complain(`That is past the limit of ${limit}. Send less at once, or zip a series.`);
  }
  if (!model.variables.length && !model.several_images) return ask([{}]);
  const rows = files.map((file) => fields(file.name, true));
  $("rows").replaceChildren(...(rows.length > 1 ? [forAll(rows)] : []), ...rows);
  $("details").hidden = false;
}

function field(title, key, choices, required = false) {
  const options = choices?.map((each) => new Option(each, each));
  const input = options ? element("select", { required }, ...options) : element("input", { type: "text", required });
  input.dataset.key = key;
  return element("label", {}, title, input);
}

function fields(title, isFile) {
  const variables = model.variables.map(({ name, unit, categories }, place) =>
    field(unit && !name.includes(unit) ? `${name} (${unit})` : name, place, categories && ["", ...categories]),
  );
  return element(
    "fieldset",
    { className: isFile ? "file" : "" },
    element("legend", {}, title),
    model.several_images && files.length > 1 && field("case (the same for one patient)", "case", null, isFile),
    model.views.length > 0 && field("view", "view", ["", ...model.views], isFile),
    ...variables,
  );
}

function forAll(rows) {
  const all = fields("All files", false);
  all.oninput = ({ target }) => {
    for (const row of rows) row.querySelector(`[data-key="${target.dataset.key}"]`).value = target.value;
  };
  return all;
}

function detailsIn(row) {
  const value = (key) => row.querySelector(`[data-key="${key}"]`)?.value ?? "";
  const variables = Object.fromEntries(model.variables.map(({ name }, place) => [name, value(place)]));
  return { case: value("case"), view: value("view"), variables };
}

async function ask(details) {
  if (!$("working").hidden) return;
  const body = new FormData();
  const job = crypto.randomUUID();
  for (const file of files) body.append("files", file);
  body.append("details", JSON.stringify(details));
  complain("");
  advance({ done: 0, total: 0 });
  $("answers").hidden = true;
  $("working").hidden = false;
  const timer = setInterval(async () => advance(await call(`progress?job=${job}`)), 400);
  try {
    show(await call(`predict?job=${job}`, { method: "POST", body }));
  } finally {
    clearInterval(timer);
    $("working").hidden = true;
  }
}

function advance({ done, total }) {
  const [bar, text] = $("working").children;
  if (done) Object.assign(bar, { max: total, value: done });
  else bar.removeAttribute("value");
  text.textContent = total ? `${done} of ${total} done` : "Reading the files…";
}

function show({ cases, shift, table, masks }) {
  const failed = cases.filter(({ row }) => row.error);
  const answered = cases.filter(({ row }) => !row.error);
  $("tally").textContent = `${answered.length} answered` + (failed.length ? `, ${failed.length} not` : "");
  $("shift").textContent = shift;
  offer($("table"), "\ufeff" + table);
  offer($("masks"), masks && Uint8Array.from(atob(masks), (each) => each.charCodeAt(0)));
  const errors = failed.map(({ row }) => element("p", { className: "error" }, row.error));
  $("cases").replaceChildren(...errors, ...answered.map(card));
  $("legend").textContent = answered.length && model.task !== "segmentation" ? LEGEND : "";
  $("answers").hidden = false;
  if (!$("details").hidden) $("answers").scrollIntoView();
}

function offer(link, content) {
  URL.revokeObjectURL(link.href);
  link.hidden = !content;
  if (content) link.href = URL.createObjectURL(new Blob([content]));
}

function card({ row, pictures }) {
  const outlines = model.task === "segmentation";
  const outputs = Object.keys(row).filter((name) => !NOT_OUTPUTS.includes(name));
  const warning = (text) => element("p", { className: "warning" }, text);
  return element(
    "article",
    { className: "case" },
    viewer(pictures, outlines ? { marks: "Outline", keyIs: "the largest" } : { marks: "Map", keyIs: "which decided" }),
    element(
      "div",
      {},
      element("p", { className: "soft" }, row.path),
      element("h2", {}, verdict(row.predicted)),
      row.unlike_training && warning("This case is unlike the training data. Do not trust its answer."),
      model.synthetic && warning("The model was trained on synthetic scans."),
      element("table", { className: "outputs" }, ...outputs.map((name) => output(name, row))),
      element("p", { className: "soft" }, model.rule || (model.task === "classes" && likeliest())),
    ),
  );
}

function verdict(predicted) {
  if (typeof predicted === "number") return figure(predicted);
  const names = predicted.replaceAll("|", ", ");
  if (model.task !== "segmentation") return names || "none";
  if (!names) return "Nothing found";
  return model.classes.length > 1 ? `Outlined: ${names}` : "Outlined";
}

function output(name, row) {
  const value = row[name];
  const isShare = name.startsWith("event_free_") || (model.classes.length > 0 && !row.unit && value <= 1);
  const text = isShare ? `${(100 * value).toFixed(1)}%` : `${figure(value)} ${row.unit ?? ""}`;
  const title = model.classes.includes(name) ? name : TITLES.reduce((said, pair) => said.replace(...pair), name);
  const bar = isShare && element("td", {}, element("div", { className: "share", style: `--share: ${100 * value}%` }));
  return element("tr", {}, element("th", {}, title), element("td", { title: value }, text), bar);
}

const likeliest = () => `The likeliest class is called${model.classes.length === 2 ? ", so the threshold is 50%" : ""}.`;
const figure = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 4 }) ?? "–";
