import { $, call, complain, element } from "./parts.js";
import { openReview } from "./review.js";
import { prepareTrying } from "./try.js";

addEventListener("unhandledrejection", (event) => complain(event.reason.message));

const model = await call("model");
$("name").textContent = model.name;
document.title = `automed: ${model.name}`;
for (const name of model.pages) {
  const textContent = name === "report.html" ? "Report" : "Scans";
  document.querySelector("nav").append(element("a", { href: `run/${name}`, target: "_blank", textContent }));
}
prepareTrying(model);

async function route() {
  const screen = location.hash === "#review" ? "review" : "try";
  complain("");
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${screen}` ? "page" : null;
  }
  $("try-page").hidden = screen !== "try";
  $("review-page").hidden = true;
  if (screen === "review") await openReview(model);
}

addEventListener("hashchange", route);
route();
